"""Which of two classes is the positive one, and from which probability it is the answer."""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, I64, inner_kernel, kernel
from rillet.state.records import RecordArray, uniform_record
from rillet.state.stateful import FIXED, Records, Stateful, Stored, require

_BINS, _BINS_PER_NAT = 256, 10
_NEITHER = -1
_RARE_FROM, _RARE_UNTIL, _SLACK_EVENTS = 2.0, 1.5, 10
"""Ratios of the two counts. They differ, so that a class near the limit does not flap."""
_HALVED_AT = 1000
"""Events of the rarer class."""
_REFIT_EVERY = 64
_TINY = 1e-300
_STATUS_FIELDS = "rare threshold"


class Rule(NamedTuple):
    """What the spec and the classes' names say."""

    positive: int
    prefers_rare: bool
    threshold: float
    precision_target: float
    """0 for none."""


class _State(NamedTuple):
    status: RecordArray
    counts: F64
    odds: F64
    """For each true class, recent events by the log odds given to the second class."""


@kernel(holds_gil=True)
def _positive(state: _State, rule: Rule) -> int:
    rare = int(state.status[0].rare)
    return rare if rule.prefers_rare and rare != _NEITHER else rule.positive


@inner_kernel
def _threshold_for(odds: F64, positive: int, target: float) -> float:
    """The lowest that has had this precision. Failing that, one above every mistake so far."""
    found = mistaken = 0.0
    lowest = clean = _BINS
    for place in range(_BINS - 1, -1, -1):
        at = place if positive else _BINS - 1 - place
        found, mistaken = found + odds[positive, at], mistaken + odds[1 - positive, at]
        clean = clean if mistaken >= 1 else place
        # One mistake more than was seen offsets picking the luckiest of many thresholds.
        if odds[positive, at] and found >= target * (found + mistaken + 1):
            lowest = place
    edge = 1 / (1 + math.exp((_BINS // 2 - (clean if lowest == _BINS else lowest)) / _BINS_PER_NAT))
    return max(edge, target) if lowest == _BINS else edge


@kernel(holds_gil=True)
def _refit(state: _State, rule: Rule) -> None:
    status, counts = state.status[0], state.counts
    fewer = int(counts[1] < counts[0])
    if counts[1 - fewer] > _RARE_FROM * counts[fewer] + _SLACK_EVENTS:
        status.rare = fewer
    elif counts[1 - fewer] <= _RARE_UNTIL * counts[fewer]:
        status.rare = _NEITHER
    status.threshold = 0
    if rule.precision_target:
        status.threshold = _threshold_for(state.odds, _positive(state, rule), rule.precision_target)


@inner_kernel
def _fade(odds: F64) -> None:
    if min(odds[0].sum(), odds[1].sum()) > _HALVED_AT:
        for at in range(_BINS):
            odds[0, at] /= 2
            odds[1, at] /= 2


@kernel(holds_gil=True)
def _threshold(state: _State, rule: Rule) -> float:
    if not rule.precision_target:
        return rule.threshold
    return state.status[0].threshold or rule.precision_target


@kernel(holds_gil=True)
def _decide(state: _State, rule: Rule, chances: F64, truths: I64, answers: I64) -> None:
    counts, odds = state.counts, state.odds
    labels, positives = answers
    for row in range(len(labels)):
        positives[row] = positive = _positive(state, rule)
        is_positive = chances[row, positive] >= _threshold(state, rule)
        labels[row] = positive if is_positive else 1 - positive
        if not len(truths) or truths[row] < 0:
            continue
        log_odds = math.log((chances[row, 1] + _TINY) / (chances[row, 0] + _TINY))
        place = int(min(max(log_odds * _BINS_PER_NAT + _BINS // 2, 0), _BINS - 1))
        odds[truths[row], place] += 1
        counts[truths[row]] += 1
        events = int(counts[0] + counts[1])
        if events % _REFIT_EVERY == 0:
            _fade(odds)
        if events % _REFIT_EVERY == 0 or events < _REFIT_EVERY or counts[truths[row]] == 1:
            _refit(state, rule)


class Decision(Stateful):
    stored = Stored({"seen.status": Records("", _STATUS_FIELDS), "seen.{counts,odds}": FIXED})

    def __init__(self) -> None:
        status = np.array([(_NEITHER, 0)], uniform_record(np.float64, _STATUS_FIELDS))
        self.seen = _State(status, np.zeros(2), np.zeros((2, _BINS)))

    def loaded(self) -> None:
        require(self.seen.status["rare"].item() in (_NEITHER, 0, 1), "classes")

    def positive(self, rule: Rule) -> int:
        return _positive(self.seen, rule)

    def threshold(self, rule: Rule) -> float:
        return _threshold(self.seen, rule)

    def refit(self, rule: Rule) -> None:
        _refit(self.seen, rule)

    def count_first_class(self, events: int) -> None:
        """While it is the only one."""
        self.seen.counts[0] += events

    def decide(self, rule: Rule, probabilities: F64, truths: I64) -> I64:
        """Each row's label and positive class. Then it learns the row, if it has a truth >= 0."""
        answers = np.empty((2, len(probabilities)), np.int64)
        _decide(self.seen, rule, np.ascontiguousarray(probabilities), truths, answers)
        return answers
