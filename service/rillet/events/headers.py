"""Finds a table's delimiter and header among the first rows of a text or a sheet."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rillet.errors import Invalid, Malformed
from rillet.events.bounds import shown
from rillet.events.headerless import check_format, check_names, is_number
from rillet.events.schema import normal_text
from rillet.limits import MIB

HEAD_ROWS = 16
"""The header is looked for among this many rows that are not empty."""
HEAD_BYTES = 2 * MIB

WHITESPACE, COLONS = "whitespace", "::"
_DELIMITERS = (",", ";", "\t", "|")
_SEPARATORS = {WHITESPACE: " ", COLONS: "\x1f"}
"""What stands for a delimiter that is not one character."""
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t"}
_MARGINS = re.compile(rb"(?<![^\r\n]) +|(?<! ) ++(?![^\r\n])")
_LINE = re.compile(rb"[^\r\n]+[\r\n]*|[\r\n]+")
_SEP_LINE = re.compile(rb'"?sep=([,;\t|])"?[\r\n]', re.IGNORECASE)
_FIGURE = re.compile(r"\s*[-+]?\d[\d.,:/ -]*$")
_UNIT = re.compile(r"\s*(?!(\?|nan?|n/a|null|none)\s*$)\D.{0,11}$", re.IGNORECASE)
_MIN_ROWS_UNDER_UNITS = 2

csv.field_size_limit(2**31 - 1)


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    end: int
    """The byte after it."""
    sample: list[list[str]]
    """The first rows below it."""
    spaced: bool = False
    """Spaces follow each delimiter."""

    @property
    def separator(self) -> str:
        return _SEPARATORS.get(self.delimiter, self.delimiter)


def with_separators(text: bytes, delimiter: str) -> bytes:
    if delimiter == WHITESPACE:
        return _MARGINS.sub(b"", text.replace(b"\t", b" "))
    return text.replace(b"::", _SEPARATORS[COLONS].encode()) if delimiter == COLONS else text


def _first_rows(data: bytes, start: int, delimiter: str) -> list[tuple[list[str], int]]:
    """Each with the byte after it."""
    end = start

    def lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(data, start, HEAD_BYTES):
            end = line.end()
            yield with_separators(line[0], delimiter).decode(errors="replace")

    separator = _SEPARATORS.get(delimiter, delimiter)
    rows = csv.reader(lines(), delimiter=separator, skipinitialspace=delimiter != " ")
    return list(islice(((row, end) for row in rows if any(map(str.strip, row))), HEAD_ROWS))


def _header_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row that names every column in use. Titles and notes above it name fewer."""
    if len(rows[0]) >= max(map(len, rows)) and all(map(str.strip, rows[0])):
        return 0
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda each: (widths[each], each))
    filled = [{at for at, cell in enumerate(row[:width]) if cell.strip()} for row in rows]
    in_use = set().union(*filled)
    for index, row in enumerate(rows):
        # The first column may be an index without a name.
        if len(row) >= width and filled[index] | {0} >= in_use:
            return 0 if any(map(_FIGURE.match, row)) else index
    return 0


def starts_with_units(sample: Sequence[Sequence[str]]) -> bool:
    """Whether the first row has short words above all columns of figures, and nothing else."""
    if len(sample) <= _MIN_ROWS_UNDER_UNITS or any(map(_FIGURE.match, sample[0])):
        return False
    given = [column for column in zip(*sample, strict=False) if column[0].strip()]
    return bool(given) and all(
        _UNIT.match(unit) and all(map(_FIGURE.match, below)) for unit, *below in given
    )


def name_columns(rows: Sequence[Sequence[str]], columns: Sequence[str]) -> tuple[list[str], int]:
    """The fields' names, and how many of the rows lie above the first event."""
    if not columns:
        at = _header_row(rows)
        check_names(rows[at], rows[at + 1 :])
        return [*rows[at]], at + 1
    if all(len(row) != len(columns) for row in rows):
        raise Invalid(
            f"columns names {len(columns)} fields, but the first row has {len(rows[0])} values:"
            f" {shown(', '.join(rows[0]))}"
        )
    return [*columns], int([*map(normal_text, rows[0])] == [*map(normal_text, columns)])


