"""A table of weights from sparse inputs to a few outputs, trained by adaptive gradient steps.

The step size of each input follows AdaGrad (Duchi, Hazan and Singer, 2011) with a fading sum, so
that learning never stops. Steps are damped as in implicit SGD (Toulis and Airoldi, 2017), so that
no learning rate and no number of fields overshoots.
"""

from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, I32, Array, Bools, summing_kernel, tight_kernel
from rillet.learners.state import Stateful, grown, roomy

BIAS = 0
"""The slot of the input that is always 1."""
FADE = np.float32(1 - 1 / 2000)
"""What is left of an input's past gradients each time that it is seen."""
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


class Pace(NamedTuple):
    rate: float
    l2: float
    share: float
    """One event's part in its mini-batch."""


@tight_kernel
def add_outputs(weights: F32, inputs: Inputs, count: int, outputs: F32) -> None:
    """Sums in order, so that an input of 0 and an input left out give the same bits."""
    width = weights.shape[1]
    if width == 1:
        total = np.float32(0)
        for at in range(count):
            total += weights[inputs.slots[at], 0] * inputs.values[at]
        outputs[0] += total
        return
    for at in range(count):
        row, value = weights[inputs.slots[at]], inputs.values[at]
        for output in range(width):
            outputs[output] += row[output] * value


@summing_kernel
def size_steps(energies: F32, inputs: Inputs, count: int, energy: float, pace: Pace) -> float:
    """Sets each input's step size, and returns how far a gradient of 1 would move the outputs."""
    added, rate = np.float32(energy * pace.share * pace.share), np.float32(pace.rate)
    for at in range(count):
        slot, value = inputs.slots[at], inputs.values[at]
        inputs.steps[at] = energies[slot] = energies[slot] * FADE + added * value * value
    reach = np.float32(0)
    for at in range(count):
        inputs.steps[at] = rate / np.sqrt(_ONE + inputs.steps[at])
        reach += inputs.steps[at] * inputs.values[at] * inputs.values[at]
    return float(reach)


@summing_kernel
def descend(
    table: Table, inputs: Inputs, count: int, gradient: F32, factor: float, pace: Pace
) -> None:
    """Steps against `factor` times the gradient of the outputs."""
    moved = table.pending if len(table.pending) else table.weights
    width, scale = moved.shape[1], np.float32(factor * pace.share)
    if pace.l2 or len(table.pending):
        _shrink_and_queue(table, inputs, count, pace)
    if width == 1:
        scale *= gradient[0]
        for at in range(count):
            moved[inputs.slots[at], 0] -= scale * inputs.steps[at] * inputs.values[at]
        return
    for at in range(count):
        row, step = moved[inputs.slots[at]], scale * inputs.steps[at] * inputs.values[at]
        for output in range(width):
            row[output] -= step * gradient[output]


@tight_kernel
def _shrink_and_queue(table: Table, inputs: Inputs, count: int, pace: Pace) -> None:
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


@tight_kernel
def finish_batch(table: Table) -> None:
    for at in range(table.queue[0]):
        slot = table.queue[at + 1]
        table.is_queued[slot] = False
        for output in range(table.weights.shape[1]):
            table.weights[slot, output] += table.pending[slot, output]
            table.pending[slot, output] = 0
    table.queue[0] = 0


@tight_kernel
def clear_slot(table: Table, slot: int) -> None:
    table.energies[slot] = 0
    for output in range(table.weights.shape[1]):
        table.weights[slot, output] = 0
        if len(table.pending):
            table.pending[slot, output] = 0


class Layer(Stateful):
    """Numbers take slots from the front and categories from the back, so each can grow alone."""

    def __init__(self, width: int, batched: bool) -> None:
        self.front = 0
        self._batched = batched
        weights = np.zeros((0, width), np.float32)
        self.table = Table(
            weights, np.zeros(0, np.float32), weights, np.zeros(0, bool), np.zeros(1, np.int32)
        )

    def reserve(self, front: int, back: int = 0) -> None:
        old = self.table
        more_front = max(roomy(front) - self.front, 0)
        more = more_front + max(back - (len(old.weights) - self.front), 0)
        if not more:
            return

        def opened(array: Array) -> Array:
            gap = np.zeros((more, *array.shape[1:]), array.dtype)
            return np.concatenate([array[: self.front], gap, array[self.front :]])

        self.table = old._replace(weights=opened(old.weights), energies=opened(old.energies))
        if self._batched:
            self.table = self.table._replace(
                pending=opened(old.pending),
                is_queued=opened(old.is_queued),
                queue=grown(old.queue, len(old.queue) + more),
            )
        self.front += more_front

    def add_class(self) -> None:
        old = self.table
        self.table = old._replace(weights=with_class(old.weights), pending=with_class(old.pending))


def with_class(scores: F32) -> F32:
    """Two classes share one column, the second's lead; more classes have a column each."""
    if scores.shape[1] == 1:
        scores = np.hstack([-scores / 2, scores / 2])
    return grown(scores, 0, scores.shape[1] + 1)
