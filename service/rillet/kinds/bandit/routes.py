"""The route that decides. Rewards come through the route for labels."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from pydantic import BaseModel, ConfigDict

from rillet.api.call import Call
from rillet.api.guard import Role
from rillet.api.hot import HotRoute, write_body
from rillet.api.params import cached_params
from rillet.api.replies import Reply, encode, json_reply
from rillet.errors import Conflict, Invalid, TooLarge
from rillet.events.body import Body
from rillet.events.bounds import shown
from rillet.events.cells import number_text
from rillet.events.documents import read_as
from rillet.kinds.bandit.operations import ID_FIELD, OFFERED_FIELD, WANTED_FIELD, Decide
from rillet.learners.base import Json
from rillet.limits import MIB

MAX_ACTIONS, MAX_ROWS, MAX_BODY_BYTES = 1000, 100_000, 8 * MIB
_BYTES_PER_BYTE = 16
Id = Annotated[str, msgspec.Meta(min_length=1, max_length=512)] | int | float


class NoParams(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Action(msgspec.Struct, gc=False):
    """It can have any other fields as its features."""

    id: Id


class Decision(msgspec.Struct, forbid_unknown_fields=True):
    actions: Annotated[list[Action | Id], msgspec.Meta(min_length=1, max_length=MAX_ACTIONS)]
    context: dict[str, msgspec.Raw] = {}
    n: Annotated[int, msgspec.Meta(ge=1, description="How many to choose.")] = 1
    event_id: Id | None = None


class _Raw(msgspec.Struct):
    actions: list[msgspec.Raw]
    context: msgspec.Raw = msgspec.Raw(b"{}")


def _by_text(decision: Decision) -> dict[str, Any]:
    ids = [one.id if type(one) is Action else one for one in decision.actions]
    texts = [number_text(one) if type(one) is float else str(one) for one in ids]
    by_text = dict(zip(texts, ids, strict=True))
    if len(by_text) < len(ids):
        [(twice, _)] = Counter(texts).most_common(1)
        raise Invalid(f"the action {shown(twice)} is offered twice", field="actions")
    if decision.n > len(by_text):
        raise Invalid(f"n is {decision.n}, but {len(by_text)} actions are offered", field="n")
    return by_text


def _rows(decision: Decision, raw: _Raw) -> Iterator[bytes]:
    if len(raw.context) * len(raw.actions) > MAX_BODY_BYTES:
        raise TooLarge(f"a context times its actions can come to {MAX_BODY_BYTES // MIB} MiB")
    yield encode(
        {ID_FIELD: decision.event_id, OFFERED_FIELD: len(raw.actions), WANTED_FIELD: decision.n}
    )
    yield bytes(raw.context)
    yield b'{"action":%b}' % b'},{"action":'.join(raw.actions)


def _place(refusal: Invalid, decisions: list[Decision]) -> None:
    """From a row of what was logged to a decision, and a part of it."""
    row = refusal.row or 0
    for number, decision in enumerate(decisions if row else (), 1):
        if row <= 2 + len(decision.actions):
            part = f"action {row - 2}" if row > 2 else ("event_id", "context")[row - 1]
            refusal.row, refusal.detail = number, f"{part}: {refusal.detail}"
            return
        row -= 2 + len(decision.actions)


def _answer(logged: bytes, ids: dict[str, Any]) -> Json:
    event_id, made = msgspec.json.decode(logged)
    if made is None:
        raise Conflict(f"the decision {shown(event_id)} was made, but is no longer kept")
    is_remembered, choices = made
    actions = [
        {"id": ids.get(text, text), "probability": chance, "expected_reward": expected}
        for text, chance, expected in choices
    ]
    return {"event_id": event_id, "actions": actions, "remembered": is_remembered}


async def _decide(call: Call, name: str) -> Reply:
    cached_params(NoParams, call.query)
    data = await call.body.read(min(MAX_BODY_BYTES, call.engine.context.limits.max_body_bytes))
    call.body.charge.add(_BYTES_PER_BYTE * len(data))
    if is_list := data.lstrip().startswith(b"["):
        decisions, raws = read_as(list[Decision], data), read_as(list[_Raw], data)
    else:
        decisions, raws = [read_as(Decision, data)], [read_as(_Raw, data)]
    if sum(2 + len(decision.actions) for decision in decisions) > MAX_ROWS:
        raise TooLarge(f"a request can hold {MAX_ROWS:,} actions, less two for each decision")
    ids = [*map(_by_text, decisions)]
    rows = (row for pair in zip(decisions, raws, strict=True) for row in _rows(*pair))
    try:
        outcome, _ = await write_body(
            call, name, Decide.name, Body(b"[%b]" % b",".join(rows)), True
        )
    except Invalid as refusal:
        _place(refusal, decisions)
        raise
    made = [*map(_answer, filter(None, outcome.predictions or ()), ids)]
    return json_reply(({"decisions": made} if is_list else made[0]) | outcome.counts)


HOT_ROUTES = {
    ("POST", "decide"): HotRoute(
        "decide",
        "Have a bandit choose among actions. A list of such objects gives `decisions`.",
        _decide,
        Role.WRITE,
        NoParams,
        (
            {"context": {"route": "north"}, "actions": [{"id": "cheap", "price": 4}, "free"]},
            {
                "event_id": "7f3a-1",
                "actions": [{"id": "cheap", "probability": 0.83, "expected_reward": 1.9}],
                "remembered": True,
            },
        ),
        body=Decision | list[Decision],
    )
}
