"""Refuses a first row that is no header, which would cost a row and misname every field."""

import re
from collections.abc import Sequence
from itertools import pairwise

from rillet.errors import Invalid, UnsupportedFormat
from rillet.events.bounds import shown

_NUMBER = re.compile(r"\s*[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_MISSING = re.compile(r"\s*(\?|nan?|n/a|null|none)?\s*", re.IGNORECASE)
_YEARS = range(1800, 2101)
_ASCENDING_BEYOND_CHANCE = 8
_FAR_LARGER = 10
_OTHER_FORMATS = {
    "ARFF": re.compile(rb"\s*(%[^\r\n]*\s+)*+@relation\s", re.IGNORECASE),
    "libsvm": re.compile(rb"\s*(#[^\r\n]*\s+)*+[-+\d.,]+( +(qid|\d+):[-+\d.eE]+)++ *(#|\r|\n|$)"),
}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))


def check_format(data: bytes) -> None:
    for name, start in _OTHER_FORMATS.items():
        if start.match(data):
            raise UnsupportedFormat(f"the text is in the {name} format; convert it to CSV or JSON")


def _is_unlike(name: str, cells: list[str]) -> bool:
    """Whether a number would stand out in its column. A few rows say little of its range."""
    values = [_number(cell) for cell in cells if is_number(cell)]
    if name.strip().isdigit() and values and not any(value.is_integer() for value in values):
        return True
    return bool(values) and abs(_number(name)) > _FAR_LARGER * max(map(abs, values))


def _ascends(cells: Sequence[str]) -> bool:
    return all(map(is_number, cells)) and all(a < b for a, b in pairwise(map(_number, cells)))


def _names_a_series(names: list[str], columns: list[list[str]]) -> bool:
    """Names may be numbers, such as years, positions or wavelengths."""
    numbers = [*map(_number, names)]
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    if all(number in _YEARS for number in numbers) and steps <= {1, 2, 4, 5, 10, -1}:
        return True
    if len(names) == 1 or not _ascends(names):
        return False
    is_chance = len(names) < _ASCENDING_BEYOND_CHANCE or _ascends([c[0] for c in columns if c])
    counts_columns = names == [str(position) for position in range(len(names))]
    return counts_columns or not is_chance or 2 * sum(map(_is_unlike, names, columns)) > len(names)


def _is_data(names: Sequence[str], sample: Sequence[Sequence[str]]) -> bool:
    rows = [row for row in sample if len(row) == len(names) and list(row) != list(names)]
    columns = [
        [row[at] for row in rows if not _MISSING.fullmatch(row[at])] for at in range(len(names))
    ]
    numbers = [at for at, name in enumerate(names) if is_number(name)]
    if not numbers:
        return 2 * sum(name in cells for name, cells in zip(names, columns, strict=True)) > len(
            names
        )
    for name, cells in zip(names, columns, strict=True):
        is_word = not (is_number(name) or _MISSING.fullmatch(name))
        if is_word and cells and all(map(is_number, cells)):
            return False
    return not _names_a_series([names[at] for at in numbers], [columns[at] for at in numbers])


def check_names(names: Sequence[str], sample: Sequence[Sequence[str]]) -> None:
    listed = shown(", ".join(names))
    if _is_data(names, sample):
        raise Invalid(
            f"the first row must name the fields, but it holds numbers or other values: {listed};"
            " if the table has no header, name its fields with the columns parameter"
        )
    if sample and all(len(row) == len(names) + 1 and row[-1].strip() for row in sample):
        raise Invalid(
            f"the header {listed} names {len(names)} columns and the rows have {len(names) + 1}"
            " values, as when R writes row names; leave those out, or name their column too",
            row=1,
        )
    for at, name in enumerate(names):
        if at and not name.strip() and any(row[at].strip() for row in sample if at < len(row)):
            raise Invalid(f"column {at + 1} has values but no name in the header {listed}")
