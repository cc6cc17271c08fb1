"""Means of per-event measures: over all events, over the latest, and block by block."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, I64, LARGEST, kernel
from rillet.state.stateful import FIXED, Count, Stateful, Stored

RECENT_EVENTS = 1000
MAX_BLOCKS = 64
FIRST_BLOCK_EVENTS = 25
SHRINK = 2.0**-64
"""Sums hold values times this, which is exact, so that no sum can overflow."""

Measures = dict[str, float | None]


@kernel(holds_gil=True)
def _block_events(events: int) -> int:
    size = FIRST_BLOCK_EVENTS
    while size * MAX_BLOCKS < events:
        size *= 2
    return size


@kernel(holds_gil=True)
def _merge_pairs(sums: F64, counts: I64) -> None:
    for block in range(MAX_BLOCKS):
        for measure in range(sums.shape[1]):
            total, count = sums[block, measure], counts[block, measure]
            sums[block, measure], counts[block, measure] = 0, 0
            sums[block // 2, measure] += total
            counts[block // 2, measure] += count


@kernel(holds_gil=True)
def _add(values: F64, events: int, sums: F64, counts: I64, latest: F64) -> None:
    size = _block_events(events)
    block, filled = divmod(events, size)
    for row in range(values.shape[1]):
        if block == MAX_BLOCKS:
            _merge_pairs(sums, counts)
            block, size = block // 2, size * 2
        slot = (events + row) % RECENT_EVENTS
        for measure in range(len(values)):
            value = values[measure, row]
            latest[measure, slot] = value
            if not np.isnan(value):
                sums[block, measure] += value * SHRINK
                counts[block, measure] += 1
        filled += 1
        if filled == size:
            block, filled = block + 1, 0


def mean_of(shrunk_sum: float, count: int) -> float | None:
    return min(shrunk_sum / count / SHRINK, LARGEST) if count else None


class Span(NamedTuple):
    """A run of events. A measure's mean is None if none of them has it."""

    events: int
    means: Measures
    counts: dict[str, int]
    recent: bool = False


class Tally(Stateful):
    """Blocks double in length as the stream grows, so their number is bounded."""

    stored = Stored({"events": Count, "{sums,counts,latest}": FIXED})

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.events = 0
        self.sums = np.zeros((MAX_BLOCKS, len(names)))
        self.counts = np.zeros((MAX_BLOCKS, len(names)), np.int64)
        self.latest = np.full((len(names), RECENT_EVENTS), np.nan)

    def add(self, values: F64) -> None:
        """Takes a row for each measure and a column for each event; NaN is no value."""
        _add(values, self.events, self.sums, self.counts, self.latest)
        self.events += values.shape[1]

    def _span(self, events: int, sums: F64, counts: I64, recent: bool = False) -> Span:
        counted = dict(zip(self._names, counts.tolist(), strict=True))
        means = map(mean_of, sums.tolist(), counted.values())
        return Span(events, dict(zip(self._names, means, strict=True)), counted, recent)

    def overall(self) -> Span:
        return self._span(self.events, self.sums.sum(0), self.counts.sum(0))

    def recent(self) -> Span:
        sums, counts = np.nansum(self.latest * SHRINK, 1), (~np.isnan(self.latest)).sum(1)
        return self._span(min(self.events, RECENT_EVENTS), sums, counts, recent=True)

    def recent_values(self, name: str) -> F64:
        values: F64 = self.latest[self._names.index(name)]
        return values[~np.isnan(values)]

    def blocks(self) -> list[Span]:
        """Each block's `events` is the length of the stream at its end."""
        size = _block_events(self.events)
        return [
            self._span(min(start + size, self.events), self.sums[block], self.counts[block])
            for block, start in enumerate(range(0, self.events, size))
        ]
