"""Scores for recommenders."""

from typing import Any

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import F64, kernel
from rillet.learners.base import Outputs
from rillet.metrics.errors import ERRORS, ErrorScorer, floats
from rillet.metrics.tally import Measures, Span


@kernel(holds_gil=True)
def _miss_or_error(hits: F64, baseline_hits: F64, ratings: F64, scores: F64) -> None:
    loss, baseline, hit, baseline_hit, error, mean_error, _ = scores
    for row in range(len(hits)):
        rated = not np.isnan(ratings[row])
        loss[row] = error[row] if rated else 1 - hits[row]
        baseline[row] = mean_error[row] if rated else 1 - baseline_hits[row]
        hit[row], baseline_hit[row] = hits[row], baseline_hits[row]


class RecommendationScorer(ErrorScorer):
    """A rated event's loss is the rating's error; any other's is whether the list missed it."""

    columns = ("loss", "baseline", "hit", "baseline_hit", *ERRORS)
    higher_is_better = ("hit_rate",)

    def names(self) -> tuple[str, str]:
        counts = self.tally.overall().counts
        if not counts["error"]:
            return "hit_rate", "miss_rate"
        return "hit_rate" if counts["hit"] else "rmse", "mae"

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        ratings = batch.amounts["rating"]
        scores = np.empty((len(self.columns), batch.size))
        errors = scores[-len(ERRORS) :]
        self._fill_errors(floats(outputs, "rating"), ratings, batch.late, keep, errors)
        _miss_or_error(floats(outputs, "hit"), floats(outputs, "baseline_hit"), ratings, scores)
        return scores

    def describe(self, learner: Any, span: Span) -> tuple[Measures, Measures]:
        model, baseline = self._describe_errors(span)
        sampled = {"hit_rate": span.means["hit"], "sampled": span.counts["hit"]}
        return sampled | model, {"hit_rate": span.means["baseline_hit"]} | baseline
