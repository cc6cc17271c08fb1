"""The operations on models, their lists, versions and stored data."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, SupportsIndex, TypedDict, Unpack, cast
from uuid import UUID

import msgspec

from rillet.client.backup import MODEL_FILE, BackupOperations
from rillet.client.choosing import Choosing
from rillet.client.replies import (
    CataloguePage,
    Challenger,
    Items,
    Json,
    Lists,
    ModelInfo,
    Recommendations,
    Snapshot,
    Upload,
)
from rillet.client.rows import Route, RowOperations, model_path, new_key
from rillet.client.session import content_of
from rillet.client.steps import Operation, Steps
from rillet.client.values import to_json
from rillet.events.schema import Schema

Id = str | SupportsIndex | UUID
Ids = Id | Iterable[Id]
_LISTED_FILTERS = frozenset(
    {"exclude", "category", "exclude_category", "candidate", "recent", "fields"}
)
USERS_PER_REQUEST, PLACES_PER_REQUEST = 2000, 50_000


class Filters(TypedDict, total=False):
    offset: int
    exclude: Ids
    category: Ids
    exclude_category: Ids
    max_per_category: int | None
    where: Mapping[str, Any] | None
    boost: Sequence[Mapping[str, Any]] | None
    fields: str | Iterable[str]
    timestamp: float | str | datetime | None
    candidate: Ids | None
    include_seen: bool
    challenger: str | None


def _query(given: Json) -> bytes:
    for key in _LISTED_FILTERS & given.keys():
        if isinstance(given[key], Iterable) and not isinstance(given[key], str):
            given[key] = list(given[key])
    return to_json(given)


class Operations(Choosing, RowOperations, BackupOperations):
    def _get(self, path: str, listed: str = "", **params: Any) -> Steps[Any]:
        content = content_of((yield from self._request("GET", path, params=params)))
        return content[listed] if listed else content

    def _write(self, method: str, path: str, content: Json | None = None) -> Steps[Any]:
        data = None if content is None else to_json(content)
        response = yield from self._request(method, path, data, key=new_key())
        return None if method == "DELETE" else content_of(response)

    def _write_file(self, method: str, path: str, data: bytes) -> Steps[Any]:
        return content_of((yield from self._request(method, path, data, MODEL_FILE, key=new_key())))

    def _ask(self, path: str, query: Json) -> Steps[Any]:
        return content_of((yield from self._request("POST", path, _query(query))))

    @Operation
    def create(
        self, /, name: str, kind_or_spec: str | Mapping[str, Any] | None = None, **keys: Any
    ) -> Steps[ModelInfo]:
        """Creates a model, unless it exists with this spec. With another, raises Conflict."""
        spec = {"kind": kind_or_spec} if isinstance(kind_or_spec, str) else kind_or_spec or {}
        return self._write("PUT", model_path(name), {**spec, **keys})

    @Operation
    def models(self) -> Steps[list[ModelInfo]]:
        return self._get("/v1/models", "models")

    @Operation
    def model(self, name: str) -> Steps[ModelInfo]:
        return self._get(model_path(name))

    @Operation
    def update(self, name: str, /, **settings: Any) -> Steps[ModelInfo]:
        """Changes operating settings, keeping what has been learned."""
        return self._write("PATCH", model_path(name), settings)

    @Operation
    def delete(self, name: str) -> Steps[None]:
        return self._write("DELETE", model_path(name))

    @Operation
    def metrics(self, name: str) -> Steps[Json]:
        """Quality overall and lately beside a baseline, the learning curve and drifts."""
        return self._get(model_path(name, "metrics"))

    @Operation
    def summary(self, name: str) -> Steps[Json]:
        """How each field was read, and what the model has learned."""
        return self._get(model_path(name, "summary"))

    @Operation
    def schema(self, name: str, route: Route = "events") -> Steps[Schema]:
        """How a route reads the fields of an event."""
        described = yield from self._get(model_path(name, "schema"), route=route)
        return msgspec.convert(described, Schema)

    @Operation
    def upload(self, name: str, upload: str) -> Steps[Upload]:
        """How far a resumable upload has come."""
        return self._get(model_path(name, "uploads", upload))

    @Operation
    def recommend(
        self,
        name: str,
        user: Id | None = None,
        n: int = 10,
        *,
        recent: Ids = (),
        **filters: Unpack[Filters],
    ) -> Steps[Recommendations]:
        """The best items for a user, for a visit's `recent` items, or for both."""
        query = {"user": user, "n": n, "recent": recent, **filters}
        return self._ask(model_path(name, "recommendations"), query)

    @Operation
    def recommend_many(
        self, name: str, users: Iterable[Id], n: int = 10, **filters: Unpack[Filters]
    ) -> Steps[Lists]:
        """A list for each user, in their order, in as many requests as that takes."""
        # An iterator would be spent by the first request.
        query = {k: [*v] if isinstance(v, Iterator) else v for k, v in {"n": n, **filters}.items()}
        rest = iter([users] if isinstance(users, str) else users)
        depth = max(n + filters.get("offset", 0), 1)
        step = max(min(PLACES_PER_REQUEST // depth, USERS_PER_REQUEST), 1)
        whole: Any = {"lists": []}
        while some := [*islice(rest, step)]:
            query["users"] = some
            reply = yield from self._ask(model_path(name, "recommendations"), query)
            whole["lists"] += reply.pop("lists")
            whole |= reply
        return cast(Lists, whole)

    @Operation
    def similar(
        self,
        name: str,
        item: Id,
        n: int = 10,
        *,
        user: Id | None = None,
        **filters: Unpack[Filters],
    ) -> Steps[Items]:
        query = {"item": item, "n": n, "user": user, **filters}
        return self._ask(model_path(name, "similar"), query)

    @Operation
    def items(self, name: str, *, offset: int = 0, limit: int = 100) -> Steps[CataloguePage]:
        """A page of a recommender's catalogue."""
        return self._get(model_path(name, "items"), offset=offset, limit=limit)

    @Operation
    def item(self, name: str, item: Id) -> Steps[Json]:
        """A catalogue item with its fields."""
        return self._get(model_path(name, "items", item))

    @Operation
    def forget_item(self, name: str, item: Id) -> Steps[None]:
        """Removes an item from the catalogue, and forgets what was learned of it."""
        return self._write("DELETE", model_path(name, "items", item))

    @Operation
    def user(self, name: str, user: Id) -> Steps[Json]:
        """All that a recommender holds on a user. Raises NotFound if it holds nothing."""
        return self._get(model_path(name, "users", user))

    @Operation
    def forget_user(self, name: str, user: Id) -> Steps[None]:
        return self._write("DELETE", model_path(name, "users", user))

    @Operation
    def merge_users(self, name: str, user: Id, source: Id) -> Steps[Json]:
        """Moves the history of `source`, such as a visitor's cookie, to `user`."""
        return self._write("POST", f"{model_path(name, 'users', user)}/merge", {"from": source})

    @Operation
    def forget_key(self, name: str, key: Id) -> Steps[None]:
        """Forgets one key's baseline in an anomaly model."""
        return self._write("DELETE", model_path(name, "keys", key))

    @Operation
    def drop_pending(self, name: str, event_id: Id) -> Steps[None]:
        """Drops a remembered event, so that it is never learned."""
        return self._write("DELETE", model_path(name, "pending", event_id))

    @Operation
    def forget_value(self, name: str, field: str, value: Id) -> Steps[None]:
        """Forgets one value of a field, such as a user's id: its weights, windows and events."""
        return self._write("DELETE", model_path(name, "values", field, value))

    @Operation
    def reset_metrics(self, name: str) -> Steps[None]:
        """Starts the scores, the curve and the drifts again, keeping what has been learned."""
        return self._write("DELETE", model_path(name, "metrics"))

    @Operation
    def challengers(self, name: str) -> Steps[list[Challenger]]:
        return self._get(model_path(name, "challengers"), "challengers")

    @Operation
    def challenger(self, name: str, challenger: str) -> Steps[Challenger]:
        return self._get(model_path(name, "challengers", challenger))

    @Operation
    def add_challenger(
        self, /, name: str, challenger: str, spec: Mapping[str, Any] | None = None, **keys: Any
    ) -> Steps[Challenger]:
        """Adds a second spec that learns from the same events and is scored beside the model."""
        path = model_path(name, "challengers", challenger)
        return self._write("PUT", path, {**(spec or {}), **keys})

    @Operation
    def promote(self, name: str, challenger: str) -> Steps[ModelInfo]:
        """Swaps a challenger and the model."""
        return self._write("POST", f"{model_path(name, 'challengers', challenger)}/promote")

    @Operation
    def delete_challenger(self, name: str, challenger: str) -> Steps[None]:
        return self._write("DELETE", model_path(name, "challengers", challenger))

    @Operation
    def snapshots(self, name: str) -> Steps[list[Snapshot]]:
        return self._get(model_path(name, "snapshots"), "snapshots")

    @Operation
    def snapshot(self, name: str, tag: str) -> Steps[Json]:
        """Saves the model under a tag, in place of any snapshot that had the tag."""
        return self._write("PUT", model_path(name, "snapshots", tag))

    @Operation
    def restore(self, name: str, tag: str) -> Steps[ModelInfo]:
        return self._write("POST", f"{model_path(name, 'snapshots', tag)}/restore")

    @Operation
    def delete_snapshot(self, name: str, tag: str) -> Steps[None]:
        return self._write("DELETE", model_path(name, "snapshots", tag))

    @Operation
    def export_model(self, name: str) -> Steps[bytes]:
        """The model as the contents of one file."""
        return (yield from self._request("GET", model_path(name, "export"))).content

    @Operation
    def import_model(self, name: str, data: bytes) -> Steps[ModelInfo]:
        """Creates a model from an export, or replaces one of the same kind and fields."""
        return self._write_file("PUT", model_path(name, "import"), data)

    @Operation
    def merge_history(self, name: str, data: bytes) -> Steps[ModelInfo]:
        """Adds the result of a backfill to the live model."""
        return self._write_file("POST", model_path(name, "merge"), data)

    @Operation
    def health(self) -> Steps[Json]:
        return self._get("/healthz")

    @Operation
    def ready(self) -> Steps[Json]:
        """Raises Unavailable unless the service can take events within `retry_s`."""
        return self._get("/readyz")

    @Operation
    def prometheus(self) -> Steps[str]:
        """The service's metrics in Prometheus's text format."""
        return (yield from self._request("GET", "/metrics")).text
