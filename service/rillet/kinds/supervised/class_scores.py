"""Scores for classifiers."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from rillet.events.batch import Batch
from rillet.kernels import F32, F64, I32, I64, Array, kernel
from rillet.learners.base import Outputs
from rillet.metrics.scorer import Scorer, known
from rillet.metrics.tally import RECENT_EVENTS, Measures, Span
from rillet.state.arrays import grown
from rillet.state.records import RecordArray, uniform_record
from rillet.state.stateful import FIXED, Records, Stored, require, within

MIN_PROBABILITY = 1e-7
"""Keeps the log loss finite for a class that the model had not met."""
ODDS_BINS = 1024
BINS_PER_NAT = 32
"""Bins of log odds stay narrow near 0 and 1, where a rare class's probabilities lie."""
_TINY = 1e-300

COUNT_FIELDS, GUESS_FIELDS = "actual predicted correct", "majority last"
COUNTS, GUESSES = (uniform_record(np.int64, names) for names in (COUNT_FIELDS, GUESS_FIELDS))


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
    probabilities: F64, labels: I64, truths: I64, events: int, bins: I64, pairs: I32, odds: F32
) -> None:
    """Notes the log odds of the second class against the first."""
    width, (recent_truths, recent_labels) = probabilities.shape[1], pairs
    for row in range(len(truths)):
        first = probabilities[row, 0] if width > 0 else 0.0
        second = probabilities[row, 1] if width > 1 else 0.0
        log_odds = np.log((second + _TINY) / (first + _TINY))
        slot = (events + row) % RECENT_EVENTS
        recent_truths[slot], recent_labels[slot], odds[slot] = truths[row], labels[row], log_odds
        if truths[row] < len(bins):
            place = int(log_odds * BINS_PER_NAT + ODDS_BINS // 2)
            bins[truths[row], min(max(place, 0), ODDS_BINS - 1)] += 1


def _areas(bins: Array, positive: int) -> Measures:
    """ROC AUC and average precision, from two classes' counts in rising order of log odds."""
    if positive < 0 or not bins.any(axis=1).all():
        return {"roc_auc": None, "pr_auc": None}
    negatives, positives = bins[:, ::-1] if positive else bins[::-1]
    found, mistaken = np.cumsum(positives, dtype=float), np.cumsum(negatives, dtype=float)
    return {
        "roc_auc": float(negatives @ (found - positives / 2) / (found[-1] * mistaken[-1])),
        "pr_auc": float(positives @ (found / np.maximum(found + mistaken, 1)) / found[-1]),
    }


def _retrieval(counts: I64, positive: int) -> Measures:
    """For the positive class of two; otherwise the mean over the classes that occur."""
    chosen = counts[positive : positive + 1] if positive >= 0 else counts
    actual, predicted, correct = chosen[chosen.any(axis=1)].T
    ratios = {"precision": predicted, "recall": actual, "f1": (actual + predicted) / 2}
    return {
        name: float(np.mean(correct / np.maximum(total, 1))) if total.any() else None
        for name, total in ratios.items()
    }


class ClassScorer(Scorer):
    columns = ("loss", "baseline", "hit", "majority_hit", "last_hit")
    loss_ceiling = 3.0
    measure = "accuracy"
    loss = "log_loss"
    higher_is_better = (measure,)

    stored = Stored(
        {
            "class_counts": Records("*", COUNT_FIELDS),
            "guesses": Records("", GUESS_FIELDS),
            "{odds_bins,recent_pairs,recent_odds}": FIXED,
        }
    )

    def __init__(self) -> None:
        super().__init__()
        self.class_counts = np.zeros(0, COUNTS)
        self.guesses = np.full(1, -1, GUESSES)
        self.odds_bins = np.zeros((2, ODDS_BINS), np.int64)
        self.recent_pairs = np.zeros((2, RECENT_EVENTS), np.int32)
        self.recent_odds = np.zeros(RECENT_EVENTS, np.float32)

    def loaded(self) -> None:
        classes = len(self.class_counts)
        require(
            within(self.guesses["majority"], 0 if self.tally.events else -1, classes or 1),
            "classes",
        )
        require(within(self.recent_pairs, -1, classes or 1), "classes")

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
            _rank(
                chances, labels, truths, events, self.odds_bins, self.recent_pairs, self.recent_odds
            )
        return scores

    def _recent_counts(self, events: int) -> tuple[I64, I64]:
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
        areas = _areas(bins, positive)
        ranked = areas["roc_auc"] is not None
        model = {"accuracy": means["hit"], "log_loss": means["loss"]}
        baseline = {
            "accuracy": max(known(means["majority_hit"], means["last_hit"]), default=None),
            "log_loss": means["baseline"],
            "roc_auc": 0.5 if ranked else None,
            "pr_auc": float(bins[positive].sum() / bins.sum()) if ranked else None,
        }
        return model | areas | _retrieval(counts, positive), baseline
