"""Three Holt-Winters forecasters, with no season, a daily one and a weekly one, and their blend.

A season is a straight line for each bin of clock time. Events can thus come at any pace, and a
step on the hour fits as well as a smooth wave.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, F64, inner_kernel

DAY_S = 86_400.0
PLAIN, DAILY, WEEKLY = range(3)
FORECASTERS = 3
SEASONS = ("none", "daily", "weekly")
PERIODS_S = (math.inf, DAY_S, 7 * DAY_S)
BINS = (0, 48, 168)
FIRST_BIN = (0, 0, BINS[DAILY])
ALL_BINS = sum(BINS)
# A bin regresses offsets from the level on the position within the bin, over VISITS cycles.
VISITS, POSITION, OFFSET, POSITION_VARIANCE, COVARIANCE, MISSED = range(6)
BIN_STATISTICS = 6
CYCLE_NUMBERS = 1 << 20
"""MISSED is the number of the cycle in which the bin was last far off, signed as its error."""
LEVEL, TREND, LOSS, SHIFT, GUESSES, IS_CLOSED = range(6)
FORECASTER_STATISTICS = 6

LEVEL_RATE = 0.01
TREND_RATE = LEVEL_RATE**2 / 8
CYCLE_MEMORY = 5.0
MIN_VISITS = 0.2
SLOPE_RIDGE = 0.005
LOSS_MEMORY_S, MIN_LOSS_MEMORY = 7 * DAY_S, 200
LOSS_CLIP = 3
RECENCY, PRIOR_GUESSES = 2.0, 8
SHIFT_RATE = 0.25
ROUNDING = 1e-9


class Step(NamedTuple):
    """An event beside its forecast."""

    time: float
    elapsed: float
    freshness: float
    """1 at the usual pace, and toward 0 after a long gap."""
    value: float
    residual: float
    error: float
    sigmas: float


@inner_kernel
def locate(forecaster: int, time: float) -> tuple[int, float]:
    """A time's bin, and its position there from 0 to 1."""
    bins = BINS[forecaster]
    elapsed = time / (PERIODS_S[forecaster] / bins)
    position = min(max(elapsed - bins * np.floor(elapsed / bins), 0), bins)
    place = min(int(position), bins - 1)
    return FIRST_BIN[forecaster] + place, position - place


@inner_kernel
def _offset(line: F32, position: float) -> float:
    slope = line[COVARIANCE] / (line[POSITION_VARIANCE] + SLOPE_RIDGE)
    return float(line[OFFSET] + slope * (position - line[POSITION]))


@inner_kernel
def _fit(line: F32, position: float, offset: float, visit: float) -> None:
    visits = min(line[VISITS] + visit, CYCLE_MEMORY)
    rate, along, above = visit / visits, position - line[POSITION], offset - line[OFFSET]
    line[VISITS] = visits
    line[POSITION] += rate * along
    line[OFFSET] += rate * above
    line[POSITION_VARIANCE] = (1 - rate) * (line[POSITION_VARIANCE] + rate * along * along)
    line[COVARIANCE] = (1 - rate) * (line[COVARIANCE] + rate * along * above)


@inner_kernel
def forecast(forecasters: F64, bins: F32, time: float, elapsed: float, guesses: F64) -> float:
    """Fills in each one's guess, NaN where it lacks this part of its cycle, and blends them."""
    least_loss = math.inf
    for at in range(FORECASTERS):
        own = forecasters[at]
        guesses[at] = own[LEVEL] + own[TREND] * elapsed
        if at != PLAIN:
            place, position = locate(at, time)
            is_known = own[IS_CLOSED] and bins[place, VISITS] >= MIN_VISITS
            guesses[at] += _offset(bins[place], position) if is_known else math.nan
        if not math.isnan(guesses[at]):
            least_loss = min(least_loss, own[LOSS])
    blend = total = 0.0
    for at in range(FORECASTERS):
        if not math.isnan(guesses[at]):
            loss = forecasters[at, LOSS]
            weight = (least_loss / loss) ** 2 if loss else 1.0
            blend += weight * (guesses[at] - guesses[PLAIN])
            total += weight
    return float(guesses[PLAIN] + blend / total)


