"""Scores for classifiers."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from rillet.events.batch import Batch
from rillet.kernels import F32, F64, I32, I64, kernel
from rillet.kinds.supervised.odds import BINS_PER_NAT, ODDS_BINS, areas, calibration, thresholds
from rillet.learners.base import Json, Outputs
from rillet.metrics.scorer import Scorer, known
from rillet.metrics.tally import RECENT_EVENTS, Measures, Span
from rillet.state.arrays import grown
from rillet.state.records import RecordArray, Table, record, uniform_record
from rillet.state.stateful import FIXED, FRESH, PART, Records, Stored, require, within

MIN_PROBABILITY = 1e-7
"""Keeps the log loss finite for a class that the model had not met."""
RARE_SHARE, RARE_FROM_EVENTS = 0.4, 50
"""A class is rare with under this much of an equal share. Accuracy then says little."""
RECENT_RARE_EVENTS = 100
"""Recent scores of two classes reach back to so many events of each."""
_LONGEST_PERIOD = 2**31
_TINY = 1e-300

COUNT_FIELDS, GUESS_FIELDS = "actual predicted correct", "majority last"
COUNTS, GUESSES = (uniform_record(np.int64, names) for names in (COUNT_FIELDS, GUESS_FIELDS))
COLUMNS = ("loss", "baseline", "hit", "majority_hit", "last_hit")
PERIOD = record(
    bins=(np.uint32, (2, ODDS_BINS)),
    **dict.fromkeys(COUNT_FIELDS.split(), (np.int64, 2)),
    sums=(np.float64, len(COLUMNS)),
    counts=(np.int64, len(COLUMNS)),
)
_EMPTY_PERIOD = np.zeros(1, PERIOD)


@kernel(holds_gil=True)
def _score(probabilities: F64, labels: I64, truths: I64, scores: F64) -> int:
    """Returns how many classes these rows imply."""
    loss, _, hit, _, _ = scores
    classes = 0
    for row in range(len(truths)):
        truth = truths[row]
        classes = max(classes, truth + 1, labels[row] + 1)
        chance = probabilities[row, truth] if truth < probabilities.shape[1] else 0.0
        loss[row] = -np.log(max(chance, MIN_PROBABILITY)) if labels[row] >= 0 else np.nan
        hit[row] = labels[row] == truth
    return classes


@kernel(holds_gil=True)
def _guess(
    labels: I64,
    truths: I64,
    late: bool,
    events: int,
    counts: RecordArray,
    all_guesses: RecordArray,
    scores: F64,
) -> None:
    """Scores the naive guesses, and counts each class."""
    _, prior_loss, _, majority_hit, last_hit = scores
    guesses = all_guesses[0]
    for row in range(len(truths)):
        truth, seen = truths[row], events + row
        share = max(counts[truth].actual / max(seen, 1), MIN_PROBABILITY)
        prior_loss[row] = -np.log(share) if seen else np.nan
        majority_hit[row] = truth == guesses.majority
        # When labels come late, nobody knew the previous one at the time of the prediction.
        last_hit[row] = truth == (guesses.majority if late else guesses.last)
        counts[truth].actual += 1
        counts[truth].correct += labels[row] == truth
        if labels[row] >= 0:
            counts[labels[row]].predicted += 1
        if not seen or counts[truth].actual > counts[guesses.majority].actual:
            guesses.majority = truth
        guesses.last = truth


@kernel(holds_gil=True)
def _rank(
    probabilities: F64,
    labels: I64,
    truths: I64,
    events: int,
    bins: I64,
    pairs: I32,
    odds: F32,
    places: I64,
) -> None:
    """Notes the log odds of the second class against the first."""
    width, (recent_truths, recent_labels) = probabilities.shape[1], pairs
    for row in range(len(truths)):
        first = probabilities[row, 0] if width > 0 else 0.0
        second = probabilities[row, 1] if width > 1 else 0.0
        log_odds = np.log((second + _TINY) / (first + _TINY))
        slot = (events + row) % RECENT_EVENTS
        recent_truths[slot], recent_labels[slot], odds[slot] = truths[row], labels[row], log_odds
        places[row] = min(max(int(log_odds * BINS_PER_NAT + ODDS_BINS // 2), 0), ODDS_BINS - 1)
        if truths[row] < len(bins):
            bins[truths[row], places[row]] += 1


@kernel(holds_gil=True)
def _add_to_periods(
    labels: I64, truths: I64, places: I64, scores: F64, periods: RecordArray
) -> None:
    """A period ends once it has enough of each class, and then replaces the one before it."""
    period = periods[1]
    for row in range(len(truths)):
        truth, label = truths[row], labels[row]
        if truth > 1 or label > 1:
            continue
        period.bins[truth, places[row]] += 1
        period.actual[truth] += 1
        period.correct[truth] += label == truth
        if label >= 0:
            period.predicted[label] += 1
        for column in range(len(scores)):
            if not np.isnan(scores[column, row]):
                period.sums[column] += scores[column, row]
                period.counts[column] += 1
        first, second = period.actual[0], period.actual[1]
        is_full = min(first, second) >= RECENT_RARE_EVENTS and first + second >= RECENT_EVENTS
        if is_full or first + second == _LONGEST_PERIOD:
            periods[0] = periods[1]
            periods[1] = _EMPTY_PERIOD[0]


def _retrieval(counts: I64, positive: int) -> Measures:
    """For the positive class of two; otherwise the mean over the classes that occur."""
    chosen = counts[positive : positive + 1] if positive >= 0 else counts
    actual, predicted, correct = chosen[chosen.any(axis=1)].T
    ratios = {"precision": predicted, "recall": actual, "f1": (actual + predicted) / 2}
    return {
        name: float(np.mean(correct / np.maximum(total, 1))) if total.any() else None
        for name, total in ratios.items()
    }


def _of_commonest(counts: I64) -> I64:
    """The counts of a guess that is always the commonest class."""
    actual = counts[:, 0]
    is_guessed = np.arange(len(actual)) == (actual.argmax() if len(actual) else 0)
    return np.stack([actual, is_guessed * actual.sum(), is_guessed * actual], axis=1)


class ClassScorer(Scorer):
    columns = COLUMNS
    loss_ceiling = 3.0
    measure = "accuracy"
    loss = "log_loss"
    higher_is_better = ("accuracy", "pr_auc", "roc_auc", "f1")

    stored = Stored(
        {
            "class_counts": Records("*", COUNT_FIELDS),
            "guesses": Records("", GUESS_FIELDS),
            "{odds_bins,recent_pairs,recent_odds}": FIXED,
            "periods": PART,
        },
        name="class_scorer",
        upgrades=[lambda state: state | {"periods": FRESH}],
    )

    def __init__(self) -> None:
        super().__init__()
        self.class_counts = np.zeros(0, COUNTS)
        self.guesses = np.full(1, -1, GUESSES)
        self.odds_bins = np.zeros((2, ODDS_BINS), np.int64)
        self.recent_pairs = np.zeros((2, RECENT_EVENTS), np.int32)
        self.recent_odds = np.zeros(RECENT_EVENTS, np.float32)
        self.periods = Table(PERIOD, length=2)
        """The last whole one and the one in progress."""

    def loaded(self) -> None:
        classes = len(self.class_counts)
        require(
            within(self.guesses["majority"], 0 if self.tally.events else -1, classes or 1),
            "classes",
        )
        require(within(self.recent_pairs, -1, classes or 1), "classes")
        require(len(self.periods) == 2, "recent scores")

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        chances = np.ascontiguousarray(outputs["probabilities"], np.float64)
        labels = np.ascontiguousarray(outputs["label"], np.int64)
        truths = np.ascontiguousarray(outputs["truth"], np.int64)
        scores = np.empty((len(self.columns), batch.size))
        classes = _score(chances, labels, truths, scores)
        if keep:
            events = self.tally.events
            if classes > len(self.class_counts):
                self.class_counts = grown(self.class_counts, classes)
            _guess(labels, truths, batch.late, events, self.class_counts, self.guesses, scores)
            places, recent = np.empty_like(truths), (self.recent_pairs, self.recent_odds)
            _rank(chances, labels, truths, events, self.odds_bins, *recent, places)
            _add_to_periods(labels, truths, places, scores, self.periods.rows())
        return scores

    def headline(self, learner: Any) -> str:
        counts = self.class_counts["actual"]
        events, classes = counts.sum(), max(len(counts), 2)
        fewest = counts.min() if len(counts) > 1 else 0
        if events < RARE_FROM_EVENTS or fewest * classes >= RARE_SHARE * events:
            return "accuracy"
        positive = learner.positive_class()
        if positive < 0:
            return "f1" if len(counts) > 1 else "pr_auc"
        # Average precision is near 1 for any model when the common class is the positive one.
        return "pr_auc" if counts[positive] == fewest else "roc_auc"

    def recent(self) -> Span:
        latest, periods = self.tally.recent(), self.periods.rows()
        events = int(periods["actual"].sum())
        seconds = np.count_nonzero(self.recent_pairs[0, : latest.events])
        has_enough = min(seconds, latest.events - seconds) >= RECENT_RARE_EVENTS
        if has_enough or len(self.class_counts) > 2 or events <= RECENT_EVENTS:
            return latest
        sums, counts = (
            dict(zip(COLUMNS, periods[name].sum(0).tolist(), strict=True))
            for name in ("sums", "counts")
        )
        means = {name: sums[name] / count if count else None for name, count in counts.items()}
        return Span(events, means, counts, recent=True)

    def tables(self, learner: Any) -> Json:
        positive, threshold = learner.positive_class(), learner.threshold()
        if positive < 0:
            return {"threshold": None, "thresholds": [], "calibration": []}
        return {
            "threshold": threshold,
            "thresholds": thresholds(self.odds_bins, positive, threshold),
            "calibration": calibration(self.odds_bins, positive),
        }

    def _recent_counts(self, events: int) -> tuple[I64, I64]:
        if events > RECENT_EVENTS:
            periods = self.periods.rows()
            by_class = [periods[name].sum(0) for name in COUNT_FIELDS.split()]
            return np.stack(by_class, axis=1), periods["bins"].sum(0, np.int64)
        truths, labels = self.recent_pairs[:, :events]
        groups = truths, labels[labels >= 0], truths[truths == labels]
        counts = [np.bincount(group, minlength=len(self.class_counts)) for group in groups]
        ranks = np.unique(self.recent_odds[:events], return_inverse=True)[1]
        bins = [np.bincount(ranks[truths == truth], minlength=events) for truth in (0, 1)]
        return np.stack(counts, axis=1), np.stack(bins)

    def describe(self, learner: Any, span: Span) -> tuple[Measures, Measures]:
        counts, bins = structured_to_unstructured(self.class_counts), self.odds_bins
        if span.recent:
            counts, bins = self._recent_counts(span.events)
        positive, means = learner.positive_class(), span.means
        ranking = areas(bins, positive)
        ranked = ranking["roc_auc"] is not None
        model = {"accuracy": means["hit"], "log_loss": means["loss"]}
        baseline = {
            "accuracy": max(known(means["majority_hit"], means["last_hit"]), default=None),
            "log_loss": means["baseline"],
            "roc_auc": 0.5 if ranked else None,
            "pr_auc": float(bins[positive].sum() / bins.sum()) if ranked else None,
            "f1": _retrieval(_of_commonest(counts), positive)["f1"],
        }
        return model | ranking | _retrieval(counts, positive), baseline
