"""Everything that `metrics` says about one model, from the predictions made before learning."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, TypedDict

import msgspec

from rillet.events.batch import Batch
from rillet.kernels import F64
from rillet.learners.base import Json, Outputs
from rillet.learners.estimator import Estimator
from rillet.metrics.field_drift import FieldDrift
from rillet.metrics.loss_drift import LossDrift
from rillet.metrics.scorer import Scorer
from rillet.state.stateful import PART, Count, Stateful, Stored

MAX_DRIFTS = 100
QUIET_EVENTS = 1000
"""Alarms about the loss, or about one field, that come this close together are one drift."""


class Drift(TypedDict):
    events: Count
    time: Annotated[str, msgspec.Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\+00:00$")]
    kind: str
    field: str | None


def _step_outputs(outputs: Outputs, step: int) -> Outputs:
    prefix = f"{step}."
    return {name.removeprefix(prefix): outputs[name] for name in outputs if name.startswith(prefix)}


class Scorecard(Stateful):
    """Its state depends on the events and their stamps, not on how they were cut into batches."""

    stored = Stored(
        {
            "{earlier_steps,scorer,loss_drift,field_drift}": PART,
            "drifts": list[Drift],
            "drift_count": Count,
        }
    )

    def __init__(self, scorers: Sequence[Scorer], is_chain: bool) -> None:
        self._is_chain = is_chain
        self.earlier_steps, self.scorer = tuple(scorers[:-1]), scorers[-1]
        self.loss_drift = LossDrift(self.scorer.loss_ceiling)
        self.field_drift = FieldDrift()
        self.drifts: list[Drift] = []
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
        # A learner that recovers within a few events leaves too little loss to be seen here.
        if (drifted := outputs.get("drifted")) is not None:
            alarms += ((row, None) for row in drifted.nonzero()[0].tolist())
        for row, field in sorted(alarms, key=lambda alarm: alarm[0]):
            self._note_drift(events + row + 1, field, stamp)
        return self.scorer.losses(batch, outputs, scores)

    def losses(self, batch: Batch, outputs: Outputs) -> F64:
        """Each row's loss, or NaN where it has none. Changes nothing."""
        return self.scorer.losses(batch, outputs, self.scorer.score(batch, outputs, keep=False))

    def _note_drift(self, events: int, field: str | None, stamp: float) -> None:
        if any(d["field"] == field and events - d["events"] < QUIET_EVENTS for d in self.drifts):
            return
        drift: Drift = {
            "events": events,
            "time": datetime.fromtimestamp(stamp, UTC).isoformat(timespec="seconds"),
            "kind": "loss" if field is None else "field",
            "field": field,
        }
        self.drifts = [*self.drifts, drift][-MAX_DRIFTS:]
        self.drift_count += 1

    def headline(self, estimator: Estimator) -> Json:
        learner = estimator.learner.last_step()
        measure = self.scorer.headline(learner)
        about = {"measure": measure, "higher_is_better": measure in self.scorer.higher_is_better}
        return about | self.scorer.report(learner)

    def report(self, estimator: Estimator) -> Json:
        learners = estimator.learner.chain()
        report = self.headline(estimator) | {
            "loss": self.scorer.names()[1],
            "curve": self.scorer.curve(learners[-1]),
            "drifts": self.drifts,
            "drift_count": self.drift_count,
            **self.scorer.tables(learners[-1]),
        }
        if self._is_chain:
            steps = zip((*self.earlier_steps, self.scorer), learners, strict=True)
            report["steps"] = [{"kind": step.kind} | scorer.report(step) for scorer, step in steps]
        return report
