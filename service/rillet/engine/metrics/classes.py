"""Scores for classifiers."""

from typing import Any

import numpy as np

from rillet.engine.metrics.scorer import Scorer, known
from rillet.engine.metrics.tally import RECENT_EVENTS, Measures, Span
from rillet.events.batch import Batch
from rillet.kernels import F32, F64, I32, I64, Array, brief_kernel
from rillet.learners.base import Outputs
from rillet.learners.state import grown

MIN_PROBABILITY = 1e-7
"""Keeps the log loss finite for a class that the model had not met."""
ODDS_BINS = 1024
BINS_PER_NAT = 32
"""Bins of log odds stay narrow near 0 and 1, where a rare class's probabilities lie."""
_TINY = 1e-300

LOSS, PRIOR_LOSS, HIT, MAJORITY_HIT, LAST_HIT = range(5)
ACTUAL, PREDICTED, CORRECT = range(3)
MAJORITY, LAST = range(2)
TRUTH, LABEL = range(2)


@brief_kernel
def _score(probabilities: F64, labels: I64, truths: I64, scores: F64) -> int:
    """Returns how many classes these rows imply."""
    classes = 0
    for row in range(len(truths)):
        truth = truths[row]
        classes = max(classes, truth + 1, labels[row] + 1)
        chance = probabilities[row, truth] if truth < probabilities.shape[1] else 0.0
        scores[LOSS, row] = -np.log(max(chance, MIN_PROBABILITY)) if labels[row] >= 0 else np.nan
        scores[HIT, row] = labels[row] == truth
    return classes


@brief_kernel
def _guess(
    labels: I64, truths: I64, late: bool, events: int, counts: I64, guesses: I64, scores: F64
) -> None:
    """Scores the naive guesses, and counts each class."""
    for row in range(len(truths)):
        truth, seen = truths[row], events + row
        share = max(counts[truth, ACTUAL] / max(seen, 1), MIN_PROBABILITY)
        scores[PRIOR_LOSS, row] = -np.log(share) if seen else np.nan
        scores[MAJORITY_HIT, row] = truth == guesses[MAJORITY]
        # When labels come late, nobody knew the previous one at the time of the prediction.
        scores[LAST_HIT, row] = truth == guesses[MAJORITY if late else LAST]
        counts[truth, ACTUAL] += 1
        counts[truth, CORRECT] += labels[row] == truth
        if labels[row] >= 0:
            counts[labels[row], PREDICTED] += 1
        if not seen or counts[truth, ACTUAL] > counts[guesses[MAJORITY], ACTUAL]:
            guesses[MAJORITY] = truth
        guesses[LAST] = truth


@brief_kernel
def _rank(
    probabilities: F64, labels: I64, truths: I64, events: int, bins: I64, pairs: I32, odds: F32
) -> None:
    """Records the log odds of the second class against the first."""
    width = probabilities.shape[1]
    for row in range(len(truths)):
        first = probabilities[row, 0] if width > 0 else 0.0
        second = probabilities[row, 1] if width > 1 else 0.0
        log_odds = np.log((second + _TINY) / (first + _TINY))
        slot = (events + row) % RECENT_EVENTS
        pairs[TRUTH, slot], pairs[LABEL, slot], odds[slot] = truths[row], labels[row], log_odds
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

    def __init__(self) -> None:
        super().__init__()
        self.class_counts = np.zeros((0, 3), np.int64)
        self.guesses = np.full(2, -1, np.int64)
        self.odds_bins = np.zeros((2, ODDS_BINS), np.int64)
        self.recent_pairs = np.zeros((2, RECENT_EVENTS), np.int32)
        self.recent_odds = np.zeros(RECENT_EVENTS, np.float32)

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
        counts, bins = self.class_counts, self.odds_bins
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
