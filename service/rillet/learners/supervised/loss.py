"""From scores to answers, and from answers and targets to gradients."""

import math

from rillet.kernels import F32, F64, tight_kernel

_SCORE_LIMIT = 30.0
"""Keeps every probability above zero."""


@tight_kernel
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


@tight_kernel
def class_gradient(probabilities: F64, truth: int, gradient: F32) -> float:
    """Fills in the log loss's gradient, and returns the probability given to wrong classes."""
    first = len(probabilities) - len(gradient)
    for at in range(len(gradient)):
        gradient[at] = probabilities[first + at] - (first + at == truth)
    return 1 - probabilities[truth]  # type: ignore[no-any-return]


@tight_kernel
def explained_direction(answer: F64, direction: F32) -> None:
    """The blend of scores that explanations are about: the likeliest class against the rest."""
    best = 0
    for at in range(len(direction)):
        direction[at] = -1 / max(len(direction) - 1, 1)
        if answer[at] > answer[best]:
            best = at
    direction[best] = 1
