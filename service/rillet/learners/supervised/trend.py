"""Keeps what a regression's weights mean while a trend carries the scales along.

A scale that follows a counter or a clock gives every event about the same scaled value. Unless the
weights are moved with it, the scales alone account for the trend, and no slope is ever learned.
"""

from typing import NamedTuple

import numpy as np

from rillet.events.batch import Sparse
from rillet.kernels import F32, as_int, inner_kernel
from rillet.learners.common.running import follow_rate, is_due, observe, scaled
from rillet.learners.supervised.layer import BIAS
from rillet.state.records import RecordArray

_TREND_PACE = 24.0
"""A trending number's steps, on its scale, are under so many times the rate of that scale."""
# As shares of a trending target's distance from its centre.
_LARGEST_STEP, _LARGEST_MISS = 0.5, 0.8


class Move(NamedTuple):
    """Turns a value on an old scale into `ratio * value + shift` on the new."""

    ratio: float
    shift: float


_STILL = Move(1.0, 0.0)


@inner_kernel
def _is_trending(scales: RecordArray, column: int, value: float) -> bool:
    """Whether the value lies far from the centre, and yet close to the last one."""
    step = abs(value - scales[column].last) * scales[column].inverse_scale
    creeps = 0 < step < _TREND_PACE * follow_rate(scales[column].rows)
    return bool(creeps and abs(scaled(scales, column, value)) > 1)


@inner_kernel
def target_trends(target_scale: RecordArray, target: float, score: float) -> bool:
    """Whether the target has stayed far from its centre, just as the score foretold.

    Where the score is off, the weights are not worth keeping, and a chance slope must not grow.
    """
    own = target_scale[0]
    deviation = (target - own.center) * own.inverse_scale
    distance, step = abs(deviation), abs(target - own.last) * own.inverse_scale
    is_foretold = abs(score - deviation) < _LARGEST_MISS * distance
    return bool(distance > 1 and step < _LARGEST_STEP * distance and is_foretold)


@inner_kernel
def numbers_trend(scales: RecordArray, numbers: Sparse, row: int, sampled: bool) -> bool:
    """Whether the row is about to move the scale of a trending number."""
    for at in range(numbers.starts[row], numbers.starts[row + 1]):
        column = as_int(numbers.columns[at])
        if is_due(scales, column, sampled) and _is_trending(scales, column, numbers.values[at]):
            return True
    return False


@inner_kernel
def _observe(scales: RecordArray, column: int, value: float) -> Move:
    """A scale that is new, or that starts afresh, has nothing to carry over."""
    own = scales[column]
    center, inverse_scale, rows = own.center, own.inverse_scale, own.rows
    observe(scales, column, value)
    if not inverse_scale or own.rows <= rows:
        return _STILL
    return Move(own.inverse_scale / inverse_scale, (center - own.center) * own.inverse_scale)


@inner_kernel
def follow_number(scales: RecordArray, column: int, value: float, sampled: bool) -> Move:
    """Observes the value if that is due, and returns the move that its weights must make."""
    if not is_due(scales, column, sampled):
        return _STILL
    is_trending = _is_trending(scales, column, value)
    move = _observe(scales, column, value)
    return move if is_trending else _STILL


@inner_kernel
def follow_target(target_scale: RecordArray, target: float) -> Move:
    """A shrinking scale is forgetting an outlier, so the weights learned under it do not grow."""
    move = _observe(target_scale, as_int(0), target)
    return Move(min(move.ratio, 1.0), move.shift)


@inner_kernel
def carry_input(weights: F32, slot: int, move: Move) -> None:
    """Leaves the outputs as they were, now that the slot's input has moved."""
    for output in range(weights.shape[1]):
        weights[slot, output] /= move.ratio
        weights[BIAS, output] -= weights[slot, output] * move.shift


@inner_kernel
def carry_output(weights: F32, move: Move) -> None:
    """Makes a table's one output follow the target's scale."""
    ratio = np.float32(move.ratio)
    for slot in range(len(weights)):
        weights[slot, 0] *= ratio
    weights[BIAS, 0] += move.shift