@inner_kernel
def close_cycle(own: F64, bins: F32, at: int, started: float, step: Step, noise: float) -> bool:
    """Ends a forecaster's first cycle once time is back in its first bin, and tells whether it
    did. If the cycle's ends do not meet, the difference is a trend."""
    first, first_position = locate(at, started)
    place, position = locate(at, step.time)
    cycles = (step.time - started) / PERIODS_S[at] + first_position / BINS[at]
    if cycles < 1 - ROUNDING:
        return False
    own[IS_CLOSED] = 1.0
    gap = step.value - own[LEVEL] - _offset(bins[place], position)
    # The event could be a spike, and the course before it could end in a step of the season.
    foreseen = gap - step.error
    gap = max(min(gap, foreseen), 0.0) + min(max(gap, foreseen), 0.0)
    if bins[place, VISITS] and abs(gap) > noise:
        rise = gap / np.floor(cycles + ROUNDING)
        own[LEVEL] += rise * cycles
        own[TREND] = rise / PERIODS_S[at]
        for other in range(FIRST_BIN[at], FIRST_BIN[at] + BINS[at]):
            line, slope = bins[other], rise / BINS[at]
            line[OFFSET] -= slope * ((other - first) % BINS[at] + line[POSITION])
            line[COVARIANCE] -= slope * line[POSITION_VARIANCE]
    return True


@inner_kernel
def shift_levels(forecasters: F64) -> None:
    """Moves each level by what its forecaster has lately been missing."""
    for at in range(FORECASTERS):
        forecasters[at, LEVEL] += forecasters[at, SHIFT]


@inner_kernel
def _note_miss(line: F32, at: int, time: float, error: float) -> None:
    """Forgets a bin that is far off in the same direction for a second cycle running."""
    cycle = np.floor(time / PERIODS_S[at]) % CYCLE_NUMBERS + 1
    if line[MISSED] == math.copysign(cycle - 1, error) and line[MISSED]:
        line[VISITS] = line[MISSED] = 0.0
    else:
        line[MISSED] = math.copysign(cycle, error)


@inner_kernel
def learn_forecasters(
    forecasters: F64,
    bins: F32,
    guesses: F64,
    step: Step,
    limit: float,
    cadence: float,
    seen: float,
    trust: float,
) -> None:
    """An error counts as `limit` at most. There is no `trust` in a run of outliers."""
    least_loss_rate = min(cadence / LOSS_MEMORY_S, 1 / MIN_LOSS_MEMORY)
    for at in range(FORECASTERS):
        own, error = forecasters[at], step.value - guesses[at]
        own[LEVEL] += own[TREND] * step.elapsed
        is_known = not math.isnan(error)
        clipped = min(max(error, -limit), limit)
        if at != PLAIN:
            place, position = locate(at, step.time)
            visit = min(cadence * BINS[at] / PERIODS_S[at], 1.0)
            if not is_known:
                excess = step.error - min(max(step.error, -limit), limit) if trust else 0.0
                _fit(bins[place], position, step.value - excess - own[LEVEL], visit)
            elif trust:
                _fit(bins[place], position, guesses[at] + clipped - own[LEVEL], visit * trust)
            elif error != clipped:
                _note_miss(bins[place], at, step.time, error)
        if is_known:
            own[GUESSES] += 1
            loss_rate = max(RECENCY / (own[GUESSES] + PRIOR_GUESSES), least_loss_rate)
            own[LOSS] += loss_rate * (min(abs(error), LOSS_CLIP * limit) ** 2 - own[LOSS])
            own[SHIFT] += SHIFT_RATE * (error - own[SHIFT])
            own[LEVEL] += trust * max(LEVEL_RATE, 1 / (seen + 1)) * clipped
            own[TREND] += trust * TREND_RATE * clipped / cadence
        elif not own[IS_CLOSED]:
            own[LOSS] = forecasters[at - 1, LOSS]
