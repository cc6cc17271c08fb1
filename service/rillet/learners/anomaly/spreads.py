"""The centre and spread of a numeric field, which outliers can move only a little."""

import math

from rillet.kernels import F64, inner_kernel
from rillet.learners.common.running import difference

WEIGHT, CENTRE, DEVIATION, VARIANCE, SCATTER, LATEST, RESOLUTION, MOVES, DWARFED = range(9)
SPREAD_STATISTICS = 9
MIN_HISTORY = 3
"""The weight that a field needs before its values are scored or clipped."""
MAX_SIGMAS = 1e6
CENTRE_CLIP, VARIANCE_CLIP = 2.0, 8.0
DEVIATION_TO_SIGMA = math.sqrt(math.pi / 2)
TAIL_SHARE = 0.3
"""How much the scale follows the tails of a field rather than its bulk."""
FLAG_STEP, RESTING_SHARE = 2.0, 0.35
MIN_SCATTER, SCATTER_RECENCY = 0.04, 3.0
DWARFED_RATIO, DWARFED_PATIENCE, EARLY_MOVES = 1e-3, 10, 6
"""A field starts afresh when, after its first few moves, its changes stay this small beside its
spread: an absurd value came before clipping could begin."""


@inner_kernel
def sigma(field: F64) -> float:
    return math.sqrt(field[VARIANCE])


@inner_kernel
def is_flag(field: F64) -> bool:
    """Whether the field is constant but for the odd step."""
    return not field[VARIANCE] or FLAG_STEP * sigma(field) < field[RESOLUTION] < math.inf


@inner_kernel
def _step_scale(step: float, sigma: float) -> float:
    """A step counts as many sigmas as are equally rare in a normal distribution."""
    return step / math.sqrt(4 * math.log(step / sigma))


@inner_kernel
def scale(field: F64) -> float:
    if field[VARIANCE] and is_flag(field):
        return _step_scale(field[RESOLUTION], sigma(field))
    bulk = DEVIATION_TO_SIGMA * field[DEVIATION]
    return float((1 - TAIL_SHARE) * bulk + TAIL_SHARE * sigma(field))


@inner_kernel
def resting_scale(field: F64) -> float:
    """For a field that mostly rests at one value, the scale of its usual step from it; else 0."""
    share = field[MOVES] / (2 * field[WEIGHT])
    if not (field[VARIANCE] and 0 < share < RESTING_SHARE):
        return 0.0
    return _step_scale(sigma(field) / math.sqrt(share), sigma(field))


@inner_kernel
def change_of_constant(weight: float, change: float, constant: float) -> float:
    """In sigmas: as rare as one event in all so far, and more for a change that is large."""
    size = math.log1p(min(abs(change) / (abs(constant) or 1.0), MAX_SIGMAS))
    return math.sqrt(2 * math.log1p(weight)) + size


@inner_kernel
def inverse_scale(field: F64, value: float) -> float:
    """What turns the field's units into sigmas; 0 while it is too new to be scored."""
    offset = abs(difference(value, field[CENTRE]))
    if field[WEIGHT] < MIN_HISTORY:
        return 0.0
    if field[VARIANCE] > 0:
        return 1 / max(scale(field), offset / MAX_SIGMAS)
    if not offset * offset:
        return 0.0
    return change_of_constant(field[WEIGHT], offset, field[CENTRE]) / offset


@inner_kernel
def sharpness(field: F64) -> float:
    """More than 1 for a field whose values keep close to its modes, so that their gaps show."""
    if is_flag(field):
        return 1.0
    return math.sqrt(scale(field) / max(field[SCATTER], MIN_SCATTER * scale(field)))


@inner_kernel
def learn_scatter(field: F64, from_mode: float, weight: float) -> None:
    rate = min(SCATTER_RECENCY * weight / field[WEIGHT], 1.0)
    field[SCATTER] += rate * (min(abs(from_mode), CENTRE_CLIP * scale(field)) - field[SCATTER])


@inner_kernel
def learn_spread(field: F64, value: float, weight: float, decay: float) -> bool:
    """Tells whether the field started afresh with this value."""
    spread = sigma(field)
    change = abs(difference(value, field[LATEST]))
    if change:
        is_dwarfed = change < DWARFED_RATIO * spread and field[MOVES] <= EARLY_MOVES
        field[DWARFED] = field[DWARFED] + 1 if is_dwarfed else 0
        field[MOVES] += not is_dwarfed
        field[RESOLUTION] = min(field[RESOLUTION], change)
    field[LATEST] = value
    if not field[WEIGHT] or field[DWARFED] > DWARFED_PATIENCE:
        field[WEIGHT], field[CENTRE], field[RESOLUTION] = weight, value, math.inf
        field[DEVIATION] = field[VARIANCE] = field[SCATTER] = field[DWARFED] = 0.0
        return True
    offset = difference(value, field[CENTRE])
    near = far = abs(offset)
    if spread and field[WEIGHT] > MIN_HISTORY:
        # Never below one step of the field, or the spread of a rare flag would shrink to nothing.
        near = min(near, max(CENTRE_CLIP * scale(field), field[RESOLUTION]))
        far = min(far, max(VARIANCE_CLIP * spread, field[RESOLUTION]))
    field[WEIGHT], field[MOVES] = field[WEIGHT] * decay + weight, field[MOVES] * decay
    rate = weight / field[WEIGHT]
    field[CENTRE] += rate * math.copysign(near, offset)
    field[DEVIATION] += rate * (near - field[DEVIATION])
    field[VARIANCE] += rate * (far * far - field[VARIANCE])
    return False
