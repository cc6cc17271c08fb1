"""Finds rises in a model's loss with ADWIN.

Bifet and Gavaldà, "Learning from Time-Changing Data with Adaptive Windowing", 2007. The window
grows while the loss is steady, and loses its older part when the two parts' means differ by
more than a Bernstein bound allows.
"""

from collections.abc import Iterator

import numpy as np

from rillet.kernels import F64, inner_kernel, kernel
from rillet.state.records import RecordArray, uniform_record
from rillet.state.stateful import Records, Stateful, Stored, require, within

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

WINDOW_FIELDS, BUCKET_FIELDS = "used ceiling", "count nonzero total squares block_squares"
WINDOW, BUCKET = (uniform_record(np.float64, names) for names in (WINDOW_FIELDS, BUCKET_FIELDS))
"""A bucket sums losses as shares of the ceiling. The one after those in use is being filled."""


@inner_kernel
def _add(bucket: RecordArray, other: RecordArray, sign: float) -> None:
    bucket.count += sign * other.count
    bucket.nonzero += sign * other.nonzero
    bucket.total += sign * other.total
    bucket.squares += sign * other.squares
    bucket.block_squares += sign * other.block_squares


@inner_kernel
def _remove(buckets: RecordArray, window: RecordArray, first: int, count: int) -> None:
    """Closes the gap, and leaves an empty bucket after the last one in use."""
    used = int(window.used) - count
    for bucket in range(first, used):
        buckets[bucket] = buckets[bucket + count]
    _add(buckets[used], buckets[used], -1.0)
    window.used = used


@inner_kernel
def _compress(buckets: RecordArray, window: RecordArray) -> None:
    newest = int(window.used) - 1
    while newest >= BUCKETS_PER_SIZE:
        oldest = newest - BUCKETS_PER_SIZE
        if buckets[oldest].count != buckets[newest].count:
            break
        _add(buckets[oldest], buckets[oldest + 1], 1.0)
        _remove(buckets, window, oldest + 1, 1)
        newest = oldest
    if window.used == MAX_BUCKETS:
        _remove(buckets, window, 0, 1)


@inner_kernel
def _clearest_cut(buckets: RecordArray, window: RecordArray) -> tuple[int, bool]:
    """How many buckets precede the clearest change, or 0, and whether it is a rise."""
    held = buckets[: int(window.used)]
    count, total = held["count"].sum(), held["total"].sum()
    variance = max(held["squares"].sum() / count - (total / count) ** 2, 0.0)
    surprise = np.log(2 * np.log(count) / FALSE_ALARM_CHANCE)
    old_count = old_total = old_block_squares = 0.0
    cut, rose, clearest = 0, False, 1.0
    for bucket in range(int(window.used) - 1):
        old_count += buckets[bucket].count
        old_total += buckets[bucket].total
        old_block_squares += buckets[bucket].block_squares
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


@inner_kernel
def _move_ceiling(buckets: RecordArray, window: RecordArray) -> None:
    held = buckets[: int(window.used)]
    nonzero, ceiling = held["nonzero"].sum(), window.ceiling
    if not nonzero:
        return
    mean = max(held["total"].sum() / nonzero, MIN_MEAN)
    if mean > HIGH_MEAN and ceiling < MAX_CEILING:
        # Clipped losses cannot be restored, and would make the next ones look like a rise.
        window.ceiling = min(ceiling / USUAL_MEAN, MAX_CEILING)
        _remove(buckets, window, 0, int(window.used))
    elif mean < LOW_MEAN:
        window.ceiling = max(ceiling * mean / USUAL_MEAN, MIN_CEILING)
        factor = ceiling / window.ceiling
        for bucket in held:
            bucket.total = min(bucket.total * factor, bucket.count)
            bucket.squares = min(bucket.squares * factor * factor, bucket.total)
            bucket.block_squares = min(bucket.block_squares * factor * factor, BLOCK * bucket.total)


@kernel(holds_gil=True)
def _next_rise(
    losses: F64, start: int, floating: bool, buckets: RecordArray, windows: RecordArray
) -> int:
    """Takes losses up to the one that shows a rise and returns its row, or all and returns -1."""
    window = windows[0]
    for row in range(start, len(losses)):
        if np.isnan(losses[row]):
            continue
        if not window.ceiling and losses[row] > 0:
            window.ceiling = min(losses[row] / USUAL_MEAN, MAX_CEILING)
        share = min(losses[row] / max(window.ceiling, MIN_CEILING), 1.0)
        block = buckets[int(window.used)]
        block.count += 1
        block.nonzero += losses[row] > 0
        block.total += share
        block.squares += share * share
        if block.count < BLOCK:
            continue
        block.block_squares = block.total**2
        window.used += 1
        _compress(buckets, window)
        cut, rose = _clearest_cut(buckets, window)
        if cut:
            _remove(buckets, window, 0, cut)
        if floating:
            _move_ceiling(buckets, window)
        if rose:
            return row
    return -1


class LossDrift(Stateful):
    """Losses are clipped at a ceiling. Without a given one, it follows their mean."""

    stored = Stored({"buckets": Records("=", BUCKET_FIELDS), "window": Records("", WINDOW_FIELDS)})

    def __init__(self, ceiling: float | None) -> None:
        self._floating = ceiling is None
        self.buckets, self.window = np.zeros(MAX_BUCKETS + 1, BUCKET), np.zeros(1, WINDOW)
        self.window["ceiling"] = ceiling or 0

    def loaded(self) -> None:
        require(within(self.window["used"], 0, MAX_BUCKETS), "buckets of losses")

    def rises(self, losses: F64) -> Iterator[int]:
        """Takes in the losses, and yields each row at which they were found to have risen."""
        row = -1
        while (row := _next_rise(losses, row + 1, self._floating, self.buckets, self.window)) >= 0:
            yield row
