"""Novelty: how far a series goes outside all that it has lately done, seen in several ways."""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, inner_kernel
from rillet.learners.anomaly.tracking import Step
from rillet.state.records import RecordArray, uniform_record

# Roots and a cap keep the slow views from being ruled by single spikes.
VALUE, RESIDUAL, LEVEL, SURPRISE, ROUGHNESS = range(5)
VIEWS = 5
SMOOTHING = 1 / 16
MAX_SURPRISE = 3.0
ENVELOPE = uniform_record(np.float32, "current middle overshoot high low high_age low_age")

OVERSHOOT_DECAY = 0.85
"""Overshoots add up, so that a steep ramp counts like a jump."""
MAX_WIDENING = 2.0
MIDDLE_RATE = 0.002
TOUCH_SHARE = 0.6
"""An edge stays while the series keeps coming this near to it, and later closes in."""
YOUNG_KEEP, YOUNG_FADE = 0.6, 0.2


class Memory(NamedTuple):
    """How long an edge stays, in events, and the part of its distance that it then loses."""

    keep: float
    fade: float


@inner_kernel(inline="llvm")
def look(envelopes: RecordArray, step: Step, origin: float, seen: float, views: F64) -> None:
    """Fills in `views` as they would be with this event."""
    views[VALUE], views[RESIDUAL] = np.float32(step.value - origin), np.float32(step.residual)
    views[LEVEL] = math.copysign(math.sqrt(abs(step.residual)), step.residual)
    views[SURPRISE] = min(abs(step.error_sigmas), MAX_SURPRISE)
    views[ROUGHNESS] = math.sqrt(abs(views[VALUE] - envelopes[VALUE].current))
    rate = max(SMOOTHING, 1 / seen)
    for view in LEVEL, SURPRISE, ROUGHNESS:
        views[view] = np.float32(rate * views[view] + (1 - rate) * envelopes[view].current)


@inner_kernel(inline="llvm")
def overshoot(envelope: RecordArray, position: float) -> float:
    """From 0 inside the envelope toward 1 far outside it."""
    high, low = envelope.high, envelope.low
    if low <= position <= high:
        return 0.0
    edge = high if position > high else low
    beyond = abs(position - edge)
    return float(beyond / (beyond + abs(edge - envelope.middle) + (high - low) / 2))


@inner_kernel(inline="llvm")
def novelty(envelopes: RecordArray, views: F64) -> float:
    total = 0.0
    for view in range(VIEWS):
        beyond = overshoot(envelopes[view], views[view])
        if beyond:
            total += beyond + OVERSHOOT_DECAY * envelopes[view].overshoot
    return total


@inner_kernel(inline="llvm")
def _moved(
    edge: float, age: float, outward: float, middle: float, position: float, memory: Memory
) -> tuple[float, float]:
    reach, distance = outward * (edge - middle), outward * (position - middle)
    age = 0 if distance > TOUCH_SHARE * reach else age + 1
    if distance > reach:
        return position, age
    return edge - outward * memory.fade * reach * (age >= memory.keep), age


@inner_kernel(inline="llvm")
def learn_envelopes(envelopes: RecordArray, views: F64, seen: float, memory: Memory) -> None:
    memory = Memory(min(memory.keep, YOUNG_KEEP * seen), max(memory.fade, YOUNG_FADE / seen))
    for view in range(VIEWS):
        own, position = envelopes[view], views[view]
        faded = OVERSHOOT_DECAY * own.overshoot if own.overshoot > 1e-6 else 0.0
        own.overshoot = faded + overshoot(own, position)
        if own.high > own.low:
            room = MAX_WIDENING * (own.high - own.low)
            position = min(max(position, own.low - room), own.high + room)
        own.current = views[view] if view == VALUE else position
        own.middle += max(MIDDLE_RATE, 1 / seen) * (position - own.middle)
        if seen == 1:
            own.high = own.low = position
        own.high, own.high_age = _moved(own.high, own.high_age, 1, own.middle, position, memory)
        own.low, own.low_age = _moved(own.low, own.low_age, -1, own.middle, position, memory)
