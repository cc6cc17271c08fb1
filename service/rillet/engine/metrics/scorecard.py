"""Everything that `metrics` says about one model, from the predictions made before learning."""

from datetime import UTC, datetime

from rillet.engine.metrics.amounts import RecommendationScorer, ValueScorer
from rillet.engine.metrics.classes import ClassScorer
from rillet.engine.metrics.field_drift import FieldDrift
from rillet.engine.metrics.loss_drift import LossDrift
from rillet.engine.metrics.scorer import Scorer
from rillet.engine.metrics.unsupervised import (
    AlertScorer,
    ClusterScorer,
    CutScorer,
    ReconstructionScorer,
)
from rillet.events.batch import Batch
from rillet.kernels import F64, Bools
from rillet.learners.base import Json, Outputs
from rillet.learners.estimator import Estimator
from rillet.learners.spec import Spec
from rillet.learners.state import Stateful

SCORERS: dict[str, type[Scorer]] = {
    "classifier": ClassScorer,
    "regressor": ValueScorer,
    "clusterer": ClusterScorer,
    "anomaly": AlertScorer,
    "recommender": RecommendationScorer,
    "pca": ReconstructionScorer,
    "nmf": ReconstructionScorer,
    "graph": CutScorer,
}
HIGHER_IS_BETTER = frozenset({"accuracy", "hit_rate"})
MAX_DRIFTS = 100
QUIET_EVENTS = 1000
"""Alarms about the loss, or about one field, that come this close together are one drift."""


def _step_outputs(outputs: Outputs, step: int) -> Outputs:
    prefix = f"{step}."
    return {name.removeprefix(prefix): outputs[name] for name in outputs if name.startswith(prefix)}


class Scorecard(Stateful):
    """Its state depends on the events and their stamps, not on how they were cut into batches."""

    def __init__(self, spec: Spec) -> None:
        self._is_pipeline = spec.last_step() is not spec
        *earlier, last = spec.chain()
        self.earlier_steps = tuple(SCORERS[step.kind]() for step in earlier)
        self.scorer = SCORERS[last.kind]()
        self.loss_drift = LossDrift(self.scorer.loss_ceiling)
        self.field_drift = FieldDrift()
        self.drifts: list[Json] = []
        self.drift_count = 0

    def update(self, batch: Batch, outputs: Outputs, stamp: float) -> F64:
        """Scores a learned batch, in the model's own columns, and returns `losses`."""
        for step, scorer in enumerate(self.earlier_steps):
            scorer.tally.add(scorer.score(batch, _step_outputs(outputs, step), keep=True))
        events = self.scorer.tally.events
        scores = self.scorer.score(batch, outputs, keep=True)
        self.scorer.tally.add(scores)
        alarms = [
            *self.field_drift.shifts(batch, events),
            *((row, None) for row in self.loss_drift.rises(scores[0])),
        ]
        for row, field in sorted(alarms, key=lambda alarm: alarm[0]):
            self._note_drift(events + row + 1, field, stamp)
        return self.scorer.losses(batch, outputs, scores)

    def losses(self, batch: Batch, outputs: Outputs) -> F64:
        """Each row's loss, or NaN where it has none. Changes nothing."""
        return self.scorer.losses(batch, outputs, self.scorer.score(batch, outputs, keep=False))

    def judge(self, flagged: Bools, verdicts: Bools) -> None:
        """Counts verdicts that came after an anomaly model had scored their events."""
        assert isinstance(self.scorer, AlertScorer)
        self.scorer.judge(flagged, verdicts)

    def _note_drift(self, events: int, field: str | None, stamp: float) -> None:
        if any(d["field"] == field and events - d["events"] < QUIET_EVENTS for d in self.drifts):
            return
        drift = {
            "events": events,
            "time": datetime.fromtimestamp(stamp, UTC).isoformat(timespec="seconds"),
            "kind": "loss" if field is None else "field",
            "field": field,
        }
        self.drifts = [*self.drifts, drift][-MAX_DRIFTS:]
        self.drift_count += 1

    def headline(self, estimator: Estimator) -> Json:
        measure, _ = self.scorer.names()
        about = {"measure": measure, "higher_is_better": measure in HIGHER_IS_BETTER}
        return about | self.scorer.report(estimator.learner.last_step())

    def report(self, estimator: Estimator) -> Json:
        learners = estimator.learner.chain()
        report = self.headline(estimator) | {
            "loss": self.scorer.names()[1],
            "curve": self.scorer.curve(learners[-1]),
            "drifts": self.drifts,
            "drift_count": self.drift_count,
        }
        if self._is_pipeline:
            steps = zip((*self.earlier_steps, self.scorer), learners, strict=True)
            report["steps"] = [{"kind": step.kind} | scorer.report(step) for scorer, step in steps]
        return report
