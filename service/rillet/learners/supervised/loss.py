"""From scores to answers, and from answers and targets to gradients."""

import math
from typing import NamedTuple

from rillet.kernels import F32, F64, inner_kernel

NEGLIGIBLE = 1e-7
"""A miss too small to divide by."""
MEAN_TOLERANCE = 20.0
_LEAST_PROBABILITY = 1e-9
_SCORE_LIMIT = 30.0
"""Keeps every probability above zero."""


@inner_kernel
def to_probabilities(scores: F32, probabilities: F64) -> None:
    """One score is the log odds of the second of two classes."""
    if len(scores) == 1:
        probabilities[0] = 1 / (1 + math.exp(min(max(scores[0], -_SCORE_LIMIT), _SCORE_LIMIT)))
        probabilities[1] = 1 - probabilities[0]
        return
    top, total = scores[0], 0.0
    for at in range(len(scores)):
        top = max(top, scores[at])
    for at in range(len(scores)):
        probabilities[at] = math.exp(max(scores[at] - top, -_SCORE_LIMIT))
        total += probabilities[at]
    for at in range(len(scores)):
        probabilities[at] /= total


class Miss(NamedTuple):
    """How wrong some scores were, apart from the direction, which is their gradient."""

    size: float
    energy: float
    """What the event adds to the sums that slow later steps."""
    curvature: float
    """The loss's second derivative on the way to the target, which damps this step."""


@inner_kernel
def class_miss(probabilities: F64, truth: int, gradient: F32) -> Miss:
    """For the log loss; its size is the probability given to wrong classes."""
    first = len(probabilities) - len(gradient)
    for at in range(len(gradient)):
        gradient[at] = probabilities[first + at] - (first + at == truth)
    wrong = 1 - probabilities[truth]
    return Miss(wrong, wrong * wrong, wrong * (1 - wrong / 2) / 2)


@inner_kernel
def value_miss(error: float, limit: float, gradient: F32) -> Miss:
    """For Huber's loss, in which no error pulls harder than one of `limit`."""
    gradient[0] = min(max(error, -limit), limit)
    return Miss(min(abs(error), limit), 1.0, limit / max(abs(error), limit))


class Lesson(NamedTuple):
    """One event's target, as each expert is judged against it."""

    target: float
    """A class index, or a value on the target's scale."""
    is_regression: bool
    least_tolerance: float
    """0 where a regression is for the median."""
    typical_loss: float
    """In a regression, the mean absolute error for a median, or its root mean square."""
    probabilities: F64
    gradient: F32
    """That of the scores judged last."""


@inner_kernel
def judge(scores: F32, lesson: Lesson, tolerance: float) -> Miss:
    """In a regression, errors pull harder up to `tolerance` typical ones."""
    if lesson.is_regression:
        limit = max(tolerance, lesson.least_tolerance) * lesson.typical_loss
        return value_miss(scores[0] - lesson.target, limit, lesson.gradient)
    to_probabilities(scores, lesson.probabilities)
    return class_miss(lesson.probabilities, int(lesson.target), lesson.gradient)


@inner_kernel
def loss_for(scores: F32, miss: Miss, lesson: Lesson) -> float:
    """The log loss, or a regression's absolute error."""
    if lesson.is_regression:
        return float(abs(scores[0] - lesson.target))
    return -math.log(max(1 - miss.size, _LEAST_PROBABILITY))


@inner_kernel
def likeliest(answer: F64, scores: int) -> int:
    best = 0
    for at in range(scores):
        if answer[at] > answer[best]:
            best = at
    return best


@inner_kernel
def aim_at(score: int, direction: F32) -> None:
    """The blend of scores that an explanation is about: one against the mean of the others."""
    for at in range(len(direction)):
        direction[at] = 1 if at == score else -1 / (len(direction) - 1)
