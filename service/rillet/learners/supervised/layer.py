"""A table of weights from sparse inputs to a few outputs, trained by adaptive gradient steps.

The step size of each input follows AdaGrad (Duchi, Hazan and Singer, 2011) with a fading sum, so
that learning never stops. Steps are damped as in implicit SGD (Toulis and Airoldi, 2017), so that
no learning rate and no number of fields overshoots.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, I32, I64, Array, Bools, inner_kernel
from rillet.learners.supervised.loss import Miss
from rillet.state.arrays import grown, roomy
from rillet.state.stateful import Count, Stateful, Stored, require, within

BIAS = 0
"""The slot of the input that is always 1."""
FADE = np.float32(1 - 1 / 1000)
"""What is left of an input's past gradients each time that it is seen."""
_UNFADED = np.float32(100)
"""With a rare class, a thousand events hold too little evidence for any to be forgotten."""
_LEFT_AFTER_DRIFT = np.float32(0.02)
_LEVELLING_EVENTS, _LEVELLING_RATE = 2000, 10.0
_ONE = np.float32(1)


class Inputs(NamedTuple):
    """Scratch space for one row. Slots count from a table's front, or if negative its back."""

    slots: I32
    values: F32
    steps: F32

    @staticmethod
    def room_for(count: int) -> "Inputs":
        return Inputs(
            np.empty(count, np.int32), np.empty(count, np.float32), np.empty(count, np.float32)
        )


class Table(NamedTuple):
    weights: F32
    energies: F32
    """Each slot's fading sum of squared gradients."""
    pending: F32
    """The moves of an unfinished mini-batch. This and the rest are empty without mini-batches."""
    is_queued: Bools
    queue: I32
    """The number of slots with pending moves, then those slots."""


class StepSize(NamedTuple):
    rate: float
    l2: float
    share: float
    """One event's part in its mini-batch."""
    weight: float


@inner_kernel
def faster(pace: StepSize, factor: float) -> StepSize:
    return StepSize(pace.rate * factor, pace.l2, pace.share, pace.weight)


@inner_kernel
def weigh(weights: F32, inputs: Inputs, count: int, outputs: F32) -> None:
    """Sets the outputs. Sums in order, so that an input of 0 and none give the same bits."""
    width = weights.shape[1]
    if width == 1:
        total = np.float32(0)
        for at in range(count):
            total += weights[inputs.slots[at], 0] * inputs.values[at]
        outputs[0] = total
        return
    slots, values = inputs.slots, inputs.values
    for output in range(width):
        outputs[output] = 0
    in_fours = count - count % 4  # Four inputs a pass spare three loads and stores of the outputs.
    for at in range(0, in_fours, 4):
        a, b = weights[slots[at]], weights[slots[at + 1]]
        c, d = weights[slots[at + 2]], weights[slots[at + 3]]
        p, q, r, s = values[at], values[at + 1], values[at + 2], values[at + 3]
        for k in range(width):
            outputs[k] = outputs[k] + a[k] * p + b[k] * q + c[k] * r + d[k] * s
    for at in range(in_fours, count):
        row, value = weights[inputs.slots[at]], inputs.values[at]
        for output in range(width):
            outputs[output] += row[output] * value


@inner_kernel(reorders_sums=True)
def _size_steps(energies: F32, inputs: Inputs, count: int, energy: float, rate: float) -> float:
    """Sets each input's step size, and returns how far a gradient of 1 would move the outputs."""
    slots, values, steps = inputs
    for at in range(count):
        past = energies[slots[at]]
        kept = max(past * FADE, min(past, _UNFADED))
        energies[slots[at]] = steps[at] = kept + np.float32(energy) * values[at] * values[at]
    reach = np.float32(0)
    for at in range(count):
        steps[at] = np.float32(rate) / np.sqrt(_ONE + steps[at])
        reach += steps[at] * values[at] * values[at]
    return float(reach)


@inner_kernel(reorders_sums=True)
def _move(weights: F32, inputs: Inputs, count: int, gradient: F32, factor: float) -> None:
    slots, values, steps = inputs
    if len(gradient) == 1:
        scale, flat = np.float32(factor * gradient[0]), weights[:, 0]
        for at in range(count):
            flat[slots[at]] -= scale * steps[at] * values[at]
        return
    for at in range(count):
        row, step = weights[slots[at]], np.float32(factor) * steps[at] * values[at]
        for output in range(len(gradient)):
            row[output] -= step * gradient[output]


@inner_kernel(inline="llvm")
def descend(
    table: Table, inputs: Inputs, count: int, gradient: F32, miss: Miss, pace: StepSize
) -> None:
    """Takes one event's step against the gradient of the outputs."""
    energy = pace.weight * miss.energy * pace.share * pace.share
    reach = _size_steps(table.energies, inputs, count, energy, pace.rate)
    factor = pace.share * pace.weight / (1 + pace.weight * miss.curvature * reach)
    if pace.l2 or len(table.pending):
        _shrink_and_queue(table, inputs, count, pace)
    _move(table.pending if len(table.pending) else table.weights, inputs, count, gradient, factor)


@inner_kernel
def level(
    table: Table, inputs: Inputs, gradient: F32, miss: Miss, pace: StepSize, events: int
) -> None:
    """A further step for the bias of a young model of two classes, while one of them is rare.

    Otherwise fields that are constant for now, as the weekday is, would learn the base rate.
    """
    if events < _LEVELLING_EVENTS and len(gradient) == 1:
        rarity = 1 - _LEVELLING_RATE * table.energies[BIAS] / events
        if rarity > 0:
            descend(table, inputs, 1, gradient, miss, faster(pace, rarity * _LEVELLING_RATE))


