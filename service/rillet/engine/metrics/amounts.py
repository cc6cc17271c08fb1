"""Scores for models that predict a number: regressors and recommenders."""

import math
from typing import Any

import numpy as np

from rillet.engine.metrics.scorer import Scorer, known
from rillet.engine.metrics.tally import LARGEST, Measures, Span
from rillet.events.batch import Batch
from rillet.kernels import F64, brief_kernel
from rillet.learners.base import Outputs

ERRORS = ("error", "mean_error", "last_error")
COUNT, MEAN, LAST = range(3)
SCALE, SQUARES = range(2)
LOSS, BASELINE, HIT, BASELINE_HIT, ERROR, MEAN_ERROR = range(6)
"""The first of a recommender's columns."""


@brief_kernel
def _errors(values: F64, truths: F64, late: bool, naive: F64, norms: F64, errors: F64) -> None:
    """The absolute errors of the model, of the mean so far, and of the last value."""
    for row in range(len(truths)):
        truth = truths[row]
        # When targets come late, nobody knew the previous one at the time of the prediction.
        guesses = values[row], naive[MEAN], naive[MEAN if late else LAST]
        for guesser in range(len(guesses)):
            error = abs(truth - guesses[guesser])
            errors[guesser, row] = error = LARGEST if error > LARGEST else error
            # Squares are summed in units of the largest error, so that they cannot overflow.
            scale = norms[guesser, SCALE]
            if error > scale:
                norms[guesser, SQUARES] = 1 + norms[guesser, SQUARES] * (scale / error) ** 2
                norms[guesser, SCALE] = error
            elif error > 0:
                norms[guesser, SQUARES] += (error / scale) ** 2
        if not np.isnan(truth):
            naive[COUNT] += 1
            step = 1 / naive[COUNT]
            naive[MEAN] += truth * step - naive[MEAN] * step
            naive[LAST] = truth


@brief_kernel
def _cover(lows: F64, highs: F64, truths: F64, covered: F64) -> None:
    for row in range(len(truths)):
        covered[row] = lows[row] <= truths[row] <= highs[row]


def _floats(outputs: Outputs, name: str) -> F64:
    return np.ascontiguousarray(outputs[name], np.float64)


class ErrorScorer(Scorer):
    """Has `ERRORS` among its columns."""

    def __init__(self) -> None:
        super().__init__()
        self.naive = np.zeros(3)
        self.norms = np.zeros((len(ERRORS), 2))

    def _fill_errors(self, values: F64, truths: F64, late: bool, keep: bool, errors: F64) -> None:
        state = (self.naive, self.norms) if keep else (self.naive.copy(), self.norms.copy())
        _errors(values, truths, late, *state, errors)

    def _rmse(self, name: str, span: Span) -> float | None:
        if not (count := span.counts[name]):
            return None
        if span.recent:
            shares = self.tally.recent_values(name) / math.sqrt(count)
            return min(math.hypot(*shares.tolist()), LARGEST)
        scale, squares = self.norms[ERRORS.index(name)].tolist()
        return float(scale * math.sqrt(squares / count))

    @staticmethod
    def _naive_mae(span: Span) -> float | None:
        return min(known(span.means["mean_error"], span.means["last_error"]), default=None)

    def _describe_errors(self, span: Span) -> tuple[Measures, Measures]:
        rmse, *naive_rmses = (self._rmse(name, span) for name in ERRORS)
        baseline = {"mae": self._naive_mae(span), "rmse": min(known(*naive_rmses), default=None)}
        return {"mae": span.means["error"], "rmse": rmse}, baseline


class ValueScorer(ErrorScorer):
    columns = (*ERRORS, "covered")
    measure = loss = "mae"

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        truths = batch.amounts["target"]
        scores = np.empty((len(self.columns), batch.size))
        self._fill_errors(_floats(outputs, "value"), truths, batch.late, keep, scores)
        _cover(_floats(outputs, "low"), _floats(outputs, "high"), truths, scores[-1])
        return scores

    def baseline_loss(self, learner: Any, span: Span) -> float | None:
        return self._naive_mae(span)

    def describe(self, learner: Any, span: Span) -> tuple[Measures, Measures]:
        model, baseline = self._describe_errors(span)
        return model | {"coverage": span.means["covered"]}, baseline


@brief_kernel
def _miss_or_error(hits: F64, baseline_hits: F64, ratings: F64, scores: F64) -> None:
    for row in range(len(hits)):
        rated = not np.isnan(ratings[row])
        scores[LOSS, row] = scores[ERROR, row] if rated else 1 - hits[row]
        scores[BASELINE, row] = scores[MEAN_ERROR, row] if rated else 1 - baseline_hits[row]
        scores[HIT, row], scores[BASELINE_HIT, row] = hits[row], baseline_hits[row]


class RecommendationScorer(ErrorScorer):
    """A rated event's loss is the rating's error; any other's is whether the list missed it."""

    columns = ("loss", "baseline", "hit", "baseline_hit", *ERRORS)

    def names(self) -> tuple[str, str]:
        counts = self.tally.overall().counts
        if not counts["error"]:
            return "hit_rate", "miss_rate"
        return "hit_rate" if counts["hit"] else "rmse", "mae"

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        ratings = batch.amounts["rating"]
        scores = np.empty((len(self.columns), batch.size))
        errors = scores[ERROR:]
        self._fill_errors(_floats(outputs, "rating"), ratings, batch.late, keep, errors)
        _miss_or_error(_floats(outputs, "hit"), _floats(outputs, "baseline_hit"), ratings, scores)
        return scores

    def describe(self, learner: Any, span: Span) -> tuple[Measures, Measures]:
        model, baseline = self._describe_errors(span)
        sampled = {"hit_rate": span.means["hit"], "sampled": span.counts["hit"]}
        return sampled | model, {"hit_rate": span.means["baseline_hit"]} | baseline
