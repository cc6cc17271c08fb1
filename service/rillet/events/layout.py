"""Names the features that occur, and puts each row's entries in order of name."""

from typing import NamedTuple

import numpy as np

from rillet.events.batch import Sparse
from rillet.events.memo import memoized
from rillet.events.plan import Plan
from rillet.events.schema import derived_field
from rillet.kernels import I32, I64, U8, U64, Bools, tight_kernel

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
    places = [divmod(slot, PARTS) for slot in slots.tolist()]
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


@tight_kernel
def _sort(columns: I32, bits: U64, first: int, last: int) -> None:
    """Shell sort by column, then value. It needs no memory and suits short, repeating rows."""
    for gap in _SHELL_GAPS:
        for unsorted in range(first + gap, last):
            column, value, at = columns[unsorted], bits[unsorted], unsorted
            while at - gap >= first and (columns[at - gap], bits[at - gap]) > (column, value):
                columns[at], bits[at] = columns[at - gap], bits[at - gap]
                at -= gap
            columns[at], bits[at] = column, value


@tight_kernel
def _order(starts: I64, columns: I32, bits: U64, column_of_slot: I32) -> None:
    for row in range(len(starts) - 1):
        previous, ordered = -1, True
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = column_of_slot[np.uint32(columns[at])]
            ordered &= column > previous
            columns[at] = previous = column
        if not ordered:
            _sort(columns, bits, starts[row], starts[row + 1])


@tight_kernel
def _drop_repeats(tokens: Sparse, counted: Bools) -> None:
    starts, columns, hashes = tokens
    kept = first = 0
    for row in range(len(starts) - 1):
        for at in range(first, starts[row + 1]):
            repeated = at > first and (columns[at], hashes[at]) == (columns[at - 1], hashes[at - 1])
            if not repeated or counted[columns[at]]:
                columns[kept], hashes[kept] = columns[at], hashes[at]
                kept += 1
        first, starts[row + 1] = starts[row + 1], kept


def _filled(table: Sparse) -> Sparse:
    count = table.starts.item(-1)
    return Sparse(table.starts, table.columns[:count], table.values[:count])


def arrange(entries: Entries, plan: Plan) -> tuple[list[str], Sparse, Sparse]:
    """A batch's fields, numbers and tokens."""
    numbers, tokens, used = entries
    layout = _layout(plan.fields, used.tobytes())
    for starts, columns, values in numbers, tokens:
        if starts.item(-1):
            _order(starts, columns, values.view(np.uint64), layout.columns)
    if plan.repeats:
        _drop_repeats(tokens, layout.counted)
    return layout.fields.copy(), _filled(numbers), _filled(tokens)
