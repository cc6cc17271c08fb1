"""Follows one series: what value comes next, and how far off such guesses usually are.

A residual is a value less its seasonal forecast. An error is what remains of a residual once the
part that carries over from the latest residuals is taken off too.
"""

import math
from typing import NamedTuple

from rillet.kernels import F32, F64, inner_kernel
from rillet.learners.anomaly.seasons import (
    DAILY,
    DAY_S,
    FORECASTERS,
    IS_CLOSED,
    LEVEL,
    Step,
    close_cycle,
    forecast,
    learn_forecasters,
    locate,
    shift_levels,
)
from rillet.learners.anomaly.spreads import MAX_SIGMAS, MIN_HISTORY, RESOLUTION, VARIANCE_CLIP

# Positions in a series' `course`.
SEEN, STARTED_AT, LATEST_AT, CADENCE, STREAK, RELEARNING = range(6)
RECENT, RECENT_PRODUCTS, RECENT_SQUARES, RESIDUAL_VARIANCE, ERROR_VARIANCE = range(6, 11)
COURSE_STATISTICS = 11

RECENT_RATE = 0.7
OUTLIER_SIGMAS = 4.0
SHIFT_PATIENCE = 30
"""So many outliers in a row are a new level."""
GAP_CADENCES = 3.0
CADENCE_RATE, MIN_CADENCE_S = 0.02, 1e-3
RELATIVE_NOISE = 1e-12
"""Errors this small beside the value are rounding."""
NOISE_CYCLES, NOISE_MARGIN = 5.0, 2.0
RECENCY, SETTLED = 3.0, 10
RELEARNING_START = 48
"""A newly known season changes the errors, so their past then counts as this many events."""


class Track(NamedTuple):
    """One series."""

    course: F64
    spread: F64
    """Of its values."""
    forecasters: F64
    bins: F32
    noise: F32
    """By daily bin: the variance of errors, as a multiple of their variance at all times."""


@inner_kernel
def start_track(track: Track, time: float, value: float) -> None:
    track.course[SEEN] = 1
    track.course[STARTED_AT] = track.course[LATEST_AT] = 0.0 if math.isnan(time) else time
    for at in range(FORECASTERS):
        track.forecasters[at, LEVEL] = value


@inner_kernel
def compare(track: Track, time: float, value: float, guesses: F64) -> Step:
    """Changes nothing. An event with no time follows the one before at the usual pace."""
    course = track.course
    cadence = course[CADENCE] or 1.0
    if math.isnan(time):
        time = course[LATEST_AT] + cadence
    # A trend is not carried further than it has been watched.
    elapsed = min(max(time - course[LATEST_AT], 0.0), course[SEEN] * cadence)
    residual = value - forecast(track.forecasters, track.bins, time, elapsed, guesses)
    freshness = GAP_CADENCES * cadence / max(elapsed, GAP_CADENCES * cadence)
    carry = course[RECENT_PRODUCTS] / course[RECENT_SQUARES] if course[RECENT_SQUARES] else 0.0
    error = residual - freshness * min(max(carry, 0.0), 1.0) * course[RECENT]

    noise = max(track.noise[locate(DAILY, time)[0]] / NOISE_MARGIN, 1.0)
    usual = math.sqrt(noise * course[ERROR_VARIANCE] + (1 - freshness) * course[RESIDUAL_VARIANCE])
    if course[SEEN] <= MIN_HISTORY or abs(error) <= RELATIVE_NOISE * abs(value):
        sigmas = 0.0
    else:
        # A change in a constant is the stranger, the longer it has been constant.
        sigmas = min(abs(error) / usual if usual else course[SEEN], MAX_SIGMAS)
    return Step(time, elapsed, freshness, value, residual, error, sigmas)


@inner_kernel
def _limit(track: Track, variance: float, sigmas: float) -> float:
    """Never below one step of the values, or rare counts would shrink the variance to nothing."""
    if track.course[SEEN] <= MIN_HISTORY:
        return math.inf
    return float(max(sigmas * math.sqrt(variance), track.spread[RESOLUTION]))


@inner_kernel
def _learn_clock(course: F64, time: float) -> None:
    interval = time - course[LATEST_AT]
    if interval > 0:
        cadence = course[CADENCE] or interval
        rate = max(CADENCE_RATE, 1 / course[SEEN])
        cadence += rate * (min(interval, GAP_CADENCES * cadence) - cadence)
        course[CADENCE] = max(cadence, MIN_CADENCE_S)
    course[LATEST_AT] = time
    course[STARTED_AT] = min(course[STARTED_AT], time)


@inner_kernel
def _learn_errors(track: Track, step: Step, earlier: float, residual: float, rate: float) -> None:
    course = track.course
    course[RECENT_PRODUCTS] += rate * (residual * earlier - course[RECENT_PRODUCTS])
    course[RECENT_SQUARES] += rate * (earlier * earlier - course[RECENT_SQUARES])
    if course[ERROR_VARIANCE]:
        place = locate(DAILY, step.time)[0]
        ratio = min(step.error**2 / course[ERROR_VARIANCE], VARIANCE_CLIP**2)
        visit = min(course[CADENCE] * len(track.noise) / DAY_S, 1.0)
        track.noise[place] += visit / NOISE_CYCLES * (ratio - track.noise[place])
    # Once a series has settled, no one event more than doubles a variance.
    clip = min(VARIANCE_CLIP, math.sqrt(1 + 1 / rate)) if course[SEEN] > SETTLED else VARIANCE_CLIP
    for variance, miss in (RESIDUAL_VARIANCE, step.residual), (ERROR_VARIANCE, step.error):
        squared = min(abs(miss), _limit(track, course[variance], clip)) ** 2
        course[variance] += rate * (squared - course[variance])


@inner_kernel
def learn_track(track: Track, step: Step, guesses: F64, weight: float, decay: float) -> None:
    course, forecasters, bins = track.course, track.forecasters, track.bins
    _learn_clock(course, step.time)
    seen, cadence = course[SEEN], course[CADENCE] or 1.0
    limit = _limit(track, course[ERROR_VARIANCE], OUTLIER_SIGMAS)
    earlier = course[RECENT]
    residual = step.residual - step.error + min(max(step.error, -limit), limit)
    course[RECENT] += RECENT_RATE * (residual - earlier)

    # A fault must not teach what is normal. Outliers that outlast a shift are a new variance.
    course[STREAK] = course[STREAK] + 1 if step.sigmas > OUTLIER_SIGMAS else 0
    trust = 0.0 if 1 < course[STREAK] <= SHIFT_PATIENCE else weight
    for at in range(DAILY, FORECASTERS):
        own = forecasters[at]
        if not own[IS_CLOSED] and close_cycle(own, bins, at, course[STARTED_AT], step, limit):
            guesses[at] = math.nan
            course[RELEARNING] = RELEARNING_START
    limit = _limit(track, course[RESIDUAL_VARIANCE], OUTLIER_SIGMAS)
    learn_forecasters(forecasters, bins, guesses, step, limit, cadence, seen, trust)
    if course[STREAK] == SHIFT_PATIENCE:
        shift_levels(forecasters)
        course[RECENT] = 0.0
    if trust:
        rate = trust * max(RECENCY / (course[RELEARNING] + RECENCY), 1 - decay)
        course[RELEARNING] += 1
        _learn_errors(track, step, earlier, residual, rate)
    course[SEEN] += 1
