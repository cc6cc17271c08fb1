"""The text of common categories in fields that have few, so that a summary can name them."""

from itertools import compress

import numpy as np

from rillet.events.batch import Batch
from rillet.events.category_texts import CATEGORY_TEXTS, categories_of
from rillet.events.schema import source_field
from rillet.events.texts import Texts
from rillet.kernels import I64, kernel
from rillet.learners.common.vectors import OWN_SLOTS, Rows, Vectorizer
from rillet.state.arrays import grown
from rillet.state.stateful import Count, Stateful, Stored, require

MIN_EVENTS = 3
"""A value that fewer events have held may be one person's, and stays a hash."""
_CALENDAR = [*map(str, range(24))]
"""The hours and weekdays of a date-time are categories too."""


@kernel(holds_gil=True)
def _count(rows: Rows, counts: I64, reached: I64) -> int:
    """Lists the entries at which a slot reaches MIN_EVENTS, and returns how many there are."""
    found = 0
    for row in range(len(rows.weights)):
        if rows.weights[row] > 0:
            for at in range(rows.starts[row], rows.starts[row + 1]):
                slot = rows.slots[at]
                if counts[slot] < MIN_EVENTS:
                    counts[slot] += 1
                    if counts[slot] == MIN_EVENTS:
                        reached[found] = at
                        found += 1
    return found


class CategoryNames(Stateful):
    stored = Stored({"counts": "*", "pairs": list[tuple[Count, str]]})

    def __init__(self) -> None:
        self.counts = np.zeros(0, np.int64)
        """By slot, the events that have held it, up to MIN_EVENTS."""
        self.pairs: list[tuple[int, str]] = []
        """Slots and their texts, in order."""
        self._slots = np.zeros(0, np.int64)

    def loaded(self) -> None:
        require(all(slot < len(self.counts) for slot, _ in self.pairs), "categories")

    def make_room(self, width: int) -> None:
        self.counts = grown(self.counts, width)

    def learn(self, batch: Batch, rows: Rows, slots: Vectorizer) -> None:
        # An earlier release's log has no texts, so its events wait for later ones.
        if CATEGORY_TEXTS not in batch.ids or not len(batch.tokens.values):
            return
        reached, named = np.empty(len(self.counts), np.int64), {}
        for at in reached[: _count(rows, self.counts, reached)].tolist():
            slot, row = int(rows.slots[at]), int(rows.starts.searchsorted(at, "right")) - 1
            column = slots.by_slot.columns[slot]
            if slots.by_slot.is_number[slot] or slots.by_column.own_slots[column] == OWN_SLOTS:
                continue
            name = batch.fields[column]
            if name == source_field(name):
                texts = categories_of(batch.ids[CATEGORY_TEXTS], row)
            else:
                texts = [] if name.endswith("WORDS") else _CALENDAR
            for text, hashed in zip(texts, Texts.of(texts).hashes(), strict=True):
                if slots.holds(slot, hashed):
                    named[slot] = text
        self.keep(named, slots)

    def keep(self, named: dict[int, str], slots: Vectorizer) -> None:
        """Also drops the texts of every field that has come to have many values."""
        pairs = sorted((dict(self.pairs) | named).items()) if named else self.pairs
        if len(pairs) != len(self._slots):
            self._slots = np.array([slot for slot, _ in pairs], np.int64)
        is_few = slots.by_column.own_slots[slots.by_slot.columns[self._slots]] < OWN_SLOTS
        self.pairs = pairs if is_few.all() else [*compress(pairs, is_few)]
        self._slots = self._slots[is_few]
