"""Scores for anomaly detectors: how often they alert and, given verdicts, how rightly."""

from typing import Any

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import F64, Bools
from rillet.learners.base import Outputs
from rillet.metrics.scorer import Scorer, where_ready
from rillet.metrics.tally import Measures, Span, Tally
from rillet.state.stateful import PART, Stored


class AlertScorer(Scorer):
    columns = ("alert",)
    loss_ceiling = 1.0
    measure = loss = "alert_rate"

    stored = Stored({"verdicts": PART})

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
        return where_ready(ready, flagged)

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
