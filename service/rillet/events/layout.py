"""Names the features that occur, and puts each row's entries in order of name."""

from typing import NamedTuple

import numpy as np

from rillet.events.batch import Sparse
from rillet.events.memo import memoized
from rillet.events.plan import Plan
from rillet.events.schema import derived_field
from rillet.kernels import I32, I64, U8, U64, Bools, kernel

_PART_NAMES = (
    *("", "words", "empty", "hour", "weekday"),
    *("day_cos", "day_sin", "week_cos", "week_sin", "year_cos", "year_sin"),
)
PARTS = len(_PART_NAMES)
WORDS, EMPTY, HOUR, WEEKDAY, FIRST_WAVE = range(1, 6)

_SHELL_GAPS = np.array([int(2.25**power * 4) for power in range(20, -1, -1)] + [1])


class Entries(NamedTuple):
    """Features in the order of their cells. `columns` hold slots: `column * PARTS + part`."""

    numbers: Sparse
    tokens: Sparse
    used: U8
    """By slot, whether it occurs."""


class _Layout(NamedTuple):
    fields: list[str]
    columns: I32
    """By slot."""
    counted: Bools
    """By field, whether a token may occur twice in a row, as words do."""


def _make_layout(sources: tuple[str, ...], used: bytes) -> _Layout:
    slots = np.flatnonzero(np.frombuffer(used, np.uint8))
    places = zip(*(each.tolist() for each in np.divmod(slots, PARTS)), strict=True)
    names = [
        derived_field(sources[source], _PART_NAMES[part]) if part else sources[source]
        for source, part in places
    ]
    fields = sorted(set(names))
    column = {name: index for index, name in enumerate(fields)}
    columns = np.zeros(len(used), np.int32)
    columns[slots] = [column[name] for name in names]
    counted = np.zeros(len(fields), np.bool_)
    counted[columns[slots[slots % PARTS == WORDS]]] = True
    return _Layout(fields, columns, counted)


_layout = memoized(_make_layout)


@kernel
def _rename(starts: I64, columns: I32, column_of_slot: I32) -> bool:
    """Turns slots into columns. Returns whether each row is in order of column."""
    ordered = True
    for row in range(len(starts) - 1):
        previous = 0
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = column_of_slot[np.uint32(columns[at])]
            ordered &= column >= previous
            columns[at] = previous = column
    return ordered


@kernel
def _transpose(
    starts: I64, places: I32, bits: U64, new_starts: I64, new_places: I32, new_bits: U64
) -> None:
    """Groups rows' entries by column, or columns' entries by row, keeping their order."""
    for group in range(len(new_starts)):
        new_starts[group] = 0
    count = starts[len(starts) - 1]
    for at in range(count):
        new_starts[np.uint32(places[at])] += 1
    for group in range(1, len(new_starts)):
        new_starts[group] += new_starts[group - 1]
    # Filling each group from its end leaves its counter at its start.
    for group in range(len(starts) - 2, -1, -1):
        for at in range(starts[group + 1] - 1, starts[group] - 1, -1):
            place = np.uint32(places[np.uint64(at)])
            new_starts[place] -= 1
            to = np.uint64(new_starts[place])
            new_places[to], new_bits[to] = group, bits[np.uint64(at)]


def _order(table: Sparse, layout: _Layout) -> None:
    starts, columns, bits = table.starts, table.columns, table.values.view(np.uint64)
    if not _rename(starts, columns, layout.columns):
        column_starts = np.empty(len(layout.fields) + 1, np.int64)
        by_column = column_starts, np.empty_like(columns), np.empty_like(bits)
        _transpose(starts, columns, bits, *by_column)
        _transpose(*by_column, starts, columns, bits)


@kernel
def _sort(hashes: U64, first: int, last: int) -> None:
    """Shell sort, which needs no memory and suits short runs."""
    for gap in _SHELL_GAPS:
        for unsorted in range(first + gap, last):
            value, at = hashes[unsorted], unsorted
            while at - gap >= first and hashes[at - gap] > value:
                hashes[at] = hashes[at - gap]
                at -= gap
            hashes[at] = value


@kernel
def _make_sets(tokens: Sparse, counted: Bools) -> None:
    """Sorts each field's categories in a row, and drops the repeats. Words stay as they are."""
    starts, columns, hashes = tokens
    kept = first = 0
    for row in range(len(starts) - 1):
        while first < starts[row + 1]:
            column, last = columns[first], first + 1
            while last < starts[row + 1] and columns[last] == column:
                last += 1
            if last - first > 1 and not counted[column]:
                _sort(hashes, first, last)
            for at in range(first, last):
                if at == first or counted[column] or hashes[at] != hashes[kept - 1]:
                    columns[kept], hashes[kept] = column, hashes[at]
                    kept += 1
            first = last
        starts[row + 1] = kept


def _filled(table: Sparse) -> Sparse:
    count = table.starts.item(-1)
    return Sparse(table.starts, table.columns[:count], table.values[:count])


def arrange(entries: Entries, plan: Plan) -> tuple[list[str], Sparse, Sparse]:
    """A batch's fields, numbers and tokens."""
    numbers, tokens, used = entries
    layout = _layout(plan.fields, used.tobytes())
    numbers, tokens = _filled(numbers), _filled(tokens)
    for table in numbers, tokens:
        if len(table.values):
            _order(table, layout)
    if plan.repeats:
        _make_sets(tokens, layout.counted)
        tokens = _filled(tokens)
    return layout.fields.copy(), numbers, tokens
