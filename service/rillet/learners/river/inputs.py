"""Turns events into what River's estimators take: numbers on one scale, with no gaps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import F64, Bools, as_int, inner_kernel, kernel
from rillet.learners.base import Cost, Extent
from rillet.learners.common.running import SCALE, SCALE_FIELDS, difference, observe, relative_weight
from rillet.learners.common.scaling import ratio
from rillet.learners.common.vectors import Rows, Vectorizer
from rillet.learners.fields import SPARSE_DENSITY
from rillet.state.arrays import grown
from rillet.state.records import RecordArray
from rillet.state.stateful import PART, Count, Records, State, Stateful, Stored, require

MAX_INPUTS = 1024
MAX_DEVIATIONS = 20.0
MAX_REPEATS = 10
INLINE_ROWS = 16
"""More rows than this can keep a River estimator busy for too long to run on the event loop."""
TREE_S, INPUT_S = 4e-5, 2e-6
_CHUNK_ROWS = 128
_GOLDEN_RATIO: float = (1 + 5**0.5) / 2

Features = dict[int, float]
"""Keyed by integers, whose hashes, unlike those of strings, are the same in every process."""


@inner_kernel
def _standard(scale: RecordArray, age: float, value: float) -> float:
    """The value counts toward the variance, so a field that has been constant has a scale too."""
    if not scale.rows:
        return 0.0
    # A field that is mostly absent holds counts: centring would make them look absent.
    centre = 0.0 if scale.rows < SPARSE_DENSITY * age else scale.center
    variance = scale.inverse_scale**-2 if scale.inverse_scale else 0.0
    offset = difference(value, centre)
    squares = scale.rows * (variance + (scale.center - centre) ** 2) + offset**2
    return float(offset / np.sqrt(squares / (scale.rows + 1))) if squares else 0.0


@kernel
def _fill(
    rows: Rows,
    first: int,
    is_scaled: Bools,
    scales: RecordArray,
    ages: F64,
    vectors: F64,
    unscaled: F64,
) -> None:
    """Scales each row by the rows before it, and then observes it if it has weight."""
    for row in range(first, first + len(vectors)):
        for at in range(rows.starts[row], rows.starts[row + 1]):
            slot, value = as_int(rows.slots[at]), rows.values[at]
            scaled = _standard(scales[slot], ages[slot], value) if is_scaled[slot] else value
            vectors[row - first, slot] = scaled
            unscaled[row - first, slot, 0] = value
            unscaled[row - first, slot, 1] = scales[slot].center
            if rows.weights[row] and is_scaled[slot]:
                observe(scales, slot, value)
        for slot in range(rows.widths[row] if rows.weights[row] else 0):
            ages[slot] += 1


def scales_from_moments(moments: F64) -> F64:
    """From rows of a count, a mean and a sum of squared deviations, in the stored order."""
    count, mean, squares = moments.T[:3]
    inverse_scale = np.sqrt(ratio(count, squares))
    return np.stack([mean, inverse_scale, mean, count, count * (squares > 0)], axis=1)


def _use_running_scales(state: State) -> State:
    moments = state["moments"]
    kept = {key: value for key, value in state.items() if key != "moments"}
    return kept | {"scales": scales_from_moments(moments), "ages": moments[:, 3].copy()}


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

    stored = Stored(
        {
            "slots": PART,
            "scales": Records("slots", SCALE_FIELDS),
            "ages": "slots",
            "{width,weighed_events}": Count,
            "mean_weight": float,
        },
        name="inputs",
        upgrades=[_use_running_scales],
    )

    def __init__(self, limit: float = np.inf, scale: bool = True) -> None:
        self._limit, self._scale = limit, scale
        self.slots = Vectorizer(MAX_INPUTS)
        self.scales = np.zeros(0, SCALE)
        self.ages = np.zeros(0)
        """Events learned since each slot was made."""
        self.width = 0
        self.weighed_events = 0
        self.mean_weight = 0.0

    def loaded(self) -> None:
        require(self.width <= len(self.ages) == self.slots.table.size, "inputs")

    def _repeats(self, weight: float) -> int:
        if not weight:
            return 0
        self.weighed_events += 1
        count = self.weighed_events
        share, self.mean_weight = relative_weight(self.mean_weight, weight, float(count))
        return min(int(share + dither(count)), MAX_REPEATS)

    def examples(self, batch: Batch, weights: F64 | None) -> Iterator[Example]:
        """Without weights, nothing is learned and nothing changes."""
        return (example for example, _ in self.explained(batch, weights))

    def explained(self, batch: Batch, weights: F64 | None) -> Iterator[tuple[Example, F64]]:
        """With each example, by slot, the number as it was given and its centre."""
        if weights is None:
            rows = self.slots.translate(batch)
        else:
            rows = self.slots.learn(replace(batch, amounts={"weight": weights}))
            self.scales = grown(self.scales, self.slots.table.size)
            self.ages = grown(self.ages, self.slots.table.size)
        is_scaled = self.slots.by_slot.is_number & self._scale
        for first in range(0, batch.size, _CHUNK_ROWS):
            vectors = np.zeros((min(batch.size - first, _CHUNK_ROWS), len(self.ages)))
            unscaled = np.empty((*vectors.shape, 2))
            _fill(rows, first, is_scaled, self.scales, self.ages, vectors, unscaled)
            for row, vector in enumerate(vectors.clip(-self._limit, self._limit).tolist(), first):
                asked = taught = dict(enumerate(vector[: self.width]))
                if rows.widths[row] > self.width:
                    self.width = int(rows.widths[row])
                    taught = dict(enumerate(vector[: self.width]))
                repeats = self._repeats(float(rows.weights[row]))
                yield Example(asked, taught, repeats), unscaled[row - first]

    def cost(self, extent: Extent, trees: float) -> Cost:
        """For an estimator that works about as much on an event as so many trees do."""
        width = min(max(self.width, extent.columns), MAX_INPUTS)
        return Cost(extent.rows * trees * (TREE_S + INPUT_S * width))

    def summary(self) -> dict[str, int | bool]:
        return {"inputs": self.width, "inputs_capped": self.slots.is_full}
