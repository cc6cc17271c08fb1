"""Novelty: how far a series goes outside all that it has lately done, seen in several ways."""

import math
from typing import NamedTuple

from rillet.kernels import F64, inner_kernel
from rillet.learners.anomaly.seasons import Step

# Roots and a cap keep the slow views from being ruled by single spikes.
VALUE, RESIDUAL, LEVEL, SURPRISE, ROUGHNESS = range(5)
VIEWS = 5
SMOOTHING = 1 / 16
MAX_SURPRISE = 3.0
CURRENT, MIDDLE, OVERSHOOT, HIGH, LOW, HIGH_AGE, LOW_AGE = range(7)
ENVELOPE_STATISTICS = 7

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


@inner_kernel
def look(envelopes: F64, step: Step, seen: float, views: F64) -> None:
    """Fills in `views` as they would be with this event."""
    views[VALUE], views[RESIDUAL] = step.value, step.residual
    views[LEVEL] = math.copysign(math.sqrt(abs(step.residual)), step.residual)
    views[SURPRISE] = min(step.sigmas, MAX_SURPRISE)
    views[ROUGHNESS] = math.sqrt(abs(step.value - envelopes[VALUE, CURRENT]))
    rate = max(SMOOTHING, 1 / seen)
    for view in LEVEL, SURPRISE, ROUGHNESS:
        views[view] = rate * views[view] + (1 - rate) * envelopes[view, CURRENT]


@inner_kernel
def _overshoot(envelope: F64, position: float) -> float:
    """From 0 inside the envelope toward 1 far outside it."""
    high, low = envelope[HIGH], envelope[LOW]
    if low <= position <= high:
        return 0.0
    edge = high if position > high else low
    beyond = abs(position - edge)
    return float(beyond / (beyond + abs(edge - envelope[MIDDLE]) + (high - low) / 2))


@inner_kernel
def novelty(envelopes: F64, views: F64) -> float:
    total = 0.0
    for view in range(VIEWS):
        overshoot = _overshoot(envelopes[view], views[view])
        if overshoot:
            total += overshoot + OVERSHOOT_DECAY * envelopes[view, OVERSHOOT]
    return total


@inner_kernel
def learn_envelopes(envelopes: F64, views: F64, seen: float, memory: Memory) -> None:
    keep, fade = min(memory.keep, YOUNG_KEEP * seen), max(memory.fade, YOUNG_FADE / seen)
    for view in range(VIEWS):
        envelope, position = envelopes[view], views[view]
        envelope[OVERSHOOT] = OVERSHOOT_DECAY * envelope[OVERSHOOT] + _overshoot(envelope, position)
        high, low = envelope[HIGH], envelope[LOW]
        if high > low:
            room = MAX_WIDENING * (high - low)
            position = min(max(position, low - room), high + room)
        envelope[CURRENT] = views[view] if view == VALUE else position
        envelope[MIDDLE] += max(MIDDLE_RATE, 1 / seen) * (position - envelope[MIDDLE])
        middle = envelope[MIDDLE]
        for edge, age, outward in (HIGH, HIGH_AGE, 1.0), (LOW, LOW_AGE, -1.0):
            reach, distance = outward * (envelope[edge] - middle), outward * (position - middle)
            envelope[age] = 0 if distance > TOUCH_SHARE * reach else envelope[age] + 1
            if distance > reach or seen == 1:
                envelope[edge] = position
            elif envelope[age] >= keep:
                envelope[edge] -= outward * fade * reach
