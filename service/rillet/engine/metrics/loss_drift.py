"""Finds rises in a model's loss with ADWIN.

Bifet and Gavaldà, "Learning from Time-Changing Data with Adaptive Windowing", 2007. The window
grows while the loss is steady, and loses its older part when the two parts' means differ by
more than a Bernstein bound allows.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rillet.kernels import F64, brief_kernel
from rillet.learners.state import Stateful

FALSE_ALARM_CHANCE = 1e-5
"""ADWIN's delta: far below the usual 0.002, as the test is repeated for millions of events."""
MIN_RISE = 1.15
"""A long window can prove rises that are too small to matter."""
BLOCK = 32
BUCKETS_PER_SIZE = 4
MAX_BUCKETS = 48
LOW_MEAN, USUAL_MEAN, HIGH_MEAN = 0.125, 0.25, 0.5
"""Where a floating ceiling keeps the mean of the losses above 0, as shares of itself."""
MIN_MEAN = 1e-9
MIN_CEILING, MAX_CEILING = 1e-300, 1e307

USED, CEILING = range(2)
Index = int | np.integer[Any]
COUNT, NONZERO, SUM, SQUARES, BLOCK_SQUARES = np.arange(5)
OLDEST, ONE = np.arange(2)
"""Typed, because Numba compiles a function once more for each literal argument."""


@brief_kernel
def _remove(buckets: F64, window: F64, first: Index, count: Index) -> None:
    """Closes the gap, and leaves an empty bucket after the last one in use."""
    used = int(window[USED]) - count
    for bucket in range(first, used + 1):
        for part in range(buckets.shape[1]):
            buckets[bucket, part] = buckets[bucket + count, part] if bucket < used else 0.0
    window[USED] = used


@brief_kernel
def _compress(buckets: F64, window: F64) -> None:
    newest = int(window[USED]) - 1
    while newest >= BUCKETS_PER_SIZE:
        oldest = newest - BUCKETS_PER_SIZE
        if buckets[oldest, COUNT] != buckets[newest, COUNT]:
            break
        for part in range(buckets.shape[1]):
            buckets[oldest, part] += buckets[oldest + 1, part]
        _remove(buckets, window, oldest + 1, ONE)
        newest = oldest
    if window[USED] == MAX_BUCKETS:
        _remove(buckets, window, OLDEST, ONE)


@brief_kernel
def _total(buckets: F64, window: F64, part: Index) -> float:
    total = 0.0
    for bucket in range(int(window[USED])):
        total += buckets[bucket, part]
    return total


@brief_kernel
def _clearest_cut(buckets: F64, window: F64) -> tuple[int, bool]:
    """How many buckets precede the clearest change, or 0, and whether it is a rise."""
    count, total = _total(buckets, window, COUNT), _total(buckets, window, SUM)
    variance = max(_total(buckets, window, SQUARES) / count - (total / count) ** 2, 0.0)
    surprise = np.log(2 * np.log(count) / FALSE_ALARM_CHANCE)
    old_count = old_total = old_block_squares = 0.0
    cut, rose, clearest = 0, False, 1.0
    for bucket in range(int(window[USED]) - 1):
        old_count += buckets[bucket, COUNT]
        old_total += buckets[bucket, SUM]
        old_block_squares += buckets[bucket, BLOCK_SQUARES]
        old_share, new_share = 1 / old_count, 1 / (count - old_count)
        before, after = old_total * old_share, (total - old_total) * new_share
        reach = surprise * (old_share + new_share)
        excess = abs(after - before) - 2 / 3 * reach
        if excess <= 0 or before / MIN_RISE < after < before * MIN_RISE:
            continue
        # Losses that come in runs make blocks vary more than their events alone would suggest.
        block_variance = old_block_squares * old_share - BLOCK * before**2
        evidence = excess**2 / (2 * reach * max(variance, block_variance))
        if evidence > clearest:
            cut, rose, clearest = bucket + 1, after > before, evidence
    return cut, rose


@brief_kernel
def _move_ceiling(buckets: F64, window: F64) -> None:
    nonzero, ceiling = _total(buckets, window, NONZERO), window[CEILING]
    if not nonzero:
        return
    mean = max(_total(buckets, window, SUM) / nonzero, MIN_MEAN)
    if mean > HIGH_MEAN and ceiling < MAX_CEILING:
        # Clipped losses cannot be restored, and would make the next ones look like a rise.
        window[CEILING] = min(ceiling / USUAL_MEAN, MAX_CEILING)
        _remove(buckets, window, OLDEST, int(window[USED]))
    elif mean < LOW_MEAN:
        window[CEILING] = max(ceiling * mean / USUAL_MEAN, MIN_CEILING)
        factor = ceiling / window[CEILING]
        for index in range(int(window[USED])):
            bucket = buckets[index]
            bucket[SUM] = min(bucket[SUM] * factor, bucket[COUNT])
            bucket[SQUARES] = min(bucket[SQUARES] * factor * factor, bucket[SUM])
            bucket[BLOCK_SQUARES] = min(
                bucket[BLOCK_SQUARES] * factor * factor, BLOCK * bucket[SUM]
            )


@brief_kernel
def _next_rise(losses: F64, start: int, floating: bool, buckets: F64, window: F64) -> int:
    """Takes losses up to the one that shows a rise and returns its row, or all and returns -1."""
    for row in range(start, len(losses)):
        if np.isnan(losses[row]):
            continue
        if not window[CEILING] and losses[row] > 0:
            window[CEILING] = min(losses[row] / USUAL_MEAN, MAX_CEILING)
        share = min(losses[row] / max(window[CEILING], MIN_CEILING), 1.0)
        block = buckets[int(window[USED])]
        block[COUNT] += 1
        block[NONZERO] += losses[row] > 0
        block[SUM] += share
        block[SQUARES] += share * share
        if block[COUNT] < BLOCK:
            continue
        block[BLOCK_SQUARES] = block[SUM] ** 2
        window[USED] += 1
        _compress(buckets, window)
        cut, rose = _clearest_cut(buckets, window)
        if cut:
            _remove(buckets, window, OLDEST, cut)
        if floating:
            _move_ceiling(buckets, window)
        if rose:
            return row
    return -1


class LossDrift(Stateful):
    """Losses are clipped at a ceiling. Without a given one, it follows their mean."""

    def __init__(self, ceiling: float | None) -> None:
        self._floating = ceiling is None
        self.buckets = np.zeros((MAX_BUCKETS + 1, BLOCK_SQUARES + 1))
        self.window = np.zeros(2)
        self.window[CEILING] = ceiling or 0

    def rises(self, losses: F64) -> Iterator[int]:
        """Takes in the losses, and yields each row at which they were found to have risen."""
        row = -1
        while (row := _next_rise(losses, row + 1, self._floating, self.buckets, self.window)) >= 0:
            yield row
