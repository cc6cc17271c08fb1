"""Finds out, from the model's upload cursors, which files it has had.

A merged file is recorded under the name that `send` would give its upload, so neither command
repeats the other's rows.
"""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from rillet.backfill.pieces import Piece, Source, split
from rillet.client.clients import Client
from rillet.client.merged import Merged, digest_of
from rillet.client.upload import upload_names
from rillet.events.files import Chunk


class Job(NamedTuple):
    source: Source
    first: Chunk
    upload: str | None
    """The unused upload of a file that is new to the model. Any other is sent, to resume it."""
    digest: Future[str]
    """Most jobs need it only at their end, so the workers need not wait for it."""

    def pieces(self, piece_bytes: int) -> Iterator[Piece] | None:
        return split(self.source, self.first, piece_bytes)

    def mark(self, rows: int) -> str:
        return Merged(rows, self.source.size, self.digest.result()).mark()


class Planner:
    def __init__(self, client: Client, name: str, again: bool) -> None:
        self._client, self._name, self._again = client, name, again
        self._scanner = ThreadPoolExecutor(1)
        self._uploads: set[str | None] = set()
        self._digests_by_size: dict[int, list[Future[str]]] = {}

    def close(self) -> None:
        self._scanner.shutdown(wait=False, cancel_futures=True)

    def job(self, source: Source) -> Job | None:
        """None for a file with no rows, a copy of an earlier one, or one merged in full."""
        if (first := next(source.chunks(), None)) is None:
            return None
        digest = self._scanner.submit(digest_of, source.path, source.size)
        as_large = self._digests_by_size.setdefault(source.size, [])
        if any(other.result() == digest.result() for other in as_large):
            return None
        as_large.append(digest)
        names = upload_names(first, source.schema)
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
        if digest.result() in (merged.digest for merged in filter(None, map(Merged.parse, marks))):
            return None
        return Job(source, first, None, digest)
