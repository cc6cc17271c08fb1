"""The operations for late labels: remembering predictions, and joining labels to them."""

from dataclasses import replace

import numpy as np

from rillet.engine.commands import command
from rillet.engine.entry import Part
from rillet.engine.kind import Applied, Operation, Predictions
from rillet.engine.model import Model
from rillet.errors import NotFound
from rillet.events.batch import Batch
from rillet.events.schema import Role, Schema
from rillet.events.texts import Texts, starts_of
from rillet.kernels import I64, U64, Bools
from rillet.kinds.labels import Labelling
from rillet.kinds.supervised.pending import EVENT_BYTES, VALUE_BYTES, Pending
from rillet.kinds.supervised.waiting import classes_of, waiting_of, waiting_spec
from rillet.learners.base import Cost
from rillet.learners.common.ids import NONE
from rillet.learners.spec import Spec

_ENDINGS = b',"remembered":false}', b',"remembered":true}'


def _target(spec: Spec) -> Role:
    [target] = (role for role in spec.roles("learn") if role.name == "target")
    return target


def _flagged(predictions: Predictions, pending: Pending, keys: U64) -> Predictions:
    flags = (pending.find(keys) != NONE).tolist()
    return [one[:-1] + _ENDINGS[flag] for one, flag in zip(predictions, flags, strict=True)]


def event_ids(part: Part, batch: Batch, rows: I64) -> Texts:
    """Of these rows. Ids are made from the request's key, so that a retry is given the same."""
    given = batch.ids["event_id"] if len(rows) == batch.size else batch.ids["event_id"].take(rows)
    if given.present().all():
        return given
    starts = starts_of(np.array(part.sizes))
    requests = np.searchsorted(starts, rows, "right") - 1
    numbers = (rows - starts[requests] + part.first_row + 1).tolist()
    pairs = zip(given.strings(), requests.tolist(), numbers, strict=True)
    return Texts.of(own or f"{part.keys[request]:016x}-{number}" for own, request, number in pairs)


def _with_ids(part: Part, batch: Batch) -> Batch:
    ids = event_ids(part, batch, np.arange(batch.size))
    return replace(batch, ids=batch.ids | {"event_id": ids})


class Remember(Operation):
    name = "remember"
    predicts = checks_fields = True

    def schema(self, spec: Spec) -> Schema:
        learn, target = spec.event_schema("learn"), _target(spec)
        others = tuple(role for role in learn.roles if role != target)
        return replace(learn, roles=others, unread=frozenset(target.fields))

    def cost(self, model: Model, outline: Batch, values: int) -> Cost:
        row_bytes = EVENT_BYTES + np.dtype(float).itemsize * len(classes_of(model) or ())
        kept = min(waiting_spec(model).max_pending / max(outline.size, 1), 1)
        added = kept * (outline.size * row_bytes + values * VALUE_BYTES)
        own = Cost(model.live.estimator.cost(outline, values).seconds, added)
        return Cost.total([own, model.windows_cost(outline)])

    def admit(self, model: Model, part: Part) -> None:
        model.variant(part.args.get("challenger"))

    def apply(self, model: Model, part: Part, batch: Batch) -> Applied:
        """The live model's answer is kept for its metrics, whichever answer is given."""
        waiting, batch = waiting_of(model), _with_ids(part, batch)
        detail, variant = part.args.get("detail", False), model.variant(part.args.get("challenger"))
        keys, predictions = batch.ids["event_id"].hashes(), []
        for span, rows in model.slices(batch, detail):
            new = waiting.ids.unseen(keys[span])
            rows = model.windows.count(rows, model.clock, new)
            outputs = model.live.predict(rows, detail and variant is model.live)
            answers = waiting.served.encoded(outputs, classes_of(model))
            waiting.remember(model, keys[span], new, rows, answers)
            if part.wants_predictions:
                outputs = outputs if variant is model.live else variant.predict(rows, detail)
                predictions += model.render(rows, outputs, variant, detail)
        flagged = _flagged(predictions, waiting, keys) if part.wants_predictions else []
        return Applied([None] * len(part.keys), flagged)

    def answer_again(self, model: Model, part: Part, batch: Batch) -> Predictions:
        """From the features that were kept, since a window now counts the event itself."""
        waiting, batch = waiting_of(model), _with_ids(part, batch)
        detail, name = part.args.get("detail", False), part.args.get("challenger")
        name = name if name in model.challengers else None
        keys = batch.ids["event_id"].hashes()
        predictions, rows = model.predict(batch, detail, name), waiting.find(keys)
        if model.windows.all and len(found := np.flatnonzero(rows != NONE)):
            kept = replace(
                waiting.batch(rows[found], 0, False), ids=batch.take(found).ids, late=False
            )
            variant = model.variant(name)
            answers = model.render(kept, variant.predict(kept, detail), variant, detail)
            for row, answer in zip(found.tolist(), answers, strict=True):
                predictions[row] = answer
        return _flagged(predictions, waiting, keys)


class JoinLabels(Labelling):
    def target(self, spec: Spec) -> Role:
        return _target(spec)

    def admit(self, model: Model, part: Part) -> None:
        model.live.learner.admit(part.outline())
        model.side.admit(model, part.outline())

    def join(self, model: Model, batch: Batch) -> Bools:
        return waiting_of(model).join(model, batch.ids["event_id"].hashes(), batch)


@command("drop_pending", frees_room=True)
def drop_pending(model: Model, event: int) -> None:
    pending, key = model.side, np.array([event], np.uint64)
    if not isinstance(pending, Pending) or pending.find(key)[0] == NONE:
        raise NotFound("no remembered event has this id")
    pending.drop(pending.find(key))
