"""Deciding, and joining rewards to decisions.

A decision is logged as a row that describes it, a row for its context, and a row for each action.
"""

from dataclasses import replace

import msgspec
import numpy as np

from rillet.engine.entry import Part
from rillet.engine.kind import Applied, Operation, Predictions
from rillet.engine.model import Model
from rillet.events.batch import Batch
from rillet.events.nested import joined
from rillet.events.schema import Role, Schema
from rillet.events.texts import Texts, spans
from rillet.kernels import I64, Bools
from rillet.kinds.bandit.decisions import Decisions, Offers
from rillet.kinds.labels import Labelling
from rillet.kinds.supervised.feedback import event_ids
from rillet.kinds.supervised.pending import EVENT_BYTES, VALUE_BYTES
from rillet.learners.base import Cost
from rillet.learners.spec import Spec

ID_FIELD, OFFERED_FIELD, WANTED_FIELD = "\x01id", "\x01offered", "\x01wanted"
"""Of the first row. They are read nowhere else, so no user's field can stand in for them."""
_ROWS_AT_ONCE, _VALUES_AT_ONCE = 8192, 1 << 20


def _decisions(model: Model) -> Decisions:
    assert isinstance(model.side, Decisions)
    return model.side


def _first_rows(batch: Batch) -> I64:
    offered, firsts, row = batch.amounts["offered"], [], 0
    while row < batch.size:
        firsts.append(row)
        row += 2 + int(offered[row])
    return np.array(firsts, np.int64)


class Decide(Operation):
    name = "decide"
    predicts = is_whole = True

    def schema(self, spec: Spec) -> Schema:
        asked = spec.event_schema("predict")
        own = (
            Role("event_id", (ID_FIELD,), "id"),
            Role("offered", (OFFERED_FIELD,), "number"),
            Role("wanted", (WANTED_FIELD,), "number"),
        )
        others = (role for role in asked.roles if role.name != "event_id")
        return replace(asked, roles=(*own, *others), unread=asked.unread | {spec.id_field})

    def cost(self, model: Model, outline: Batch, values: int) -> Cost:
        """At most, each action is joined to a context of the average size."""
        decisions = max(int(np.count_nonzero(outline.amounts["offered"] > 0)), 1)
        seconds = model.cost(outline, values * outline.size // decisions // 4).seconds / 4
        return Cost(seconds, 2 * EVENT_BYTES * decisions + VALUE_BYTES * values)

    def apply(self, model: Model, part: Part, batch: Batch) -> Applied:
        decisions, firsts = _decisions(model), _first_rows(batch)
        ids = event_ids(part, batch, firsts)
        keys = ids.hashes()
        new = np.flatnonzero(decisions.made.unseen(keys))
        offered, wanted = (batch.amounts[r][firsts].astype(np.int64) for r in ("offered", "wanted"))
        most = min(_ROWS_AT_ONCE, _VALUES_AT_ONCE * len(firsts) // max(batch.values, 1))
        step = max(most // int(offered.max(initial=1)), 1)
        while len(new):
            # Each decision's windows must count the ones before it.
            some, new = np.split(new, [1 if model.windows.all or decisions.is_new else step])
            starts, members = spans(firsts[some] + 2, offered[some])
            rows = joined(batch, np.repeat(firsts[some] + 1, offered[some]), members)
            decisions.decide(model, Offers(keys[some], wanted[some], starts, rows))
        answers = self._answers(model, batch, firsts, ids) if part.wants_predictions else []
        return Applied([None] * len(part.keys), answers)

    def answer_again(self, model: Model, part: Part, batch: Batch) -> Predictions:
        firsts = _first_rows(batch)
        return self._answers(model, batch, firsts, event_ids(part, batch, firsts))

    def _answers(self, model: Model, batch: Batch, firsts: I64, ids: Texts) -> Predictions:
        """A decision's first row has its id and its answer, and the others nothing."""
        answers, made = [b""] * batch.size, _decisions(model).answered(ids.hashes())
        for row, event_id, answer in zip(firsts.tolist(), ids.strings(), made, strict=True):
            answers[row] = b"[%b,%b]" % (msgspec.json.encode(event_id), answer.encode())
        return answers


class JoinRewards(Labelling):
    def target(self, spec: Spec) -> Role:
        return Role("target", ("reward",), "number", required=True)

    def schema(self, spec: Spec) -> Schema:
        schema = super().schema(spec)
        actions = (role for role in spec.roles("predict") if role.name.startswith("action"))
        return replace(schema, roles=(*schema.roles, *actions))

    def join(self, model: Model, batch: Batch) -> Bools:
        decisions = _decisions(model)
        return decisions.join(model, decisions.keys_of(batch), batch)
