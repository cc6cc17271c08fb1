"""Gives the fields that a detector watches their places in its tables."""

from collections.abc import Callable

import numpy as np

from rillet.events.batch import Sparse
from rillet.events.schema import source_field
from rillet.kernels import I32, inner_kernel, kernel
from rillet.state.stateful import Count, Stateful, Stored, require, within

MAX_MAGNITUDE = 1e100
"""Detectors cap values here, so that sums of their squares stay finite."""
UNPLACED, IGNORED = -1, -2


@inner_kernel
def capped(value: float) -> float:
    return min(max(value, -MAX_MAGNITUDE), MAX_MAGNITUDE)


@kernel
def _place(table: Sparse, slots: I32, columns: I32, used: int, room: int, placed: Sparse) -> int:
    """Copies the watched entries. Gives the slots then in use."""
    end = 0
    placed.starts[0] = 0
    for row in range(len(table.starts) - 1):
        for at in range(table.starts[row], table.starts[row + 1]):
            column = table.columns[at]
            if column >= len(slots):
                continue
            if slots[column] == UNPLACED and used < room:
                slots[column], columns[used] = used, column
                used += 1
            if slots[column] >= 0:
                placed.columns[end], placed.values[end] = slots[column], table.values[at]
                end += 1
        placed.starts[row + 1] = end
    return used


def is_measurement(name: str) -> bool:
    """The calendar is always new, and a column that fields share mixes their units."""
    return source_field(name) == name


class WatchedFields(Stateful):
    """The first `limit` fields to appear, of those that `is_watched`, get a slot each."""

    stored = Stored({"{slots,columns}": "columns", "used": Count})

    def __init__(self, limit: int, is_watched: Callable[[str], bool]) -> None:
        self.slots = np.zeros(0, np.int32)
        """By column."""
        self.columns = np.zeros(0, np.int32)
        """By slot."""
        self.used = 0
        self._limit, self._is_watched = limit, is_watched

    def loaded(self) -> None:
        fits = within(self.slots, IGNORED, self.used) and within(self.columns, 0, len(self.slots))
        require(fits and np.count_nonzero(self.slots >= 0) == self.used <= self._limit, "fields")

    def place(self, table: Sparse, fields: list[str], learn: bool) -> Sparse:
        """The watched entries, with slots in place of columns."""
        if not len(table.values):
            return table
        if learn and len(fields) > len(self.slots):
            watched = list(map(self._is_watched, fields[len(self.slots) :]))
            fresh = np.where(watched, UNPLACED, IGNORED).astype(np.int32)
            self.slots = np.append(self.slots, fresh)
            self.columns = np.append(self.columns, np.zeros_like(fresh))
        placed = Sparse._make(map(np.empty_like, table))
        room = self._limit if learn else 0
        self.used = _place(table, self.slots, self.columns, self.used, room, placed)
        return placed

    def names(self, fields: list[str]) -> list[str]:
        return [fields[column] for column in self.columns[: self.used].tolist()]
