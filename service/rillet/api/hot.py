"""The routes that carry traffic. They skip FastAPI, whose work per request exceeds their own."""

import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel

from rillet.api.call import Call
from rillet.api.guard import Role, require
from rillet.api.params import LearnParams, PredictParams, ReadParams, from_query, validated
from rillet.api.replies import Reply, json_reply
from rillet.engine import reports
from rillet.engine.apply import Outcome
from rillet.engine.entry import Op
from rillet.engine.model import Model, Predictions
from rillet.engine.reader import EXPLAIN
from rillet.engine.replica import Replica
from rillet.engine.request import Request, claim_for
from rillet.engine.schemas import PREDICT
from rillet.errors import Invalid
from rillet.events.body import Body, Reading
from rillet.learners.base import Json
from rillet.learners.recommend.query import Query, SimilarQuery

LONG_LIST = 200
"""Lists that reach deeper than this are made in a thread."""

_params = from_query if TYPE_CHECKING else functools.lru_cache(256)(from_query)


async def _body(call: Call, params: ReadParams) -> Body:
    data = await call.inbox.read(call.engine.context.limits.max_body_bytes)
    return Body(data, call.headers.get(b"content-type", b"").decode("latin-1"), params.options)


def _aligned(predictions: Predictions, reading: Reading) -> Predictions:
    """With a null in the place of each skipped row."""
    if not reading.skipped:
        return predictions
    skipped, answers = {error.row for error in reading.skipped}, iter(predictions)
    rows = range(1, len(predictions) + len(skipped) + 1)
    return [None if row in skipped else next(answers) for row in rows]


def _skipped(params: ReadParams, reading: Reading) -> Json:
    if not params.options.skip_errors:
        return {}
    return {"skipped": [error.describe() for error in reading.skipped]}


async def _write(
    call: Call, name: str, op: Op, params: ReadParams, predict: bool = False, **args: object
) -> tuple[Outcome, Reading]:
    body = await _body(call, params)
    claim = claim_for(call.idempotency_key, op, body.data)

    async def write(replica: Replica) -> tuple[Outcome, Reading]:
        request = Request(op, body, dict(args), predict, "", claim)
        try:
            return await replica.write(request), request.reading
        except Invalid as refusal:
            # A learner counts only the rows that it was given.
            for skipped in request.reading.skipped:
                if refusal.row and skipped.row and skipped.row <= refusal.row:
                    refusal.row += 1
            raise

    return await call.engine.using(name, write)


async def learn_events(call: Call, name: str) -> Reply:
    """Learn one event or many, all or none."""
    params = _params(LearnParams, call.query)
    place = params.model_dump(include={"upload", "offset", "mark"}) if params.upload else {}
    outcome, reading = await _write(call, name, Op.LEARN, params, params.predict, **place)
    content = outcome.counts | _skipped(params, reading)
    if params.predict and outcome.predictions is not None and "duplicate" not in content:
        content["predictions"] = _aligned(outcome.predictions, reading)
    return json_reply(content)


async def predict(call: Call, name: str) -> Reply:
    """Predict without learning. One JSON object gives one prediction, anything else a list."""
    params = _params(PredictParams, call.query)
    extras: Json = {}
    stale = False
    detail = params.explain or params.reconstruct
    if params.remember:
        if detail:
            raise Invalid("remember cannot be combined with explain or reconstruct")
        require(Role.WRITE, call.role)
        outcome, reading = await _write(call, name, Op.REMEMBER, params, predict=True)
        predictions, extras = outcome.predictions or [], outcome.counts
    else:
        body = await _body(call, params)
        op = EXPLAIN if detail else PREDICT

        async def read(replica: Replica) -> tuple[Predictions, bool, Reading]:
            request = Request(op, body, wants_predictions=True)
            return *await replica.predict(request), request.reading

        predictions, stale, reading = await call.engine.using(name, read)
    if reading.single and predictions and predictions[0] is not None:
        return json_reply(predictions[0] | extras, stale)
    content = {"predictions": _aligned(predictions, reading)} | _skipped(params, reading)
    return json_reply(content | extras, stale)


async def _take_rows(call: Call, name: str, op: Op) -> Reply:
    params = _params(ReadParams, call.query)
    outcome, reading = await _write(call, name, op, params)
    return json_reply(outcome.counts | _skipped(params, reading))


async def add_labels(call: Call, name: str) -> Reply:
    """Give late labels for remembered events, or verdicts on flagged anomalies."""
    return await _take_rows(call, name, Op.LABEL)


async def upsert_items(call: Call, name: str) -> Reply:
    """Add to or change a recommender's catalogue. Fields left out keep their values."""
    return await _take_rows(call, name, Op.ITEMS)


async def _list_items(call: Call, name: str, query: Query | SimilarQuery) -> Reply:
    def look(model: Model) -> Json:
        recommender = reports.recommender(model)
        if isinstance(query, Query):
            return recommender.recommend(query)
        return recommender.similar(query)

    slow = query.offset + query.n + len(query.candidate or ()) + len(query.exclude) > LONG_LIST
    return json_reply(*await call.engine.look(name, look, slow))


async def get_recommendations(call: Call, name: str) -> Reply:
    """List the items that a user or a visit is most likely to want."""
    return await _list_items(call, name, from_query(Query, call.query))


async def post_recommendations(call: Call, name: str) -> Reply:
    """The same as GET, for lists too long for a URL."""
    return await _list_items(call, name, validated(Query, await call.inbox.json()))


async def get_similar(call: Call, name: str) -> Reply:
    """List the items that go with an item."""
    return await _list_items(call, name, from_query(SimilarQuery, call.query))


async def post_similar(call: Call, name: str) -> Reply:
    """The same as GET, for lists too long for a URL."""
    return await _list_items(call, name, validated(SimilarQuery, await call.inbox.json()))


class HotRoute(NamedTuple):
    handler: Callable[[Call, str], Awaitable[Reply]]
    role: Role
    params: type[BaseModel]


HOT_ROUTES = {
    ("POST", "events"): HotRoute(learn_events, Role.WRITE, LearnParams),
    ("POST", "predict"): HotRoute(predict, Role.READ, PredictParams),
    ("POST", "labels"): HotRoute(add_labels, Role.WRITE, ReadParams),
    ("POST", "items"): HotRoute(upsert_items, Role.WRITE, ReadParams),
    ("GET", "recommendations"): HotRoute(get_recommendations, Role.READ, Query),
    ("POST", "recommendations"): HotRoute(post_recommendations, Role.READ, Query),
    ("GET", "similar"): HotRoute(get_similar, Role.READ, SimilarQuery),
    ("POST", "similar"): HotRoute(post_similar, Role.READ, SimilarQuery),
}
"""By method, and by the path's part after the model's name."""
