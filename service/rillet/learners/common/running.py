"""Statistics that follow a stream one value at a time, and that outliers barely move.

The scaler is an exponentially weighted mean and variance of winsorised values (Huber, 1964). The
quantile tracker is stochastic approximation (Robbins and Monro, 1951) in multiplicative steps.

    >>> scales = np.zeros(1, SCALE)
    >>> for value in [10, 12, 8, 11, 9] * 200 + [1e9]:
    ...     observe(scales, 0, float(value))
    >>> round(scales["center"].item()), round(unit(scales, 0), 1)
    (10, 1.5)
"""

import math

import numpy as np

from rillet.kernels import inner_kernel, kernel
from rillet.state.records import RecordArray, uniform_record

SCALE_FIELDS = "center inverse_scale last rows changes"
SCALE = uniform_record(np.float64, SCALE_FIELDS)
"""Of one number. `inverse_scale` is 0 until it has varied."""
KNOWN_SCALE = -1.0
"""As `changes`, marks a scale that is given and never learned."""
CLIP = 6.0
"""Scaled values stay within this."""
MAX_MAGNITUDE = 1e150
"""Values are held within this, so that their squares and sums stay finite."""
NOISE = 16 * float(np.finfo(np.float64).eps)
"""Numbers that differ by under this share of their size differ only by rounding."""
SAMPLE_EVERY = 11
"""Settled statistics follow one row in so many; a prime, to fall in step with no season."""
_SETTLING_CHANGES = 16
_FALSE_START = 1e-3
"""A step this small against a young scale shows that the scale came from an outlier."""
_YOUNG_ROWS = 500
_LEAST_RATE = 2e-4
_WEIGHT_WINDOW, _WEIGHT_CLIP = 10_000, 100.0


@inner_kernel(inline="llvm")
def difference(value: float, reference: float) -> float:
    """0 where it is only a rounding error, as between 0.1 + 0.2 and 0.3."""
    gap = value - reference
    return gap if abs(gap) > NOISE * abs(reference) else 0.0


@inner_kernel
def scaled(scales: RecordArray, column: int, value: float) -> float:
    deviation: float = (value - scales[column].center) * scales[column].inverse_scale
    return min(max(deviation, -CLIP), CLIP)


@inner_kernel
def is_young(scales: RecordArray, column: int) -> bool:
    return bool(scales[column].rows < _YOUNG_ROWS)


@inner_kernel
def is_due(scales: RecordArray, column: int, sampled: bool) -> bool:
    """Whether the column's statistics follow this row."""
    return sampled or is_young(scales, column)


@inner_kernel
def observe(scales: RecordArray, column: int, value: float) -> None:
    """The scale learns from changes only, so a rare flag's 1 does not look enormous."""
    value = min(max(value, -MAX_MAGNITUDE), MAX_MAGNITUDE)
    own = scales[column]
    step = abs(difference(value, own.last))
    own.last = value
    if own.changes == KNOWN_SCALE:
        own.rows += 1
        return
    if own.rows == 0:
        own.center, own.rows = value, 1
        return
    changed = step > 1 / MAX_MAGNITUDE
    if changed and own.changes < _SETTLING_CHANGES and step * own.inverse_scale < _FALSE_START:
        if own.changes:
            own.center = value
        own.inverse_scale, own.rows, own.changes = 1 / step, 1, 0
    deviation = scaled(scales, column, value)
    own.rows += 1
    if deviation:
        own.center += follow_rate(own.rows) * deviation / own.inverse_scale
    if changed:
        own.changes += 1
        growth = math.sqrt(1 + follow_rate(own.changes + 1) * (deviation * deviation - 1))
        own.inverse_scale = min(max(own.inverse_scale / growth, 1 / MAX_MAGNITUDE), MAX_MAGNITUDE)


@inner_kernel
def follow_rate(count: float) -> float:
    """Twice a plain mean's, so that the first values fade."""
    return max(2 / (count + 2), _LEAST_RATE)


@kernel
def unit(scales: RecordArray, column: int) -> float:
    """What 1 on the scale is in the user's units; 0 until a column has varied."""
    inverse: float = scales[column].inverse_scale
    return 1 / inverse if inverse else 0.0


@inner_kernel
def tracked_quantile(quantile: float, is_beyond: bool, share: float, step: float) -> float:
    """A positive quantile after one more value. It comes to rest where `share` lie beyond it."""
    return quantile * (1 + step * (is_beyond - share))


@kernel
def relative_weight(mean: float, weight: float, count: float) -> tuple[float, float]:
    """The count-th event's weight against the mean, and the new mean, which no one event owns."""
    if mean == 0 or (count <= _SETTLING_CHANGES and weight * _WEIGHT_CLIP < mean):
        return 1.0, weight
    window = min(count, _WEIGHT_WINDOW)
    mean += (min(weight, _WEIGHT_CLIP * mean) - mean) / window
    return min(weight / mean, window), mean
