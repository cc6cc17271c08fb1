"""Gives the numeric fields that a detector watches their places in its tables."""

import numpy as np

from rillet.events.batch import Batch, Sparse
from rillet.events.schema import source_field
from rillet.kernels import I32, tight_kernel
from rillet.learners.state import Stateful

MAX_MAGNITUDE = 1e100
"""Values are capped here, so that sums of their squares stay finite."""
UNPLACED, IGNORED = -1, -2


@tight_kernel
def _place(numbers: Sparse, slots: I32, columns: I32, used: int, room: int, placed: Sparse) -> int:
    """Copies the watched entries. Gives the slots in use."""
    end = 0
    placed.starts[0] = 0
    for row in range(len(numbers.starts) - 1):
        for at in range(numbers.starts[row], numbers.starts[row + 1]):
            column = numbers.columns[at]
            if column >= len(slots):
                continue
            if slots[column] == UNPLACED and used < room:
                slots[column], columns[used] = used, column
                used += 1
            if slots[column] >= 0:
                placed.columns[end] = slots[column]
                placed.values[end] = min(max(numbers.values[at], -MAX_MAGNITUDE), MAX_MAGNITUDE)
                end += 1
        placed.starts[row + 1] = end
    return used


def _is_measurement(name: str) -> bool:
    """The calendar is always new, and a column that fields share mixes their units."""
    return source_field(name) == name


class NumberSlots(Stateful):
    """The first `limit` numeric fields to appear get a slot each."""

    def __init__(self, limit: int) -> None:
        self.slots = np.zeros(0, np.int32)
        """By column."""
        self.columns = np.zeros(0, np.int32)
        """By slot."""
        self.used = 0
        self._limit = limit

    def place(self, batch: Batch, learn: bool) -> Sparse:
        """The batch's numbers, with slots for columns."""
        if learn and len(batch.fields) > len(self.slots):
            names = batch.fields[len(self.slots) :]
            fresh = np.array([UNPLACED if _is_measurement(n) else IGNORED for n in names], np.int32)
            self.slots = np.append(self.slots, fresh)
            self.columns = np.append(self.columns, np.zeros_like(fresh))
        numbers = batch.numbers
        placed = Sparse(*map(np.empty_like, numbers))
        room = self._limit if learn else 0
        self.used = _place(numbers, self.slots, self.columns, self.used, room, placed)
        return placed

    def names(self, fields: list[str]) -> list[str]:
        return [fields[column] for column in self.columns[: self.used].tolist()]
