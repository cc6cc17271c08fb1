"""The latest changes to incidents, in order: what streams follow and what is delivered."""

from collections.abc import Sequence

import numpy as np

from rillet.events.texts import Texts
from rillet.kernels import I64
from rillet.learners.common.blobs import Blobs
from rillet.state.arrays import roomy
from rillet.state.records import RecordArray, Table, record
from rillet.state.stateful import PART, Count, Stateful, Stored, require

MAX_CHANGES = 50_000
INCIDENT = record(
    id=np.int64,
    key=np.uint64,
    **dict.fromkeys(["started", "opened", "ended", "stamp"], np.float64),
    **dict.fromkeys(["value", "expected", "severity"], np.float64),
    field=np.int32,
    cause=np.uint8,
    paged_cause=np.uint8,
    is_repeat=np.bool_,
    is_forgotten=np.bool_,
)
"""`ended` is NaN while it is open, and `stamp` is when the change was logged. `paged_cause` is 0
until the incident is live, and so due for delivery; a change that says only that `is_repeat`."""


class Changes(Stateful):
    """A ring. Positions count from 1."""

    stored = Stored({"{ring,keys}": PART, "{position,last_paged}": Count})

    def __init__(self) -> None:
        self.ring, self.keys = Table(INCIDENT), Blobs()
        self.position = self.last_paged = 0

    def loaded(self) -> None:
        held = min(self.position, MAX_CHANGES)
        is_whole = held <= min(len(self.ring), len(self.keys.lengths))
        require(is_whole and self.last_paged <= self.position, "incidents")

    def append(self, changes: RecordArray, keys: Texts) -> None:
        positions = self.position + 1 + np.arange(len(changes))
        self.position += len(changes)
        self.last_paged = int(positions[changes["paged_cause"] > 0].max(initial=self.last_paged))
        self.ring.grow(min(roomy(self.position), MAX_CHANGES))
        places = (positions - 1) % MAX_CHANGES
        self.ring.rows()[places[-MAX_CHANGES:]] = changes[-MAX_CHANGES:]
        self.keys.put(places, keys)

    def after(self, position: int = 0) -> tuple[I64, RecordArray]:
        """The positions that follow, of those that are still held, and a copy of their changes."""
        positions = np.arange(max(position, self.position - MAX_CHANGES), self.position) + 1
        return positions, self.ring.rows().take((positions - 1) % MAX_CHANGES)

    def key_texts(self, positions: I64) -> list[str]:
        return self.keys.get((positions - 1) % MAX_CHANGES).strings()

    def forget(self, hashes: Sequence[int]) -> None:
        changes = self.ring.rows()[: self.position]
        places = np.flatnonzero(np.isin(changes["key"], np.array(hashes, np.uint64)))
        self.keys.erase(places)
        changes["key"][places], changes["is_forgotten"][places] = 0, True
        changes["value"][places] = changes["expected"][places] = np.nan
