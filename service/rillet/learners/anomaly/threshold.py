"""Turns scores into flags: by the share that should be flagged, or by the best F1 on verdicts."""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, F64, Bools, kernel
from rillet.state.arrays import grown
from rillet.state.stateful import FIXED, PART, Count, Stateful, Stored, require

ALERTS_IN_WINDOW = 64
"""The window of scores is long enough to hold so many alerts, within these bounds."""
MIN_WINDOW, MAX_WINDOW = 4096, 32_768
MIN_TAIL = 4
"""A quantile with fewer scores above it is extrapolated, so that one spike cannot set it."""
TAIL_RATIO = 4
BURST_RATE = 3.0
"""Flagged scores are recorded at no more than this multiple of the alert rate, plus a reserve.
An outage thus cannot raise the threshold over its own scores."""
BURST_RESERVE = 8.0
YOUNG_BURST = 16.0
"""Over the count of scores, this is the least such rate: a young threshold may be far too low."""
SHORT_RUN, RUN_STRIDE = 2, 16
"""A longer run of flags is one incident, of which only every so many scores are recorded."""
ORDINARY_SCORE = 1.0
"""If a score this low is flagged, the threshold is at fault."""
CREDIT, RUN = range(2)
MIN_HEADROOM, MIN_CEILING = 1.0, 4.0
ROUNDING = float(np.finfo(np.float32).eps)
"""A score that only repeats the recorded ones must not pass them."""
MAX_VERDICTS = 16_384
MIN_CONFIRMED = 3
MIN_FALSE_ALARMS = 10
REFRESH_SHARE = 16
"""A threshold is computed again when one part in so many of its evidence is new."""


class Tiers(NamedTuple):
    """Scores above `highest` are always flagged and have no say in the threshold, which is left
    `quantile_share` of the alert rate."""

    highest: float = math.inf
    quantile_share: float = 1.0


@kernel
def _flag(
    scores: F64,
    counted: Bools,
    start: int,
    stop: int,
    threshold: float,
    ceiling: float,
    highest: float,
    alert_rate: float,
    budget: F64,
    window: F32,
    recorded: int,
    due: int,
    flags: Bools,
) -> tuple[int, int]:
    """Flags and records rows until a refresh is due. Gives the next row and `recorded`."""
    row = start
    while row < stop and recorded < due:
        flags[row] = scores[row] > threshold
        if counted[row] and scores[row] <= highest:
            income = max(BURST_RATE * alert_rate, YOUNG_BURST / (recorded + 1))
            credit = budget[CREDIT] = min(budget[CREDIT] + income, BURST_RESERVE)
            is_incident = flags[row] and scores[row] > ORDINARY_SCORE
            run = budget[RUN] = budget[RUN] + 1 if is_incident else 0
            if not run or (credit >= 1 and (run <= SHORT_RUN or run % RUN_STRIDE == 0)):
                budget[CREDIT] -= is_incident
                cap = threshold + MIN_HEADROOM if run > SHORT_RUN else math.inf
                window[recorded % len(window)] = min(scores[row], ceiling, cap)
                recorded += 1
        row += 1
    return row, recorded


def _upper_quantile(ordered: F32, share: float) -> float:
    """The score that a new one passes with the chance `share`, if the tail is exponential."""
    count = len(ordered)
    rank = share * (count + 1)
    if rank >= MIN_TAIL:
        return float(ordered[-min(round(rank), count)])
    outer, inner = min(MIN_TAIL, count), min(MIN_TAIL * TAIL_RATIO, count)
    slope = (ordered[-outer] - ordered[-inner]) / math.log(max(inner / outer, 2))
    return float(ordered[-outer] + slope * math.log(outer / rank))


def best_f1_cut(scores: F64, confirmed: Bools) -> float:
    """The cut with the best F1, or minus infinity if that is to flag every one of `scores`."""
    order = np.argsort(-scores)
    scores, hits = scores[order], np.cumsum(confirmed[order])
    following = np.append(scores[1:], -math.inf)
    f1 = 2 * hits / (np.arange(1, len(scores) + 1) + hits[-1])
    best = np.argmax(np.where(following < scores, f1, 0))
    return float(scores[best] + following[best]) / 2


def _window_length(alert_rate: float) -> int:
    return min(max(round(ALERTS_IN_WINDOW / alert_rate), MIN_WINDOW), MAX_WINDOW)


