"""The operations that choose among candidates in a context."""

from collections.abc import Iterable, Mapping
from typing import Any, NotRequired, TypedDict

from rillet.client.parts import Event
from rillet.client.rows import model_path, new_key
from rillet.client.session import Session, content_of
from rillet.client.steps import Operation, Steps
from rillet.client.values import to_json

Options = Iterable[Mapping[str, Any] | str | int]


class Scored(TypedDict):
    id: str | int
    score: float


class Ranking(TypedDict):
    items: list[Scored]
    unknown_fields: NotRequired[list[str]]
    stale: NotRequired[bool]


class Choice(TypedDict):
    id: str | int
    probability: float
    expected_reward: float


class Decision(TypedDict):
    event_id: str
    actions: list[Choice]
    remembered: bool
    duplicate: NotRequired[bool]


def _listed(options: Any) -> list[Any]:
    """A pandas, Polars or Arrow table gives its rows."""
    if hasattr(options, "__arrow_c_stream__"):
        from rillet.client.tables import read_tables

        parts = (p if isinstance(p, list) else p.to_pylist() for p in read_tables(options))
        return [row for part in parts for row in part]
    return list(options)


class Choosing(Session):
    @Operation
    def rank(
        self,
        name: str,
        context: Event,
        candidates: Iterable[Mapping[str, Any]],
        n: int = 10,
        *,
        label: bool | int | str | None = None,
        challenger: str | None = None,
    ) -> Steps[Ranking]:
        """The best candidates, each scored as the context plus its own fields. Each has an `id`.

        A classifier goes by the probability of `label`, by default its positive class.
        """
        body = {"context": context, "candidates": _listed(candidates), "n": n, "label": label}
        path, params = model_path(name, "rank"), {"challenger": challenger}
        ranking: Ranking = content_of(
            (yield from self._request("POST", path, to_json(body), params=params))
        )
        return ranking

    @Operation
    def decide(
        self,
        name: str,
        context: Event,
        actions: Options,
        n: int = 1,
        *,
        event_id: str | int | None = None,
        idempotency_key: str | None = None,
    ) -> Steps[Decision]:
        """Has a bandit choose `n` of the actions. Send the reward with `label`."""
        body = {"context": context, "actions": _listed(actions), "n": n, "event_id": event_id}
        return self._decide(name, body, idempotency_key)

    @Operation
    def decide_many(
        self,
        name: str,
        decisions: Iterable[Mapping[str, Any]],
        *,
        idempotency_key: str | None = None,
    ) -> Steps[list[Decision]]:
        """Each is a dict with `actions`, and perhaps `context`, `n` and `event_id`."""
        reply = yield from self._decide(name, list(decisions), idempotency_key)
        made: list[Decision] = reply["decisions"]
        return made

    def _decide(self, name: str, body: Any, key: str | None) -> Steps[Any]:
        path, key = model_path(name, "decide"), key or new_key()
        return content_of((yield from self._request("POST", path, to_json(body), key=key)))
