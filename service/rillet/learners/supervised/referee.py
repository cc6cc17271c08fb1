"""Decides which of `auto`'s answers to give, when recent labels are worth their cost, and when the
stream has drifted."""

from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, as_int, inner_kernel
from rillet.learners.supervised.interval import followed_size

# The answers. The last two, for regressions, repeat the last target, overall or of the same key.
PLAIN_ANSWER, RECENT_ANSWER, REPEAT_LAST, REPEAT_KEY = range(4)
ANSWERS = 4
# Positions in Referee.clocks.
WAKE_AT, SLEEP_AT, RANKED, LATE_SHARE, DRIFT_EVIDENCE = range(5)
# Positions in Referee.order.
LAST_CLASS, CHANGES, CHANGE_SHARE = range(3)

_LOSS_RATE = 0.003
_LEAST_LOSS = 1e-4
_REGRET_CLIP = 5.0
_REPEAT_CREDIT = 0.9
"""Repeating a target cannot overshoot after a jump, so a fitted answer must clearly beat it."""
_WORTHWHILE = 0.97
_LEAST_GAIN = 0.005
"""Where the plain answer is nearly perfect, a still smaller loss is not worth the reliance."""
_CHANGE_WINDOW, _ALWAYS_CHANGING = 100, 0.95
_FIRST_TRIAL, _TRIAL, _REST = 3000, 1000, 9000
_LATE_RATE, _MOSTLY_PROMPT = 0.05, 0.2
_DRIFT_CLIP, _DRIFT_SLACK, _DRIFT_ALARM = 5.0, 2.0, 25.0


class Referee(NamedTuple):
    typical_losses: F64
    standings: F64
    """Each answer's recent loss, in which single large errors count for less."""
    clocks: F64
    order: F64
    """How the classes have followed one another."""

    @staticmethod
    def fresh() -> "Referee":
        clocks = np.zeros(DRIFT_EVIDENCE + 1)
        clocks[SLEEP_AT] = _FIRST_TRIAL
        return Referee(np.zeros(ANSWERS), np.zeros(ANSWERS), clocks, np.zeros(CHANGE_SHARE + 1))


@inner_kernel
def typical_loss(referee: Referee, answer: int) -> float:
    return max(referee.typical_losses[answer], _LEAST_LOSS)


@inner_kernel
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


@inner_kernel
def looks_arranged(order: F64, classes: int, by_key: bool) -> bool:
    """Whether the events were sorted by class or dealt out in turn, as later ones will not be."""
    no_class_came_back = order[CHANGES] < classes
    return no_class_came_back or (order[CHANGE_SHARE] > _ALWAYS_CHANGING and not by_key)


@inner_kernel
def leader(referee: Referee, is_regression: bool) -> int:
    best, least = PLAIN_ANSWER, referee.standings[PLAIN_ANSWER]
    for answer in range(ANSWERS if is_regression else REPEAT_LAST):
        standing = referee.standings[answer] * (_REPEAT_CREDIT if answer >= REPEAT_LAST else 1.0)
        if standing + _LEAST_GAIN * (answer == RECENT_ANSWER) < least:
            best, least = answer, standing
    return best


@inner_kernel
def rank(referee: Referee, losses: F64, is_regression: bool, events: int) -> None:
    """Takes every answer's loss on one event, and stays awake while the plain one is behind."""
    typical_losses, standings, clocks, _ = referee
    clocks[RANKED] += 1
    rate = max(2 / (clocks[RANKED] + 1), _LOSS_RATE)
    limit = np.inf
    if is_regression:
        limit = _REGRET_CLIP * typical_loss(referee, as_int(RECENT_ANSWER))
    least = losses[PLAIN_ANSWER]
    for answer in range(ANSWERS if is_regression else REPEAT_LAST):
        least = min(least, losses[answer])
    for answer in range(ANSWERS if is_regression else REPEAT_LAST):
        loss = min(losses[answer], least + limit)
        standings[answer] += rate * (loss - standings[answer])
        if answer != PLAIN_ANSWER:
            typical_losses[answer] = followed_size(typical_losses[answer], losses[answer], rate)
    if standings[leader(referee, is_regression)] < _WORTHWHILE * standings[PLAIN_ANSWER]:
        clocks[SLEEP_AT] = max(clocks[SLEEP_AT], events + _FIRST_TRIAL)


@inner_kernel
def close_event(referee: Referee, plain_loss: float, late: bool, events: int) -> bool:
    """Returns whether the plain loss has jumped, by Page's cumulative sum test."""
    typical_losses, _, clocks, _ = referee
    clocks[LATE_SHARE] += _LATE_RATE * (late - clocks[LATE_SHARE])
    excess = min(plain_loss / typical_loss(referee, as_int(PLAIN_ANSWER)), _DRIFT_CLIP)
    clocks[DRIFT_EVIDENCE] = max(clocks[DRIFT_EVIDENCE] + excess - _DRIFT_SLACK, 0.0)
    rate = max(2 / (events + 1), _LOSS_RATE)
    typical_losses[PLAIN_ANSWER] = followed_size(typical_losses[PLAIN_ANSWER], plain_loss, rate)
    if events >= clocks[SLEEP_AT]:
        clocks[WAKE_AT], clocks[SLEEP_AT] = events + _REST, events + _REST + _TRIAL
    if clocks[DRIFT_EVIDENCE] < _DRIFT_ALARM:
        return False
    clocks[DRIFT_EVIDENCE] = 0
    # The new level is the one to compare with, or the alarm would repeat.
    typical_losses[PLAIN_ANSWER] *= _DRIFT_SLACK
    if clocks[WAKE_AT] > events:
        clocks[WAKE_AT], clocks[SLEEP_AT] = events, events + _TRIAL
    return True
