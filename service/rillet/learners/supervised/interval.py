"""A 90% interval around any regressor's values, sized by the errors that it really makes."""

import math

import numpy as np

from rillet.kernels import F64, inner_kernel, kernel
from rillet.learners.base import Outputs
from rillet.learners.common.running import MAX_MAGNITUDE, tracked_quantile
from rillet.state.records import RecordArray, uniform_record
from rillet.state.stateful import Records, Stateful, Stored

TAIL = 0.05
"""Share of targets meant to fall on each side of the interval."""
_NORMAL_REACH = 2.06
"""The 95th percentile of normal errors, in mean absolute errors."""
_ERROR_WINDOW = 50
_ERROR_CLIP = 8.0
_FAR_BELOW = 1e-4
_LEAST_STEP = 0.05
_REACH_LIMIT = 100.0
_TRACKED = uniform_record(np.float64, "events error reach_below reach_above")


@inner_kernel
def _adjusted(reach: float, missed: bool, step: float) -> float:
    reach = tracked_quantile(reach, missed, TAIL, step)
    return min(max(reach, 1 / _REACH_LIMIT), _REACH_LIMIT)


@inner_kernel
def followed_size(typical: float, size: float, rate: float) -> float:
    """A running mean of sizes that outliers barely move, and that leaves a bad start quickly."""
    if typical == 0:
        return size
    if rate > 1 / _ERROR_WINDOW and 0 < size < typical * _FAR_BELOW:
        return typical / 2
    return typical + rate * (min(size, _ERROR_CLIP * typical) - typical)


@kernel
def _bound(held: RecordArray, values: F64, spreads: F64, targets: F64, low: F64, high: F64) -> None:
    tracked = held[0]
    for row in range(len(values)):
        spread = spreads[row] if len(spreads) else 1.0
        low[row] = values[row] - tracked.reach_below * tracked.error * spread
        high[row] = values[row] + tracked.reach_above * tracked.error * spread
        if not len(targets):
            continue
        tracked.events += 1
        if tracked.events == 1:
            continue  # The first value was a blind guess.
        target = targets[row]
        error = min(abs(target - values[row]) / spread, MAX_MAGNITUDE)
        step = max(1 / math.sqrt(tracked.events), _LEAST_STEP)
        tracked.reach_below = _adjusted(tracked.reach_below, target < low[row], step)
        tracked.reach_above = _adjusted(tracked.reach_above, target > high[row], step)
        rate = 1 / min(tracked.events, _ERROR_WINDOW)
        tracked.error = followed_size(tracked.error, error, rate)


class Interval(Stateful):
    stored = Stored({"tracked": Records("", "events error reach_below reach_above")})

    def __init__(self) -> None:
        self.tracked = np.array([(0, 0, _NORMAL_REACH, _NORMAL_REACH)], _TRACKED)

    def around(self, outputs: Outputs, targets: F64) -> Outputs:
        """Adds `low` and `high`, and learns from the targets unless there are none."""
        values = outputs["value"]
        low, high = np.empty(len(values)), np.empty(len(values))
        _bound(self.tracked, values, outputs.pop("spread", values[:0]), targets, low, high)
        return outputs | {"low": low, "high": high}
