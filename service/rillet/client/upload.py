"""Sends a file so that no row is learned twice, however often it is stopped and started.

An upload is named after the file's first row, which stays the same when the file is fixed or
grows. With each request the model stores a digest of all the rows up to there, and sending goes on
from that point only if the file still has those rows. Sending a file anew starts another upload,
whose name has the next number.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from rillet.client.clients import Client
from rillet.client.files import File, Poster, in_turn, rows_of
from rillet.client.fingerprint import Fingerprint, rows_of_mark
from rillet.client.merged import Merged, digest_of
from rillet.client.replies import Skipped, Upload
from rillet.errors import Conflict
from rillet.events.files import Chunk, encode_rows
from rillet.events.schema import Schema

LISTED_SKIPS = 100


@dataclass
class Tally:
    """It is kept up to date while sending, so it also holds after a failure."""

    earlier: int = 0
    """Rows at the start of the file that were not sent now."""
    rows: int = 0
    learned: int = 0
    deduplicated: int = 0
    skipped_rows: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    """The first of the rows that were refused."""


class FileChanged(Conflict):
    def __init__(self, mark: str) -> None:
        self.rows = rows_of_mark(mark)
        doubt = f"this file's first {self.rows} rows are not those"
        if Merged.parse(mark):
            doubt = "a backfill merged them, so they are known only in a file with the same bytes"
        super().__init__(
            f"the model has had {self.rows} rows of a file with the same first row, but {doubt}"
        )


def upload_names(first: Chunk | None, schema: Schema) -> Iterator[str]:
    """For each time that a file which starts with this chunk is sent."""
    head = Fingerprint(schema)
    if first:
        head.add(rows_of(first)[:1])
    return (f"{head.mark()}:{number}" for number in count())


class _Reading:
    """One pass over the file, with the digest of the rows that it has passed."""

    def __init__(self, file: File, schema: Schema) -> None:
        self.fingerprint = Fingerprint(schema)
        self._file = file
        self._chunks = file.chunks(schema)
        if first := next(self._chunks, None):
            self._chunks = chain([first], self._chunks)
        self.upload_names = upload_names(first, schema)

    def skip_to(self, row: int) -> None:
        while (wanted := row - self.fingerprint.rows) > 0 and (chunk := next(self._chunks, None)):
            rows = rows_of(chunk)
            self.fingerprint.add(rows[:wanted])
            if len(rest := rows[wanted:]):
                data, _ = encode_rows(rest)
                remainder = chunk._replace(data=data, rows=len(rest), first_row=row)
                self._chunks = chain([remainder], self._chunks)

    def skip_marked(self, mark: str) -> bool:
        """Whether the file starts with the rows that the mark stands for; if so, it passes them."""
        if (merged := Merged.parse(mark)) is None:
            self.skip_to(rows_of_mark(mark))
            return self.fingerprint.mark() == mark
        path = Path(self._file.path)
        if not self._file.can_be_reread() or digest_of(path, merged.size) != merged.digest:
            return False
        if path.stat().st_size == merged.size:
            # With nothing to send, the rows need no digest and so no parsing.
            self._chunks, self.fingerprint.rows = iter(()), merged.rows
        self.skip_to(merged.rows)
        return True

    def marked_chunks(self, poster: Poster) -> Iterator[tuple[Chunk, str]]:
        for chunk in poster.gathered(self._chunks):
            self.fingerprint.add(rows_of(chunk))
            yield chunk, self.fingerprint.mark()


class _Start(NamedTuple):
    reading: _Reading
    upload: str
    offset: int


def _find_start(client: Client, name: str, file: File, again: bool, skip_rows: int) -> _Start:
    schema = client.schema(name)
    reading = _Reading(file, schema)
    earlier: dict[str, Upload] = {}
    for unused in reading.upload_names:
        if not (cursor := client.upload(name, unused))["rows"]:
            break
        earlier[unused] = cursor
    if again or not earlier or (skip_rows and not file.can_be_reread()):
        return _Start(reading, unused, 0)
    for upload, cursor in reversed(earlier.items()):
        if reading.skip_marked(cursor["mark"]):
            return _Start(reading, upload, cursor["rows"])
        if not file.can_be_reread():
            break
        reading = _Reading(file, schema)
    if skip_rows:
        return _Start(reading, unused, 0)
    raise FileChanged([*earlier.values()][-1]["mark"])


def send_file(
    client: Client,
    name: str,
    file: File,
    tally: Tally | None = None,
    *,
    again: bool = False,
    skip_rows: int = 0,
    on_chunk: Callable[[Chunk], object] = lambda chunk: None,
) -> Tally:
    """Sends the rows that the model has not had.

    `again` sends them all. `skip_rows` leaves out the first rows, whatever they hold.
    """
    tally = tally or Tally()
    reading, upload, offset = _find_start(client, name, file, again, skip_rows)
    reading.skip_to(skip_rows)
    tally.earlier = reading.fingerprint.rows
    poster = Poster(client, name, "events", file)

    def post(marked: tuple[Chunk, str]) -> None:
        chunk, mark = marked
        place = {"upload": upload, "offset": offset + tally.rows, "mark": mark}
        reply = poster.post(chunk, place)
        if reply.get("duplicate") and client.upload(name, upload)["mark"] != mark:
            raise Conflict("another process is sending this file, or one with the same first row")
        skipped = reply.get("skipped", [])
        tally.rows += chunk.rows
        tally.learned += reply["learned"]
        tally.deduplicated += reply.get("deduplicated", 0)
        tally.skipped_rows += len(skipped)
        tally.skipped += skipped[: LISTED_SKIPS - len(tally.skipped)]
        on_chunk(chunk)

    in_turn(reading.marked_chunks(poster), post)
    return tally
