"""Splits CSV text into tables, with PyArrow's parser."""

import codecs
import contextlib
import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, pairwise

import pyarrow as pa
import pyarrow.csv

from rillet.errors import Malformed, TooLarge
from rillet.events.body import ReadOptions
from rillet.events.bounds import shown
from rillet.events.dialect import Dialect
from rillet.events.headers import WHITESPACE, Header, starts_with_units, with_separators
from rillet.events.quotes import stray_quotes
from rillet.events.rows import RowSorter
from rillet.events.schema import Schema, normal_text, verbatim_fields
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


def whole_rows(
    blocks: Iterable[bytes], delimiter: str, max_row_bytes: int = _MAX_ROW_BYTES
) -> Iterator[bytes]:
    """Cuts the text again, so that no block ends inside a row."""
    ends = b"\t" if delimiter == WHITESPACE else re.escape(delimiter.encode())
    in_value = rb"[^\r\n %b]" % ends
    quoted, stray = rb'(?<!%b)"(?:[^"]++|"")*+"' % in_value, rb'(?<=%b)"' % in_value
    rows = re.compile(rb'(?:(?:[^"\r\n]++|%b|%b)*+[\r\n])*+' % (quoted, stray))
    rest = b""
    for block, after in pairwise(chain(blocks, [None])):
        rest += block or b""
        if after is None:
            yield rest
            return
        match = rows.match(rest) if b'"' in rest else None
        end = match.end() if match else last_line_end(rest)
        if end:
            yield rest[:end]
            rest = rest[end:]
        elif len(rest) > max_row_bytes:
            start = shown(rest[:MIB].decode(errors="replace"))
            raise TooLarge(
                f"the row that starts {start} is over {max_row_bytes:,} bytes long;"
                " a quote may be unclosed"
            )


def read_rows(
    header: Header,
    blocks: Iterable[bytes],
    options: ReadOptions,
    schema: Schema,
    max_row_bytes: int = _MAX_ROW_BYTES,
) -> Iterator[pa.Table]:
    """A table in standard notation for each block of the text below the header."""
    parts = whole_rows(blocks, header.delimiter, max_row_bytes)
    tables = Splitter(header, options, schema).tables(parts)
    return Dialect(options, schema, header.delimiter).standardise(tables)


class Splitter:
    """Parses the blocks of one text in turn. Each holds whole rows, from below the header."""

    def __init__(self, header: Header, options: ReadOptions, schema: Schema) -> None:
        if any("\0" in name or "\ufffd" in name for name in header.names):
            raise _not_text()
        self.header = header
        self.keys = [str(column) for column in range(len(header.names))]
        verbatim = [*map(normal_text, header.names)] if schema.keeps_text else ()
        self.numeric = _numeric_columns(header, options, verbatim_fields(schema).union(verbatim))
        self.sorter = RowSorter(options.skip_errors, starts_with_units(header.sample))

    def tables(self, blocks: Iterable[bytes]) -> Iterator[pa.Table]:
        for block, after in pairwise(chain(blocks, [None])):
            yield self._split(block or b"", last=not after)

    def _split(self, block: bytes, last: bool) -> pa.Table:
        block, separator = with_separators(block, self.header.delimiter), self.header.separator
        if self.header.spaced:
            # Rewriting would close a quote that is open.
            self._check_quotes(block.replace(f'{separator} "'.encode(), f'{separator}"'.encode()))
            block = _unspaced(block, separator)
        parsed = None
        if self.numeric:
            with contextlib.suppress(pa.ArrowInvalid):
                parsed = self._parse(block, self.numeric)
        table, ragged = parsed or self._parse(block, set())
        if b'"' in block and _line_count(block) > len(table):
            self._check_quotes(block)
        return self.sorter.sort(table.rename_columns(self.header.names), ragged, last)

    def _check_quotes(self, block: bytes) -> None:
        separator = self.header.separator.encode()
        for start, flaw in stray_quotes(block, separator, len(self.keys)):
            above, ragged = self._parse(block[:start], set())
            raise Malformed(flaw, row=self.sorter.rows + len(above) + len(ragged) + 1)

    def _parse(self, block: bytes, numeric: set[str]) -> tuple[pa.Table, list[tuple[int, str]]]:
        """Also returns the ragged rows: how many parsed rows precede each, and its flaw."""
        delimiter, set_aside = self.header.separator, 0
        ragged: list[tuple[int, str]] = []

        def note(row: pa.csv.InvalidRow) -> str:
            nonlocal set_aside
            if row.text.replace(delimiter, "").strip():
                detail = (
                    f"the row has {row.actual_columns} values but the header has"
                    f" {row.expected_columns}, split at {shown(self.header.delimiter)}:"
                    f" {shown(row.text)}"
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


def _line_count(block: bytes) -> int:
    return max(map(block.count, b"\r\n")) + (block[-1] not in b"\r\n")


def _text(block: bytes) -> str:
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


def _unspaced(block: bytes, delimiter: str) -> bytes:
    """Drops the space after each delimiter, which PyArrow would keep in ids and before quotes."""
    lines, written = io.StringIO(_text(block), newline=""), io.StringIO()
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    csv.writer(written, delimiter=delimiter).writerows(rows)
    return written.getvalue().encode()
