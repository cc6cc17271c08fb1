"""A running centre and scale for each number, unmoved by outliers and by long constant runs."""

import math

from rillet.kernels import F64, inner_kernel, tight_kernel
from rillet.learners.supervised.interval import LARGEST

# Positions in a column's row of statistics.
CENTER, INVERSE_SCALE, LAST, ROWS, CHANGES = range(5)
STATISTICS = 5
CLIP = 6.0
"""Scaled values stay within this."""
_SETTLING_CHANGES = 16
_FALSE_START = 1e-3
"""A step this small against a young scale shows that the scale came from an outlier."""
_YOUNG_ROWS = 500
_LEAST_RATE = 2e-4
SAMPLE_EVERY = 11
"""Settled statistics follow one row in so many; a prime, to fall in step with no season."""


@inner_kernel
def scaled(scales: F64, column: int, value: float) -> float:
    deviation = (value - scales[column, CENTER]) * scales[column, INVERSE_SCALE]
    return min(max(deviation, -CLIP), CLIP)


@inner_kernel
def is_young(scales: F64, column: int) -> bool:
    return scales[column, ROWS] < _YOUNG_ROWS  # type: ignore[no-any-return]


@inner_kernel
def is_due(scales: F64, column: int, sampled: bool) -> bool:
    """Whether the column's statistics follow this row."""
    return sampled or is_young(scales, column)


@inner_kernel
def observe(scales: F64, column: int, value: float) -> None:
    """The scale learns from changes only, so a rare flag's 1 does not look enormous."""
    value = min(max(value, -LARGEST), LARGEST)
    own = scales[column]
    step = abs(value - own[LAST])
    own[LAST] = value
    if own[ROWS] == 0:
        own[CENTER], own[ROWS] = value, 1
        return
    changed = step > 1 / LARGEST
    if changed and own[CHANGES] < _SETTLING_CHANGES and step * own[INVERSE_SCALE] < _FALSE_START:
        if own[CHANGES]:
            own[CENTER] = value
        own[INVERSE_SCALE], own[ROWS], own[CHANGES] = 1 / step, 1, 0
    deviation = scaled(scales, column, value)
    own[ROWS] += 1
    if deviation:
        own[CENTER] += follow_rate(own[ROWS]) * deviation / own[INVERSE_SCALE]
    if changed:
        own[CHANGES] += 1
        growth = math.sqrt(1 + follow_rate(own[CHANGES] + 1) * (deviation * deviation - 1))
        own[INVERSE_SCALE] = min(max(own[INVERSE_SCALE] / growth, 1 / LARGEST), LARGEST)


@inner_kernel
def follow_rate(count: float) -> float:
    """Twice a plain mean's, so that the first values fade."""
    return max(2 / (count + 2), _LEAST_RATE)


@tight_kernel
def unit(scales: F64, column: int) -> float:
    """What 1 on the scale is in the user's units; 0 until a column has varied."""
    inverse = scales[column, INVERSE_SCALE]
    return 1 / inverse if inverse else 0.0
