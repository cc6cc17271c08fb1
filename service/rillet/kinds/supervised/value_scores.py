"""Scores for regressors."""

from typing import Any

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import F64, kernel
from rillet.learners.base import Outputs
from rillet.metrics.comparison import SquaresLosses
from rillet.metrics.errors import ERRORS, ErrorScorer, floats
from rillet.metrics.tally import Measures, Span


@kernel(holds_gil=True)
def _cover(lows: F64, highs: F64, truths: F64, covered: F64) -> None:
    for row in range(len(truths)):
        covered[row] = lows[row] <= truths[row] <= highs[row]


class ValueScorer(ErrorScorer, SquaresLosses):
    columns = (*ERRORS, "covered")
    measure = loss = "mae"

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        truths = batch.amounts["target"]
        scores = np.empty((len(self.columns), batch.size))
        self._fill_errors(floats(outputs, "value"), truths, batch.late, keep, scores)
        _cover(floats(outputs, "low"), floats(outputs, "high"), truths, scores[-1])
        return scores

    def squares_losses(self, learner: Any) -> bool:
        return bool(learner.objective == "mean")

    def headline(self, learner: Any) -> str:
        return "rmse" if self.squares_losses(learner) else "mae"

    def baseline_loss(self, learner: Any, span: Span) -> float | None:
        return self._naive_mae(span)

    def describe(self, learner: Any, span: Span) -> tuple[Measures, Measures]:
        model, baseline = self._describe_errors(span)
        return model | {"coverage": span.means["covered"]}, baseline
