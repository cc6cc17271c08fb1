"""Whether a row could be the next in the stream, or is a question about some later time.

For each number there are two histograms of its change: from the event before, and from an event
some way back. The row's changes are weighed between them by naive Bayes.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.events.batch import Sparse
from rillet.kernels import F32, F64, as_int, inner_kernel
from rillet.learners.common.running import difference
from rillet.state.arrays import grown

SIZES = 20
"""Of a change in either direction: its power of two, modulo this, which needs no scale."""
BINS = 2 * SIZES + 2
"""With one for no change, and one for the total."""
_MEMORY = 4000.0
_NEXT_PRIOR, _ANYTHING_SHARE = 0.05, 0.1
"""A count for each bin, and the share of later rows that differ by more or less than any has."""
_LEAST_EVENTS, _LEAST_ODDS = 16, 0.05


class Changes(NamedTuple):
    """By column."""

    earlier: F64
    """The value when the lagged experts last changed."""
    from_last: F32
    from_earlier: F32

    @staticmethod
    def empty() -> "Changes":
        return Changes(np.zeros(0), *np.zeros((2, 0, BINS), np.float32))

    def with_room(self, columns: int) -> "Changes":
        return Changes._make(grown(array, columns) for array in self)


@inner_kernel(inline="llvm")
def bin_of(change: float) -> int:
    if not change:
        return 0
    return as_int(1 + math.frexp(change)[1] % SIZES + SIZES * (change < 0))


@inner_kernel(inline="llvm")
def _count(counts: F32, change: float) -> None:
    counts[bin_of(change)] += 1
    counts[-1] += 1
    if counts[-1] > _MEMORY:
        for at in range(BINS):
            counts[at] /= 2


@inner_kernel
def note_changes(changes: Changes, lasts: F64, numbers: Sparse, row: int) -> None:
    for at in range(numbers.starts[row], numbers.starts[row + 1]):
        column, number = numbers.columns[at], numbers.values[at]
        _count(changes.from_last[column], difference(number, lasts[column]))
        _count(changes.from_earlier[column], difference(number, changes.earlier[column]))


@inner_kernel
def follows_on(changes: Changes, lasts: F64, numbers: Sparse, row: int) -> bool:
    log_odds = 0.0
    for at in range(numbers.starts[row], numbers.starts[row + 1]):
        column = numbers.columns[at]
        if column >= len(lasts) or changes.from_last[column, -1] < _LEAST_EVENTS:
            continue
        as_next, as_later = changes.from_last[column], changes.from_earlier[column]
        place = bin_of(difference(numbers.values[at], lasts[column]))
        anything = _ANYTHING_SHARE / BINS
        chance_next = (as_next[place] + _NEXT_PRIOR) / as_next[-1]
        log_odds += math.log(chance_next / (as_later[place] / as_later[-1] + anything))
    return log_odds > math.log(_LEAST_ODDS)


def changes_like(typical: F64, scales: F64, events: F64) -> Changes:
    """For numbers of which only the typical change and the scale are known."""
    changes = Changes.empty().with_room(len(typical))
    for counts, usual in (changes.from_last, typical), (changes.from_earlier, scales):
        above = (np.arange(SIZES) - np.frexp(usual)[1][:, None] + SIZES // 3) % SIZES - SIZES // 3
        shares = np.where(above > 0, 0.25, 2.0) ** above / 7
        counts[:, 0], counts[:, 1:-1] = 0.3, np.tile(shares, 2)
        counts *= (np.minimum(events, _MEMORY / 10) / counts.sum(axis=1))[:, None]
        counts[:, -1] = counts.sum(axis=1)
    return changes
