"""The answer of `auto` that adapts fastest: the steady one, blended with three quick experts."""

import math
from typing import NamedTuple

import numpy as np

from rillet.events.batch import Sparse
from rillet.kernels import F32, F64, as_int, inner_kernel
from rillet.learners.supervised.layer import Inputs, StepSize, Table, descend, level, quicken, weigh
from rillet.learners.supervised.loss import Lesson, judge
from rillet.learners.supervised.network import TOLERANCE, Net, forward, scatter, train
from rillet.learners.supervised.prototypes import PROTOTYPES, Prototypes, absorb, vote
from rillet.learners.supervised.stack import WANDER, Stack, blend, refit, reopen
from rillet.learners.supervised.trend import Move, carry_output
from rillet.learners.supervised.views import Sizes, deep_slot
from rillet.state.records import RecordArray

# Rows of Work.scores.
WIDE, DEEP, NEAR, BLEND = range(4)
# Rows of Work.opinions: the mean of wide and deep, departures from it, and a constant.
MEAN, TOWARD_DEEP, TOWARD_NEAR, OFFSET, TOWARD_STEADY = range(5)
OPINIONS = 5
_COUNT_AFTER_DRIFT = 0.1
_TREND_FADE = 8.0
"""How fast the blend forgets what a trend makes wrong, for each scale that the target moves."""


class Plain(NamedTuple):
    linear: Table
    net: Net
    prototypes: Prototypes
    stack: Stack


class Work(NamedTuple):
    """What scoring a row leaves for learning it."""

    scores: F32
    opinions: F32
    distances: F32
    votes: F32
    stack: F64

    @staticmethod
    def room_for(width: int) -> "Work":
        scores, opinions = np.zeros((2, OPINIONS, width), np.float32)
        distances, votes = np.zeros((2, PROTOTYPES), np.float32)
        return Work(scores, opinions, distances, votes, np.zeros((2, OPINIONS)))


@inner_kernel
def score_layers(plain: Plain, wide: Inputs, deep: Inputs, sizes: Sizes, work: Work) -> int:
    """Returns the count of the network's active units."""
    weigh(plain.linear.weights, wide, sizes.wide, work.scores[WIDE])
    return forward(plain.net, deep, sizes.deep, work.scores[DEEP])


@inner_kernel
def score_plainly(
    plain: Plain,
    wide: Inputs,
    deep: Inputs,
    sizes: Sizes,
    steady: F32,
    is_regression: bool,
    work: Work,
) -> int:
    """Returns the count of the network's active units."""
    scores, opinions = work.scores, work.opinions
    width = scores.shape[1]
    on = score_layers(plain, wide, deep, sizes, work)
    vote(plain.prototypes, plain.net.sums, is_regression, work.distances, work.votes, scores[NEAR])
    for at in range(width):
        opinions[MEAN, at] = mean = (scores[WIDE, at] + scores[DEEP, at]) / 2
        opinions[TOWARD_DEEP, at] = scores[DEEP, at] - mean
        opinions[TOWARD_NEAR, at] = scores[NEAR, at] - mean
        opinions[OFFSET, at], opinions[TOWARD_STEADY, at] = width == 1, steady[at] - mean
    blend(plain.stack.weights, opinions, scores[BLEND])
    return on


@inner_kernel
def train_layers(
    plain: Plain,
    wide: Inputs,
    deep: Inputs,
    sizes: Sizes,
    on: int,
    lesson: Lesson,
    pace: StepSize,
    events: int,
    work: Work,
) -> None:
    scores, gradient = work.scores, lesson.gradient
    miss = judge(scores[WIDE], lesson, TOLERANCE)
    descend(plain.linear, wide, sizes.wide, gradient, miss, pace)
    if not lesson.is_regression:
        level(plain.linear, wide, gradient, miss, pace, events)
    miss = judge(scores[DEEP], lesson, TOLERANCE)
    if not lesson.is_regression:
        level(plain.net.last, plain.net.active, gradient, miss, pace, events)
    train(plain.net, deep, sizes.deep, on, gradient, miss, pace)


@inner_kernel
def train_blend(plain: Plain, lesson: Lesson, weight: float, events: int, work: Work) -> float:
    """Returns the blend's loss, and leaves its gradient in the lesson."""
    absorb(plain.prototypes, plain.net.sums, work.distances, lesson.target, events)
    return refit(plain.stack, work.opinions, work.scores[BLEND], lesson, weight, WANDER, work.stack)


@inner_kernel
def meet_columns(weights: F32, scales: RecordArray, numbers: Sparse, row: int, seed: int) -> None:
    """Gives new numbers random weights in the network, smaller where the row has more of them."""
    first, last = numbers.starts[row], numbers.starts[row + 1]
    for at in range(first, last):
        column = as_int(numbers.columns[at])
        if scales[column].rows == 0:
            scatter(weights, deep_slot(column), 1 / math.sqrt(last - first), seed)


@inner_kernel
def carry_answer(plain: Plain, move: Move) -> None:
    """Makes each expert follow a trending target's scale."""
    carry_output(plain.linear.weights, move)
    carry_output(plain.net.last.weights, move)
    outcomes = plain.prototypes.outcomes[0]
    for at in range(len(outcomes)):
        outcomes[at] = move.ratio * outcomes[at] + move.shift
    # These were fitted at the trend's front, and would mislead anywhere else along it.
    for opinion in MEAN, TOWARD_NEAR, OFFSET, TOWARD_STEADY:
        plain.stack.weights[opinion] *= max(1 - _TREND_FADE * abs(move.shift), 0.0)


@inner_kernel
def start_afresh(plain: Plain) -> None:
    """After a drift: keeps every weight, but no longer holds on to any."""
    quicken(plain.linear.energies)
    quicken(plain.net.first.energies)
    quicken(plain.net.last.energies)
    reopen(plain.stack)
    for at in range(PROTOTYPES):
        plain.prototypes.counts[at] = min(plain.prototypes.counts[at], _COUNT_AFTER_DRIFT)