@inner_kernel
def _shrink_and_queue(table: Table, inputs: Inputs, count: int, pace: StepSize) -> None:
    moved = table.pending if len(table.pending) else table.weights
    for at in range(count):
        slot = inputs.slots[at]
        if slot != BIAS:
            shrink = min(inputs.steps[at] * pace.l2, 1.0) * pace.share
            for output in range(moved.shape[1]):
                moved[slot, output] -= shrink * table.weights[slot, output]
        if len(table.pending) and not table.is_queued[slot]:
            table.is_queued[slot] = True
            table.queue[0] += 1
            table.queue[table.queue[0]] = slot


@inner_kernel
def finish_batch(table: Table) -> None:
    for at in range(table.queue[0]):
        slot = table.queue[at + 1]
        table.is_queued[slot] = False
        for output in range(table.weights.shape[1]):
            table.weights[slot, output] += table.pending[slot, output]
            table.pending[slot, output] = 0
    table.queue[0] = 0


@inner_kernel
def quicken(energies: F32) -> None:
    """Lengthens the next steps, for when the past has stopped being a guide."""
    for slot in range(len(energies)):
        energies[slot] *= _LEFT_AFTER_DRIFT


@inner_kernel
def clear_slot(table: Table, slot: int) -> None:
    table.energies[slot] = 0
    for output in range(table.weights.shape[1]):
        table.weights[slot, output] = 0
        if len(table.pending):
            table.pending[slot, output] = 0


class Layer(Stateful):
    """Numbers take slots from the front and categories from the back, so each can grow alone."""

    stored = Stored(
        {
            "front": Count,
            "table.weights": "slots outputs",
            "table.energies": "slots",
            "table.pending": "batched outputs",
            "table.is_queued": "batched",
            "table.queue": "*",
        }
    )

    def __init__(self, width: int, batched: bool) -> None:
        self.front = 0
        self._batched = batched
        weights = np.zeros((0, width), np.float32)
        self.table = Table(
            weights, np.zeros(0, np.float32), weights, np.zeros(0, bool), np.zeros(1, np.int32)
        )

    def loaded(self) -> None:
        slots, queue = len(self.table.weights), self.table.queue
        batched = slots if self._batched else 0
        require(len(self.table.pending) == len(queue) - 1 == batched, "batch_size and weights")
        is_queued = 0 <= queue[0] <= batched and within(queue[1:], -slots, slots)
        require(is_queued and self.front <= slots and self.width, "weights")

    @property
    def width(self) -> int:
        return int(self.table.weights.shape[1])

    def reserve(self, front: int, back: int = 0) -> None:
        old = self.table
        more_front = max(roomy(front) - self.front, 0)
        more = more_front + max(back - (len(old.weights) - self.front), 0)
        if not more:
            return
        opened = partial(_opened, at=self.front, more=more)
        self.table = old._replace(weights=opened(old.weights), energies=opened(old.energies))
        if self._batched:
            self.table = self.table._replace(
                pending=opened(old.pending),
                is_queued=opened(old.is_queued),
                queue=grown(old.queue, len(old.queue) + more),
            )
        self.front += more_front

    def clear(self, slots: I64) -> None:
        self.table.weights[slots] = self.table.energies[slots] = 0
        if self._batched:
            self.table.pending[slots] = 0

    def add_class(self) -> None:
        old = self.table
        self.table = old._replace(weights=with_class(old.weights), pending=with_class(old.pending))


class LaggedLayer(Layer):
    """Also has weights that stand still, and now and then move toward the others."""

    stored = Stored(
        {"lagged": "slots outputs"},
        name="lagged",
        upgrades=[lambda state: state | {"lagged": state["table.weights"].copy()}],
    )

    def __init__(self, width: int, batched: bool) -> None:
        super().__init__(width, batched)
        self.lagged = self.table.weights.copy()

    def reserve(self, front: int, back: int = 0) -> None:
        old_front = self.front
        super().reserve(front, back)
        if more := len(self.table.weights) - len(self.lagged):
            self.lagged = _opened(self.lagged, old_front, more)

    def add_class(self) -> None:
        super().add_class()
        self.lagged = with_class(self.lagged)

    def clear(self, slots: I64) -> None:
        super().clear(slots)
        self.lagged[slots] = 0

    def follow(self, rate: float) -> None:
        self.lagged += np.float32(rate) * (self.table.weights - self.lagged)


class AveragedLayer(LaggedLayer):
    """Also has the average of what its lagged weights have been."""

    stored = Stored({"averaged": "slots outputs"})

    def __init__(self, width: int, batched: bool) -> None:
        super().__init__(width, batched)
        self.averaged = self.lagged.copy()

    def reserve(self, front: int, back: int = 0) -> None:
        old_front = self.front
        super().reserve(front, back)
        if more := len(self.lagged) - len(self.averaged):
            self.averaged = _opened(self.averaged, old_front, more)

    def add_class(self) -> None:
        super().add_class()
        self.averaged = with_class(self.averaged)

    def clear(self, slots: I64) -> None:
        super().clear(slots)
        self.averaged[slots] = 0

    def follow(self, rate: float) -> None:
        super().follow(1.0)
        self.averaged += np.float32(rate) * (self.lagged - self.averaged)


def _opened(array: Array, at: int, more: int) -> Array:
    gap = np.zeros((more, *array.shape[1:]), array.dtype)
    return np.concatenate([array[:at], gap, array[at:]])


def with_class(scores: Array) -> Array:
    """Two classes share one column, the second's lead; more classes have a column each."""
    if scores.shape[1] == 1:
        scores = np.hstack([-scores / 2, scores / 2])
    return grown(scores, 0, scores.shape[1] + 1)
