"""Tells the events of a user's table from its other rows: empty, ragged, units and totals."""

import contextlib
import math
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rillet.errors import Invalid

PROBLEM_COLUMN = "rillet:problem"
"""Says what is wrong with a row that is no event, which so keeps its place and is reported."""

_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
_MIN_ROWS_ABOVE_TOTAL = 2
_MAX_FILLED_CELLS = 10_000_000
_REMEDY = "remove it, or leave it out with on_error=skip"


class RowSorter:
    """Takes the tables of one file or body in turn."""

    def __init__(self, skip_errors: bool, starts_with_units: bool) -> None:
        self.skip_errors = skip_errors
        self.starts_with_units = starts_with_units
        self.rows = 0
        """How many have been handed on. Empty rows do not count."""

    def sort(self, table: pa.Table, ragged: list[tuple[int, str]], last: bool) -> pa.Table:
        """`ragged` rows are not in the table; each comes with the number of rows above it."""
        places = np.array([place for place, _ in ragged], np.int64)
        empty = _empty_rows(table)
        if empty is not None:
            table = table.filter(pc.invert(empty))
            places -= np.searchsorted(np.flatnonzero(empty), places)
        if ragged and not self.skip_errors:
            raise Invalid(ragged[0][1], row=self.rows + places.item(0) + 1)
        if len(ragged) * table.num_columns > _MAX_FILLED_CELLS:
            raise Invalid(f"too many rows are ragged to skip; in the first, {ragged[0][1]}")
        if ragged:
            sources = np.insert(np.arange(len(table)), places, -1)
            table = table.take(pa.array(sources, mask=sources < 0))
        problems = {place + at: ragged[at][1] for at, place in enumerate(places.tolist())}
        if self.starts_with_units and self.rows == 0 and len(table):
            problems[0] = f"the first row looks like a row of units; {_REMEDY}"
        if last and _ends_with_total(table):
            problems[len(table) - 1] = f"the last row looks like a row of totals; {_REMEDY}"
        if problems and not self.skip_errors:
            raise Invalid(problems[min(problems)], row=self.rows + min(problems) + 1)
        if problems:
            details = pa.array(map(problems.get, range(len(table))), pa.string())
            table = table.append_column(PROBLEM_COLUMN, details)
        self.rows += len(table)
        return table


def _empty_rows(table: pa.Table) -> pa.Array | None:
    empty = None
    for column in table.itercolumns():
        is_text = column.type == pa.string()
        if not (is_text or column.null_count):
            return None
        blank = pc.utf8_is_space(column).fill_null(True) if is_text else column.is_null()
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return None
    return None if empty is None else empty.combine_chunks()


def _ends_with_total(table: pa.Table) -> bool:
    """The last row alone starts with "Total", and has gaps or a column's sum."""
    title = table.column(0)[-1].as_py() if len(table) > _MIN_ROWS_ABOVE_TOTAL else None
    if not (isinstance(title, str) and _TOTAL.fullmatch(title)):
        return False
    if pc.index(table.column(0), title).as_py() < len(table) - 1:
        return False
    for column in table.columns[1:]:
        if column.null_count == 1 and not column[-1].is_valid:
            return True
        with contextlib.suppress(pa.ArrowException):
            numbers = np.nan_to_num(column.cast(pa.float64()).to_numpy())
            if np.count_nonzero(numbers) > _MIN_ROWS_ABOVE_TOTAL:
                above = numbers[:-1].sum()
                # In a long file the total covers earlier tables too.
                if math.isclose(numbers[-1], above) or numbers[-1] > above > 0:
                    return True
    return False
