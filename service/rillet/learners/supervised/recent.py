"""The answer that `auto` gives when neighbours in the stream are alike.

It blends the plain answer with the latest labels and with the follower, a network that also sees
how each number has just moved.
"""

from typing import NamedTuple

import numpy as np

from rillet.events.batch import Sparse
from rillet.kernels import F32, F64, as_int, inner_kernel, kernel
from rillet.learners.common.ids import NONE
from rillet.learners.supervised.layer import Inputs, StepSize
from rillet.learners.supervised.loss import Lesson, judge
from rillet.learners.supervised.network import TOLERANCE, Net, forward, train
from rillet.learners.supervised.sgd import scaled_target
from rillet.learners.supervised.stack import WANDER, Stack, blend, refit
from rillet.learners.supervised.trail import (
    LABEL_FACTS,
    LAST_RESIDUAL,
    LAST_TARGET,
    LAST_VALUE,
    OWN_RESIDUAL,
    OWN_TARGET,
    RECENT_MEAN,
    TYPICAL_GAP,
    TYPICAL_STEP,
    Trail,
    spelled,
)
from rillet.learners.supervised.views import deep_slot

# Rows of RecentWork.opinions. The trail's facts about labels start at FIRST_FACT.
PLAIN, KEY_TARGET, KEY_RESIDUAL, FIRST_FACT = range(4)
FOLLOWER = FIRST_FACT + LABEL_FACTS
OPINIONS = FOLLOWER + 1
SHOWN_SCORES = 8
"""The follower is shown the opinions on this many classes."""
OPINION_INPUTS = FOLLOWER * SHOWN_SCORES
_OPINION_CLIP = 20.0
_SHOWN_CLIP = 3.0
_INPUT_SIZE = 0.7


class Recent(NamedTuple):
    trail: Trail
    follower: Net
    stack: Stack


class RecentWork(NamedTuple):
    opinions: F32
    followed: F32
    scores: F32
    stack: F64

    @staticmethod
    def room_for(width: int) -> "RecentWork":
        followed, scores = np.zeros((2, width), np.float32)
        opinions = np.zeros((OPINIONS, width), np.float32)
        return RecentWork(opinions, followed, scores, np.zeros((2, OPINIONS)))


@kernel
def follower_slot(slot: int) -> int:
    """Where the follower has a slot of the deep view. The next slot is for a number's move."""
    return OPINION_INPUTS + 2 * slot if slot > 0 else slot


@inner_kernel
def key_target(trail: Trail, key: int) -> float:
    return trail.labels[LAST_TARGET, 0] if key == NONE else trail.keys[key, OWN_TARGET]  # type: ignore[no-any-return]


@inner_kernel
def _recall(trail: Trail, key: int, target_scale: F64, is_regression: bool, opinions: F32) -> None:
    """In a regression, each remembered target is given as its distance from the plain answer."""
    width = opinions.shape[1]
    for at in range(width):
        for fact in range(LABEL_FACTS):
            opinions[FIRST_FACT + fact, at] = trail.labels[fact, at]
        opinions[KEY_TARGET, at] = opinions[KEY_RESIDUAL, at] = 0
        if key != NONE:
            own = spelled(trail.keys[key, OWN_TARGET], at, width)
            opinions[KEY_TARGET, at] = own
            opinions[KEY_RESIDUAL, at] = trail.keys[key, OWN_RESIDUAL] * (own if width > 1 else 1)
    if is_regression:
        for fact in range(LAST_RESIDUAL):
            opinions[FIRST_FACT + fact, 0] = _gap(target_scale, trail.labels[fact, 0], opinions)
        opinions[KEY_TARGET, 0] = _gap(target_scale, key_target(trail, key), opinions)


@inner_kernel
def _gap(target_scale: F64, target: float, opinions: F32) -> float:
    gap = scaled_target(target_scale, target) - opinions[PLAIN, 0]
    return min(max(gap, -_OPINION_CLIP), _OPINION_CLIP)


@inner_kernel
def _squashed(move: float, typical: float) -> float:
    """Near `move / typical` while that is small, and never beyond 2."""
    return 2 * (move / (2 * typical + abs(move))) if typical else 0.0


@inner_kernel
def read_moves(
    columns: F64, numbers: Sparse, row: int, deep: Inputs, count: int, inputs: Inputs
) -> int:
    """Fills `inputs` with the deep view and each number's moves, and returns their count."""
    for at in range(count):
        inputs.slots[at] = follower_slot(as_int(deep.slots[at]))
        inputs.values[at] = deep.values[at]
    for at in range(numbers.starts[row], numbers.starts[row + 1]):
        column, number = as_int(numbers.columns[at]), numbers.values[at]
        if column < len(columns):
            own = columns[column]
            inputs.slots[count] = follower_slot(deep_slot(column)) + 1
            inputs.values[count] = _squashed(number - own[LAST_VALUE], own[TYPICAL_STEP])
            inputs.slots[count + 1] = follower_slot(deep_slot(column) + 1) + 1
            inputs.values[count + 1] = _squashed(number - own[RECENT_MEAN], own[TYPICAL_GAP])
            count += 2
    return count


@inner_kernel
def score_recently(
    recent: Recent,
    plain_scores: F32,
    key: int,
    target_scale: F64,
    is_regression: bool,
    inputs: Inputs,
    count: int,
    work: RecentWork,
) -> tuple[int, int]:
    """Adds the opinions to `inputs`. Returns the counts of inputs and of active units."""
    opinions, width = work.opinions, len(plain_scores)
    for at in range(width):
        opinions[PLAIN, at] = plain_scores[at]
    _recall(recent.trail, key, target_scale, is_regression, opinions)
    for opinion in range(FOLLOWER):
        for at in range(min(width, SHOWN_SCORES)):
            shown = min(max(opinions[opinion, at], -_SHOWN_CLIP), _SHOWN_CLIP)
            inputs.slots[count] = 1 + opinion * SHOWN_SCORES + at
            inputs.values[count] = _INPUT_SIZE * shown
            count += 1
    on = forward(recent.follower, inputs, count, work.followed)
    for at in range(width):
        opinions[FOLLOWER, at] = work.followed[at] - plain_scores[at]
    blend(recent.stack.weights, opinions, work.scores)
    return count, on


@inner_kernel
def train_recently(
    recent: Recent,
    inputs: Inputs,
    count: int,
    on: int,
    lesson: Lesson,
    pace: StepSize,
    work: RecentWork,
) -> float:
    """Returns the blend's loss."""
    miss = judge(work.followed, lesson, TOLERANCE)
    train(recent.follower, inputs, count, on, lesson.gradient, miss, pace)
    return refit(recent.stack, work.opinions, work.scores, lesson, pace.weight, WANDER, work.stack)
