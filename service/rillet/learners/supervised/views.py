"""The two views of a row that `auto` learns from.

The wide view, for a linear layer, has each number with its bin, and each category. The deep view,
for networks, has each number and the categories that are common. Whole numbers count as categories
too, and numbers that span orders of magnitude also appear by their logarithm.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import I32, as_int, inner_kernel, kernel
from rillet.learners.common.ids import NONE
from rillet.learners.common.running import CLIP, difference, scaled
from rillet.learners.supervised.encoding import (
    Examples,
    Vocabulary,
    category_key,
    category_row,
    category_slot,
    token_row,
)
from rillet.learners.supervised.layer import BIAS, Inputs
from rillet.state.records import RecordArray

BINS = 16
LOG_BINS = 15
BINNED_COLUMNS = 1024
DEEP_SLOTS = 2
EMBEDDINGS = 4096
"""Categories past this many share their weights in the networks."""
INPUTS_PER_ENTRY = 5
"""No number or token gives any layer more inputs than this."""
_COMMON = 5
_WHOLE_NUMBERS = 1024
"""Distinct whole numbers that one column may add as categories."""
_LARGEST_WHOLE = 2.0**53
_WHOLE_IN_DEPTH = 0.6
"""The deep view has the number itself too, so its category counts for less."""
_BIN_SOFTNESS = 1.5
_BIN_STRETCH = 0.99 * (_BIN_SOFTNESS + CLIP) / CLIP
_LOG_LIMIT = 3.0
_SKEWED_FROM, _SKEWED_TO = 0.1, 1.5
"""A positive number whose mean is so many of its standard deviations has a long upper tail."""


class View(NamedTuple):
    inputs: Inputs
    entries: I32
    """For each input, its source's place among the row's numbers and then tokens."""


class Sizes(NamedTuple):
    wide: int
    deep: int
    first_category: int
    """Where the wide view's categories begin."""
    first_token: int
    """Those before this are whole numbers."""


@kernel
def wide_slot(column: int) -> int:
    """The number's own slot, which its bins follow."""
    return 1 + column + (BINS + LOG_BINS) * min(column, BINNED_COLUMNS)


@kernel
def deep_slot(column: int) -> int:
    """The number's own slot, which its logarithm's follows."""
    return 1 + DEEP_SLOTS * column


@inner_kernel
def _put(view: View, count: int, slot: int, value: float, entry: int) -> int:
    view.inputs.slots[count], view.inputs.values[count], view.entries[count] = slot, value, entry
    return count + 1


@inner_kernel
def read_row(
    scales: RecordArray,
    known: Vocabulary,
    whole_numbers: I32,
    rows: Examples,
    row: int,
    learning: bool,
    wide: View,
    deep: View,
) -> Sizes:
    first, last = rows.numbers.starts[row], rows.numbers.starts[row + 1]
    columns, numbers = rows.numbers.columns[first:last], rows.numbers.values[first:last]
    wide.inputs.slots[0] = deep.inputs.slots[0] = BIAS
    wide.inputs.values[0] = deep.inputs.values[0] = 1
    wides = deeps = as_int(1)
    has_whole = False
    for at in range(len(numbers)):
        column, number = as_int(columns[at]), numbers[at]
        if column >= len(scales):
            continue
        has_whole |= not difference(number, np.rint(number))
        value, slot = scaled(scales, column, number), wide_slot(column)
        wides = _put(wide, wides, slot, value, at)
        deeps = _put(deep, deeps, deep_slot(column), value, at)
        if column >= BINNED_COLUMNS or not number:
            continue
        position = _BIN_STRETCH * value / (_BIN_SOFTNESS + abs(value))
        wides = _put(wide, wides, slot + 1 + int(BINS * (position + 1) / 2), 1.0, at)
        center = scales[column].center
        if _SKEWED_FROM < center * scales[column].inverse_scale < _SKEWED_TO and number > 0:
            size = min(max(math.log(number / center) / 2, -_LOG_LIMIT), _LOG_LIMIT)
            log_bin = int((LOG_BINS - 1) * (size / _LOG_LIMIT + 1) / 2)
            wides = _put(wide, wides, slot + 1 + BINS + log_bin, 1.0, at)
            deeps = _put(deep, deeps, deep_slot(column) + 1, size, at)

    first_category = wides
    for at in range(len(numbers) if has_whole else 0):
        column, number = as_int(columns[at]), np.rint(numbers[at])
        is_whole = 0 < abs(number) < _LARGEST_WHOLE and not difference(numbers[at], number)
        if column < len(scales) and is_whole:
            may_add = learning and whole_numbers[column] < _WHOLE_NUMBERS
            key = category_key(column, np.uint64(as_int(number)))
            found = category_row(known, column, key, as_int(NONE), learning, may_add)
            if found != NONE:
                if may_add:
                    whole_numbers[column] += known.counts[found] == 0
                wides = _put(wide, wides, category_slot(found), 1.0, at)
    first_token, tokens = wides, rows.tokens
    for at in range(tokens.starts[row], tokens.starts[row + 1]):
        found = token_row(known, rows, at, learning)
        if found != NONE:
            entry = len(numbers) + at - tokens.starts[row]
            wides = _put(wide, wides, category_slot(found), 1.0, entry)
    for at in range(first_category, wides):
        found = category_slot(as_int(wide.inputs.slots[at]))
        if known.counts[found] >= _COMMON:
            value = _WHOLE_IN_DEPTH if at < first_token else 1.0
            slot = category_slot(found % EMBEDDINGS)
            deeps = _put(deep, deeps, slot, value, as_int(wide.entries[at]))
    return Sizes(wides, deeps, first_category, first_token)