class Verdicts(Stateful):
    """The latest judged scores."""

    stored = Stored({"{scores,confirmed}": "verdicts", "count": Count})

    def __init__(self) -> None:
        self.scores = np.zeros(0)
        self.confirmed = np.zeros(0, np.bool_)
        self.count = 0

    def add(self, scores: F64, confirmed: Bools) -> None:
        total = self.count + len(scores)
        room = MAX_VERDICTS if total else 0
        self.scores, self.confirmed = grown(self.scores, room), grown(self.confirmed, room)
        places = np.arange(self.count, total)[-MAX_VERDICTS:] % MAX_VERDICTS
        self.scores[places] = scores[-MAX_VERDICTS:]
        self.confirmed[places] = confirmed[-MAX_VERDICTS:]
        self.count = total

    def cut(self, by_rate: float) -> float | None:
        """The threshold that the verdicts call for, if they are enough to call for one."""
        scores, confirmed = self.scores[: self.count], self.confirmed[: self.count]
        if np.count_nonzero(confirmed) >= MIN_CONFIRMED:
            cut = best_f1_cut(scores, confirmed)
            # Nothing is known below the lowest judged score.
            return cut if cut > -math.inf else min(by_rate, math.nextafter(scores.min(), cut))
        false_alarms = np.sort(scores[~confirmed & (scores > by_rate)])
        if len(false_alarms) < MIN_FALSE_ALARMS:
            return None
        return float(false_alarms[-MIN_TAIL])


class Threshold(Stateful):
    stored = Stored(
        {
            "window": "*",
            "{recorded,due,verdicts_due}": Count,
            "budget": FIXED,
            "{by_rate,ceiling,by_verdicts}": float | None,
            "verdicts": PART,
        }
    )

    def __init__(self, alert_rate: float, tiers: Tiers) -> None:
        self._tiers = tiers
        self.window = np.zeros(_window_length(alert_rate), np.float32)
        """A ring of the latest scores."""
        self.recorded = 0
        self.due = MIN_TAIL
        self.budget = np.array([BURST_RATE, 0.0])
        self.by_rate: float | None = None
        self.ceiling: float | None = None
        """Higher scores are recorded as this, so the threshold rises in small steps."""
        self.verdicts = Verdicts()
        self.verdicts_due = 1
        self.by_verdicts: float | None = None

    def loaded(self) -> None:
        is_pending = self.recorded < self.due and self.verdicts.count < self.verdicts_due
        require(is_pending and len(self.window) >= MIN_WINDOW, "recent scores")

    @property
    def value(self) -> float:
        learned = self.by_rate if self.by_verdicts is None else self.by_verdicts
        return math.inf if learned is None else learned

    def _latest(self, count: int) -> F32:
        end = self.recorded % len(self.window)
        wrapped = self.window[len(self.window) - max(count - end, 0) :]
        return np.concatenate([wrapped, self.window[max(end - count, 0) : end]])

    def retune(self, alert_rate: float) -> None:
        length = _window_length(alert_rate)
        kept = self._latest(min(self.recorded, len(self.window), length))
        self.window, self.recorded = grown(kept, length), len(kept)
        if self.by_rate is not None:
            self._refresh(alert_rate)

    def _refresh(self, alert_rate: float) -> None:
        # The first scores come from a young baseline, and are left out as soon as can be.
        mature = max(self.recorded * 2 // 3, min(self.recorded, MIN_TAIL * TAIL_RATIO))
        count = min(mature, len(self.window))
        ordered = self._latest(count)
        ordered.sort()
        quantile = _upper_quantile(ordered, alert_rate * self._tiers.quantile_share)
        spread = quantile - float(ordered[count // 2])
        # Where all scores are the same, as for a constant, the least ripple would pass them.
        margin = quantile * ROUNDING if spread else MIN_HEADROOM
        self.by_rate = min(quantile + margin, self._tiers.highest)
        self.ceiling = max(self.by_rate + max(spread, MIN_HEADROOM), MIN_CEILING)
        self.due = self.recorded + max(count // REFRESH_SHARE, MIN_TAIL)

    def judge(self, scores: F64, confirmed: Bools) -> None:
        self.verdicts.add(scores, confirmed)
        self.by_verdicts = self.verdicts.cut(math.inf if self.by_rate is None else self.by_rate)
        count = self.verdicts.count
        self.verdicts_due = count + 1 + min(count, MAX_VERDICTS) // REFRESH_SHARE

    def learn(self, scores: F64, counted: Bools, verdicts: F64 | None, alert_rate: float) -> Bools:
        """Flags each score by the threshold as it stood before it. NaN is no verdict."""
        flags = np.empty(len(scores), np.bool_)
        start = 0
        if verdicts is not None:
            judged = np.flatnonzero(counted & ~np.isnan(verdicts))
            while len(judged) >= (needed := self.verdicts_due - self.verdicts.count):
                rows, judged = judged[:needed], judged[needed:]
                stop = int(rows[-1]) + 1
                self._flag(scores, counted, start, stop, alert_rate, flags)
                self.judge(scores[rows], verdicts[rows] > 0)
                start = stop
            self.verdicts.add(scores[judged], verdicts[judged] > 0)
        self._flag(scores, counted, start, len(scores), alert_rate, flags)
        return flags

    def _flag(
        self, scores: F64, counted: Bools, row: int, stop: int, alert_rate: float, flags: Bools
    ) -> None:
        while row < stop:
            ceiling = math.inf if self.ceiling is None else self.ceiling
            row, self.recorded = _flag(
                scores,
                counted,
                row,
                stop,
                self.value,
                ceiling,
                self._tiers.highest,
                alert_rate,
                self.budget,
                self.window,
                self.recorded,
                self.due,
                flags,
            )
            if self.recorded == self.due:
                self._refresh(alert_rate)
