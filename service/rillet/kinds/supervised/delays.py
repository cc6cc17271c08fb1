"""When to learn that a label is probably not coming, so that those that come can teach at once.

Each unlabelled event is learned as the default after a delay drawn from those of the labels. The
two then reach the learner at the same pace, in their true proportion. A label that still comes is
weighted so as to cancel that false default (Ktena and others, 2019). The distribution of delays
(Chapelle, 2014) is estimated from the labels of each age, over the events that have reached it.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, U64, Bools, inner_kernel, kernel
from rillet.state.records import RecordArray
from rillet.state.stateful import FIXED, Stateful, Stored

BINS, _BINS_PER_DOUBLING, _FIRST_AGE_S = 128, 4, 0.25
_ENDED, _PASSED, _LABELS = range(3)
"""By bin of age: the events whose age is in it, how much of it they have passed, and the labels."""
_REMEMBERED_LABELS, _REMEMBERED_EVENTS = 2000, 10_000_000
_TRUSTED_SHARE = 0.9
"""Of the expected labels. The few oldest events say too little about their ages."""
_DRAWS = 1 << 20


@inner_kernel(inline="llvm")
def _position(age: float) -> float:
    return min(_BINS_PER_DOUBLING * math.log2(1 + max(age, 0.0) / _FIRST_AGE_S), BINS - 1e-9)


def _age(position: float) -> float:
    return float(_FIRST_AGE_S * (2 ** (position / _BINS_PER_DOUBLING) - 1))


@kernel
def _count(events: RecordArray, stamps: F64, now: float, counts: F64) -> None:
    for row in range(len(events)):
        if events[row].stands_for:
            position = _position(now - stamps[row])
            counts[_ENDED, int(position)] += 1
            counts[_PASSED, int(position)] += position - int(position)
            if events[row].is_labelled:
                counts[_LABELS, int(_position(np.float64(events[row].delay)))] += 1


@kernel
def _find_due(
    events: RecordArray, stamps: F64, keys: U64, now: float, arrived: F64, is_due: Bools
) -> None:
    for row in range(len(events)):
        event = events[row]
        if event.stands_for and not event.is_labelled and not event.is_defaulted:
            position = _position(now - stamps[row])
            below, above = arrived[int(position)], arrived[int(position) + 1]
            share = below + (position - int(position)) * (above - below)
            is_due[row] = share * _DRAWS > (keys[row] >> np.uint64(16)) % np.uint64(_DRAWS)


class Outlook(NamedTuple):
    rate: float
    """The share of events that get a label in the end."""
    arrived: F64
    """At each edge of the bins, the share of those labels that have come."""

    def due(self, events: RecordArray, stamps: F64, keys: U64, now: float) -> Bools:
        """The unlabelled events whose drawn delay is over."""
        is_due = np.zeros(len(events), np.bool_)
        _find_due(events, stamps, keys, now, self.arrived, is_due)
        return is_due


class Delays(Stateful):
    stored = Stored({"retired": FIXED})

    def __init__(self) -> None:
        self.retired = np.zeros((_LABELS + 1, BINS))

    def retire(self, events: RecordArray, stamps: F64, now: float) -> None:
        _count(events, stamps, now, self.retired)
        ended, _, labels = self.retired.sum(axis=1).tolist()
        self.retired /= max(labels / _REMEMBERED_LABELS, ended / _REMEMBERED_EVENTS, 1)

    def outlook(
        self, events: RecordArray, stamps: F64, now: float, wait_s: float, expected_rate: float
    ) -> Outlook | None:
        """None before any label. `expected_rate` holds for as long as the labels allow it."""
        counts = self.retired.copy()
        _count(events, stamps, now, counts)
        ended, passed, labels = counts
        exposed = ended.sum() - np.cumsum(ended) + passed
        rates = np.divide(labels, exposed, out=np.zeros(BINS), where=exposed > 0)
        edges, by_edge = np.arange(BINS + 1), np.concatenate([[0], np.cumsum(rates)])
        if not by_edge[-1]:
            return None
        positions = edges[:-1] + passed / np.maximum(ended, 1e-9)
        expected = np.cumsum(ended * np.interp(positions, edges, by_edge))
        oldest = positions[np.searchsorted(expected, _TRUSTED_SHARE * expected[-1])]
        age = _age(oldest)
        halfway = _BINS_PER_DOUBLING * math.log2(1 + age / 2 / _FIRST_AGE_S)
        earlier, so_far = np.interp([halfway, oldest], edges, by_edge).tolist()
        # Labels could go on coming, at their latest pace, until the wait ends.
        at_most = so_far + (so_far - earlier) * max(wait_s - age, 0) / (age / 2)
        rate = max(so_far, min(expected_rate, at_most))
        return Outlook(min(rate, 1.0), by_edge / rate)
