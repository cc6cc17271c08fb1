"""Blends a few opinions by weights that take second-order steps: an extended Kalman filter.

The first opinion is the anchor: with every weight at 0, the blend is the anchor itself. Fitting the
blend to the log loss calibrates it; in a regression it is fitted to the squared error, or for a
median to nearly the absolute error.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, F64, inner_kernel
from rillet.learners.supervised.loss import NEGLIGIBLE, Lesson, Miss, judge, loss_for

_PRIOR = 0.4
WANDER = 3e-6
"""The variance by which the right weights are taken to move with each event."""
_TOLERANCE = 0.4
_SCORE_LIMIT = 100.0


class Stack(NamedTuple):
    weights: F64
    covariance: F64

    @staticmethod
    def of(opinions: int) -> "Stack":
        return Stack(np.zeros(opinions), _PRIOR * np.eye(opinions))


@inner_kernel
def blend(weights: F64, opinions: F32, scores: F32) -> None:
    for output in range(len(scores)):
        total = np.float64(opinions[0, output])
        for at in range(len(weights)):
            total += weights[at] * opinions[at, output]
        scores[output] = min(max(total, -_SCORE_LIMIT), _SCORE_LIMIT)


@inner_kernel(reorders_sums=True)
def _step(
    stack: Stack, opinions: F32, gradient: F32, miss: Miss, trust: float, wander: float, work: F64
) -> None:
    weights, covariance = stack
    count, slopes, moves = len(weights), work[0], work[1]
    for at in range(count):
        total = 0.0
        for output in range(len(gradient)):
            total += opinions[at, output] * gradient[output]
        slopes[at] = total / miss.size
    doubt = 0.0
    for at in range(count):
        total = 0.0
        for other in range(count):
            total += covariance[at, other] * slopes[other]
        moves[at] = total
        doubt += total * slopes[at]
    gain = trust / (1 + trust * miss.curvature * max(doubt, 0.0))
    for at in range(count):
        weights[at] -= gain * miss.size * moves[at]
        shrink = gain * miss.curvature * moves[at]
        for other in range(count):
            covariance[at, other] -= shrink * moves[other]
        if covariance[at, at] < _PRIOR:
            covariance[at, at] += wander


@inner_kernel
def refit(
    stack: Stack,
    opinions: F32,
    scores: F32,
    lesson: Lesson,
    weight: float,
    wander: float,
    work: F64,
) -> float:
    """Returns the loss of the blended `scores`. `work` is two rows of scratch space."""
    miss = judge(scores, lesson, _TOLERANCE)
    trust = weight
    if lesson.is_regression:
        trust /= (1.0 if lesson.least_tolerance else _TOLERANCE) * lesson.typical_loss**2
    if miss.size > NEGLIGIBLE:
        _step(stack, opinions, lesson.gradient, miss, trust, wander, work)
    return loss_for(scores, miss, lesson)


def fade(stack: Stack, share: float) -> None:
    """Forgets this share of the evidence, which is to mix the precision with the prior's."""
    kept, prior = math.exp(-share), np.eye(len(stack.weights)) / _PRIOR
    mixed = kept * np.eye(len(prior)) + (1 - kept) * stack.covariance @ prior
    faded = np.linalg.solve(mixed, stack.covariance)
    stack.covariance[:] = (faded + faded.T) / 2


def with_opinion(weights: F64, covariance: F64) -> Stack:
    """Adds one that has no weight yet."""
    added = Stack.of(len(weights) + 1)
    added.weights[:-1], added.covariance[:-1, :-1] = weights, covariance
    return added


@inner_kernel
def reopen(stack: Stack) -> None:
    """Forgets how sure the weights were."""
    for at in range(len(stack.weights)):
        for other in range(len(stack.weights)):
            stack.covariance[at, other] = _PRIOR * (at == other)
