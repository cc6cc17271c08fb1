"""Scores candidates from their signals: a linear part plus one hidden layer.

There is one set of weights for the next click of a visit, and one for the user's next visit. Each
starts by trusting every signal a little, and learns on the softmax loss of the item that the user
went on to choose: the hidden layer by AdaGrad (Duchi, Hazan and Singer, 2011), and the linear part,
whose signals are strongly correlated, by the online Newton step (Hazan, Agarwal and Kale, 2007).
Arrays hold one column for each candidate.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, F64, inner_kernel
from rillet.learners.common.linalg import dot

NEXT_CLICK, NEXT_VISIT = range(2)
SIGNALS = {
    # With their weights at the start, for the next click and the next visit.
    "after_last_item": (0.2, 0.0),
    "near_latest_items": (0.6, 0.1),
    "near_history": (0.6, 0.2),
    "items_in_favour": (0.1, 0.1),
    "trending": (0.3, 0.6),
    "lasting_popularity": (0.3, 0.0),
    "surging": (0.15, 0.05),
    "catalogue_likeness": (1.5, 1.0),
    "predicted_rating": (0.2, 0.2),
    "popularity_unlike_history": (0.0, 0.0),
    "age_unlike_history": (0.0, 0.0),
    "age": (0.0, 0.0),
    # Of the user. They matter only through the hidden layer.
    "time_away": (0.0, 0.0),
    "history_length": (0.0, 0.0),
    "no_history": (0.0, 0.0),
    "constant": (0.0, 0.0),
    "near_whole_history": (0.0, 1.2),
    "popular_today": (0.0, 0.1),
    "popular_this_season": (0.0, 0.3),
    "rising": (0.0, 0.1),
    "in_season": (0.0, 0.1),
    # Of an item that the user has had, and otherwise 0.
    "had_before": (0.0, 0.5),
    "visits_with_it": (0.5, 1.0),
    "visits_in_all": (0.0, -0.2),
    "items_since": (0.0, -0.1),
    "days_since": (0.0, 0.0),
    "interest_shown": (0.0, 0.3),
    "not_yet_due": (-1.0, -1.0),
    "due_now": (1.0, 1.0),
    "overdue": (-0.2, -0.2),
    "others_repeat_it": (0.5, 1.0),
    "user_repeats": (0.5, 1.0),
    "repeatable": (1.0, 1.5),
    "withdrawn": (-3.0, -3.0),
    "in_this_visit": (0.0, 0.0),
    "rising_again": (0.0, 0.0),
    "usual_interval": (0.0, 0.0),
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
    NEAR_WHOLE_HISTORY,
    POPULAR_TODAY,
    POPULAR_THIS_SEASON,
    RISING,
    IN_SEASON,
    HAD_BEFORE,
    VISITS_WITH_IT,
    VISITS_IN_ALL,
    ITEMS_SINCE,
    DAYS_SINCE,
    INTEREST_SHOWN,
    NOT_YET_DUE,
    DUE_NOW,
    OVERDUE,
    OTHERS_REPEAT_IT,
    USER_REPEATS,
    REPEATABLE,
    WITHDRAWN,
    IN_THIS_VISIT,
    RISING_AGAIN,
    USUAL_INTERVAL,
) = range(len(SIGNALS))
SIGNAL_COUNT = len(SIGNALS)
PRIORS = np.array([*SIGNALS.values()], np.float32).T
UNITS = 16
LEARNING_RATES = (0.1, 0.03)
MEMORY = 0.9995
"""Old gradients fade, so that the hidden layer never stops adapting."""
VARIANCE, DRIFT = 0.1, 1e-5
"""Of a linear weight at the start, and the share of that which it regains with each step."""
INPUT_SPREAD = 0.2
OUTPUT_START = 0.1
DAMPING = 0.3
WEIGHT, SQUARES = range(2)
"""The last axis of the hidden layer's parameters."""


