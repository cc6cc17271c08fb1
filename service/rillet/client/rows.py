"""The operations that send rows: events, predictions, labels and items."""

from collections.abc import Mapping
from itertools import chain
from secrets import token_hex
from typing import Any, Literal, Protocol, TypedDict, TypeVar, Unpack, overload

from rillet.client.parts import LIMITS, Event, Events, cut, is_one_event, parts_of
from rillet.client.replies import Json, Labelled, Learned, Prediction, Upserted
from rillet.client.session import Session, content_of
from rillet.client.steps import Awaited, Awaiting, Blocking, Operation, Steps
from rillet.client.values import path_segment, to_json
from rillet.errors import RilletError, TooLarge
from rillet.events.formats import JSON

OnError = Literal["fail", "skip"]
Route = Literal["events", "predict", "labels", "items"]
One = TypeVar("One", covariant=True)
Many = TypeVar("Many", covariant=True)
_COUNTS = frozenset({"learned", "upserted", "deduplicated", "gaps"})


def model_path(name: str, route: str = "", *ids: Any) -> str:
    return "/".join(
        filter(None, ["/v1/models", path_segment(name), route, *map(path_segment, ids)])
    )


def new_key() -> str:
    return token_hex(16)


def count_from(first_row: int, reply: Json) -> Json:
    """The reply to one part of an input, with rows numbered as in all of it."""
    for skipped in reply.get("skipped", ()):
        skipped["row"] += first_row
    return reply


def add_reply(total: Json, reply: Json) -> None:
    for key, value in reply.items():
        if key in total and (key in _COUNTS or isinstance(value, list)):
            total[key] += value
        else:
            total[key] = value


def _locate(failure: BaseException, rows_before: int, total: Json) -> None:
    """Makes the failure of one part speak of the whole input."""
    learned = total.get("learned", 0) + total.get("upserted", 0)
    note = f"the first {rows_before} rows were sent before this, and {learned} learned"
    if isinstance(failure, RilletError):
        failure.learned = learned
        if failure.row:
            failure.row += rows_before
    if learned:
        failure.add_note(note)


class PredictOptions(TypedDict, total=False):
    remember: bool
    explain: bool
    reconstruct: bool
    challenger: str | None
    on_error: OnError
    idempotency_key: str | None


class _Predict(Protocol[One, Many]):
    @overload
    def __call__(self, name: str, events: Event, **options: Unpack[PredictOptions]) -> One: ...
    @overload
    def __call__(self, name: str, events: Events, **options: Unpack[PredictOptions]) -> Many: ...


class _PredictOperation(Protocol):
    """A parameter specification cannot carry overloads, so this one's type is spelled out."""

    @overload
    def __get__(self, client: Blocking, owner: Any) -> _Predict[Prediction, list[Prediction]]: ...
    @overload
    def __get__(
        self, client: Awaiting, owner: Any
    ) -> _Predict[Awaited[Prediction], Awaited[list[Prediction]]]: ...


def _overloaded(operation: Any) -> _PredictOperation:
    typed: _PredictOperation = operation
    return typed


class RowOperations(Session):
    @Operation
    def learn(
        self,
        name: str,
        events: Event | Events,
        *,
        predict: bool = False,
        on_error: OnError = "fail",
        idempotency_key: str | None = None,
    ) -> Steps[Learned]:
        """Learns one event or many. `predict` adds what the model said just before each."""
        params = {"predict": predict, "on_error": on_error}
        return self._post_rows(name, "events", events, params, idempotency_key or new_key())

    @_overloaded
    @Operation
    def predict(
        self,
        name: str,
        events: Event | Events,
        *,
        remember: bool = False,
        explain: bool = False,
        reconstruct: bool = False,
        challenger: str | None = None,
        on_error: OnError = "fail",
        idempotency_key: str | None = None,
    ) -> Steps[Any]:
        """One prediction for a dict, otherwise a list. A row that was skipped has None.

        `remember` keeps each event for a late label.
        """
        params = {"remember": remember, "explain": explain, "reconstruct": reconstruct}
        key = (idempotency_key or new_key()) if remember else None
        reply = yield from self._post_rows(
            name, "predict", events, params | {"on_error": on_error, "challenger": challenger}, key
        )
        if not is_one_event(events):
            if unknown := sorted({*reply.get("unknown_fields", ())}):
                for prediction in filter(None, reply["predictions"]):
                    prediction["unknown_fields"] = unknown
            return reply["predictions"]
        return None if "predictions" in reply else reply

    @Operation
    def label(
        self,
        name: str,
        labels: Event | Events,
        *,
        on_error: OnError = "fail",
        idempotency_key: str | None = None,
    ) -> Steps[Labelled]:
        """Gives late labels or verdicts, such as `{"event_id": "a1", "y": True}`."""
        key = idempotency_key or new_key()
        return self._post_rows(name, "labels", labels, {"on_error": on_error}, key)

    @Operation
    def upsert_items(
        self,
        name: str,
        items: Event | Events,
        *,
        on_error: OnError = "fail",
        idempotency_key: str | None = None,
    ) -> Steps[Upserted]:
        """Adds to or changes a recommender's catalogue."""
        key = idempotency_key or new_key()
        return self._post_rows(name, "items", items, {"on_error": on_error}, key)

    @Operation
    def post(
        self,
        name: str,
        route: Route,
        data: bytes,
        content_type: str = JSON,
        params: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Steps[Json]:
        """Sends a body that is already JSON, JSON Lines, CSV or Arrow, as one request."""
        writes = route != "predict" or bool(params and params.get("remember"))
        key = (idempotency_key or new_key()) if writes else None
        path = model_path(name, route)
        reply: Json = content_of(
            (yield from self._request("POST", path, data, content_type, params, key))
        )
        return reply

    def _post_rows(
        self, name: str, route: str, events: Event | Events, params: Json, key: str | None
    ) -> Steps[Any]:
        path = model_path(name, route)

        def post(data: bytes, content_type: str, rows: int, first_row: int) -> Steps[Json]:
            part_key = f"{key}:{first_row}" if key and first_row else key
            response = yield from self._request("POST", path, data, content_type, params, part_key)
            reply: Json = content_of(response)
            if params.get("predict"):
                # The service keeps no predictions for a request that it has already answered.
                reply.setdefault("predictions", [None] * rows)
            return reply

        if is_one_event(events):
            return (yield from post(to_json(events), JSON, 1, 0))
        total: Json = {}
        done, most_bytes = 0, LIMITS.max_body_bytes
        try:
            for whole in parts_of(events):
                waiting = iter([whole])
                while part := next(waiting, None):
                    size, rows = len(part.data), len(part.rows)
                    if size > most_bytes and rows > 1:
                        waiting = chain(cut(part.rows, size, most_bytes), waiting)
                        continue
                    try:
                        reply = yield from post(part.data, part.content_type, rows, done)
                    except TooLarge:
                        if rows <= 1:
                            raise
                        # This service's limits are lower than the default ones.
                        most_bytes = size // 2 + 1
                        waiting = chain([part], waiting)
                        continue
                    add_reply(total, count_from(done, reply))
                    done += rows
        except BaseException as failure:
            _locate(failure, done, total)
            raise
        return total
