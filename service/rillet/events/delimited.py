"""Splits CSV text into tables, with PyArrow's parser."""

import codecs
import contextlib
import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.csv

from rillet.errors import Malformed, TooLarge
from rillet.events.body import ReadOptions
from rillet.events.bounds import shown
from rillet.events.headers import Header, starts_with_units
from rillet.events.rows import RowSorter
from rillet.events.schema import normal_text
from rillet.limits import MIB

_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CHARSETS = re.compile(r"utf-(8|16|32).*|ascii|(cp|iso8859-|koi8-|mac-|euc_|gb|big5|shift_jis).*")
_PLAIN_NUMBER = re.compile(r"([-+]?\d*\.?\d+([eE][-+]?\d+)?)?")
_COMMA_NUMBER = re.compile(r"[-+]?[\d.]+,\d+")
_MAX_ROW_BYTES = 64 * MIB
_MAX_RAGGED_ROWS = 100_000
"""Each costs a call into Python, and a table with more has the wrong header or delimiter."""


def to_utf8(blocks: Iterator[bytes], charset: str | None) -> Iterator[bytes]:
    """Goes by a byte-order mark, or else by `charset`. UTF-8 is left for PyArrow to check."""
    first = next(blocks, b"")
    marked = [name for mark, name in _MARKS.items() if first.startswith(mark)]
    encoding = marked[0] if marked else charset or "utf-8"
    try:
        name = codecs.lookup(encoding).name
        if not _CHARSETS.fullmatch(name):
            raise LookupError
    except (LookupError, ValueError):
        raise Malformed(f"the charset {shown(encoding)} is not supported; use UTF-8") from None
    every = chain([first], blocks)
    try:
        yield from every if name == "utf-8" else map(str.encode, codecs.iterdecode(every, name))
    except UnicodeError:
        raise _not_text(encoding) from None


def _not_text(encoding: str = "UTF-8") -> Malformed:
    return Malformed(
        f"the text is not in {encoding}; save it as UTF-8, or post it with its encoding in the"
        " content type, as in text/csv; charset=windows-1252"
    )


def last_line_end(text: bytes) -> int:
    """The byte after the last line break, or 0."""
    feed = text.rfind(b"\n")
    return max(feed, text.rfind(b"\r", feed + 1)) + 1


def whole_rows(blocks: Iterable[bytes], delimiter: str) -> Iterator[bytes]:
    """Cuts the text again, so that no block ends inside a row."""
    in_value = rb"[^\r\n " + re.escape(delimiter.encode()) + rb"]"
    quoted, stray = rb'(?<!%b)"(?:[^"]++|"")*+"' % in_value, rb'(?<=%b)"' % in_value
    rows = re.compile(rb'(?:(?:[^"\r\n]++|%b|%b)*+[\r\n])*+' % (quoted, stray))
    rest = b""
    for block in blocks:
        rest += block
        match = rows.match(rest) if b'"' in rest else None
        end = match.end() if match else last_line_end(rest)
        if end:
            yield rest[:end]
            rest = rest[end:]
        elif len(rest) > _MAX_ROW_BYTES:
            start = shown(rest[:_MAX_ROW_BYTES].decode(errors="replace"))
            raise TooLarge(f"the row that starts {start} never ends; a quote may be unclosed")
    if rest:
        yield rest


class Splitter:
    """Parses the blocks of one text in turn. Each holds whole rows, from below the header."""

    def __init__(self, header: Header, options: ReadOptions, verbatim: Collection[str]) -> None:
        if any("\0" in name or "\ufffd" in name for name in header.names):
            raise _not_text()
        self.header = header
        self.keys = [str(column) for column in range(len(header.names))]
        self.numeric = _numeric_columns(header, options, verbatim)
        self.sorter = RowSorter(options.skip_errors, starts_with_units(header.sample))

    def split(self, block: bytes | memoryview, last: bool) -> pa.Table:
        if self.header.spaced:
            block = _unspaced(block, self.header.delimiter)
        parsed = None
        if self.numeric:
            with contextlib.suppress(pa.ArrowInvalid):
                parsed = self._parse(block, self.numeric)
        table, ragged = parsed or self._parse(block, set())
        swallowed = table.column(-1)[-1].as_py() if table.num_rows else None
        # PyArrow lets an unclosed quote in the last column take in the rest of the text.
        if isinstance(swallowed, str) and len(swallowed.strip().splitlines()) > 1:
            tail = swallowed.replace('"', '""').encode()
            if bytes(block[-len(tail) - 1 :]) == b'"' + tail:
                row = self.sorter.rows + table.num_rows
                raise Malformed(f"the quote before {shown(swallowed)} is never closed", row=row)
        return self.sorter.sort(table.rename_columns(self.header.names), ragged, last)

    def _parse(
        self, block: bytes | memoryview, numeric: set[str]
    ) -> tuple[pa.Table, list[tuple[int, str]]]:
        """Also returns the ragged rows: how many parsed rows precede each, and its flaw."""
        delimiter, set_aside = self.header.delimiter, 0
        ragged: list[tuple[int, str]] = []

        def note(row: pa.csv.InvalidRow) -> str:
            nonlocal set_aside
            if row.text.replace(delimiter, "").strip():
                detail = (
                    f"the row has {row.actual_columns} values but the header has"
                    f" {row.expected_columns}, split at {shown(delimiter)}: {shown(row.text)}"
                )
                ragged.append((row.number - 1 - set_aside, detail))
            set_aside += 1
            return "skip" if set_aside <= _MAX_RAGGED_ROWS else "error"

        types = {key: pa.float64() if key in numeric else pa.string() for key in self.keys}
        if not block:
            return pa.schema(types).empty_table(), ragged

        def read(on_ragged: object) -> pa.Table:
            return pa.csv.read_csv(
                pa.py_buffer(block),
                pa.csv.ReadOptions(
                    use_threads=False, block_size=len(block) + 1, column_names=self.keys
                ),
                pa.csv.ParseOptions(
                    delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
                ),
                pa.csv.ConvertOptions(
                    column_types=types, null_values=[""], strings_can_be_null=True
                ),
            )

        try:
            return read(None), ragged
        except pa.ArrowInvalid as error:
            if numeric and "conversion error" in str(error):
                raise
        # PyArrow cannot hand over a ragged row that is not UTF-8.
        _text(block)
        return read(note), ragged


def _text(block: bytes | memoryview) -> str:
    try:
        return str(block, "utf-8")
    except UnicodeError:
        raise _not_text() from None


def _numeric_columns(header: Header, options: ReadOptions, verbatim: Collection[str]) -> set[str]:
    """Those worth trying as floats, which only saves time: as text they would read the same."""
    if header.delimiter == ";" or options.decimal == "," or options.date_format:
        return set()
    sample = [row for row in header.sample if len(row) == len(header.names)]
    numeric = set()
    for at, cells in enumerate(zip(*sample, strict=True)):
        if not all(map(_PLAIN_NUMBER.fullmatch, cells)):
            if any(map(_COMMA_NUMBER.fullmatch, cells)):
                return set()
        elif any(cells) and normal_text(header.names[at]) not in verbatim:
            numeric.add(str(at))
    return numeric


def _unspaced(block: bytes | memoryview, delimiter: str) -> bytes:
    """Drops the space after each delimiter, which PyArrow would keep in ids and before quotes."""
    lines, written = io.StringIO(_text(block), newline=""), io.StringIO()
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    csv.writer(written, delimiter=delimiter).writerows(rows)
    return written.getvalue().encode()
