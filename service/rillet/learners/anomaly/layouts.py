"""Scores an event's layout: which fields it has, and whether each is a number or a category.

A layout is tallied like a category, so a new field is strange only where fields have been steady.
"""

from typing import NamedTuple

import numpy as np

from rillet.events.batch import Sparse
from rillet.events.texts import mix
from rillet.kernels import F64, I32, inner_kernel
from rillet.learners.anomaly.categories import Categories
from rillet.learners.anomaly.rarity import LOOKS, Tallies, surprise, tally
from rillet.learners.anomaly.spreads import WEIGHT
from rillet.learners.anomaly.watched import UNPLACED

LAYOUTS = 16
RARE_SHARE, RARE_EVENTS = 0.05, 20.0
"""A field is rare while it has been in no more than this share of events, and this many."""
GAIN = 2.0


class Layouts(NamedTuple):
    tallies: Tallies
    numbers: Sparse
    tokens: Sparse
    """Both in columns, with the fields that are not watched."""
    number_slots: I32
    token_slots: I32


@inner_kernel
def _digest(table: Sparse, row: int, salt: int) -> np.uint64:
    digest, previous = np.uint64(0), -1
    for at in range(table.starts[row], table.starts[row + 1]):
        if table.columns[at] != previous:
            previous = table.columns[at]
            digest += mix(np.uint64(2 * previous + salt))
    return digest


@inner_kernel
def layout_of(layouts: Layouts, row: int) -> np.uint64:
    return _digest(layouts.numbers, row, 1) + _digest(layouts.tokens, row, 2)


@inner_kernel
def _rarest(table: Sparse, row: int, slots: I32, counts: F64) -> tuple[float, int]:
    """The least count among the row's fields, by slot, and that field's column."""
    least, rarest = np.inf, 0
    for at in range(table.starts[row], table.starts[row + 1]):
        column = table.columns[at]
        slot = slots[column] if column < len(slots) else UNPLACED
        count = counts[slot] if slot >= 0 else 0.0
        if count < least:
            least, rarest = count, column
    return least, rarest


@inner_kernel
def score_layout(
    layouts: Layouts,
    spreads: F64,
    categories: Categories,
    key: int,
    row: int,
    layout: np.uint64,
    seen: int,
) -> tuple[float, int]:
    """The squared surprise, and the rare field behind it. To lack a field is no surprise."""
    strangeness = surprise(layouts.tallies, key, 0, layout)
    if not strangeness:
        return 0.0, 0
    looks = categories.tallies.statistics[key, categories.pair_tables :, LOOKS]
    count, column = _rarest(layouts.numbers, row, layouts.number_slots, spreads[:, WEIGHT])
    token_count, token_column = _rarest(layouts.tokens, row, layouts.token_slots, looks)
    if token_count < count:
        count, column = token_count, token_column
    return (GAIN * strangeness) ** 2 * (count <= min(RARE_SHARE * seen, RARE_EVENTS)), column


@inner_kernel
def learn_layout(layouts: Layouts, key: int, layout: np.uint64, decay: float) -> None:
    tally(layouts.tallies, key, 0, layout, 1.0, decay)
