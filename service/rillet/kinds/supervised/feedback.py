"""Late labels: remembering predictions, joining labels to them, and the end of the wait."""

from dataclasses import replace
from typing import Any

import numpy as np

from rillet.engine.commands import command
from rillet.engine.entry import Part
from rillet.engine.expiring import first_occurrences
from rillet.engine.kind import Applied, Operation, Predictions, SideState
from rillet.engine.model import Model
from rillet.engine.variant import scorecard_for
from rillet.errors import NotFound
from rillet.events.batch import Batch, Label, Labels
from rillet.events.schema import Role, Schema
from rillet.events.texts import Texts
from rillet.kernels import F64, I64, Bools
from rillet.kinds.labels import Labelling
from rillet.kinds.supervised.pending import Pending
from rillet.learners.base import Cost, Json
from rillet.learners.common.ids import NONE
from rillet.learners.spec import Spec
from rillet.learners.supervised.base import Classifier
from rillet.learners.supervised.spec import SupervisedSpec

EXPIRED_PER_ENTRY = 20_000
EVENT_BYTES, VALUE_BYTES = 150, 18
"""Of a remembered event."""


def _spec(model: Model) -> SupervisedSpec:
    spec = model.spec.last_step()
    assert isinstance(spec, SupervisedSpec)
    return spec


def _pending(model: Model) -> "LateLabels":
    assert isinstance(model.side, LateLabels)
    return model.side


def _classes(model: Model) -> list[Label] | None:
    learner = model.live.learner.last_step()
    return learner.classes.labels if isinstance(learner, Classifier) else None


def _target(spec: Spec) -> Role:
    [target] = (role for role in spec.roles("learn") if role.name == "target")
    return target


def _learn(model: Model, rows: I64, targets: Labels | F64) -> None:
    """Labels were admitted when they came, so a cap that has been lowered since drops none."""
    pending = _pending(model)
    served = pending.served.get(rows, _classes(model))
    model.learn(pending.events(rows, targets), served=served)


class LateLabels(Pending, SideState):
    key = "pending"

    def admit(self, model: Model, outline: Batch) -> None:
        """The classes that waiting events are going to add count toward the cap."""
        learner, default = model.live.learner.last_step(), _spec(model).default_label
        if self.ids.table.size and isinstance(learner, Classifier):
            coming: list[Any] = [*self.held_classes, *([] if default is None else [default])]
            learner.admit(outline, coming)

    def due(self, model: Model) -> float | None:
        earliest = self.ids.earliest()
        return earliest and earliest + _spec(model).label_wait_s

    def expire(self, model: Model) -> None:
        spec = _spec(model)
        rows = self.ids.older_than(model.clock - spec.label_wait_s, EXPIRED_PER_ENTRY)
        held = self.is_held(rows)
        unlabelled = len(rows) - int(np.count_nonzero(held))
        self.counts["expired"] += unlabelled
        if spec.default_label is not None:
            self.counts["defaulted"] += unlabelled
        taught = rows[held] if spec.default_label is None else rows
        if len(taught):
            as_labels = _classes(model) is not None
            _learn(model, taught, self.held_targets(taught, spec.default_label, as_labels))
        self.drop(rows)

    def counters(self, model: Model) -> Json:
        return {"labels": {"pending": self.ids.table.size} | self.counts}


def _with_ids(part: Part, batch: Batch) -> Batch:
    """Ids are made from the request's key, so that a retry is given the same ones."""
    given = batch.ids["event_id"]
    if given.present().all():
        return batch
    requests = zip(part.keys, part.sizes, strict=True)
    first = part.first_row + 1
    made = (f"{key:016x}-{first + row}" for key, size in requests for row in range(size))
    ids = Texts.of(own or other for own, other in zip(given.strings(), made, strict=True))
    return replace(batch, ids=batch.ids | {"event_id": ids})


class Remember(Operation):
    name = "remember"
    predicts = True

    def schema(self, spec: Spec) -> Schema:
        learn, target = spec.event_schema("learn"), _target(spec)
        others = tuple(role for role in learn.roles if role != target)
        return replace(learn, roles=others, unread=frozenset(target.fields))

    def cost(self, model: Model, outline: Batch, values: int) -> Cost:
        row_bytes = EVENT_BYTES + np.dtype(float).itemsize * len(_classes(model) or ())
        kept = min(_spec(model).max_pending / max(outline.size, 1), 1)
        added = kept * (outline.size * row_bytes + values * VALUE_BYTES)
        return Cost(model.live.estimator.cost(outline, values).seconds, added)

    def apply(self, model: Model, part: Part, batch: Batch) -> Applied:
        pending, spec, classes = _pending(model), _spec(model), _classes(model)
        # With a default label only a finished wait teaches anything, so the oldest must stay.
        evict_oldest = spec.default_label is None
        predictions: Predictions = []
        for _, rows in model.slices(_with_ids(part, batch)):
            outputs = model.live.estimator.predict(rows)
            pending.keep(rows, outputs, classes, model.clock, spec.max_pending, evict_oldest)
            if part.wants_predictions:
                predictions += model.render(rows, outputs)
        return Applied([None] * len(part.keys), predictions)

    def answer_again(self, model: Model, part: Part, batch: Batch) -> Predictions:
        return model.predict(_with_ids(part, batch))


class JoinLabels(Labelling):
    def target(self, spec: Spec) -> Role:
        return _target(spec)

    def admit(self, model: Model, part: Part) -> None:
        model.live.learner.admit(part.outline())
        model.side.admit(model, part.outline())

    def join(self, model: Model, batch: Batch) -> Bools:
        pending, keys = _pending(model), batch.ids["event_id"].hashes()
        rows = pending.find(keys)
        joined: Bools = (rows != NONE) & first_occurrences(keys)
        joined[joined] = ~pending.is_held(rows[joined])
        found = np.flatnonzero(joined)
        unseen = model.unseen(batch.take(found))
        if unseen is not None:
            pending.drop(rows[found[~unseen]])
            joined[found[~unseen]] = False
            found = found[unseen]
        labelled, rows = batch.take(found), rows[found]
        pending.counts["labelled"] += len(rows)
        pending.counts["unknown"] += batch.size - len(rows)
        # Learning early labels before the defaults of the same period would skew the model.
        if _spec(model).default_label is not None:
            pending.hold(rows, labelled)
        elif len(rows):
            _learn(model, rows, labelled.labels or labelled.amounts["target"])
            pending.drop(rows)
        return joined


@command("drop_pending", frees_room=True)
def drop_pending(model: Model, event: int) -> None:
    pending, key = model.side, np.array([event], np.uint64)
    if not isinstance(pending, Pending) or pending.find(key)[0] == NONE:
        raise NotFound("no remembered event has this id")
    pending.drop(pending.find(key))


@command("reset_metrics")
def reset_metrics(model: Model) -> None:
    model.live.scorecard = scorecard_for(model.spec)
