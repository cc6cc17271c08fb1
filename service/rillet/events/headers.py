"""Finds a table's delimiter and header among the first rows of a text or a sheet."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rillet.errors import Invalid, Malformed
from rillet.events.bounds import shown
from rillet.limits import MIB

HEAD_ROWS = 16
"""The header is looked for among this many rows that are not empty."""
HEAD_BYTES = 2 * MIB

_DELIMITERS = ",;\t|"
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t"}
_LINE = re.compile(rb"[^\r\n]+[\r\n]*|[\r\n]+")
_SEP_LINE = re.compile(rb'"?sep=([,;\t|])"?[\r\n]', re.IGNORECASE)
_FIGURE = re.compile(r"\s*[-+]?\d[\d.,:/ -]*$")
_DECIMAL = re.compile(r"\s*-?[0-9]+(\.[0-9]+)?\s*", re.ASCII)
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
    """A space follows each delimiter."""


def _first_rows(data: bytes, start: int, delimiter: str) -> list[tuple[list[str], int]]:
    """Each with the byte after it."""
    end = start

    def lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(data, start, HEAD_BYTES):
            end = line.end()
            yield line[0].decode(errors="replace")

    rows = csv.reader(lines(), delimiter=delimiter, skipinitialspace=delimiter != " ")
    return list(islice(((row, end) for row in rows if any(map(str.strip, row))), HEAD_ROWS))


def header_row(rows: Sequence[Sequence[str]]) -> int:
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


def check_names(names: Sequence[str], sample: Sequence[Sequence[str]]) -> None:
    """Refuses a header that would silently cost the table a row or a column."""
    listed = shown(", ".join(names))
    for at, name in enumerate(names):
        if at and not name.strip() and any(row[at].strip() for row in sample if at < len(row)):
            raise Invalid(f"column {at + 1} has values but no name in the header {listed}")
    # Names may be numbers, such as years or wavelengths, but those ascend.
    figures = [float(name) for name in names if _DECIMAL.fullmatch(name)]
    if 2 * len(figures) > len(names) and figures != sorted(figures):
        raise Invalid(f"the first row must name the fields, but it holds numbers: {listed}")


def _stated_delimiter(stated: str) -> str:
    delimiter = _DELIMITER_NAMES.get(stated, stated)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise Invalid(f"delimiter must be one ASCII character or tab; received {shown(stated)}")
    return delimiter


def find_header(data: bytes, stated_delimiter: str | None) -> Header:
    """Takes the delimiter that splits the most rows into as many values as the header has."""
    start, candidates = 0, _DELIMITERS
    if hint := _SEP_LINE.match(data):
        start, candidates = hint.end(), hint[1].decode()
    if stated_delimiter is not None:
        candidates = _stated_delimiter(stated_delimiter)
    fits: list[tuple[tuple[bool, float, int], Header]] = []
    seen_to = 0
    for delimiter in candidates:
        if fits and data.find(delimiter.encode(), start, seen_to) < 0:
            continue
        if rows := _first_rows(data, start, delimiter):
            seen_to = rows[-1][1]
            at = header_row([row for row, _ in rows])
            (names, end), sample = rows[at], [row for row, _ in rows[at + 1 :]]
            share = (1 + sum(len(row) == len(names) for row in sample)) / len(rows)
            fits.append(
                ((len(names) > 1, share, len(names)), Header(delimiter, names, end, sample))
            )
    if not fits:
        raise Malformed("the table is empty; it needs a header row that names its fields")
    (best, header), *others = sorted(fits, key=lambda fit: fit[0], reverse=True)
    if others and others[0][0] == best and len(header.names) > 1:
        raise Invalid(
            f"the rows split as well at {shown(header.delimiter)} as at"
            f" {shown(others[0][1].delimiter)}; state the delimiter parameter"
        )
    check_names(header.names, header.sample)
    spaces = data.count(f"{header.delimiter} ".encode(), start, header.end)
    return header._replace(spaced=header.delimiter != " " and spaces >= len(header.names) - 1 > 0)
