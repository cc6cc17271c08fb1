"""A network with one hidden layer of rectified units, whose first layer is sparse."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from rillet.events.texts import mix
from rillet.kernels import F32, as_int, inner_kernel
from rillet.learners.supervised.layer import (
    BIAS,
    Inputs,
    LaggedLayer,
    Layer,
    StepSize,
    Table,
    descend,
    faster,
    finish_batch,
    weigh,
)
from rillet.learners.supervised.loss import NEGLIGIBLE, Miss
from rillet.state.stateful import PART, Stateful, Stored, require

HIDDEN = 32
TOLERANCE = 4.0
"""Experts fit the mean of a regression's errors up to so many typical ones."""
_FIRST_PACE = 8.0
_LAST_PACE = 0.8
_FIRST_BIAS = 1.0
_LAST_WEIGHT = 0.2
LayerType = TypeVar("LayerType", bound=Layer)


class Net(NamedTuple):
    first: Table
    last: Table
    active: Inputs
    """The bias and the hidden units that the current row switched on; unit i has slot i + 1."""
    sums: F32
    slopes: F32
    """The gradient of each unit's sum."""


@inner_kernel
def scatter(weights: F32, slot: int, size: float, seed: int) -> None:
    """Gives a slot random weights that depend on the seed and the slot alone."""
    bits = mix(mix(np.uint64(seed)) + np.uint64(slot))
    for at in range(weights.shape[1]):
        bits = mix(bits + np.uint64(1))
        weights[slot, at] = size * (bits / 2.0**63 - 1)


@inner_kernel
def forward(net: Net, inputs: Inputs, count: int, scores: F32) -> int:
    """Sets the scores, and returns the length of `net.active`."""
    sums, active = net.sums, net.active
    weigh(net.first.weights, inputs, count, sums)
    active.slots[0], active.values[0], on = BIAS, 1, as_int(1)
    for at in range(HIDDEN):
        active.slots[on], active.values[on] = at + 1, sums[at]
        on += sums[at] > 0
    weigh(net.last.weights, active, on, scores)
    return on


@inner_kernel(reorders_sums=True)
def pass_back(last: F32, active: Inputs, on: int, gradient: F32, slopes: F32) -> float:
    """Sets the hidden units' gradient, and returns its squared length."""
    for at in range(HIDDEN):
        slopes[at] = 0
    squares = np.float32(0)
    for at in range(1, on):
        slot = active.slots[at]
        total = last[slot, 0] * gradient[0]
        for output in range(1, len(gradient)):
            total += last[slot, output] * gradient[output]
        slopes[slot - 1] = total
        squares += total * total
    return float(squares)


@inner_kernel
def train(
    net: Net, inputs: Inputs, count: int, on: int, gradient: F32, miss: Miss, pace: StepSize
) -> None:
    if miss.size < NEGLIGIBLE:
        return
    gain = pass_back(net.last.weights, net.active, on, gradient, net.slopes) / (
        miss.size * miss.size
    )
    descend(net.last, net.active, on, gradient, miss, faster(pace, _LAST_PACE))
    inner = Miss(miss.size, miss.energy * gain, miss.curvature * gain)
    descend(net.first, inputs, count, net.slopes, inner, faster(pace, _FIRST_PACE))


@inner_kernel
def finish_net_batch(net: Net) -> None:
    finish_batch(net.first)
    finish_batch(net.last)


class Network(Stateful, Generic[LayerType]):
    stored = Stored({"{first,last}": PART})

    def __init__(self, layer: type[LayerType], batched: bool, seed: int) -> None:
        self.first, self.last = layer(HIDDEN, batched), layer(1, batched)
        self.first.reserve(1)
        self.last.reserve(1 + HIDDEN)
        random = np.random.default_rng(seed)
        self.first.table.weights[BIAS] = random.uniform(-_FIRST_BIAS, _FIRST_BIAS, HIDDEN)
        self.last.table.weights[1 : 1 + HIDDEN, 0] = np.resize(
            [_LAST_WEIGHT, -_LAST_WEIGHT], HIDDEN
        )
        self._active = Inputs.room_for(1 + HIDDEN)
        self._sums, self._slopes = np.empty((2, HIDDEN), np.float32)

    def loaded(self) -> None:
        require(self.first.width == HIDDEN < self.last.front, "hidden units")

    def net(self) -> Net:
        return Net(self.first.table, self.last.table, self._active, self._sums, self._slopes)


def lagged_net(network: Network[LaggedLayer], active: Inputs) -> Net:
    """For answers only. It has its own `active` units."""
    first, last = (
        layer.table._replace(weights=layer.lagged) for layer in (network.first, network.last)
    )
    return Net(first, last, active, *np.empty((2, HIDDEN), np.float32))
