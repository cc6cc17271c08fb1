"""A 90% interval around any regressor's values, sized by the errors that it really makes."""

import math

import numpy as np

from rillet.kernels import F64, inner_kernel, tight_kernel
from rillet.learners.base import Outputs
from rillet.learners.state import Stateful

TAIL = 0.05
"""Share of targets meant to fall on each side of the interval."""
LARGEST = 1e150
"""Targets are held within this, so that their squares and sums stay finite."""
_NORMAL_REACH = 2.06
"""The 95th percentile of normal errors, in mean absolute errors."""
_ERROR_WINDOW = 50
_ERROR_CLIP = 8.0
_FAR_BELOW = 1e-4
_LEAST_STEP = 0.05
_REACH_LIMIT = 100.0
# Positions in Interval.tracked.
EVENTS, ERROR, REACH_BELOW, REACH_ABOVE = range(4)


@inner_kernel
def _adjusted(reach: float, missed: bool, step: float) -> float:
    """Comes to rest where the share of misses is TAIL."""
    reach = reach * (1 + step * (1 - TAIL)) if missed else reach / (1 + step * TAIL)
    return min(max(reach, 1 / _REACH_LIMIT), _REACH_LIMIT)


@inner_kernel
def followed_size(typical: float, size: float, rate: float) -> float:
    """A running mean of sizes that outliers barely move, and that leaves a bad start quickly."""
    if typical == 0:
        return size
    if rate > 1 / _ERROR_WINDOW and 0 < size < typical * _FAR_BELOW:
        return typical / 2
    return typical + rate * (min(size, _ERROR_CLIP * typical) - typical)


@tight_kernel
def _bound(tracked: F64, values: F64, spreads: F64, targets: F64, low: F64, high: F64) -> None:
    for row in range(len(values)):
        spread = spreads[row] if len(spreads) else 1.0
        low[row] = values[row] - tracked[REACH_BELOW] * tracked[ERROR] * spread
        high[row] = values[row] + tracked[REACH_ABOVE] * tracked[ERROR] * spread
        if not len(targets):
            continue
        tracked[EVENTS] += 1
        if tracked[EVENTS] == 1:
            continue  # The first value was a blind guess.
        target = targets[row]
        error = min(abs(target - values[row]) / spread, LARGEST)
        step = max(1 / math.sqrt(tracked[EVENTS]), _LEAST_STEP)
        tracked[REACH_BELOW] = _adjusted(tracked[REACH_BELOW], target < low[row], step)
        tracked[REACH_ABOVE] = _adjusted(tracked[REACH_ABOVE], target > high[row], step)
        rate = 1 / min(tracked[EVENTS], _ERROR_WINDOW)
        tracked[ERROR] = followed_size(tracked[ERROR], error, rate)


class Interval(Stateful):
    def __init__(self) -> None:
        self.tracked = np.array([0, 0, _NORMAL_REACH, _NORMAL_REACH], np.float64)

    def around(self, outputs: Outputs, targets: F64) -> Outputs:
        """Adds `low` and `high`, and learns from the targets unless there are none."""
        values = outputs["value"]
        low, high = np.empty(len(values)), np.empty(len(values))
        _bound(self.tracked, values, outputs.pop("spread", values[:0]), targets, low, high)
        return outputs | {"low": low, "high": high}
