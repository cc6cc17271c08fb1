"""Cuts a file into pieces that workers can read by themselves, each in bounded memory."""

import codecs
import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from rillet.client import ROWS_PER_REQUEST
from rillet.client.merged import SCAN_BYTES
from rillet.events.body import ReadOptions
from rillet.events.delimited import Splitter, last_line_end, whole_rows
from rillet.events.dialect import Dialect
from rillet.events.files import Chunk, Rows, chunked, read_file
from rillet.events.formats import JSON_LINES
from rillet.events.headers import HEAD_BYTES, Header, find_header
from rillet.events.schema import Schema

_PARQUET = b"PAR1"


class Source(NamedTuple):
    path: Path
    size: int
    """What is added to the file after this is left for another run."""
    options: ReadOptions
    schema: Schema

    def chunks(self) -> Iterator[Chunk]:
        return read_file(self.path, self.options, self.schema, ROWS_PER_REQUEST)

    def blocks(self, start: int, stop: int, length: int = HEAD_BYTES) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(start)
            for at in range(start, stop, length):
                yield file.read(min(length, stop - at))


@dataclass
class Place:
    """All that reading a piece needs to know of the pieces before it."""

    rows: int = 0
    dialect: Dialect | None = None

    def settled(self) -> object:
        """The decimal mark, the order of dates and the form of ids, as far as they have shown."""
        if self.dialect is None:
            return None, None, {}
        return self.dialect.mark.answer, self.dialect.order.answer, self.dialect.ids.are_whole


@dataclass(frozen=True)
class Piece:
    """Chunks `start` up to `stop` of a file that can only be read from its beginning."""

    source: Source
    start: int
    stop: int | None
    progress: float
    """The share of the file that is done after it."""

    def chunks(self, place: Place) -> Iterator[Chunk]:
        """Moves `place` on."""
        for chunk in islice(self.source.chunks(), self.start, self.stop):
            yield chunk._replace(first_row=place.rows)
            place.rows += chunk.rows

    def _chunked(self, parts: Iterable[Rows], place: Place) -> Iterator[Chunk]:
        options = self.source.options
        for chunk in chunked(parts, options, ROWS_PER_REQUEST, lambda: None, place.rows):
            yield chunk._replace(progress=self.progress)
            place.rows += chunk.rows


@dataclass(frozen=True)
class _RowGroups(Piece):
    stop: int

    def chunks(self, place: Place) -> Iterator[Chunk]:
        from pyarrow.parquet import ParquetFile

        with ParquetFile(self.source.path, pre_buffer=False) as file:
            groups = range(self.start, self.stop)
            batches = file.iter_batches(row_groups=groups, use_threads=False)
            yield from self._chunked(map(pa.table, batches), place)


@dataclass(frozen=True)
class _Lines(Piece):
    """`start` and `stop` count bytes."""

    stop: int

    def chunks(self, place: Place) -> Iterator[Chunk]:
        [text] = self.source.blocks(self.start, self.stop, self.stop - self.start)
        return self._chunked([[*filter(bytes.strip, text.splitlines())]], place)


@dataclass(frozen=True)
class _Delimited(Piece):
    """`start` and `stop` count bytes."""

    stop: int
    header: Header = field(repr=False)
    is_first: bool

    def chunks(self, place: Place) -> Iterator[Chunk]:
        source, delimiter = self.source, self.header.delimiter
        splitter = Splitter(self.header, source.options, source.schema)
        splitter.sorter.starts_with_units &= self.is_first
        dialect = copy.deepcopy(place.dialect) or Dialect(source.options, source.schema, delimiter)
        place.dialect, dialect.rows, splitter.sorter.rows = dialect, place.rows, place.rows
        own = [*whole_rows(source.blocks(self.start, self.stop), delimiter)]
        # The dialect reads on into these only for as long as a value of this piece is in doubt.
        later = whole_rows(source.blocks(self.stop, source.size), delimiter)
        tables = dialect.standardise(splitter.tables(chain(own, later)))
        return self._chunked(islice(tables, len(own)), place)


def _spans(start: int, lengths: Iterable[int], wanted: int) -> Iterator[tuple[int, int]]:
    """Joins parts into spans of about the wanted length. The first ones are short, to end soon."""
    first = stop = start
    for length in lengths:
        stop += length
        if stop - start >= min(start - first, wanted):
            yield start, stop
            start = stop
    if start < stop:
        yield start, stop


def _line_lengths(blocks: Iterable[bytes]) -> Iterator[int]:
    """Of runs of whole lines."""
    rest = 0
    for block in blocks:
        if end := last_line_end(block):
            yield rest + end
            rest = -end
        rest += len(block)
    yield rest


def _row_groups(source: Source, piece_bytes: int) -> Iterator[Piece]:
    from pyarrow.parquet import read_metadata

    about, start, size = read_metadata(source.path), 0, 0
    for stop in range(1, about.num_row_groups + 1):
        size += about.row_group(stop - 1).total_byte_size
        if size >= piece_bytes or stop == about.num_row_groups:
            yield _RowGroups(source, start, stop, stop / about.num_row_groups)
            start, size = stop, 0


def split(source: Source, first: Chunk, piece_bytes: int) -> Iterator[Piece] | None:
    """None for a file that cannot be entered in the middle. `first` is its first chunk."""
    head = next(source.blocks(0, source.size))
    if head.startswith(_PARQUET):
        return _row_groups(source, piece_bytes)
    # Compressed and binary formats all have zero bytes, and so does UTF-16.
    if b"\0" in head:
        return None
    text = head.removeprefix(codecs.BOM_UTF8)
    start, block_bytes = len(head) - len(text), min(piece_bytes // 4, SCAN_BYTES)
    if first.content_type == JSON_LINES:
        first_line = text.lstrip().partition(b"\n")[0].strip()
        if first_line != first.data.partition(b"\n")[0].strip():
            return None
        lengths = _line_lengths(source.blocks(start, source.size, block_bytes))
        spans = _spans(start, lengths, piece_bytes)
        return (_Lines(source, at, stop, stop / source.size) for at, stop in spans)
    header = find_header(text, source.options.delimiter, source.options.columns)
    start += header.end
    rows = whole_rows(source.blocks(start, source.size, block_bytes), header.delimiter)
    return (
        _Delimited(source, at, stop, stop / source.size, header, at == start)
        for at, stop in _spans(start, map(len, rows), piece_bytes)
    )
