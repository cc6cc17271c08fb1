"""The centre and spread of a numeric field, which outliers can move only a little."""

import math

from rillet.kernels import F64, tight_kernel

WEIGHT, CENTRE, DEVIATION, VARIANCE, LATEST, RESOLUTION, DWARFED = range(7)
SPREAD_STATISTICS = 7
MIN_HISTORY = 3
"""The weight that a field needs before its values are scored or clipped."""
MAX_SIGMAS = 1e6
CENTRE_CLIP, VARIANCE_CLIP = 2.0, 8.0
DEVIATION_TO_SIGMA = math.sqrt(math.pi / 2)
TAIL_SHARE = 0.3
"""How much the scale follows the tails of a field rather than its bulk."""
DWARFED_RATIO, DWARFED_PATIENCE = 1e-6, 10
"""A field starts afresh when its changes stay this small beside its spread: an absurd value
came before clipping could begin."""


@tight_kernel
def sigma(field: F64) -> float:
    return math.sqrt(field[VARIANCE])


@tight_kernel
def scale(field: F64) -> float:
    bulk = DEVIATION_TO_SIGMA * field[DEVIATION]
    return float((1 - TAIL_SHARE) * bulk + TAIL_SHARE * sigma(field))


@tight_kernel
def inverse_scale(field: F64, value: float) -> float:
    """What turns the field's units into sigmas; 0 while it is too new to be scored."""
    offset = abs(value - field[CENTRE])
    if field[WEIGHT] < MIN_HISTORY:
        return 0.0
    if field[VARIANCE] > 0:
        return 1 / max(scale(field), offset / MAX_SIGMAS)
    # A change in a constant is the stranger, the longer it has been constant.
    return float(min(field[WEIGHT], MAX_SIGMAS) / offset) if offset * offset else 0.0


@tight_kernel
def learn_spread(field: F64, value: float, weight: float, decay: float) -> bool:
    """Tells whether the field started afresh with this value."""
    spread = sigma(field)
    change = abs(value - field[LATEST])
    if change:
        field[DWARFED] = field[DWARFED] + 1 if change < DWARFED_RATIO * spread else 0
        field[RESOLUTION] = min(field[RESOLUTION], change)
    field[LATEST] = value
    if not field[WEIGHT] or field[DWARFED] > DWARFED_PATIENCE:
        field[WEIGHT], field[CENTRE], field[RESOLUTION] = weight, value, math.inf
        field[DEVIATION] = field[VARIANCE] = field[DWARFED] = 0.0
        return True
    offset = value - field[CENTRE]
    near = far = abs(offset)
    if spread and field[WEIGHT] > MIN_HISTORY:
        # Never below one step of the field, or the spread of a rare flag would shrink to nothing.
        near = min(near, max(CENTRE_CLIP * scale(field), field[RESOLUTION]))
        far = min(far, max(VARIANCE_CLIP * spread, field[RESOLUTION]))
    field[WEIGHT] = field[WEIGHT] * decay + weight
    rate = weight / field[WEIGHT]
    field[CENTRE] += rate * math.copysign(near, offset)
    field[DEVIATION] += rate * (near - field[DEVIATION])
    field[VARIANCE] += rate * (far * far - field[VARIANCE])
    return False
