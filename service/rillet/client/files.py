"""Posts a user's file chunk by chunk, reading the next while the last is in flight."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa

from rillet.client import ROWS_PER_REQUEST
from rillet.client.clients import Client
from rillet.client.replies import Json
from rillet.client.rows import Route, count_from
from rillet.errors import RilletError
from rillet.events.arrow_stream import write_arrow_stream
from rillet.events.body import ReadOptions
from rillet.events.files import Chunk, read_file
from rillet.events.formats import ARROW
from rillet.events.schema import Schema
from rillet.limits import MIB

_REQUEST_S = 0.5
"""About how long a request should take, unless it has enough rows or bytes before that."""
_ENOUGH_ROWS, _ENOUGH_BYTES = 100_000, 12 * MIB


@dataclass(frozen=True)
class File:
    path: str | Path
    """Standard input is "-"."""
    options: ReadOptions = ReadOptions()  # noqa: RUF009 (immutable)
    rows_per_request: int | None = None
    """By default it follows how fast the model learns."""

    def chunks(self, schema: Schema) -> Iterator[Chunk]:
        return read_file(self.path, self.options, schema, self.rows_per_request or ROWS_PER_REQUEST)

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


def rows_of(chunk: Chunk) -> Any:
    """An Arrow table, or lines of JSON."""
    if chunk.content_type == ARROW:
        return pa.ipc.open_stream(chunk.data).read_all()
    return chunk.data.split(b"\n")


def _layout(chunk: Chunk) -> pa.Buffer | None:
    """Unlike the schema itself, this also compares the columns' metadata."""
    return (
        pa.ipc.open_stream(chunk.data).schema.serialize() if chunk.content_type == ARROW else None
    )


def _joined(chunks: list[Chunk]) -> Chunk:
    first, last = chunks[0], chunks[-1]
    if first is last:
        return first
    if first.content_type == ARROW:
        # Every later step has a cost for each column of each batch.
        data = write_arrow_stream(pa.concat_tables(map(rows_of, chunks)).combine_chunks())
    else:
        data = b"\n".join(chunk.data for chunk in chunks)
    rows = last.first_row + last.rows - first.first_row
    return first._replace(data=data, rows=rows, progress=last.progress)


class Poster:
    """Makes requests larger while they are answered quickly, so that round trips cost little."""

    def __init__(self, client: Client, name: str, route: Route, file: File) -> None:
        self._client, self._name, self._route = client, name, route
        self._adapts = file.rows_per_request is None
        self._wanted_rows = 0

    def gathered(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for _, alike in groupby(chunks, _layout):
            held: list[Chunk] = []
            rows = size = 0
            for chunk in alike:
                held.append(chunk)
                rows, size = rows + chunk.rows, size + len(chunk.data)
                if rows >= self._wanted_rows or size >= _ENOUGH_BYTES:
                    yield _joined(held)
                    held, rows, size = [], 0, 0
            if held:
                yield _joined(held)

    def post(self, chunk: Chunk, params: Json) -> Json:
        """Rows in the reply, or in the error, are counted from the start of the file."""
        started = time.perf_counter()
        try:
            reply = self._client.post(
                self._name, self._route, chunk.data, chunk.content_type, chunk.params | params
            )
        except RilletError as error:
            if error.row:
                error.row += chunk.first_row
            raise
        if self._adapts:
            rate = chunk.rows / (time.perf_counter() - started)
            self._wanted_rows = min(int(rate * _REQUEST_S), _ENOUGH_ROWS)
        return count_from(chunk.first_row, reply)


def post_file(
    client: Client,
    name: str,
    route: Route,
    file: File,
    params: Json,
    on_reply: Callable[[Chunk, Json], object],
) -> None:
    poster = Poster(client, name, route, file)
    chunks = poster.gathered(file.chunks(client.schema(name, route)))
    in_turn(chunks, lambda chunk: on_reply(chunk, poster.post(chunk, params)))
