"""The routes for ranking, late labels and forgetting. Events are remembered through `predict`."""

import msgspec
import numpy as np
from fastapi import APIRouter

from rillet.api.hot import rows_route
from rillet.api.routes.common import MODEL, Writer, run
from rillet.engine import commands
from rillet.engine.model import Model
from rillet.errors import Invalid, NotFound, RilletError
from rillet.events.body import Body
from rillet.events.bounds import shown
from rillet.events.decode import decode
from rillet.events.schema import Schema, normal_text
from rillet.events.texts import hash_text
from rillet.kinds.labels import Labelling
from rillet.kinds.supervised import feedback
from rillet.kinds.supervised.pending import Pending
from rillet.kinds.supervised.ranking import RANK
from rillet.learners.supervised.forgetting import NOT_A_NUMBER, Forgets, Value
from rillet.limits import Limits

router = APIRouter(tags=["forgetting"])
HOT_ROUTES = {
    ("POST", "rank"): RANK,
    ("POST", "labels"): rows_route(
        Labelling.name,
        "add_labels",
        "Give late labels for remembered events, or verdicts on flagged anomalies.",
        ({"event_id": "a1", "y": True}, {"learned": 1, "events": 1043, "unknown": []}),
    ),
}


@router.delete(f"{MODEL}/pending/{{event_id:id}}", status_code=204)
async def drop_pending(name: str, event_id: str, call: Writer) -> None:
    """Drop a remembered event, so that it is never learned."""
    await run(call, name, feedback.drop_pending, event=hash_text(event_id))


def _value_hashes(field: str, value: str) -> list[int]:
    """The value as a category with its words, and as the number that it may spell."""
    body = Body(msgspec.json.encode({"text": value, "value": value}))
    batch, [reading] = decode([body], Schema(declared=(("text", "text"),)), Limits())
    if isinstance(reading, RilletError) or not len(batch.tokens.values):
        raise Invalid("the value is not one that an event could hold", field=field)
    own, *words = batch.only(np.char.startswith(batch.fields, "text")).tokens.values.tolist()
    numbers = batch.only(np.equal(batch.fields, "value")).numbers.values.view(np.uint64)
    return Value.hashes(field, own, int(numbers[0]) if len(numbers) else NOT_A_NUMBER, words)


def _check_forgets(model: Model, field: str) -> None:
    for variant in model.variants() if commands.FORGET_VALUE in model.kind.erasures else ():
        if field in variant.estimator.fields.names and not isinstance(variant.learner, Forgets):
            spec = variant.spec
            raise Invalid(f"the {spec.kind} algorithm {spec.algorithm} cannot forget a value")
    names = {window.window.by for window in model.windows.all}
    if isinstance(model.side, Pending):
        names.update(
            model.side.columns.names, *(v.estimator.fields.names for v in model.variants())
        )
    if field not in names:
        raise NotFound(f"the model keeps nothing by the values of a field {shown(field)}")


@router.delete(f"{MODEL}/values/{{field:name}}/{{value:id}}", status_code=204)
async def forget_value(name: str, field: str, value: str, call: Writer) -> None:
    """Forget one value of a field, such as a user's id: its weights, windows and waiting events."""
    field = normal_text(field)
    await call.engine.query(name, lambda model: _check_forgets(model, field))
    hashes = _value_hashes(field, value)
    await run(call, name, commands.forget_value, field=field, key=hash_text(value), hashes=hashes)
