"""Turns events into vectors: one slot for each number field, and for each category or word."""

from typing import NamedTuple

import numpy as np

from rillet.events.batch import Batch, Sparse
from rillet.events.schema import derived_field, source_field
from rillet.events.texts import mix
from rillet.kernels import F64, I32, I64, Bools, kernel
from rillet.learners.common.ids import NONE, IdTable, Index, claim, find
from rillet.state.arrays import grown, roomy
from rillet.state.stateful import PART, Stateful, Stored, require, within

MAX_SLOTS = 20_000
OWN_SLOTS = 64
"""The first values of a category field get a slot each. Later ones share slots, by hash."""
SHARED_CATEGORY_SLOTS = 128
SHARED_WORD_SLOTS = 1024

MAX_VALUE = 1e100
MAX_WEIGHT = 1e30
"""With MAX_VALUE, keeps weighted sums of squares finite."""

# One wild value would own a field's variance for ever, so its event is answered but not learned.
WILD_RATIO = 1e6
"""A value is wild at so many times the largest that its field has held."""
WILD_AT_FIRST = 1e30
SETTLED_COUNT = 16
"""Values that a field must have held before its largest means anything."""
WILD_RARITY = 32
WILD_PATIENCE = 4
"""After so many wild values, coming more often than one in WILD_RARITY, they are believed."""


class Rows(NamedTuple):
    """Row i holds entries `starts[i]:starts[i + 1]`, each slot at most once."""

    starts: I64
    slots: I32
    values: F64
    weights: F64
    widths: I64
    """How many slots exist once each row has been read."""


class ByColumn(NamedTuple):
    number_slots: I64
    own_slots: I64
    shared_slots: I64
    counts: I64
    largest: F64
    suspicion: I64


class BySlot(NamedTuple):
    """Written once, when the slot is made, so later rows of a batch cannot affect earlier ones."""

    columns: I64
    is_number: Bools
    origins: F64
    """The first number held. Sums are taken about it, to keep the digits of a timestamp."""


@kernel
def _is_wild(by_column: ByColumn, numbers: Sparse, row: int) -> bool:
    wild = False
    for at in range(numbers.starts[row], numbers.starts[row + 1]):
        column, size = numbers.columns[at], abs(numbers.values[at])
        largest = by_column.largest[column]
        bound = largest * WILD_RATIO
        if by_column.counts[column] < SETTLED_COUNT:
            bound = max(bound, WILD_AT_FIRST)
        if size > bound and by_column.suspicion[column] < WILD_RARITY * WILD_PATIENCE:
            by_column.suspicion[column] += WILD_RARITY
            wild = True
        else:
            by_column.suspicion[column] = max(by_column.suspicion[column] - 1, 0)
            by_column.counts[column] += size > 0
            by_column.largest[column] = max(largest, size)
    return wild


@kernel
def _key(column: int, token: np.uint64) -> np.uint64:
    return mix(mix(np.uint64(column + 1)) ^ token)


@kernel
def _new_slot(index: Index, by_slot: BySlot, column: int, key: np.uint64) -> int:
    if index.usage[0].count >= index.usage[0].limit:
        return NONE
    slot, _ = claim(index, key)
    by_slot.columns[slot] = column
    return slot


@kernel
def _token_slot(
    index: Index, by_column: ByColumn, by_slot: BySlot, column: int, token: np.uint64, add: bool
) -> int:
    key = _key(column, token)
    slot = find(index, key)
    if slot == NONE and by_column.own_slots[column] == OWN_SLOTS:
        key = _key(column, np.uint64(1) + token % np.uint64(by_column.shared_slots[column]))
        slot = find(index, key)
    if slot == NONE and add:
        slot = _new_slot(index, by_slot, column, key)
        by_column.own_slots[column] = min(by_column.own_slots[column] + 1, OWN_SLOTS)
    return slot


@kernel
def _append(rows: Rows, places: I64, start: int, end: int, slot: int, value: float) -> int:
    """Returns the row's new end. `places` may hold anything for slots that the row lacks."""
    if slot == NONE:
        return end
    place = places[slot]
    if start <= place < end and rows.slots[place] == slot:
        rows.values[place] += value
        return end
    rows.slots[end], rows.values[end], places[slot] = slot, value, end
    return end + 1


