"""Decides which of `auto`'s answers to give, when recent labels are worth their cost, and when the
stream has drifted."""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, as_int, inner_kernel, kernel
from rillet.learners.supervised.interval import followed_size
from rillet.learners.supervised.loss import MEAN_TOLERANCE
from rillet.learners.supervised.sgd import Settings

# The answers. Two, for regressions, repeat the last target, overall or of the same key.
PLAIN_ANSWER, RECENT_ANSWER, REPEAT_LAST, REPEAT_KEY, STEADY_ANSWER = range(5)
ANSWERS = 5
# Positions in Referee.clocks.
WAKE_AT, SLEEP_AT, RANKED, LATE_SHARE, DRIFT_EVIDENCE, USUAL_LOSS, STEADY_FROM = range(7)
# Positions in Referee.order.
LAST_CLASS, CHANGES, CHANGE_SHARE = range(3)

_LOSS_RATE = 0.003
_LEAST_LOSS = 1e-4
_REGRET_CLIP = 5.0
_REPEAT_CREDIT = 0.9
"""Repeating a target cannot overshoot after a jump, so a fitted answer must clearly beat it."""
_WORTHWHILE, _CLEAR_LEAD = 0.97, 2.5
"""A quick answer must beat the steady one by this ratio, and by so many standard errors."""
_LEAST_GAIN = 0.005
"""Where the plain answer is nearly perfect, a still smaller loss is not worth the reliance."""
_CHANGE_WINDOW, _ALWAYS_CHANGING = 100, 0.95
_FIRST_TRIAL, _TRIAL, _REST, _LONGEST_REST = 3000, 1000, 9000, 50_000
_LATE_RATE, _MOSTLY_PROMPT = 0.05, 0.2
_DRIFT_CLIP, _DRIFT_SLACK, _DRIFT_ALARM = 5.0, 2.0, 25.0


class Referee(NamedTuple):
    typical_losses: F64
    standings: F64
    """Each answer's recent loss, in which single large errors count for less."""
    clocks: F64
    order: F64
    """How the classes have followed one another."""
    lead_squares: F64
    """Of each answer's lead over the steady one."""

    @staticmethod
    def fresh() -> "Referee":
        clocks = np.zeros(STEADY_FROM + 1)
        clocks[SLEEP_AT] = _FIRST_TRIAL
        return Referee(
            np.zeros(ANSWERS),
            np.zeros(ANSWERS),
            clocks,
            np.zeros(CHANGE_SHARE + 1),
            np.zeros(ANSWERS),
        )


@inner_kernel(inline="llvm")
def typical_loss(referee: Referee, answer: int) -> float:
    return max(referee.typical_losses[answer], _LEAST_LOSS)


@inner_kernel(inline="llvm")
def is_awake(referee: Referee, events: int) -> bool:
    """Whether recent labels are being followed."""
    return referee.clocks[WAKE_AT] <= events < referee.clocks[SLEEP_AT]  # type: ignore[no-any-return]


@inner_kernel
def labels_are_prompt(referee: Referee) -> bool:
    return referee.clocks[LATE_SHARE] < _MOSTLY_PROMPT  # type: ignore[no-any-return]


@inner_kernel
def note_class(order: F64, label: float, events: int) -> None:
    if events > 1:
        changed = label != order[LAST_CLASS]
        order[CHANGES] += changed
        order[CHANGE_SHARE] += (changed - order[CHANGE_SHARE]) / min(events - 1, _CHANGE_WINDOW)
    order[LAST_CLASS] = label


@kernel
def is_sorted(order: F64, classes: int) -> bool:
    """Whether no class has come back yet."""
    return bool(order[CHANGES] < classes)


@inner_kernel
def looks_arranged(order: F64, classes: int, by_key: bool) -> bool:
    """Whether the events were sorted by class or dealt out in turn, as later ones will not be."""
    return is_sorted(order, classes) or (order[CHANGE_SHARE] > _ALWAYS_CHANGING and not by_key)


@inner_kernel
def leader(referee: Referee, is_regression: bool, use_recent: bool) -> int:
    """Of the quick answers."""
    best, least = PLAIN_ANSWER, referee.standings[PLAIN_ANSWER]
    for answer in range(STEADY_ANSWER if is_regression else REPEAT_LAST):
        if answer and not use_recent:
            break
        standing = referee.standings[answer] * (_REPEAT_CREDIT if answer >= REPEAT_LAST else 1.0)
        if standing + _LEAST_GAIN * (answer == RECENT_ANSWER) < least:
            best, least = answer, standing
    return best


