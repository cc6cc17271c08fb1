"""The routes that carry traffic. They skip FastAPI, whose work per request exceeds their own."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from rillet.api.call import Call
from rillet.api.guard import Role, require
from rillet.api.params import LearnParams, PredictParams, ReadParams, cached_params
from rillet.api.replies import Reply, extended_reply, listing_reply
from rillet.engine.apply import Outcome
from rillet.engine.handle import ModelHandle
from rillet.engine.kind import NO_PREDICTION, Predictions
from rillet.engine.learning import LEARN
from rillet.engine.request import Request, claim_for
from rillet.engine.schemas import PREDICT
from rillet.errors import Invalid
from rillet.events.body import Body
from rillet.learners.base import Json


class HotRoute(NamedTuple):
    name: str
    """In metrics and in the OpenAPI document."""
    summary: str
    handler: Callable[[Call, str], Awaitable[Reply]]
    role: Role
    params: type[BaseModel]
    example: tuple[Json, Json]
    """A request's body and its reply."""
    body: object = None
    """The msgspec type of a JSON body that is neither events nor `params`."""


HotRoutes = dict[tuple[str, str], HotRoute]
"""By method, and by the path's part after the model's name."""


async def _body(call: Call, params: ReadParams) -> Body:
    data = await call.body.read(call.engine.context.limits.max_body_bytes)
    return Body(data, call.headers.get(b"content-type", b"").decode("latin-1"), params.options)


def _reply(
    content: Json,
    request: Request,
    params: ReadParams,
    predictions: Predictions | None,
    stale: bool = False,
) -> Reply:
    lists, skipped = {}, request.skipped
    if predictions is not None:
        if skipped:
            is_skipped = np.zeros(len(predictions) + len(skipped.rows), np.bool_)
            is_skipped[skipped.rows - 1] = True
            answers = iter(predictions)
            predictions = [NO_PREDICTION if gap else next(answers) for gap in is_skipped.tolist()]
        lists["predictions"] = predictions
    if params.options.skip_errors:
        lists["skipped"] = skipped.json if skipped else []
    return listing_reply(content, lists, stale)


async def _write(
    call: Call, name: str, op: str, params: ReadParams, predict: bool = False, **args: object
) -> tuple[Outcome, Request]:
    return await write_body(call, name, op, await _body(call, params), predict, **args)


async def write_body(
    call: Call, name: str, op: str, body: Body, predict: bool, **args: object
) -> tuple[Outcome, Request]:
    claim = claim_for(call.idempotency_key, op, body.data)

    async def attempt(handle: ModelHandle) -> tuple[Outcome, Request]:
        request = Request(op, call.body.charge, body, dict(args), predict, claim)
        try:
            return await handle.write(request), request
        except Invalid as refusal:
            # A model counts only the rows that it was given.
            if refusal.row and request.skipped:
                refusal.row = request.skipped.sent_row(refusal.row)
            raise

    return await call.engine.using(name, attempt)


async def _learn(call: Call, name: str) -> Reply:
    params = cached_params(LearnParams, call.query)
    place = params.model_dump(include={"upload", "offset", "mark"}) if params.upload else {}
    outcome, request = await _write(call, name, LEARN.name, params, params.predict, **place)
    is_answered = params.predict and "duplicate" not in outcome.counts
    return _reply(outcome.counts, request, params, outcome.predictions if is_answered else None)


async def _predict(call: Call, name: str) -> Reply:
    params = cached_params(PredictParams, call.query)
    extras: Json = {}
    stale, asked = False, params.asked
    if params.remember:
        require(Role.WRITE, call.role)
        outcome, request = await _write(call, name, "remember", params, predict=True, **asked)
        predictions, extras = outcome.predictions or [], outcome.counts
    else:
        body = await _body(call, params)

        async def read(handle: ModelHandle) -> tuple[Predictions, bool, Request]:
            request = Request(PREDICT, call.body.charge, body, asked)
            return *await handle.predict(request), request

        predictions, stale, request = await call.engine.using(name, read)
    if request.unknown_fields:
        extras = extras | {"unknown_fields": request.unknown_fields}
    if request.is_single and predictions and predictions[0] != NO_PREDICTION:
        return extended_reply(predictions[0], extras, stale)
    return _reply(extras, request, params, predictions, stale)


def rows_route(op: str, name: str, summary: str, example: tuple[Json, Json]) -> HotRoute:
    """For one of a kind's operations."""

    async def take_rows(call: Call, model: str) -> Reply:
        params = cached_params(ReadParams, call.query)
        outcome, request = await _write(call, model, op, params)
        return _reply(outcome.counts, request, params, None)

    return HotRoute(name, summary, take_rows, Role.WRITE, ReadParams, example)


_EVENT = {"age": 31, "city": "Oslo"}
HOT_ROUTES: HotRoutes = {
    ("POST", "events"): HotRoute(
        "learn_events",
        "Learn one event or many, all or none.",
        _learn,
        Role.WRITE,
        LearnParams,
        (_EVENT | {"y": True}, {"learned": 1, "events": 1042}),
    ),
    ("POST", "predict"): HotRoute(
        "predict",
        "Predict without learning. One JSON object gives one prediction, anything else a list.",
        _predict,
        Role.READ,
        PredictParams,
        (_EVENT, {"label": True, "probabilities": {"true": 0.91, "false": 0.09}}),
    ),
}
