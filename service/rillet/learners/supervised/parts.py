"""The arrays of `auto` as its kernel takes them, and the changes that span several experts."""

from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, F64, I32, as_int, inner_kernel
from rillet.learners.common.running import CLIP
from rillet.learners.supervised.encoding import Examples, Vocabulary, category_slot
from rillet.learners.supervised.layer import Inputs, Table, clear_slot
from rillet.learners.supervised.loss import Lesson
from rillet.learners.supervised.plain import Plain, Work, carry_answer
from rillet.learners.supervised.recent import Recent, RecentWork, follower_slot
from rillet.learners.supervised.referee import Referee
from rillet.learners.supervised.steady import Experts, SteadyWork, clear_term
from rillet.learners.supervised.succession import Changes
from rillet.learners.supervised.trail import OWN_TARGET, Trail, note_keys, note_label
from rillet.learners.supervised.trend import carry_input, carry_output, follow_number, follow_target
from rillet.learners.supervised.views import Sizes, View, deep_slot, wide_slot
from rillet.state.records import RecordArray


class Parts(NamedTuple):
    scales: RecordArray
    known: Vocabulary
    whole_numbers: I32
    target_scale: RecordArray
    progress: RecordArray
    steady: Experts
    plain: Plain
    recent: Recent
    referee: Referee
    changes: Changes
    spread: Table
    """From the network's hidden units to the logarithm of a regression's relative error."""
    usual_effects: F32


class Scratch(NamedTuple):
    wide: View
    deep: View
    moves: Inputs
    effects: F32
    steady: SteadyWork
    plain: Work
    recent: RecentWork
    probabilities: F64
    gradient: F32
    values: F64
    """A regression's value by each answer."""
    losses: F64


@inner_kernel(inline="llvm")
def clear_new_categories(parts: Parts, wide: Inputs, first: int, last: int) -> None:
    """A new category can have taken the slot of one that was evicted."""
    for at in range(first, last):
        slot = as_int(wide.slots[at])
        if not parts.known.counts[category_slot(slot)]:
            clear_slot(parts.plain.linear, slot)
            clear_term(parts.steady, slot)
            parts.recent.trail.keys[category_slot(slot), OWN_TARGET] = np.nan


@inner_kernel
def leave_trail(
    trail: Trail,
    known: Vocabulary,
    wide: Inputs,
    sizes: Sizes,
    label: float,
    lesson: Lesson,
    plain_scores: F32,
) -> None:
    """The lesson holds the gradient of the plain answer, which becomes its residuals."""
    residuals = lesson.gradient
    for at in range(len(residuals)):
        residuals[at] = -residuals[at]
    if lesson.is_regression:
        residuals[0] = min(max(lesson.target - plain_scores[0], -CLIP), CLIP)
    note_label(trail.labels, label, lesson.is_regression, residuals)
    note_keys(trail, known, wide, sizes, label, lesson.is_regression, residuals)


@inner_kernel
def follow_trend(parts: Parts, rows: Examples, row: int, sampled: bool) -> None:
    plain, follower, numbers = parts.plain, parts.recent.follower, rows.numbers
    for at in range(numbers.starts[row], numbers.starts[row + 1]):
        column = as_int(numbers.columns[at])
        move = follow_number(parts.scales, column, numbers.values[at], sampled)
        carry_input(plain.linear.weights, wide_slot(column), move)
        carry_input(plain.net.first.weights, deep_slot(column), move)
        carry_input(parts.steady.wide, wide_slot(column), move)
        carry_input(parts.steady.net.first.weights, deep_slot(column), move)
        carry_input(follower.first.weights, follower_slot(deep_slot(column)), move)
    move = follow_target(parts.target_scale, rows.targets[row])
    carry_answer(plain, move)
    for weights in follower.last.weights, parts.steady.wide, parts.steady.net.last.weights:
        carry_output(weights, move)
