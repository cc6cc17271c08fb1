"""Streams a user's file as bodies that are ready to post. Loads no Numba."""

import contextlib
import gzip
import io
import json
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias, cast

import msgspec
import pyarrow as pa

from rillet.errors import Malformed
from rillet.events.arrow_stream import without_views, write_arrow_stream
from rillet.events.body import ReadOptions
from rillet.events.delimited import read_rows, to_utf8
from rillet.events.formats import ARROW, JSON_LINES
from rillet.events.headers import HEAD_BYTES, find_header
from rillet.events.schema import Schema
from rillet.events.sheets import read_sheet
from rillet.limits import MIB

_BLOCK_BYTES = HEAD_BYTES
_CHUNK_BYTES = 8 * MIB
"""Chunks of long rows are cut to about this size, well under the server's limit on a body."""
_GZIP, _PARQUET, _ARROW_FILE, _ARROW_STREAM = b"\x1f\x8b", b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_SHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MAGIC_BYTES = 8
_TABLE_SUFFIXES = {".csv", ".tsv"}
_LINES_SUFFIXES = {".jsonl", ".ndjson"}
_JSON_SUFFIXES = {".json", *_LINES_SUFFIXES}


class Chunk(NamedTuple):
    data: bytes
    content_type: str
    params: dict[str, str]
    """Query parameters to post it with."""
    rows: int
    first_row: int
    """Rows of the file before it. Add this to the `row` of the server's errors."""
    progress: float | None
    """About how much of the file is done after it, from 0 to 1; None for a pipe."""


Rows: TypeAlias = pa.Table | list[bytes]
"""A table, or one line of JSON for each row."""


def read_file(
    path: str | Path, options: ReadOptions, schema: Schema, rows_per_chunk: int
) -> Iterator[Chunk]:
    """Reads a file, or standard input for "-", in whatever format its contents show.

    The chunks are the same on every run.
    """
    with contextlib.ExitStack() as stack:
        raw = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        source = _Source(raw, {suffix.lower() for suffix in Path(path).suffixes})
        parts = source.read(options, schema)
        yield from chunked(parts, options, rows_per_chunk, source.progress)


def chunked(
    parts: Iterable[Rows],
    options: ReadOptions,
    rows_per_chunk: int,
    progress: Callable[[], float | None],
    done: int = 0,
) -> Iterator[Chunk]:
    """`progress` gives the share of the file that is read; `done` rows come before these."""
    params = {"on_error": "skip"} if options.skip_errors else {}
    before = 0.0
    try:
        for part in parts:
            rows, after = part if isinstance(part, list) else without_views(part), progress()
            for start, stop in _cuts(rows, rows_per_chunk):
                share = after and min(before + (after - before) * stop / len(rows), 1.0)
                body = encode_rows(rows[start:stop])
                yield Chunk(*body, params, stop - start, done + start, share)
            done, before = done + len(rows), after or 0.0
    except (pa.ArrowException, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise Malformed(f"the file cannot be read after row {done}: {error}") from None


def _cuts(rows: Rows, rows_per_chunk: int) -> Iterable[tuple[int, int]]:
    size = sum(map(len, rows)) if isinstance(rows, list) else rows.nbytes
    step = max(1, min(rows_per_chunk, len(rows) * _CHUNK_BYTES // max(size, 1)))
    return pairwise([*range(0, len(rows), step), len(rows)])


def encode_rows(rows: Rows) -> tuple[bytes, str]:
    if isinstance(rows, list):
        return b"\n".join(rows), JSON_LINES
    return write_arrow_stream(rows), ARROW


class _Source:
    def __init__(self, raw: IO[bytes], suffixes: set[str]) -> None:
        self.raw = self.stream = raw
        self.suffixes = suffixes
        self.size = None
        if raw.seekable():
            self.size = raw.seek(0, io.SEEK_END)
            raw.seek(0)
        self.share_done: float | None = None
        """Set by formats that are not read from front to back."""

    def progress(self) -> float | None:
        if self.share_done is None and self.size:
            return self.raw.tell() / self.size
        return self.share_done

    def read(self, options: ReadOptions, schema: Schema) -> Iterator[Rows]:
        """Opens nothing until the first rows are asked for, so that every error comes then."""
        yield from self._reader(options, schema)

    def _reader(self, options: ReadOptions, schema: Schema) -> Iterator[Rows]:
        if self._starts_with(_GZIP):
            self.stream = cast(IO[bytes], gzip.GzipFile(fileobj=self.raw))
        if self._starts_with(_PARQUET):
            return self._parquet()
        if self._starts_with(_ARROW_FILE):
            return self._arrow_file()
        if self._starts_with(_ARROW_STREAM):
            return (pa.table(batch) for batch in pa.ipc.open_stream(self.stream))
        if self._starts_with(*_SHEETS):
            return iter([read_sheet(self.stream.read(), options, schema)])
        blocks = to_utf8(iter(lambda: self.stream.read(_BLOCK_BYTES), b""), None)
        first = next(blocks, b"")
        bracketed = first.lstrip().startswith((b"{", b"[")) and not self.suffixes & _TABLE_SUFFIXES
        if bracketed or self.suffixes & _JSON_SUFFIXES:
            return self._json(first, blocks)
        return self._delimited(first, blocks, options, schema)

    def _starts_with(self, *magics: bytes) -> bool:
        return cast(io.BufferedReader, self.stream).peek(_MAGIC_BYTES).startswith(magics)

    def _random_access(self) -> IO[bytes]:
        return self.raw if self.size and self.stream is self.raw else io.BytesIO(self.stream.read())

    def _parquet(self) -> Iterator[pa.Table]:
        from pyarrow.parquet import ParquetFile

        file, done = ParquetFile(self._random_access(), pre_buffer=False), 0
        for batch in file.iter_batches(use_threads=False):
            done += len(batch)
            self.share_done = done / file.metadata.num_rows
            yield pa.table(batch)

    def _arrow_file(self) -> Iterator[pa.Table]:
        file = pa.ipc.open_file(self._random_access())
        for index in range(file.num_record_batches):
            self.share_done = (index + 1) / file.num_record_batches
            yield pa.table(file.get_batch(index))

    def _json(self, first: bytes, blocks: Iterator[bytes]) -> Iterator[list[bytes]]:
        line = first.lstrip().partition(b"\n")[0].rstrip()
        named_as_lines = self.suffixes & _LINES_SUFFIXES and not line.startswith(b"[")
        if named_as_lines or (line.startswith(b"{") and line.endswith(b"}")):
            rest = b""
            for block in chain([first], blocks, [b"\n"]):
                *lines, rest = (rest + block.replace(b"\r", b"\n")).split(b"\n")
                yield list(filter(bytes.strip, lines))
        else:
            yield _array_lines(b"".join([first, *blocks]))

    def _delimited(
        self, first: bytes, blocks: Iterator[bytes], options: ReadOptions, schema: Schema
    ) -> Iterator[pa.Table]:
        header = find_header(first, options.delimiter, options.columns)
        return read_rows(header, chain([first[header.end :]], blocks), options, schema)


def _array_lines(data: bytes) -> list[bytes]:
    """The events of a JSON document, each as it was written but on one line."""
    try:
        events = msgspec.json.decode(data, type=list[msgspec.Raw])
        return [bytes(event).replace(b"\n", b" ") for event in events]
    except (msgspec.MsgspecError, RecursionError):
        pass
    try:
        parsed = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Malformed(f"the file is not valid JSON: {error}") from None
    return [json.dumps(each).encode() for each in (parsed if type(parsed) is list else [parsed])]
