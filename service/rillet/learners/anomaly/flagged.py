"""The latest events that a detector flagged, for verdicts that come late."""

import numpy as np

from rillet.events.texts import Texts
from rillet.kernels import F64, U64, Bools
from rillet.learners.common.ids import NONE, IdTable
from rillet.state.arrays import grown
from rillet.state.stateful import PART, Stateful, Stored, require

MAX_FLAGGED = 50_000


def take_once(table: IdTable, ids: U64) -> tuple[Bools, np.ndarray]:
    """Releases the ids that the table holds. Gives the first place of each, and their rows."""
    rows = table.find(ids)
    is_first = np.zeros(len(ids), np.bool_)
    is_first[np.unique(rows, return_index=True)[1]] = True
    found = is_first & (rows != NONE)
    table.release(rows[found])
    return found, rows[found]


class Flagged(Stateful):
    """By the hash of an event's id: that of its key, and its score over the key's quantile."""

    stored = Stored({"ids": PART, "{keys,ratios}": "events"})

    def __init__(self) -> None:
        self.ids = IdTable(MAX_FLAGGED)
        self.keys, self.ratios = np.zeros(0, np.uint64), np.zeros(0)

    def loaded(self) -> None:
        require(len(self.keys) >= self.ids.used, "flagged events")

    def add(self, event_ids: Texts, keys: U64, flags: Bools, ratios: F64) -> None:
        if len(event_ids.data) and len(rows := np.flatnonzero(flags & event_ids.present())):
            places, _ = self.ids.claim(event_ids.take(rows).hashes())
            capacity = self.ids.capacity
            self.keys, self.ratios = grown(self.keys, capacity), grown(self.ratios, capacity)
            self.keys[places], self.ratios[places] = keys[rows], ratios[rows]

    def take(self, event_ids: U64) -> tuple[Bools, U64, F64]:
        """Which of these it holds, and their keys and ratios, once."""
        found, places = take_once(self.ids, event_ids)
        return found, self.keys[places], self.ratios[places]

    def forget(self, key: int) -> None:
        self.keys[self.keys == key] = 0
