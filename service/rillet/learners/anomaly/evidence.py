"""Accumulates evidence of a fault, and of recovery, as cumulative sums (Page, 1954).

A sum calls a fault once it passes both a floor, which suits well-behaved data, and a margin over
the key's own record, so that a key whose bursts are routine needs a greater one.
"""

import numpy as np

from rillet.kernels import inner_kernel
from rillet.state.records import RecordArray, record

SUM = record(since=np.float64, total=np.float32, peak=np.float32, record=np.float32)
"""`since` and `peak` are of the excursion in progress, and `record` of those that have ended."""
RECORD_MARGIN = 1.3
"""A fault counts as a record at the limit that it passed, so each raises the limit by this."""
RECORD_FADE = 1 / 4000
YOUNG_EVENTS = 30.0
"""Floors are twice as high after so many events, since the noise is not yet well known."""


@inner_kernel(inline="llvm")
def accumulate(
    own: RecordArray, gain: float, floor: float, time: float, seen: float, fade: float
) -> bool:
    """Adds an event's evidence, which can be negative. Tells whether that calls a fault."""
    own.record *= 1 - fade
    if not own.total:
        if gain <= 0:
            return False
        own.since = time
    own.total = max(own.total + gain, 0.0)
    own.peak = max(own.peak, own.total)
    limit = max(floor * (1 + YOUNG_EVENTS / seen), RECORD_MARGIN * own.record)
    if own.total > limit:
        own.record = limit
        return True
    if not own.total:
        own.record, own.peak = max(own.record, own.peak), 0.0
    return False


@inner_kernel
def restart(own: RecordArray) -> None:
    own.total = own.peak = 0.0
