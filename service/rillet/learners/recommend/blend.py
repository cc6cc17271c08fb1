"""Scores candidates from their signals: a linear part plus one hidden layer.

It starts from weights that trust each signal a little, and learns by AdaGrad on the softmax loss
of the item that the user went on to choose. Arrays hold one column for each candidate.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, inner_kernel
from rillet.learners.common.linalg import dot

SIGNALS = {
    # Of the candidate, with their weights at the start.
    "after_last_item": 0.2,
    "near_latest_items": 0.6,
    "near_history": 0.6,
    "items_in_favour": 0.1,
    "trending": 0.3,
    "lasting_popularity": 0.3,
    "surging": 0.15,
    "catalogue_likeness": 1.5,
    "predicted_rating": 0.2,
    "popularity_unlike_history": 0.0,
    "age_unlike_history": 0.0,
    "age": 0.0,
    # Of the user. They matter only through the hidden layer.
    "time_away": 0.0,
    "history_length": 0.0,
    "no_history": 0.0,
    "constant": 0.0,
}
(
    AFTER_LAST,
    NEAR_LATEST,
    NEAR_HISTORY,
    IN_FAVOUR,
    TREND,
    LASTING_POPULARITY,
    SURGE,
    LIKENESS,
    RATING,
    POPULARITY_GAP,
    AGE_GAP,
    AGE,
    AWAY,
    LENGTH,
    NO_HISTORY,
    CONSTANT,
) = range(len(SIGNALS))
SIGNAL_COUNT = len(SIGNALS)
UNITS = 16
LEARNING_RATE = 0.1
MEMORY = 0.9995
"""Old gradients fade, so that the blend never stops adapting."""
INPUT_SPREAD = 0.2
OUTPUT_START = 0.1
DAMPING = 0.3
WEIGHT, SQUARES = range(2)
"""The last axis of each array of parameters."""


class Blend(NamedTuple):
    direct: F32
    inputs: F32
    outputs: F32

    @staticmethod
    def seeded(seed: int) -> "Blend":
        # Units come in pairs that cancel, so the hidden layer says nothing until it has learned.
        inputs = np.random.default_rng(seed).normal(0, INPUT_SPREAD, (UNITS // 2, SIGNAL_COUNT))
        outputs = np.tile([OUTPUT_START, -OUTPUT_START], UNITS // 2)
        weights = np.array(list(SIGNALS.values())), np.repeat(inputs, 2, axis=0), outputs
        return Blend(*(np.stack([w, np.zeros_like(w)], -1).astype(np.float32) for w in weights))


@inner_kernel(reorders_sums=True)
def _add_scaled(total: F32, factor: np.float32, values: F32) -> None:
    for at in range(len(total)):
        total[at] += factor * values[at]


@inner_kernel(reorders_sums=True)
def score(blend: Blend, signals: F32, hidden: F32, chances: F32) -> None:
    """Fills in each candidate's chance of being chosen; `chances` is as long as they are many."""
    count = len(chances)
    for at in range(count):
        chances[at] = 0
    for signal in range(SIGNAL_COUNT):
        _add_scaled(chances, blend.direct[signal, WEIGHT], signals[signal])
    for unit in range(UNITS):
        values = hidden[unit, :count]
        for at in range(count):
            values[at] = 0
        for signal in range(SIGNAL_COUNT):
            _add_scaled(values, blend.inputs[unit, signal, WEIGHT], signals[signal])
        for at in range(count):
            values[at] = max(values[at], np.float32(0))
        _add_scaled(chances, blend.outputs[unit, WEIGHT], values)
    best, total = np.float32(-np.inf), np.float32(0)
    for at in range(count):
        best = max(best, chances[at])
    for at in range(count):
        chances[at] = math.exp(chances[at] - best)
        total += chances[at]
    for at in range(count):
        chances[at] /= total


@inner_kernel(reorders_sums=True)
def _descend(parameter: F32, gradient: float) -> None:
    parameter[SQUARES] = MEMORY * parameter[SQUARES] + gradient * gradient
    parameter[WEIGHT] -= LEARNING_RATE * gradient / math.sqrt(DAMPING + parameter[SQUARES])


@inner_kernel(reorders_sums=True)
def train(blend: Blend, signals: F32, hidden: F32, chances: F32, chosen: int) -> None:
    """Follows `score`, and spoils `hidden` and `chances`."""
    chances[chosen] -= 1
    for signal in range(SIGNAL_COUNT):
        _descend(blend.direct[signal], dot(chances, signals[signal]))
    for unit in range(UNITS):
        values, output = hidden[unit, : len(chances)], blend.outputs[unit, WEIGHT]
        _descend(blend.outputs[unit], dot(chances, values))
        for at in range(len(chances)):
            values[at] = chances[at] * output if values[at] > 0 else np.float32(0)
        for signal in range(SIGNAL_COUNT):
            _descend(blend.inputs[unit, signal], dot(values, signals[signal]))