@inner_kernel
def _rate(referee: Referee) -> float:
    return max(2 / (referee.clocks[RANKED] + 1), _LOSS_RATE)


@inner_kernel
def beats_steady(referee: Referee, answer: int) -> bool:
    own, steady = referee.standings[answer], referee.standings[STEADY_ANSWER]
    error = np.sqrt(referee.lead_squares[answer] * _rate(referee) / 2)
    return bool(own < _WORTHWHILE * steady and steady - own > _CLEAR_LEAD * error)


@inner_kernel
def followed_loss(typical: float, loss: float, rate: float, is_squared: bool) -> float:
    if not (is_squared and typical):
        return followed_size(typical, loss, rate)
    return math.sqrt(typical**2 + rate * (min(loss, MEAN_TOLERANCE * typical) ** 2 - typical**2))


@inner_kernel
def note_lagged_loss(
    referee: Referee, loss: float, weight: float, settings: Settings, events: int
) -> None:
    """The steady answer is used long before labels come, so its typical loss is the lagged one."""
    rate = min(weight * max(2 / (events + 1), _LOSS_RATE), 1.0)
    typical, is_squared = referee.typical_losses, settings.is_regression and not settings.is_median
    typical[STEADY_ANSWER] = followed_loss(typical[STEADY_ANSWER], loss, rate, is_squared)


@inner_kernel
def rank(referee: Referee, losses: F64, settings: Settings, use_recent: bool, events: int) -> None:
    """Takes every answer's loss on one event, and stays awake while the steady one is behind."""
    is_regression = settings.is_regression
    is_squared = is_regression and not settings.is_median
    referee.clocks[RANKED] += 1
    rate, limit, least = _rate(referee), np.inf, losses[STEADY_ANSWER]
    quick = 1 if not use_recent else STEADY_ANSWER if is_regression else REPEAT_LAST
    for answer in range(quick):
        least = min(least, losses[answer])
    if is_regression:
        limit = _REGRET_CLIP * typical_loss(
            referee, as_int(RECENT_ANSWER if use_recent else PLAIN_ANSWER)
        )
    # An event that every answer misses by far says little about them.
    size = min(limit / least, 1.0) if is_squared and least else 1.0
    steady = (size * min(losses[STEADY_ANSWER], least + limit)) ** (1 + is_squared)
    referee.standings[STEADY_ANSWER] += rate * (steady - referee.standings[STEADY_ANSWER])
    for answer in range(quick):
        loss = (size * min(losses[answer], least + limit)) ** (1 + is_squared)
        referee.standings[answer] += rate * (loss - referee.standings[answer])
        referee.lead_squares[answer] += rate * ((steady - loss) ** 2 - referee.lead_squares[answer])
        typical = referee.typical_losses[answer]
        referee.typical_losses[answer] = followed_loss(typical, losses[answer], rate, is_squared)
    if beats_steady(referee, leader(referee, is_regression, use_recent)):
        referee.clocks[SLEEP_AT] = max(referee.clocks[SLEEP_AT], events + _FIRST_TRIAL)


@inner_kernel(inline="llvm")
def close_event(referee: Referee, steady_loss: float, late: bool, events: int) -> bool:
    """Returns whether the steady answer's loss has jumped, by Page's cumulative sum test."""
    clocks = referee.clocks
    clocks[LATE_SHARE] += _LATE_RATE * (late - clocks[LATE_SHARE])
    excess = min(steady_loss / max(clocks[USUAL_LOSS], _LEAST_LOSS), _DRIFT_CLIP)
    clocks[DRIFT_EVIDENCE] = max(clocks[DRIFT_EVIDENCE] + excess - _DRIFT_SLACK, 0.0)
    rate = max(2 / (events + 1), _LOSS_RATE)
    clocks[USUAL_LOSS] = followed_size(clocks[USUAL_LOSS], steady_loss, rate)
    if events >= clocks[SLEEP_AT]:
        clocks[WAKE_AT] = events + min(max(events // 4, _REST), _LONGEST_REST)
        clocks[SLEEP_AT] = clocks[WAKE_AT] + _TRIAL
    if clocks[DRIFT_EVIDENCE] < _DRIFT_ALARM:
        return False
    clocks[DRIFT_EVIDENCE] = 0
    # The new level is the one to compare with, or the alarm would repeat.
    clocks[USUAL_LOSS] *= _DRIFT_SLACK
    if clocks[WAKE_AT] > events:
        clocks[WAKE_AT], clocks[SLEEP_AT] = events, events + _TRIAL
    return True
