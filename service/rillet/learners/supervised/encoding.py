"""Turns a row's numbers and categories into the inputs of a layer."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rillet.events.batch import Sparse
from rillet.events.schema import is_wave
from rillet.events.texts import mix
from rillet.kernels import F32, F64, I32, I64, U64, as_int, inner_kernel, kernel
from rillet.learners.common.ids import (
    NONE,
    IdTable,
    Index,
    claim,
    fetch_bucket,
    fetch_hash,
    fetch_links,
    find,
    guess_rows,
    touch,
)
from rillet.learners.common.prefetch import prefetch
from rillet.learners.common.running import KNOWN_SCALE, SCALE, SCALE_FIELDS, is_due, observe
from rillet.learners.supervised.forgetting import Value
from rillet.learners.supervised.layer import Inputs, Table
from rillet.state.arrays import grown, roomy
from rillet.state.records import RecordArray
from rillet.state.stateful import FRESH, PART, Records, Stateful, Stored, require, within

_WEIGHTS_PER_CATEGORY = 16
"""With more classes than this, proportionally fewer categories are kept."""
_MARK_BITS = 26


class Lookups(NamedTuple):
    """For each token of a batch, its key in the vocabulary and its likely row."""

    keys: U64
    guesses: I32


class Examples(NamedTuple):
    """A batch as kernels take it."""

    numbers: Sparse
    tokens: Sparse
    lookups: Lookups
    targets: F64
    """Values or class indices; empty when predicting."""
    weights: F64
    """Empty when all are equal."""
    late: bool


class Vocabulary(NamedTuple):
    ids: Index
    columns: I32
    counts: F32


@kernel(holds_gil=True)
def longest_row(number_starts: I64, token_starts: I64) -> int:
    longest = 0
    for row in range(len(number_starts) - 1):
        numbers = number_starts[row + 1] - number_starts[row]
        longest = max(longest, numbers + token_starts[row + 1] - token_starts[row])
    return longest


@inner_kernel(inline="llvm")
def row_entries(rows: Examples, row: int) -> int:
    """Its numbers and tokens."""
    numbers, tokens = rows.numbers.starts, rows.tokens.starts
    return as_int(numbers[row + 1] - numbers[row] + tokens[row + 1] - tokens[row])


@inner_kernel
def has_room(index: Index, new_categories: int) -> bool:
    return min(index.usage[0].count + new_categories, index.usage[0].limit) <= len(index.hashes)  # type: ignore[no-any-return]


@kernel
def category_key(column: int, token: np.uint64) -> np.uint64:
    return mix(token + mix(np.uint64(column + 1)))


@inner_kernel(inline="llvm")
def cross_key(one: np.uint64, other: np.uint64) -> np.uint64:
    return mix(one + other)


@kernel
def _cross_keys(one: np.uint64, others: U64, keys: U64) -> None:
    for at in range(len(others)):
        keys[at] = cross_key(one, others[at])


@inner_kernel(inline="llvm")
def _renewed(key: np.uint64, forgotten: I32) -> np.uint64:
    mark = as_int(key >> np.uint64(64 - _MARK_BITS))
    low, high = 0, len(forgotten)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if forgotten[middle] < mark else (low, middle)
    while low < len(forgotten) and forgotten[low] == mark:
        key, low = mix(key), low + 1
    return key


@kernel
def _look_up(ids: Index, forgotten: I32, tokens: Sparse, lookups: Lookups) -> None:
    for at in range(len(tokens.values)):
        key = category_key(as_int(tokens.columns[at]), tokens.values[at])
        lookups.keys[at] = _renewed(key, forgotten) if len(forgotten) else key
    guess_rows(ids, lookups.keys, lookups.guesses)


@inner_kernel(inline="llvm")
def category_row(
    known: Vocabulary, column: int, key: np.uint64, guess: int, learning: bool, may_add: bool
) -> int:
    """The category's row, or NONE. A row that was just taken has a count of 0."""
    row = guess if guess != NONE and known.ids.hashes[guess] == key else find(known.ids, key)
    if row == NONE and may_add:
        row, _ = claim(known.ids, key)
        known.counts[row], known.columns[row] = 0, column
    elif row != NONE and learning:
        touch(known.ids, row)
    return row


@inner_kernel(inline="llvm")
def token_row(known: Vocabulary, rows: Examples, at: int, learning: bool) -> int:
    """As `category_row`, for one of the batch's tokens."""
    keys, guesses = rows.lookups
    column = as_int(rows.tokens.columns[at])
    return category_row(known, column, keys[at], as_int(guesses[at]), learning, learning)


@inner_kernel(inline="llvm")
def fetch_tokens(known: Vocabulary, table: Table, rows: Examples, row: int) -> None:
    """Starts loading what is kept for a row's tokens, if there is such a row."""
    starts = rows.tokens.starts
    if row + 2 < len(starts) and known.ids.usage[0].evicted:
        # Many will be unknown, and take a bucket.
        for key in rows.lookups.keys[starts[row] : starts[row + 1]]:
            fetch_hash(known.ids, key)
        for key in rows.lookups.keys[starts[row + 1] : starts[row + 2]]:
            fetch_bucket(known.ids, key)
    if row + 1 < len(starts):
        for guess in rows.lookups.guesses[starts[row] : starts[row + 1]]:
            prefetch(known.ids.hashes, guess)
            fetch_links(known.ids, guess)
            prefetch(known.counts, guess)
            place = len(table.energies) + category_slot(as_int(guess))
            prefetch(table.energies, place)
            prefetch(table.weights, place)