@kernel
def _fill(
    index: Index,
    by_column: ByColumn,
    by_slot: BySlot,
    numbers: Sparse,
    tokens: Sparse,
    rows: Rows,
    places: I64,
    first: int,
) -> int:
    """Rows with weight make slots. Stops at a row that might need more room, and returns it."""
    for row in range(first, len(rows.weights)):
        number_start, number_end = numbers.starts[row], numbers.starts[row + 1]
        token_start, token_end = tokens.starts[row], tokens.starts[row + 1]
        if rows.weights[row] > 0:
            most = index.usage[0].count + number_end - number_start + token_end - token_start
            if min(most, index.usage[0].limit) > len(places):
                return row
            if _is_wild(by_column, numbers, row) or rows.weights[row] < 1 / MAX_WEIGHT:
                rows.weights[row] = 0
        rows.weights[row] = min(rows.weights[row], MAX_WEIGHT)
        add = rows.weights[row] > 0
        start = end = rows.starts[row]
        for at in range(number_start, number_end):
            column = np.int64(numbers.columns[at])
            if column >= len(by_column.counts):
                continue
            value = min(max(numbers.values[at], -MAX_VALUE), MAX_VALUE)
            slot = by_column.number_slots[column]
            if slot == NONE and add:
                slot = _new_slot(index, by_slot, column, _key(column, np.uint64(0)))  # type: ignore[arg-type]
                if slot != NONE:
                    by_column.number_slots[column] = slot
                    by_slot.is_number[slot], by_slot.origins[slot] = True, value
            end = _append(rows, places, start, end, slot, value)
        for at in range(token_start, token_end):
            column = np.int64(tokens.columns[at])
            if column < len(by_column.counts):
                slot = _token_slot(index, by_column, by_slot, column, tokens.values[at], add)  # type: ignore[arg-type]
                end = _append(rows, places, start, end, slot, 1.0)
        rows.starts[row + 1], rows.widths[row] = end, index.usage[0].count
    return len(rows.weights)


def stop_after(weights: F64, first: int, events: int) -> int:
    """The row by which so many more events have been learned, or else the end."""
    stop = first
    while events and stop < len(weights):
        span = weights[stop : stop + events]
        events -= int(np.count_nonzero(span))
        stop += len(span)
    return stop


class Vectorizer(Stateful):
    """Slots are numbered as they first occur. Once `limit` exist, what is new is left out."""

    stored = Stored(
        {
            "table": PART,
            "by_column.{number_slots,own_slots,shared_slots,counts,largest,suspicion}": "columns",
            "by_slot.{columns,is_number,origins}": "slots",
        }
    )

    def __init__(self, limit: int = MAX_SLOTS) -> None:
        self.table = IdTable(limit)
        integers, reals = np.zeros(0, np.int64), np.zeros(0)
        self.by_column = ByColumn(integers, integers, integers, integers, reals, integers)
        self.by_slot = BySlot(integers, np.zeros(0, np.bool_), reals)
        self._source_numbers: dict[str, int] = {}
        self._sources = integers

    def loaded(self) -> None:
        by_column, columns = self.by_column, self.by_slot.columns
        is_sized = len(columns) == self.table.capacity and self.table.size == self.table.used
        require(is_sized and within(columns, 0, max(len(by_column.counts), 1)), "slots")
        is_placed = within(by_column.number_slots, NONE, self.table.size)
        require(is_placed and within(by_column.shared_slots, 1, MAX_SLOTS), "slots")

    @property
    def is_full(self) -> bool:
        return self.table.size == self.table.limit

    def learn(self, batch: Batch) -> Rows:
        if len(batch.fields) > len(self.by_column.counts):
            self._add_columns(batch.fields)
        return self._rows(batch, batch.weights())

    def translate(self, batch: Batch) -> Rows:
        """Rows of no weight, less whatever has no slot. Changes nothing."""
        return self._rows(batch, np.zeros(batch.size))

    def holds(self, slot: int, token: np.uint64) -> bool:
        """Whether the slot is this category's own."""
        key = _key(self.by_slot.columns.item(slot), token)
        return bool(self.table.index.hashes[slot] == key)

    def number_fields(self, fields: list[str], width: int) -> tuple[I64, list[str]]:
        """Which of the first slots hold numbers, and their names."""
        slots = np.flatnonzero(self.by_slot.is_number[:width])
        return slots, [fields[column] for column in self.by_slot.columns[slots].tolist()]

    def sources(self, fields: list[str], width: int) -> I64:
        """For each of the first slots, a number for the user's field that it comes from."""
        numbers = self._source_numbers
        if names := fields[len(self._sources) :]:
            added = [numbers.setdefault(source_field(name), len(numbers)) for name in names]
            self._sources = np.append(self._sources, added)
        return self._sources[self.by_slot.columns[:width]]

    def _add_columns(self, fields: list[str]) -> None:
        known = len(self.by_column.counts)
        self.by_column = ByColumn._make(grown(array, len(fields)) for array in self.by_column)
        self.by_column.number_slots[known:] = NONE
        self.by_column.shared_slots[known:] = [
            SHARED_WORD_SLOTS
            if name.endswith(derived_field("", "words"))
            else SHARED_CATEGORY_SLOTS
            for name in fields[known:]
        ]

    def _rows(self, batch: Batch, weights: F64) -> Rows:
        numbers, tokens = batch.numbers, batch.tokens
        entries = len(numbers.values) + len(tokens.values)
        starts, widths = np.zeros(batch.size + 1, np.int64), np.empty(batch.size, np.int64)
        rows = Rows(starts, np.empty(entries, np.int32), np.empty(entries), weights, widths)
        row = 0
        while True:
            places = np.empty(self.table.capacity, np.int64)
            index = self.table.index
            row = _fill(index, self.by_column, self.by_slot, numbers, tokens, rows, places, row)
            if row == batch.size:
                return rows
            held = sum(
                int(table.starts[row + 1] - table.starts[row]) for table in (numbers, tokens)
            )
            self.table.reserve(roomy(held))
            self.by_slot = BySlot._make(grown(array, self.table.capacity) for array in self.by_slot)
