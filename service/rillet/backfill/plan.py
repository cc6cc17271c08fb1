"""Finds out, from the model's upload cursors, which files it has had.

A merged file is recorded under the name that `send` would give its upload, so neither command
repeats the other's rows. Its mark is a digest of its bytes, since no process sees all its rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import xxhash

from rillet.backfill.pieces import Piece, Source, split
from rillet.client.clients import Client
from rillet.client.upload import upload_names
from rillet.events.files import Chunk

_MERGED = "merged"


class Job(NamedTuple):
    source: Source
    first: Chunk
    upload: str | None
    """The unused upload of a file that is new to the model. Any other is sent, to resume it."""
    digest: str
    merged_rows: int = 0
    """Rows at its start that an earlier backfill has merged."""

    def pieces(self, piece_bytes: int) -> Iterator[Piece] | None:
        return split(self.source, self.first, piece_bytes)

    def mark(self, rows: int) -> str:
        return f"{rows}:{_MERGED}:{self.source.size}:{self.digest}"


def _digest(source: Source, size: int) -> str:
    digest = xxhash.xxh3_128()
    for block in source.blocks(0, size):
        digest.update(block)
    return digest.hexdigest()


class Planner:
    def __init__(self, client: Client, name: str, again: bool) -> None:
        self._client, self._name, self._again = client, name, again
        self._uploads: set[str | None] = set()
        self._digests: set[str] = set()

    def job(self, source: Source) -> Job | None:
        """None for a file with no rows, a copy of an earlier one, or one merged in full."""
        first, digest = next(source.chunks(), None), _digest(source, source.size)
        if first is None or digest in self._digests:
            return None
        self._digests.add(digest)
        names = upload_names(first, source.verbatim)
        # `split` needs no more than the first line, and a backfill can have many files.
        first = first._replace(data=first.data.partition(b"\n")[0])
        marks = []
        for upload in names:
            if mark := self._client.upload(self._name, upload)["mark"]:
                marks.append(mark)
            elif upload not in self._uploads:
                break
        if self._again or not marks:
            self._uploads.add(upload)
            return Job(source, first, upload, digest)
        merged_rows = 0
        for rows, _, size, known in (mark.split(":") for mark in marks if _MERGED in mark):
            if known == digest:
                return None
            if int(size) < source.size and known == _digest(source, int(size)):
                merged_rows = max(merged_rows, int(rows))
        return Job(source, first, None, digest, merged_rows)
