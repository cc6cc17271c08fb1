"""Scores for models that learn without a target."""

import math
from typing import Any

import numpy as np

from rillet.engine.metrics.scorer import Scorer
from rillet.engine.metrics.tally import LARGEST, Measures, Span, Tally
from rillet.events.batch import Batch
from rillet.kernels import F64, Array, Bools
from rillet.learners.base import Outputs

_LARGEST_ROOT = math.sqrt(LARGEST) / 2


def _where_ready(ready: Bools, *rows: Array) -> F64:
    return np.where(ready, np.array(rows, np.float64), np.nan)


class LossScorer(Scorer):
    """Reports its loss alone."""

    columns = ("loss", "baseline")

    def describe(self, learner: Any, span: Span) -> tuple[Measures, Measures]:
        return {self.measure: span.means["loss"]}, {self.measure: span.means["baseline"]}


class ClusterScorer(LossScorer):
    measure = loss = "cost"

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        ready = (outputs["cluster"] >= 0) & ~np.isnan(outputs["baseline_distance"])
        distances = _where_ready(ready, outputs["distance"], outputs["baseline_distance"])
        costs: F64 = np.minimum(distances, _LARGEST_ROOT) ** 2
        return costs


class ReconstructionScorer(LossScorer):
    measure = loss = "error"

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        ready = outputs["ready"] & ~np.isnan(outputs["baseline_error"])
        return _where_ready(ready, outputs["error"], outputs["baseline_error"])


class CutScorer(LossScorer):
    loss_ceiling = 1.0
    measure = loss = "cut_rate"

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        inside = outputs["inside"]
        return 1 - _where_ready(~np.isnan(inside), inside, outputs["baseline_inside"])


class AlertScorer(Scorer):
    columns = ("alert",)
    loss_ceiling = 1.0
    measure = loss = "alert_rate"

    def __init__(self) -> None:
        super().__init__()
        self.verdicts = Tally(("precision", "recall"))

    def judge(self, flagged: Bools, verdicts: Bools) -> None:
        self.verdicts.add(np.where([flagged, verdicts], flagged & verdicts, np.nan))

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        flagged, ready = outputs["is_anomaly"], outputs["ready"]
        if keep and (verdicts := batch.amounts.get("target")) is not None:
            judged = ready & ~np.isnan(verdicts)
            self.judge(flagged[judged], verdicts[judged] > 0)
        return _where_ready(ready, flagged)

    def losses(self, batch: Batch, outputs: Outputs, scores: F64) -> F64:
        """Fewer alerts are not better, so only verdicts can tell two detectors apart."""
        losses: F64 = np.abs(scores[0] - np.sign(batch.amounts.get("target", np.nan)))
        return losses

    def baseline_loss(self, learner: Any, span: Span) -> float | None:
        return float(learner.spec.alert_rate)

    def describe(self, learner: Any, span: Span) -> tuple[Measures, Measures]:
        judged = self.verdicts.recent() if span.recent else self.verdicts.overall()
        precision, recall = judged.means["precision"], judged.means["recall"]
        if judged.counts["precision"] == judged.events:
            recall = None  # Verdicts on alerts alone say nothing of what was missed.
        f1 = None
        if precision is not None and recall is not None:
            f1 = precision and 2 * precision * recall / (precision + recall)
        model = {"alert_rate": span.means["alert"], "verdicts": judged.events}
        baseline = {"alert_rate": self.baseline_loss(learner, span)}
        return model | {"precision": precision, "recall": recall, "f1": f1}, baseline
