"""Turns events into what River's estimators take: numbers on one scale, with no gaps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import F64, I32, I64, Bools, tight_kernel
from rillet.learners.scaling import SPARSE_DENSITY
from rillet.learners.slots import Slots
from rillet.learners.state import Stateful, grown

MAX_INPUTS = 1024
MAX_DEVIATIONS = 20.0
SETTLED_COUNT = 16
"""Values after which a field's spread is trusted enough to clip by."""
MAX_REPEATS = 10
INLINE_ROWS = 16
"""More rows than this can keep a River estimator busy for too long to run on the event loop."""
_CHUNK_ROWS = 128
_GOLDEN_RATIO: float = (1 + 5**0.5) / 2

COUNT, MEAN, SQUARES, AGE = range(4)
Features = dict[int, float]
"""Keyed by integers, whose hashes, unlike those of strings, are the same in every process."""


@tight_kernel
def observe(moments: F64, value: float) -> float:
    """Adds a value to running moments, clipped so that one outlier cannot own them; returns it."""
    if moments[COUNT] >= SETTLED_COUNT and moments[SQUARES] > 0:
        reach = MAX_DEVIATIONS * np.sqrt(moments[SQUARES] / moments[COUNT])
        value = min(max(value, moments[MEAN] - reach), moments[MEAN] + reach)
    moments[COUNT] += 1
    step = value - moments[MEAN]
    moments[MEAN] += step / moments[COUNT]
    moments[SQUARES] += step * (value - moments[MEAN])
    return value


@tight_kernel
def _standard(moments: F64, value: float) -> float:
    """The value counts toward the variance, so a field that has been constant has a scale too."""
    count, mean = moments[COUNT], moments[MEAN]
    if not count:
        return 0.0
    # A field that is mostly absent holds counts: centring would make them look absent.
    centre = 0.0 if count < SPARSE_DENSITY * moments[AGE] else mean
    squares = moments[SQUARES] + count * (mean - centre) ** 2 + (value - centre) ** 2
    return float((value - centre) / np.sqrt(squares / (count + 1))) if squares else 0.0


@tight_kernel
def _fill(
    starts: I64,
    slots: I32,
    values: F64,
    learned_widths: I64,
    scaled: Bools,
    moments: F64,
    vectors: F64,
) -> None:
    """Scales each row by the rows before it. A row that is not learned has a width of 0."""
    for row in range(len(vectors)):
        for at in range(starts[row], starts[row + 1]):
            slot, value = slots[at], values[at]
            vectors[row, slot] = _standard(moments[slot], value) if scaled[slot] else value
            if learned_widths[row] and scaled[slot]:
                observe(moments[slot], value)
        for slot in range(learned_widths[row]):
            moments[slot, AGE] += 1


def dither(count: int) -> float:
    """Spreads counts evenly over [0, 1), without keeping in step with any cycle in the events."""
    return count * _GOLDEN_RATIO % 1


class Example(NamedTuple):
    asked: Features
    """Less the inputs that this event is the first to hold, just as a prediction would be."""
    taught: Features
    repeats: int
    """How often to learn it. Few of River's estimators take weights."""


class Inputs(Stateful):
    """Numbers are standardised and absent ones are 0; each category is an input of 0 or 1."""

    def __init__(self, limit: float = np.inf, scale: bool = True) -> None:
        self._limit, self._scale = limit, scale
        self.slots = Slots(MAX_INPUTS)
        self.moments = np.zeros((0, AGE + 1))
        self.width = 0
        self.weighed_events = 0
        self.mean_weight = 0.0

    def _repeats(self, weight: float) -> int:
        if not weight:
            return 0
        self.weighed_events += 1
        self.mean_weight += (weight - self.mean_weight) / self.weighed_events
        return min(int(weight / self.mean_weight + dither(self.weighed_events)), MAX_REPEATS)

    def examples(self, batch: Batch, weights: F64 | None) -> Iterator[Example]:
        """Without weights, nothing is learned and nothing changes."""
        if weights is None:
            rows = self.slots.translate(batch)
        else:
            rows = self.slots.learn(replace(batch, amounts={"weight": weights}))
            self.moments = grown(self.moments, self.slots.table.size)
        scaled = self.slots.by_slot.is_number & self._scale
        learned_widths = rows.widths * (rows.weights > 0)
        for first in range(0, batch.size, _CHUNK_ROWS):
            widths = learned_widths[first : first + _CHUNK_ROWS]
            vectors = np.zeros((len(widths), len(self.moments)))
            _fill(
                rows.starts[first:], rows.slots, rows.values, widths, scaled, self.moments, vectors
            )
            for row, vector in enumerate(vectors.clip(-self._limit, self._limit).tolist(), first):
                asked = taught = dict(enumerate(vector[: self.width]))
                if rows.widths[row] > self.width:
                    self.width = int(rows.widths[row])
                    taught = dict(enumerate(vector[: self.width]))
                yield Example(asked, taught, self._repeats(float(rows.weights[row])))

    def summary(self) -> dict[str, int | bool]:
        return {"inputs": self.width, "inputs_capped": self.slots.is_full}
