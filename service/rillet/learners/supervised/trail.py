"""What the latest events left behind: their labels, overall and by category, and their numbers."""

from typing import NamedTuple

import numpy as np

from rillet.events.batch import Sparse
from rillet.kernels import F32, F64, Bools, as_int, inner_kernel
from rillet.learners.common.ids import NONE
from rillet.learners.common.running import MAX_MAGNITUDE, difference
from rillet.learners.supervised.encoding import Vocabulary, category_slot
from rillet.learners.supervised.interval import followed_size
from rillet.learners.supervised.layer import Inputs
from rillet.learners.supervised.views import Sizes
from rillet.state.arrays import grown

# Rows of Trail.labels. A residual is what the plain answer lacked.
LAST_TARGET, EARLIER_TARGET, FAST_TARGET, SLOW_TARGET = range(4)
LAST_RESIDUAL, FAST_RESIDUAL, SLOW_RESIDUAL = range(4, 7)
LABEL_FACTS = 7
# Positions in a row of Trail.columns.
LAST_VALUE, RECENT_MEAN, TYPICAL_STEP, TYPICAL_GAP, STEPS, KEY_MERIT = range(6)
# Positions in a row of Trail.keys.
OWN_TARGET, OWN_RESIDUAL = range(2)

_FAST, _SLOW = 0.25, 0.03
_STEP_RATE = 0.01
_MERIT_RATE, _CLEAR_MERIT = 0.003, 0.02
_GAP_CLIP = 20.0
_NEW_LEVEL, _DOUBTFUL_JUMP = 100.0, 1000.0


class Trail(NamedTuple):
    labels: F64
    columns: F64
    keys: F64
    """A row for each category; NaN until one of its labels has been noted."""
    doubted: Bools
    """Whether the last target was left out for being far from the one before it."""

    @staticmethod
    def empty() -> "Trail":
        labels, columns = np.zeros((LABEL_FACTS, 1)), np.zeros((0, KEY_MERIT + 1))
        return Trail(labels, columns, np.zeros((0, 2)), np.zeros(1, bool))

    def with_room(self, columns: int, categories: int) -> "Trail":
        keys = grown(self.keys, categories, fill=np.nan)
        return self._replace(columns=grown(self.columns, columns), keys=keys)


@inner_kernel
def best_key(trail: Trail, known: Vocabulary, wide: Inputs, sizes: Sizes) -> int:
    """The row's category from the field whose own last labels have told the most, or NONE."""
    best, merit = as_int(NONE), 0.0
    for at in range(sizes.first_category, sizes.wide):
        found = category_slot(as_int(wide.slots[at]))
        own_merit = trail.columns[known.columns[found], KEY_MERIT]
        if own_merit > merit and not np.isnan(trail.keys[found, OWN_TARGET]):
            best, merit = found, own_merit
    return best


@inner_kernel
def is_telling(trail: Trail, known: Vocabulary, key: int) -> bool:
    return key != NONE and trail.columns[known.columns[key], KEY_MERIT] > _CLEAR_MERIT


@inner_kernel
def spelled(target: float, output: int, width: int) -> float:
    """A class as one of `width` scores."""
    return 2 * target - 1 if width == 1 else 1.0 * (output == target)


@inner_kernel
def note_numbers(columns: F64, numbers: Sparse, row: int) -> None:
    for at in range(numbers.starts[row], numbers.starts[row + 1]):
        own, number = (
            columns[numbers.columns[at]],
            min(max(numbers.values[at], -MAX_MAGNITUDE), MAX_MAGNITUDE),
        )
        if not own[STEPS]:
            own[LAST_VALUE] = own[RECENT_MEAN] = number
        own[STEPS] += 1
        step, gap = abs(difference(number, own[LAST_VALUE])), number - own[RECENT_MEAN]
        if step:
            rate = max(1 / own[STEPS], _STEP_RATE)
            own[TYPICAL_STEP] = followed_size(own[TYPICAL_STEP], step, rate)
            own[TYPICAL_GAP] = followed_size(own[TYPICAL_GAP], abs(gap), rate)
        limit = _GAP_CLIP * own[TYPICAL_GAP]
        own[RECENT_MEAN] += _SLOW * min(max(gap, -limit), limit)
        own[LAST_VALUE] = number


@inner_kernel
def is_credible(trail: Trail, target: float, inverse_scale: float) -> bool:
    """A regression's target that jumps enormously is believed only when the next one does too."""
    jump = abs(target - trail.labels[LAST_TARGET, 0]) * inverse_scale
    trail.doubted[0] = jump > _DOUBTFUL_JUMP and not trail.doubted[0]
    if (jump > _NEW_LEVEL and not trail.doubted[0]) or not inverse_scale:
        for fact in range(LAST_RESIDUAL):
            trail.labels[fact, 0] = target
    return not trail.doubted[0]


@inner_kernel
def note_label(labels: F64, target: float, is_regression: bool, residuals: F32) -> None:
    for at in range(len(residuals)):
        value = target if is_regression else spelled(target, at, len(residuals))
        labels[EARLIER_TARGET, at] = labels[LAST_TARGET, at]
        labels[LAST_TARGET, at], labels[LAST_RESIDUAL, at] = value, residuals[at]
        labels[FAST_TARGET, at] += _FAST * (value - labels[FAST_TARGET, at])
        labels[SLOW_TARGET, at] += _SLOW * (value - labels[SLOW_TARGET, at])
        labels[FAST_RESIDUAL, at] += _FAST * (residuals[at] - labels[FAST_RESIDUAL, at])
        labels[SLOW_RESIDUAL, at] += _SLOW * (residuals[at] - labels[SLOW_RESIDUAL, at])


@inner_kernel
def note_keys(
    trail: Trail,
    known: Vocabulary,
    wide: Inputs,
    sizes: Sizes,
    target: float,
    is_regression: bool,
    residuals: F32,
) -> None:
    """A field's merit is how well its categories' last residuals agree with their next ones."""
    single = len(residuals) == 1
    for at in range(sizes.first_category, sizes.wide):
        found = category_slot(as_int(wide.slots[at]))
        own = trail.keys[found]
        if not np.isnan(own[OWN_TARGET]):
            agreement = own[OWN_RESIDUAL] * residuals[0 if single else int(own[OWN_TARGET])]
            if is_regression:
                agreement = np.sign(agreement)
            column = trail.columns[known.columns[found]]
            column[KEY_MERIT] += _MERIT_RATE * (agreement - column[KEY_MERIT])
        own[OWN_TARGET], own[OWN_RESIDUAL] = target, residuals[0 if single else int(target)]
