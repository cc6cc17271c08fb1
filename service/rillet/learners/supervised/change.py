"""Finds a lasting rise in a loss, by Page's cumulative sum test (1954).

The threshold follows the loss's long-run variance, so a stream whose loss often rises and falls
again needs more evidence than a steady one.
"""

import numpy as np

from rillet.kernels import inner_kernel
from rillet.state.records import RecordArray, uniform_record

CHANGE_FIELDS = "mean variance swing swing_variance usual usual_variance excess run"
"""`excess` is the loss beyond the usual over the last `run` events, during which the usual mean
and variance stay as they were. `swing` is the smoothed deviation from the mean."""
CHANGE = uniform_record(np.float64, CHANGE_FIELDS)
_SLACK, _LEAST_SLACK = 0.15, 0.01
"""A rise by less than this share, plus this much, is no change."""
_LOSS_CLIP, _ERROR_CLIP, _LEAST_ERROR = 4.0, 8.0, 0.05
_SURPRISE, _LEAST_EXCESS = 16.0, 40.0
"""In nats. Independent losses raise a false alarm once in about ten million runs."""
_EXCESS_PER_AGE = 0.005
"""The more a model has learned, the more a rise must have cost before it forgets."""
_MEMORY, _SWING_EVENTS, _LEAST_AGE = 0.25, 256, 500


@inner_kernel(inline="llvm")
def lasting_rise(change: RecordArray, loss: float, age: float, is_regression: bool) -> float:
    """Returns how many events ago the rise began, or 0 if there is none."""
    loss = min(loss, _ERROR_CLIP * (change.usual + _LEAST_ERROR) if is_regression else _LOSS_CLIP)
    rate, deviation = 1 / (_MEMORY * age + 1), loss - change["mean"]
    change["mean"] += rate * deviation
    change.variance += rate * (deviation**2 - change.variance)
    change.swing += (deviation - change.swing) / _SWING_EVENTS
    change.swing_variance += rate * (2 * _SWING_EVENTS * change.swing**2 - change.swing_variance)
    slack = _SLACK * change.usual + _LEAST_SLACK
    change.excess = max(change.excess + loss - change.usual - slack, 0.0)
    change.run += 1
    by_chance = max(_SURPRISE * change.usual_variance / (2 * slack), _LEAST_EXCESS)
    has_risen = change.excess > max(by_chance, _EXCESS_PER_AGE * age * (change.usual + slack))
    run = change.run if has_risen and age >= _LEAST_AGE else 0.0
    if has_risen or not change.excess or age < _LEAST_AGE:
        change.usual = change["mean"]
        change.usual_variance = max(change.variance, change.swing_variance)
        change.excess = change.run = 0
    return float(run)
