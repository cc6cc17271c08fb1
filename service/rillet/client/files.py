"""Posts a user's file chunk by chunk, reading the next while the last is in flight."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rillet.client import ROWS_PER_REQUEST
from rillet.client.clients import Client
from rillet.client.replies import Json
from rillet.client.rows import Route, count_from
from rillet.errors import RilletError
from rillet.events.body import ReadOptions
from rillet.events.files import Chunk, read_file

_NUMBER_FIELDS = frozenset({"weight_field", "time_field", "value_field", "rating_field"})
_CATALOGUE_TEXTS = frozenset({"item", "categories"})


def verbatim_fields(spec: Json, route: Route = "events") -> frozenset[str]:
    """The fields whose text the reader must not rewrite as numbers or dates."""
    if route == "items":
        return _CATALOGUE_TEXTS
    names = {*spec["ignore"]}
    names |= {name for name, kind in spec["features"].items() if kind in ("category", "text")}
    for step in spec, *spec.get("steps", ()):
        for key, value in step.items():
            is_id = key.endswith("_field") and key not in _NUMBER_FIELDS
            is_label = key == "target" and (step["kind"] == "classifier" or route == "predict")
            if value and (is_id or is_label):
                names.update([value] if isinstance(value, str) else value)
    return frozenset(names)


@dataclass(frozen=True)
class File:
    path: str | Path
    """Standard input is "-"."""
    options: ReadOptions = ReadOptions()  # noqa: RUF009 (immutable)
    rows_per_request: int = ROWS_PER_REQUEST

    def chunks(self, verbatim: frozenset[str]) -> Iterator[Chunk]:
        return read_file(self.path, self.options, verbatim, self.rows_per_request)

    def can_be_reread(self) -> bool:
        return self.path != "-" and Path(self.path).is_file()


def in_turn(chunks: Iterable[Any], post: Callable[[Any], object]) -> None:
    """Whatever stops the reading, the request in flight is seen to its end."""
    with ThreadPoolExecutor(1) as sender:
        in_flight: Future[object] | None = None
        try:
            for chunk in chunks:
                if in_flight:
                    in_flight.result()
                in_flight = sender.submit(post, chunk)
        finally:
            if in_flight:
                in_flight.result()


def post_chunk(client: Client, name: str, route: Route, chunk: Chunk, params: Json) -> Json:
    """Rows in the reply, or in the error, are counted from the start of the file."""
    try:
        reply = client.post(name, route, chunk.data, chunk.content_type, chunk.params | params)
    except RilletError as error:
        if error.row:
            error.row += chunk.first_row
        raise
    return count_from(chunk.first_row, reply)


def post_file(
    client: Client,
    name: str,
    route: Route,
    file: File,
    params: Json,
    on_reply: Callable[[Chunk, Json], object],
) -> None:
    chunks = file.chunks(verbatim_fields(client.model(name)["spec"], route))
    in_turn(chunks, lambda chunk: on_reply(chunk, post_chunk(client, name, route, chunk, params)))
