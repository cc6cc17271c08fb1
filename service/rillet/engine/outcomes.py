"""Remembers requests that did not simply succeed, so that a retry is told the same."""

from collections.abc import Sequence

import msgspec
import numpy as np

from rillet.engine.expiring import Expiring
from rillet.errors import RilletError, error_for
from rillet.events.texts import Texts
from rillet.kernels import I64
from rillet.learners.base import Json
from rillet.learners.common.blobs import Blobs
from rillet.learners.common.ids import NONE
from rillet.state.stateful import PART, Stateful, Stored, require

MAX_OUTCOMES = 100_000
Note = Json | RilletError | None
"""How a request's outcome differs from all of its rows being taken."""


class Outcomes(Stateful):
    stored = Stored({"{keys,notes}": PART})

    def __init__(self) -> None:
        self.keys = Expiring(MAX_OUTCOMES)
        self.notes = Blobs()

    def loaded(self) -> None:
        require(len(self.notes.lengths) >= self.keys.table.used, "outcomes")

    def record(self, keys: Sequence[int], notes: Sequence[Note], stamp: float) -> None:
        if self.keys.table.size:
            # An idempotency key can come back after its time, with another outcome.
            stale = self.keys.table.find(np.array(keys, np.uint64))
            self._drop(np.unique(stale[stale != NONE]))
        if noted := {key: note for key, note in zip(keys, notes, strict=True) if note}:
            rows = self.keys.add(np.array(list(noted), np.uint64), stamp)
            self.notes.put(rows, Texts.of(map(_as_text, noted.values())))

    def recall(self, key: int) -> Note:
        rows = self.keys.table.find(np.array([key], np.uint64))
        if rows[0] == NONE:
            return None
        note: Json = msgspec.json.decode(self.notes.get(rows).data.data)
        return error_for(note.pop("status"))(**note) if "status" in note else note

    def expire(self, before: float) -> None:
        self._drop(self.keys.older_than(before))

    def _drop(self, rows: I64) -> None:
        self.keys.table.release(rows)
        self.notes.erase(rows)


def _as_text(note: Json | RilletError) -> str:
    if isinstance(note, RilletError):
        note = note.describe() | {"status": note.status}
    return msgspec.json.encode(note).decode()
