"""Events as every format hands them over: flat, named, and not yet interpreted."""

from typing import NamedTuple

import numpy as np

from rillet.events.texts import Texts, spans
from rillet.kernels import F64, I32, I64

NO_TEXT = -1
EXACT_INTEGERS = 2**53
"""Larger integers travel as their digits, since a float64 would round them."""

MEMBERS = ":MEMBERS"
"""Ends the name of a column that holds the strings of a list."""

SHARED_TEXTS = Texts.of(["false", "true", ""])
"""Every pool starts with these."""
EMPTY_LIST = 2
"""The text of the one cell that an empty list leaves among the members."""


class Problem(NamedTuple):
    """Why a row cannot be used."""

    detail: str
    field: str | None = None


class Cells(NamedTuple):
    """Row i holds cells `starts[i]:starts[i + 1]`, each a text, a number, or missing."""

    starts: I64
    columns: I32
    numbers: F64
    """The value of a cell without a text; NaN if it is missing."""
    texts: I32
    """A row of the pool, or NO_TEXT. Booleans are the texts "true" and "false"."""


class Grid(NamedTuple):
    names: tuple[str, ...]
    """Each column's field name in normal form. Several columns may share one."""
    cells: Cells
    pool: Texts
    problems: dict[int, Problem]
    """By row, from 0."""
    is_typed: bool = False
    """Whether the format tells a number from text that looks like one."""

    @property
    def size(self) -> int:
        return len(self.cells.starts) - 1

    def take(self, rows: I64) -> "Grid":
        """Keeps rows that have no problem."""
        starts, columns, numbers, texts = self.cells
        starts, kept = spans(starts[rows], starts[rows + 1] - starts[rows])
        cells = Cells(starts, columns[kept], numbers[kept], texts[kept])
        return self._replace(cells=cells, problems={})

    def fields_of(self, row: int) -> list[str]:
        """The fields that a row has a value for."""
        starts, columns, numbers, texts = self.cells
        span = slice(starts[row], starts[row + 1])
        filled = (texts[span] != NO_TEXT) | ~np.isnan(numbers[span])
        names = (self.names[column] for column in columns[span][filled].tolist())
        return sorted({name.removesuffix(MEMBERS) for name in names})

    def spelling(self, cell: int) -> str:
        text = self.cells.texts[cell]
        if text == NO_TEXT:
            return number_text(float(self.cells.numbers[cell]))
        return self.pool.slice(text, text + 1).strings()[0]


def number_text(number: float) -> str:
    """A number as an id or category, so that 42.0 is "42"."""
    return str(int(number)) if number.is_integer() else repr(number)


def element_name(parent: str, position: int) -> str:
    return f"{parent}[{position}]"
