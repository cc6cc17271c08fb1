"""A bounded set of ids in order of arrival, each with the time at which it came."""

import numpy as np

from rillet.kernels import I64, U64, Bools
from rillet.learners.common.ids import NONE, IdTable
from rillet.state.arrays import grown
from rillet.state.stateful import PART, Stateful, Stored, require


def first_occurrences(keys: U64) -> Bools:
    first = np.zeros(len(keys), np.bool_)
    first[np.unique(keys, return_index=True)[1]] = True
    return first


class Expiring(Stateful):
    stored = Stored({"table": PART, "stamps": "*"})

    def __init__(self, limit: int) -> None:
        self.table = IdTable(limit)
        self.stamps = np.zeros(0)

    def loaded(self) -> None:
        require(len(self.stamps) >= self.table.used, "times")

    def unseen(self, keys: U64) -> Bools:
        """Which keys are neither in the set nor earlier in the array."""
        unseen: Bools = (self.table.find(keys) == NONE) & first_occurrences(keys)
        return unseen

    def add(self, keys: U64, stamp: float) -> I64:
        rows, _ = self.table.claim(keys)
        self.stamps = grown(self.stamps, self.table.capacity)
        self.stamps[rows] = stamp
        return rows

    def earliest(self) -> float | None:
        return float(self.stamps[self.table.oldest(1)[0]]) if self.table.size else None

    def older_than(self, stamp: float, most: int = 1 << 62) -> I64:
        """The rows that came at or before `stamp`, oldest first."""
        count = 1
        while True:
            rows = self.table.oldest(min(count, most))
            expired = int(np.searchsorted(self.stamps[rows], stamp, "right"))
            if expired < count:
                return rows[:expired]
            count *= 16
