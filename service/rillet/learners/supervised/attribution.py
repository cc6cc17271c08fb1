"""How much each value in a row moved `auto`'s answer, against what its field usually does.

An input's effect is its value times a slope along it: the mean of the averaged linear layer's and
the averaged network's, which stand in for the experts that have no slopes.
"""

import numpy as np

from rillet.kernels import F32, F64, as_int, inner_kernel
from rillet.learners.common.linalg import dot
from rillet.learners.common.running import scaled
from rillet.learners.supervised.encoding import Examples
from rillet.learners.supervised.network import pass_back
from rillet.learners.supervised.steady import Experts
from rillet.learners.supervised.views import Sizes, View
from rillet.state.records import RecordArray

# Fading sums, for each column and score, over a sample of the events.
COUNT, EFFECT, EFFECT_SQUARED, VALUE, VALUE_SQUARED, PRODUCT = range(6)
SUMS = 6
_FADE = 0.995
_LEAST_SPREAD = 1e-3


@inner_kernel
def attribute(
    experts: Experts, wide: View, deep: View, sizes: Sizes, on: int, direction: F32, effects: F32
) -> None:
    """Sets the effect of each of the row's entries on the scores along `direction`."""
    net = experts.net
    for at in range(len(effects)):
        effects[at] = 0
    for at in range(1, sizes.wide):
        slope = 0.0
        for output in range(len(direction)):
            slope += experts.wide[wide.inputs.slots[at], output] * direction[output]
        effects[wide.entries[at]] += slope / 2 * wide.inputs.values[at]
    pass_back(net.last.weights, net.active, on, direction, net.slopes)
    for at in range(1, sizes.deep):
        slope = dot(net.first.weights[deep.inputs.slots[at]], net.slopes)
        effects[deep.entries[at]] += slope / 2 * deep.inputs.values[at]


@inner_kernel
def _column(rows: Examples, row: int, entry: int) -> int:
    at = rows.numbers.starts[row] + entry
    past = at - rows.numbers.starts[row + 1]
    column = (
        rows.numbers.columns[at]
        if past < 0
        else rows.tokens.columns[rows.tokens.starts[row] + past]
    )
    return as_int(column)


@inner_kernel
def note_effects(
    usual: F32, scales: RecordArray, rows: Examples, row: int, score: int, effects: F32
) -> None:
    first, last = rows.numbers.starts[row], rows.numbers.starts[row + 1]
    for entry in range(len(effects)):
        column, effect, value = _column(rows, row, entry), effects[entry], 0.0
        if first + entry < last:
            value = scaled(scales, column, rows.numbers.values[first + entry])
        sums = usual[column, score]
        sums[COUNT] = sums[COUNT] * _FADE + 1
        sums[EFFECT] = sums[EFFECT] * _FADE + effect
        sums[EFFECT_SQUARED] = sums[EFFECT_SQUARED] * _FADE + effect * effect
        sums[VALUE] = sums[VALUE] * _FADE + value
        sums[VALUE_SQUARED] = sums[VALUE_SQUARED] * _FADE + value * value
        sums[PRODUCT] = sums[PRODUCT] * _FADE + effect * value


@inner_kernel
def usual_effect(usual: F32, rows: Examples, row: int, score: int, entry: int) -> float:
    column = _column(rows, row, entry)
    if column >= len(usual):
        return 0.0
    return usual[column, score, EFFECT] / max(usual[column, score, COUNT], 1.0)  # type: ignore[no-any-return]


def slopes_and_variances(usual: F32) -> tuple[F64, F64]:
    """For each column, the slope of a line fitted to its effects, and their variance."""
    sums = usual.transpose(2, 0, 1).astype(np.float64)
    means = sums / np.maximum(sums[COUNT], 1)
    spread = np.maximum(means[VALUE_SQUARED] - means[VALUE] ** 2, _LEAST_SPREAD)
    slopes = (means[PRODUCT] - means[VALUE] * means[EFFECT]) / spread
    return slopes, np.maximum(means[EFFECT_SQUARED] - means[EFFECT] ** 2, 0).mean(axis=1)
