"""A 90% interval around any regressor's values, sized by the errors that it really makes."""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, inner_kernel, kernel
from rillet.learners.base import Outputs
from rillet.learners.common.running import MAX_MAGNITUDE, tracked_quantile
from rillet.state.records import RecordArray, uniform_record
from rillet.state.stateful import Records, State, Stateful, Stored

TAIL = 0.05
"""Share of targets meant to fall on each side of the interval."""
_NORMAL_REACH = 2.06
"""The 95th percentile of normal errors, in mean absolute errors."""
_ERROR_WINDOW = 50
_ERROR_CLIP = 8.0
_FAR_BELOW = 1e-4
_STEADY_WINDOW, _STEP_EVENTS = 1000, 2.5
_REACH_LIMIT, _LEAST_TOTAL = 100.0, 0.01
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


@inner_kernel
def _track(tracked: RecordArray, error: float, spread: float, window: int) -> None:
    tracked.events += 1
    if tracked.events == 1:
        return  # The first value was a blind guess.
    usual, step = tracked.error * spread, max(1 / math.sqrt(tracked.events), _STEP_EVENTS / window)
    tracked.reach_below = _adjusted(tracked.reach_below, error < -tracked.reach_below * usual, step)
    tracked.reach_above = _adjusted(tracked.reach_above, error > tracked.reach_above * usual, step)
    size = min(abs(error) / spread, MAX_MAGNITUDE)
    tracked.error = followed_size(tracked.error, size, 1 / min(tracked.events, window))


@inner_kernel
def _kept_share(floor: RecordArray) -> float:
    """Lifting values to 0 would raise their sum, so the others give that back."""
    return max(1 - floor.lifted / (floor.total + _LEAST_TOTAL), 0.5)


class _Answers(NamedTuple):
    """All but `value` can be empty."""

    value: F64
    spread: F64
    """Each row's likely error against the usual."""
    is_steady: F64
    """Whether the value is meant to hold long before its target comes."""
    lagged_value: F64
    """What such a value would have been some time ago, or NaN."""


@kernel
def _bound(
    held: RecordArray, floors: RecordArray, answers: _Answers, targets: F64, bounds: F64
) -> None:
    prompt, steady, own = held[0], held[1], floors[0]
    values, low, high = bounds
    for row in range(len(values)):
        value, spread = answers.value[row], answers.spread[row] if len(answers.spread) else 1.0
        is_steady = len(answers.is_steady) and answers.is_steady[row]
        tracked, floor = steady if is_steady else prompt, 0.0 if own.lowest >= 0 else -np.inf
        values[row] = max(value, floor) * (_kept_share(own) if floor == 0 else 1.0)
        low[row] = max(value - tracked.reach_below * tracked.error * spread, floor)
        high[row] = max(value + tracked.reach_above * tracked.error * spread, floor)
        low[row] = min(low[row], values[row])
        if not len(targets):
            continue
        own.lowest = min(own.lowest, targets[row])
        # Counted in usual errors, so that a wild value soon fades.
        size = min(abs(value) / tracked.error, _REACH_LIMIT) if tracked.error else 0.0
        own.lifted += ((value < 0) * size - own.lifted) / _STEADY_WINDOW
        own.total += ((value > 0) * size - own.total) / _STEADY_WINDOW
        if not is_steady:
            _track(prompt, targets[row] - value, spread, _ERROR_WINDOW)
        if len(answers.lagged_value) and not np.isnan(answers.lagged_value[row]):
            window = min(max(int(steady.events) // 2, _ERROR_WINDOW), _STEADY_WINDOW)
            _track(steady, targets[row] - answers.lagged_value[row], spread, window)
            if is_steady and prompt.events < _ERROR_WINDOW:
                _track(prompt, targets[row] - value, spread, _ERROR_WINDOW)


def _add_steady_errors(state: State) -> State:
    """Whether a target has been below 0 was not kept, so any may have been."""
    floor = np.array([-1.0 if state["tracked"][0] else 0.0, 0, 0])
    return {"tracked": np.stack([state["tracked"]] * 2), "floor": floor}


class Interval(Stateful):
    """Where no target has been below 0, no value or bound is."""

    stored = Stored(
        {
            "tracked": Records("=", "events error reach_below reach_above"),
            "floor": Records("", "lowest lifted total"),
        },
        name="interval",
        upgrades=[_add_steady_errors],
    )

    def __init__(self) -> None:
        self.tracked = np.array([(0, 0, _NORMAL_REACH, _NORMAL_REACH)] * 2, _TRACKED)
        self.floor = np.zeros(1, uniform_record(np.float64, "lowest lifted total"))

    def around(self, outputs: Outputs, targets: F64) -> Outputs:
        """Adds `low` and `high`, and learns from the targets unless there are none."""
        answers = _Answers._make(outputs.pop(name, np.zeros(0)) for name in _Answers._fields)
        bounds = np.empty((3, len(answers.value)))
        _bound(self.tracked, self.floor, answers, targets, bounds)
        return outputs | dict(zip(("value", "low", "high"), bounds, strict=True))
