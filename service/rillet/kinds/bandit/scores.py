"""Scores for bandits."""

from typing import Any

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import F64
from rillet.learners.base import Outputs
from rillet.metrics.comparison import SquaresLosses
from rillet.metrics.errors import ERRORS, ErrorScorer, floats
from rillet.metrics.tally import Measures, Span

EARNINGS = "earned", "counted", "at_random", "counted_at_random"
"""Only decisions have these. A reward that corrects a default adds its difference, uncounted."""


def _ratio(span: Span, total: str, count: str) -> float | None:
    above, below = span.means[total], span.means[count]
    return above / below if above is not None and below else None


class RewardScorer(ErrorScorer, SquaresLosses):
    columns = (*ERRORS, *EARNINGS)
    measure, loss = "mean_reward", "mae"
    higher_is_better = ("mean_reward",)

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        scores = np.full((len(self.columns), batch.size), np.nan)
        self._fill_errors(floats(outputs, "value"), batch.amounts["target"], True, keep, scores)
        if "earnings" in outputs:
            scores[len(ERRORS) :] = outputs["earnings"].T
        return scores

    def squares_losses(self, learner: Any) -> bool:
        return True

    def baseline_loss(self, learner: Any, span: Span) -> float | None:
        return self._naive_mae(span)

    def describe(self, learner: Any, span: Span) -> tuple[Measures, Measures]:
        model, baseline = self._describe_errors(span)
        earned, at_random = _ratio(span, *EARNINGS[:2]), _ratio(span, *EARNINGS[2:])
        return {"mean_reward": earned} | model, {"mean_reward": at_random} | baseline
