"""An anomaly model's side state: its feed of flagged events, and its incidents."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rillet.engine.commands import command
from rillet.engine.kind import SideState, only_for
from rillet.engine.model import Model
from rillet.errors import Invalid, NotFound
from rillet.events.batch import Batch
from rillet.events.schema import GAP, source_field
from rillet.events.texts import Texts
from rillet.kinds.anomaly.feed import Feed
from rillet.kinds.anomaly.incidents import Incidents
from rillet.kinds.anomaly.lifecycle import OF_FAULT
from rillet.learners.anomaly.base import Detector
from rillet.learners.base import Json, Outputs
from rillet.learners.estimator import Estimator
from rillet.learners.pipeline import Pipeline
from rillet.state.stateful import FRESH, PART, State, Stored


def _add_incidents(state: State) -> State:
    """A flagged event's score is now the detector's to keep, since each challenger has its own."""
    del state["unjudged_scores"]
    return state | {"incidents": FRESH, "stamp": 0.0}


def detector_of(estimator: Estimator) -> Detector[Any]:
    detector = estimator.learner.last_step()
    assert isinstance(detector, Detector)
    return detector


def _field_names(estimator: Estimator) -> list[str]:
    learner = estimator.learner
    inputs = learner.inputs if isinstance(learner, Pipeline) else ()
    return detector_of(estimator).field_names((inputs[-1] if inputs else estimator.fields).names)


class Monitor(Feed, SideState):
    key = "feed"
    stored = Stored({"incidents": PART, "stamp": float}, name="monitor", upgrades=[_add_incidents])

    def __init__(self) -> None:
        super().__init__()
        self.incidents = Incidents()
        self.stamp = 0.0
        """Of the latest events."""

    def learned(self, model: Model, batch: Batch, outputs: Outputs) -> None:
        estimator, self.stamp = model.live.estimator, float(model.clock)
        self.record(estimator, batch, outputs, self.stamp)
        keys, times, faults = outputs["key"], outputs["time"], outputs["fault"]
        texts = batch.ids.get("key") or Texts.missing(batch.size)
        if (gaps := batch.amounts.get(GAP)) is not None and np.count_nonzero(gaps):
            rows = np.flatnonzero(gaps == 0)
            keys, times, faults, texts = keys[rows], times[rows], faults[rows], texts.take(rows)
        if np.count_nonzero(faults["cause"]):
            names = _field_names(estimator)
            faults = self.incidents.named(faults, lambda column: source_field(names[column]))
        self.incidents.set_limit(detector_of(estimator).spec.max_keys, self.stamp)
        self.incidents.learn(keys, texts, times, faults, self.stamp)

    def due(self, model: Model) -> float | None:
        return self.incidents.due()

    def expire(self, model: Model) -> None:
        self.stamp = float(model.clock)
        self.incidents.expire(self.stamp)

    def erase(self, method: str, hashes: Sequence[int]) -> None:
        self.forget(hashes)
        self.incidents.forget(hashes, self.stamp)

    def counters(self, model: Model) -> Json:
        return {"incidents": self.incidents.counts()}


def monitor_of(model: Model) -> Monitor:
    if not isinstance(model.side, Monitor):
        raise Invalid(only_for(lambda kind: kind.side_state is Monitor, model.spec))
    return model.side


@command("accept_incident")
def accept_incident(model: Model, incident_id: int) -> None:
    """Challengers accept it too, so that a promotion does not bring it back."""
    incidents = monitor_of(model).incidents
    if not 0 < incident_id <= incidents.counts()["opened"]:
        raise NotFound(f"the model has no incident {incident_id}")
    still_open = incidents.open.rows()
    for row, slot in np.argwhere(still_open["id"] == incident_id).tolist():
        if slot == OF_FAULT:
            for variant in model.variants():
                detector_of(variant.estimator).accept_key(int(still_open["key"][row, slot]))
        incidents.accept(row, slot, float(model.clock))
