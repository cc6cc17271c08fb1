"""Scoring many candidates in one context."""

from functools import partial
from typing import Annotated, Any

import msgspec
import numpy as np

from rillet.api.call import Call
from rillet.api.guard import Role
from rillet.api.hot import HotRoute
from rillet.api.params import ChallengerParams, cached_params
from rillet.api.replies import Reply, json_reply
from rillet.engine import admission
from rillet.engine.model import Model
from rillet.engine.request import Request
from rillet.engine.schemas import PREDICT
from rillet.errors import Invalid, RilletError, TooLarge
from rillet.events.batch import Batch
from rillet.events.body import Body
from rillet.events.decode import decode
from rillet.events.documents import read_as
from rillet.events.nested import joined, joined_values
from rillet.kernels import F64
from rillet.learners.base import Json, Outputs
from rillet.learners.supervised.base import Classifier, Regressor
from rillet.limits import MIB, Limits

MAX_CANDIDATES, MAX_BODY_BYTES, MAX_VALUES = 10_000, 8 * MIB, 4_000_000
_INLINE_CANDIDATES, _INLINE_BYTES = 500, 128 * 1024
_BYTES_PER_BYTE, _VALUE_BYTES = 32, 48


class _Candidate(msgspec.Struct, gc=False):
    id: str | int


class _Raw(msgspec.Struct):
    candidates: msgspec.Raw
    context: msgspec.Raw = msgspec.Raw(b"{}")


class Ranking(msgspec.Struct, forbid_unknown_fields=True):
    candidates: Annotated[list[_Candidate], msgspec.Meta(max_length=MAX_CANDIDATES)]
    context: dict[str, msgspec.Raw] = {}
    n: Annotated[int, msgspec.Meta(ge=1, description="How many of the best to return.")] = 10
    label: Annotated[
        bool | int | str | None,
        msgspec.Meta(description="The class whose probability counts; by default the positive."),
    ] = None


def _scores(learner: Any, outputs: Outputs, label: bool | int | str | None) -> F64:
    if not isinstance(learner, Classifier):
        return outputs["value"]
    chances = outputs["probabilities"]
    index = learner.positive_class() if label is None else learner.class_named(label)
    if index >= 0:
        return chances[:, index]
    if len(learner.classes) < 2:
        return np.zeros(len(chances))
    classes = ", ".join(learner.classes.keys[:20])
    raise Invalid(f"label must name the class to rank by, one of {classes}", field="label")


def _decoded(model: Model, rows: bytes, limits: Limits) -> Batch:
    batch, [reading] = decode([Body(rows)], model.schemas.of(PREDICT), limits)
    if isinstance(reading, RilletError):
        if reading.row:
            reading.row -= 1
            reading.detail = f"{'candidate' if reading.row else 'context'}: {reading.detail}"
            reading.row = reading.row or None
        raise reading
    return batch


def _rank(asked: Ranking, rows: bytes, request: Request, limits: Limits, model: Model) -> Json:
    variant = model.variant(request.args["challenger"])
    learner = variant.learner.last_step()
    if not isinstance(learner, Classifier | Regressor):
        raise Invalid(f"this is for classifiers and regressors; this one's kind is {learner.kind}")
    batch, count = _decoded(model, rows, limits), len(asked.candidates)
    pairs = np.zeros(count, np.int64), np.arange(1, count + 1)
    if (values := joined_values(batch, *pairs)) > MAX_VALUES:
        raise TooLarge(f"with the context, these candidates hold over {MAX_VALUES:,} values")
    request.charge.add(_VALUE_BYTES * values)
    request.size = batch.size
    admission.check_fields(model, batch, request)
    unknown = [name for name in request.unknown_fields if name != "id"]
    scores = np.empty(count)
    for span, piece in model.slices(joined(batch, *pairs)):
        scores[span] = _scores(learner, variant.predict(model.with_windows(piece)), asked.label)
    best = np.argsort(-scores, kind="stable")[: min(asked.n, count)]
    ranked = zip(best.tolist(), scores[best].tolist(), strict=True)
    items = [{"id": asked.candidates[at].id, "score": score} for at, score in ranked]
    return {"items": items} | ({"unknown_fields": unknown} if unknown else {})


async def _serve(call: Call, name: str) -> Reply:
    challenger, limits = (
        cached_params(ChallengerParams, call.query).challenger,
        call.engine.context.limits,
    )
    data = await call.body.read(min(MAX_BODY_BYTES, limits.max_body_bytes))
    call.body.charge.add(_BYTES_PER_BYTE * len(data))
    asked, raw = read_as(Ranking, data), read_as(_Raw, data)
    rest = b"," + bytes(raw.candidates)[1:] if asked.candidates else b"]"
    request = Request(PREDICT, call.body.charge, args={"challenger": challenger})
    at = partial(_rank, asked, b"[%b%b" % (raw.context, rest), request, limits)
    is_slow = len(asked.candidates) > _INLINE_CANDIDATES or len(data) > _INLINE_BYTES
    return json_reply(*await call.engine.query(name, at, is_slow))


RANK = HotRoute(
    "rank",
    "Score candidates, each as the context plus its own fields, and list the best.",
    _serve,
    Role.READ,
    ChallengerParams,
    (
        {"context": {"city": "Oslo"}, "candidates": [{"id": "a", "price": 4}, {"id": "b"}], "n": 1},
        {"items": [{"id": "b", "score": 0.12}]},
    ),
    body=Ranking,
)