@inner_kernel
def category_slot(row: int) -> int:
    """Also gives the row of a slot."""
    return NONE - row


@inner_kernel
def count_categories(counts: F32, inputs: Inputs, first: int, last: int) -> None:
    for at in range(first, last):
        counts[category_slot(as_int(inputs.slots[at]))] += 1


@inner_kernel
def observe_numbers(scales: RecordArray, numbers: Sparse, row: int, sampled: bool) -> None:
    for at in range(numbers.starts[row], numbers.starts[row + 1]):
        column = as_int(numbers.columns[at])
        if is_due(scales, column, sampled):
            observe(scales, column, numbers.values[at])


class Encoder(Stateful):
    """The scale of each number, and a row for each category and word."""

    stored = Stored(
        {
            "scales": Records("*", SCALE_FIELDS),
            "categories": PART,
            "category_{columns,counts}": "rows",
            "forgotten": "*",
        },
        name="encoder",
        upgrades=[lambda state: state | {"forgotten": FRESH}],
    )

    def __init__(self, max_categories: int) -> None:
        self._max_categories, self._named = max_categories, 0
        self.scales = np.zeros(0, SCALE)
        self.categories = IdTable(max_categories)
        self.category_columns = np.zeros(0, np.int32)
        self.category_counts = np.zeros(0, np.float32)
        self.forgotten = np.zeros(0, np.int32)
        """The first bits of forgotten keys, in order. Such a key is hashed again, since trees and
        sums go by the key itself, and cannot give back what one category has added to them."""

    def loaded(self) -> None:
        require(within(self.category_columns, 0, max(len(self.scales), 1)), "categories")

    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.categories.index, self.category_columns, self.category_counts)

    def look_up(self, tokens: Sparse) -> Lookups:
        count = len(tokens.values)
        lookups = Lookups(np.empty(count, np.uint64), np.empty(count, np.int32))
        if count:
            _look_up(self.categories.index, self.forgotten, tokens, lookups)
        return lookups

    def reserve(self, columns: int, new_categories: int) -> None:
        self.scales = grown(self.scales, roomy(columns))
        self.categories.reserve(new_categories)
        self.category_columns = grown(self.category_columns, self.categories.capacity)
        self.category_counts = grown(self.category_counts, self.categories.capacity)

    def _rows_of(self, column: int, tokens: Sequence[int]) -> I64:
        columns = np.full(len(tokens), column, np.int32)
        table = Sparse(np.array([0, len(tokens)]), columns, np.array(tokens, np.uint64))
        return self.categories.find(self.look_up(table).keys)

    def forget(self, value: Value, column: int, words_column: int | None) -> I64:
        """Returns the rows that it had, with its crosses, and the words that no other value has."""
        [own] = self._rows_of(column, [value.token])
        rows, marked = [own], [(column, value.token)] * int(own != NONE)
        if value.number.is_integer() and abs(value.number) < 2**63:
            key = category_key(column, np.uint64(int(value.number) % 2**64))
            rows += self.categories.find(np.array([key], np.uint64)).tolist()
        if own != NONE:
            crosses = np.empty(self.categories.used, np.uint64)
            hashes = self.categories.index.hashes
            _cross_keys(hashes[own], hashes[: len(crosses)], crosses)
            rows += self.categories.find(crosses[hashes[: len(crosses)] != 0]).tolist()
        if own != NONE and words_column is not None:
            for word, row in zip(
                value.words, self._rows_of(words_column, value.words), strict=True
            ):
                most = self.category_counts[own] * value.words.count(word)
                if row != NONE and self.category_counts[row] <= most and row not in rows:
                    rows.append(row)
                    marked.append((words_column, word))
        marks = [int(category_key(c, np.uint64(token))) >> (64 - _MARK_BITS) for c, token in marked]
        self.forgotten = np.sort(np.array([*self.forgotten.tolist(), *marks], np.int32))
        found = np.setdiff1d(rows, [NONE])
        self.categories.release(found)
        self.category_counts[found] = 0
        return found

    def scale_waves(self, fields: list[str]) -> None:
        """A learned scale would make a few days of the year look like all of its range."""
        for column in range(self._named, len(fields)):
            if is_wave(fields[column]) and not self.scales[column]["rows"]:
                self.scales[column] = 0, math.sqrt(2), 0, 0, KNOWN_SCALE
        self._named = max(self._named, len(fields))

    def limit_for(self, classes: int) -> None:
        """Stops further growth; the categories that already have room keep it."""
        fair = self._max_categories * _WEIGHTS_PER_CATEGORY // max(classes, _WEIGHTS_PER_CATEGORY)
        self.categories.set_limit(max(fair, self.categories.capacity, 1))