class Blend(NamedTuple):
    """The first axis of each is NEXT_CLICK or NEXT_VISIT."""

    direct: F32
    covariance: F64
    inputs: F32
    outputs: F32

    @staticmethod
    def seeded(seed: int) -> "Blend":
        # Units come in pairs that cancel, so the hidden layer says nothing until it has learned.
        inputs = np.random.default_rng(seed).normal(0, INPUT_SPREAD, (2, UNITS // 2, SIGNAL_COUNT))
        outputs = np.tile([OUTPUT_START, -OUTPUT_START], (2, UNITS // 2))
        hidden = (np.stack([w, 0 * w], -1) for w in (np.repeat(inputs, 2, axis=1), outputs))
        covariance = np.tile(VARIANCE * np.eye(SIGNAL_COUNT), (2, 1, 1))
        return Blend(PRIORS.copy(), covariance, *(w.astype(np.float32) for w in hidden))


@inner_kernel(reorders_sums=True)
def _add_scaled(total: F32, factor: np.float32, values: F32) -> None:
    for at in range(len(total)):
        total[at] += factor * values[at]


@inner_kernel(reorders_sums=True)
def score(blend: Blend, case: int, signals: F32, hidden: F32, chances: F32) -> None:
    """Fills in each candidate's chance of being chosen; `chances` is as long as they are many.

    Signals past the end of `signals` are 0.
    """
    count = len(chances)
    for at in range(count):
        chances[at] = 0
    for signal in range(len(signals)):
        _add_scaled(chances, blend.direct[case, signal], signals[signal])
    for unit in range(UNITS):
        values = hidden[unit, :count]
        for at in range(count):
            values[at] = 0
        for signal in range(len(signals)):
            _add_scaled(values, blend.inputs[case, unit, signal, WEIGHT], signals[signal])
        for at in range(count):
            values[at] = max(values[at], np.float32(0))
        _add_scaled(chances, blend.outputs[case, unit, WEIGHT], values)
    best, total = np.float32(-np.inf), np.float32(0)
    for at in range(count):
        best = max(best, chances[at])
    for at in range(count):
        chances[at] = math.exp(chances[at] - best)
        total += chances[at]
    for at in range(count):
        chances[at] /= total


@inner_kernel(reorders_sums=True)
def _descend(parameter: F32, gradient: float, rate: float) -> None:
    parameter[SQUARES] = MEMORY * parameter[SQUARES] + gradient * gradient
    parameter[WEIGHT] -= rate * gradient / math.sqrt(DAMPING + parameter[SQUARES])


@inner_kernel(reorders_sums=True)
def newton_step(weights: F32, covariance: F64, gradient: F64, step: F64) -> None:
    """`gradient` is 0 past its end, and `step` is scratch space."""
    spread = 1.0
    for row in range(len(weights)):
        total = 0.0
        for column in range(len(gradient)):
            total += covariance[row, column] * gradient[column]
        step[row] = total
        spread += total * gradient[row] if row < len(gradient) else 0.0
    for row in range(len(weights)):
        share = step[row] / spread
        weights[row] -= share
        for column in range(len(weights)):
            covariance[row, column] = (1 - DRIFT) * (covariance[row, column] - share * step[column])
        covariance[row, row] += DRIFT * VARIANCE


@inner_kernel(reorders_sums=True)
def train(
    blend: Blend, case: int, signals: F32, hidden: F32, chances: F32, chosen: int, spare: F64
) -> None:
    """Follows `score`, and spoils `hidden` and `chances`."""
    chances[chosen] -= 1
    gradient, rate = spare[0, : len(signals)], LEARNING_RATES[case]
    for signal in range(len(signals)):
        gradient[signal] = dot(chances, signals[signal])
    newton_step(blend.direct[case], blend.covariance[case], gradient, spare[1])
    for unit in range(UNITS):
        values, output = hidden[unit, : len(chances)], blend.outputs[case, unit, WEIGHT]
        _descend(blend.outputs[case, unit], dot(chances, values), rate)
        for at in range(len(chances)):
            values[at] = chances[at] * output if values[at] > 0 else np.float32(0)
        for signal in range(len(signals)):
            _descend(blend.inputs[case, unit, signal], dot(values, signals[signal]), rate)