def _stated_delimiter(stated: str) -> str:
    delimiter = _DELIMITER_NAMES.get(stated, stated)
    is_character = len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n\0'
    if not (is_character or delimiter in _SEPARATORS):
        raise Invalid(
            "delimiter must be one ASCII character, tab, whitespace or ::;"
            f" received {shown(stated)}"
        )
    return delimiter


class _Fit(NamedTuple):
    """How well a delimiter splits the first rows. The first three are compared."""

    splits: bool
    share: float
    width: int
    delimiter: str
    rows: list[tuple[list[str], int]]


def _fits(data: bytes, start: int, delimiters: Sequence[str], width: int) -> Iterator[_Fit]:
    """`width` is 0 unless the columns are stated."""
    seen_to = 0
    for delimiter in delimiters:
        if seen_to and data.find(delimiter.encode(), start, seen_to) < 0:
            continue
        if found := _first_rows(data, start, delimiter):
            rows, seen_to = [row for row, _ in found], found[-1][1]
            at = 0 if width else _header_row(rows)
            wanted = width or len(rows[at])
            share = sum(len(row) == wanted for row in rows[at:]) / len(rows)
            yield _Fit(wanted > 1 and share > 0, share, wanted, delimiter, found)


def _is_table(fit: _Fit) -> bool:
    """Whether an unusual delimiter finds columns, and not the words of prose."""
    first, *below = (row for row, _ in fit.rows)
    rows = below or [first]
    if len(first) == 1 or {*map(len, rows)} not in ({len(first)}, {len(first) + 1}):
        return False
    has_numbers = any(all(map(is_number, cells)) for cells in zip(*rows, strict=True))
    return has_numbers or fit.delimiter == COLONS


def _unusual_fit(data: bytes, usual: _Fit, width: int) -> _Fit:
    """Text between double colons often holds commas or bars too."""
    for delimiter in (COLONS,) if usual.splits else (COLONS, WHITESPACE):
        for fit in _fits(data, 0, [delimiter], width):
            if fit.share == 1 if width else _is_table(fit):
                return fit
    return usual


def find_header(data: bytes, stated_delimiter: str | None, columns: Sequence[str]) -> Header:
    """Takes the delimiter that splits the most rows into as many values as the header has."""
    check_format(data)
    start = 0
    candidates: Sequence[str] = _DELIMITERS
    if hint := _SEP_LINE.match(data):
        start, candidates = hint.end(), [hint[1].decode()]
    if stated_delimiter is not None:
        candidates = [_stated_delimiter(stated_delimiter)]
    fits = sorted(_fits(data, start, candidates, len(columns)), key=lambda f: f[:3], reverse=True)
    if not fits:
        raise Malformed("the table is empty; it needs a header row that names its fields")
    best, *others = fits
    if best.splits and best.share > 1 / 2 and others and others[0][:3] == best[:3]:
        raise Invalid(
            f"the rows split as well at {shown(best.delimiter)} as at"
            f" {shown(others[0].delimiter)}; state the delimiter parameter"
        )
    has_colons = any(COLONS in cell for cell in best.rows[0][0])
    if len(candidates) > 1 and len(columns) != 1 and (has_colons or not best.splits):
        best = _unusual_fit(data, best, len(columns))
    rows = [row for row, _ in best.rows]
    names, above = name_columns(rows, columns)
    end = best.rows[max(above, 1) - 1][1]
    spaces = data.count(f"{best.delimiter} ".encode(), start, end)
    spaced = best.delimiter == WHITESPACE or (
        best.delimiter != " " and spaces >= len(names) - 1 > 0
    )
    return Header(best.delimiter, names, end if above else start, rows[above:], spaced)
