"""Sends a file's rows as a live system would have: first for a prediction, and later as labels."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator

import msgspec
import numpy as np
import pyarrow as pa

from rillet.client.clients import Client
from rillet.client.files import File, Poster, rows_of
from rillet.client.replies import Json, Skipped
from rillet.events.files import Chunk, encode_rows
from rillet.events.schema import normal_text

STEPS_PER_DELAY = 8
"""Rows go in groups, so that a label is held back by up to an eighth more than was asked."""
_KEEP_WAITING = {"label_wait_s": 1e8, "max_pending": 100_000_000, "default_label": None}


def rows_between(
    chunks: Iterable[Chunk], start: int, stop: float, most: float = math.inf
) -> Iterator[Chunk]:
    """The file's rows from `start` to `stop`, at most so many at a time."""
    for chunk in chunks:
        first = chunk.first_row
        if start <= first and first + chunk.rows <= stop and chunk.rows <= most:
            yield chunk
            continue
        rows, end = rows_of(chunk), int(min(first + chunk.rows, stop))
        step = int(min(most, chunk.rows))
        for row in range(max(first, start), end, step or 1):
            part = rows[row - first : min(row + step, end) - first]
            yield chunk._replace(data=encode_rows(part)[0], rows=len(part), first_row=row)


def _numbered_line(line: bytes, id_field: str, number: int) -> bytes:
    try:
        event = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    except msgspec.DecodeError:
        return line  # The service names the fault.
    others = {name: value for name, value in event.items() if normal_text(name) != id_field}
    return msgspec.json.encode(others | {id_field: number})


def _numbered(chunk: Chunk, id_field: str) -> Chunk:
    """With row numbers for ids, since the file's own can be missing or repeated."""
    rows, first = rows_of(chunk), chunk.first_row
    if isinstance(rows, list):
        rows = [_numbered_line(line, id_field, first + at) for at, line in enumerate(rows)]
    else:
        others = [at for at, name in enumerate(rows.column_names) if normal_text(name) != id_field]
        rows = rows.select(others).append_column(id_field, pa.array(first + np.arange(len(rows))))
    return chunk._replace(data=encode_rows(rows)[0])


class Replay:
    """For a scratch model, whose settings for late labels it changes."""

    def __init__(self, client: Client, name: str, on_chunk: Callable[[Chunk], object]) -> None:
        self._client, self._name, self._on_chunk = client, name, on_chunk
        self.skipped: list[Skipped] = []

    def _post(self, poster: Poster, chunk: Chunk, params: Json) -> None:
        self.skipped += poster.post(chunk, params).get("skipped", [])

    def learn(self, file: File, stop: float = math.inf) -> None:
        poster = Poster(self._client, self._name, "events", file)
        chunks = rows_between(file.chunks(self._client.schema(self._name)), 0, stop)
        for chunk in poster.gathered(chunks):
            self._post(poster, chunk, {})
            self._on_chunk(chunk)

    def learn_late(self, file: File, delay: float, start: int = 0, stop: float = math.inf) -> None:
        """With an infinite delay, a frozen model predicts every row."""
        client, name = self._client, self._name
        id_field = client.update(name, **_KEEP_WAITING)["spec"]["id_field"]
        asking, labelling = (Poster(client, name, route, file) for route in ("predict", "labels"))
        waiting: deque[Chunk] = deque()
        most = max(delay / STEPS_PER_DELAY, 1)
        for chunk in rows_between(file.chunks(client.schema(name)), start, stop, most):
            while waiting and waiting[0].first_row + waiting[0].rows + delay <= chunk.first_row:
                self._post(labelling, waiting.popleft(), {})
            waiting.append(_numbered(chunk, id_field))
            self._post(asking, waiting[-1], {"remember": True})
            self._on_chunk(chunk)
        for chunk in waiting:
            self._post(labelling, chunk, {})
