"""Scores for recommenders."""

from typing import Any

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import F64, kernel
from rillet.learners.base import Outputs
from rillet.metrics.errors import ERRORS, ErrorScorer, floats
from rillet.metrics.tally import Measures, Span, Tally
from rillet.state.stateful import FRESH, PART, Stored

CASES = "", "next_click_", "next_visit_"
"""How the measures start of each pair of columns in a learner's `hits`."""


@kernel(holds_gil=True)
def _miss_or_error(hits: F64, ratings: F64, scores: F64) -> bool:
    """Returns whether any list was tested."""
    loss, baseline, hit, baseline_hit, error, mean_error, _ = scores
    is_tested = False
    for row in range(len(hits)):
        rated = not np.isnan(ratings[row])
        hit[row], baseline_hit[row] = hits[row, 0], hits[row, 1]
        loss[row] = error[row] if rated else 1 - hit[row]
        baseline[row] = mean_error[row] if rated else 1 - baseline_hit[row]
        for column in range(hits.shape[1]):
            is_tested |= not np.isnan(hits[row, column])
    return is_tested


class RecommendationScorer(ErrorScorer):
    """A rated event's loss is the rating's error; any other's is whether the list missed it."""

    columns = ("loss", "baseline", "hit", "baseline_hit", *ERRORS)
    higher_is_better = tuple(f"{case}hit_rate" for case in CASES)

    stored = Stored(
        {"samples": PART}, name="lists", upgrades=[lambda state: state | {"samples": FRESH}]
    )

    def __init__(self) -> None:
        super().__init__()
        self.samples = tuple(Tally(("hit", "baseline_hit")) for _ in CASES)
        """Of tested events alone, so that the recent ones are many however rare tests are."""

    def names(self) -> tuple[str, str]:
        counts = self.tally.overall().counts
        if not counts["error"]:
            return "hit_rate", "miss_rate"
        return "hit_rate" if counts["hit"] else "rmse", "mae"

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        ratings, hits = batch.amounts["rating"], floats(outputs, "hits")
        scores = np.empty((len(self.columns), batch.size))
        errors = scores[-len(ERRORS) :]
        self._fill_errors(floats(outputs, "rating"), ratings, batch.late, keep, errors)
        if _miss_or_error(hits, ratings, scores) and keep:
            for case, tally in enumerate(self.samples):
                pairs = hits[:, 2 * case : 2 * case + 2]
                tally.add(np.ascontiguousarray(pairs[~np.isnan(pairs[:, 0])].T))
        return scores

    def describe(self, learner: Any, span: Span) -> tuple[Measures, Measures]:
        model: Measures = {}
        baseline: Measures = {}
        for case, tally in zip(CASES, self.samples, strict=True):
            # The scorer's own tally also has the events from before there were cases.
            tested = tally.recent() if span.recent else tally.overall() if case else span
            model[f"{case}hit_rate"] = tested.means["hit"]
            model[f"{case}sampled"] = tested.counts["hit"]
            baseline[f"{case}hit_rate"] = tested.means["baseline_hit"]
        errors, baseline_errors = self._describe_errors(span)
        return model | errors, baseline | baseline_errors
