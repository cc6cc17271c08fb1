"""Follows one series: what value comes next, and how far off such forecasts usually are.

The baseline is a level and trend (Holt, 1957) plus the seasons. A residual is a value less its
baseline. An error is what remains of a residual once the part that carries over from the latest
residuals is taken off too.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import inner_kernel
from rillet.learners.anomaly.findings import HEALTHY
from rillet.learners.anomaly.seasons import (
    CELL_MINUTES,
    DAY_CELLS,
    DAY_S,
    HOUR_CELLS,
    HOUR_S,
    SHARP_SIGMAS,
    Place,
    Season,
    Seasons,
    end_cell_visit,
    end_hour_visit,
    locate,
    other_kind,
    profile_weight,
    remove_trend,
    season_at,
    summarise,
)
from rillet.learners.anomaly.spreads import (
    LATEST,
    MAX_SIGMAS,
    MIN_HISTORY,
    RESOLUTION,
    SPREAD_STATISTICS,
    VARIANCE_CLIP,
    change_of_constant,
)
from rillet.learners.common.running import tracked_quantile
from rillet.state.records import RecordArray, record, uniform_record


def _fields(dtype: object, names: str) -> dict[str, object]:
    return dict.fromkeys(names.split(), dtype)


TRACK = record(
    spread=(np.float64, SPREAD_STATISTICS),
    # The clock. `offset` is the latest from UTC; `alignment` turns local time into the seasons'.
    **_fields(np.float64, "seen started_at latest_at cadence"),
    # The baseline, whose `level` began at `origin`. `drift` serves times of day that are unknown.
    **_fields(np.float64, "origin level trend drift fit_products fit_squares"),
    # The noise. `settled` counts the events since the baseline last changed its form.
    **_fields(np.float64, "recent carry_products carry_squares residual_variance error_variance"),
    # A fault, and the change in level and variance that it has brought.
    **_fields(np.float64, "since shift inflation"),
    # A counter's latest reading, its time, its increase, and the least change in that.
    **_fields(np.float64, "count counted_at increase step"),
    **_fields(np.float32, "offset alignment settled streak centre lowest highest still"),
    **_fields(np.float32, "error_reach residual_reach outliers"),
    **_fields(np.float32, "fault_events fault_slope calm quiet novelty_peak novelty_events"),
    # The sizes of the burst in progress, and the two greatest of late.
    **_fields((np.float32, 3), "burst first_burst second_burst"),
    # The visits in progress.
    minutes=(np.float32, CELL_MINUTES),
    **_fields(np.float32, "usual cell_outlier hour_outlier hour_total hour_events"),
    # How far the hour has been from either kind of day, over the events `compared`.
    **_fields(np.float32, "own_miss other_miss compared"),
    present=np.uint16,
    **_fields(np.uint8, "cell hour cause is_cell_faulty is_hour_faulty is_closed is_timed"),
    **_fields(np.uint8, "is_counting was_negative repeats burst_run burst_gap"),
)
NOISE = uniform_record(np.float32, "variance still")
"""By hour of a workday and of a weekend: the variance there over that at all times, less 1, and
the share of values that repeat the one before."""
NOISE_HOURS = 2 * DAY_CELLS // HOUR_CELLS

LEVEL_RATE, MIN_LEVEL_RATE, MAX_LEVEL_RATE = 0.006, 1e-4, 0.05
SHORTEST_LEVEL_MEMORY_S, LONGEST_LEVEL_MEMORY_S = DAY_S / 2, 5 * DAY_S
"""A level that follows within hours would follow a leak."""
TREND_DAMPING, YOUNG_GAIN, PRIOR_EVENTS = 8.0, 2.5, 50
FIT_MEMORY_S, MAX_FIT_RATE = 3 * DAY_S, 0.02
RECENT_RATE = 0.7
OUTLIER_SIGMAS, MILD_SIGMAS, DRIFT_SIGMAS = 4.0, 3.0, 2.0
OUTLIER_MEMORY, OUTLIER_PRIOR_EVENTS = 4000, 1500
SHIFT_PATIENCE, SHIFT_RATE, INFLATION_RATE = 30, 0.1, 0.03
"""After so many events of a fault, forecasts and scores follow it."""
SLOPE_EVENTS, STUCK_EVENTS = 100, 6
GAP_CADENCES = 3.0
CADENCE_RATE, MIN_CADENCE_S = 0.02, 1e-3
RELATIVE_NOISE = 1e-12
"""Errors this small beside the value are rounding."""
PROFILE_NOISE = 1e-6
"""Seasons are kept in single precision."""
JOB_NOISE, BURST_NOISE = 0.07, 0.005
"""Of a scheduled job, and of routine bursts, beside which the least stirring does not matter."""
NOISE_VISITS, NOISE_SHRINKAGE, NOISE_CLIP = 20, 4.0, 12.0
STILL_SIGMAS = 0.05
MIN_SWING_SIGMAS, SMOOTH_CARRY = 3.0, 0.7
RECENCY, SETTLED = 3.0, 10
RELEARNING_START = 48
"""A newly known season changes the errors, so their past then counts as this many events."""
FIRST_REACH_STEP, REACH_STEP = 1.0, 0.02
OUTSIDE_SHARE, NORMAL_REACH = 0.1, 1.645
"""Intervals leave out this share, which under normal noise takes so many sigmas."""
FAR_OUTSIDE_SHARE = 0.08
"""Less, since further ahead the baseline's own error, and faults, add to what falls outside."""


class Series(NamedTuple):
    track: RecordArray
    seasons: Seasons
    noise: RecordArray


class Forecast(NamedTuple):
    time: float
    elapsed: float
    place: Place
    season: Season
    baseline: float
    shift: float
    """Of a lasting fault."""
    noise: float
    """The multiple of the usual variance that this time has."""
    doubt: float
    """Variance that comes from the seasons themselves."""


class Step(NamedTuple):
    """An event beside its forecast."""

    value: float
    change: float
    expected: float
    spread: float
    freshness: float
    """1 at the usual pace, and toward 0 after a long gap."""
    departure: float
    """From the baseline alone, less the slack; a residual also leaves out a lasting fault."""
    residual: float
    error: float
    departure_sigmas: float
    residual_sigmas: float
    error_sigmas: float
    is_still: bool
    is_repeat: bool
    """Of the value before, exactly, in a series that moves in much finer steps than its noise."""


@inner_kernel
def start_track(track: RecordArray, time: float, offset: float, value: float) -> None:
    track.seen, track.is_timed, track.offset = 1, not math.isnan(time), offset
    track.started_at = track.latest_at = time if track.is_timed else 0.0
    track.origin = track.level = value
    track.was_negative = value < 0
    track.error_reach = track.residual_reach = NORMAL_REACH


@inner_kernel(inline="llvm")
def carry(track: RecordArray) -> float:
    """The part of the latest residuals that the next one keeps."""
    if not track.carry_squares:
        return 0.0
    return float(min(max(track.carry_products / track.carry_squares, 0.0), 1.0))


@inner_kernel(inline="llvm")
def level_rate(track: RecordArray) -> float:
    if not track.is_timed:
        return LEVEL_RATE
    rate = max(min(LEVEL_RATE, track.cadence / SHORTEST_LEVEL_MEMORY_S), MIN_LEVEL_RATE)
    return float(min(max(rate, track.cadence / LONGEST_LEVEL_MEMORY_S), MAX_LEVEL_RATE))


@inner_kernel(inline="llvm")
def is_adapted(track: RecordArray) -> bool:
    return bool(track.fault_events > SHIFT_PATIENCE)


@inner_kernel(inline="llvm")
def forecast_at(series: Series, time: float, offset: float) -> Forecast:
    """Changes nothing. An event with no time follows the one before at the usual pace."""
    track = series.track
    cadence = track.cadence or 1.0
    if math.isnan(time):
        time, offset = track.latest_at + cadence, track.offset
    # A trend is not carried further than it has been watched.
    elapsed = min(max(time - track.latest_at, 0.0), track.seen * cadence)
    local = time + (0.0 if math.isnan(track.alignment) else offset + track.alignment)
    place = locate(series.seasons.hours, local)
    ratio = math.log1p(max(series.noise[place.cell // HOUR_CELLS].variance, -0.999))
    shrinkage = NOISE_SHRINKAGE / (series.seasons.cells[place.cell].visits + 1)
    # Shrunk, as the weekly correction is, where the difference could be chance.
    noise = math.exp(ratio**3 / (ratio * ratio + shrinkage))
    season = season_at(series.seasons, track, place, noise * track.residual_variance)
    seasonal = track.centre + profile_weight(track) * (season.profile - track.centre)
    seasonal += season.job + season.weekly + (0.0 if season.visits else track.drift)
    baseline = track.level + track.trend * elapsed + seasonal
    shift = track.shift if is_adapted(track) else 0.0
    if shift:
        # Slack must not pass a lasting fault off as a recovery.
        below, above = season.below * (shift > 0), season.above * (shift < 0)
        season = Season(
            season.profile, season.slope, season.job, season.weekly, below, above, season.visits
        )
    doubt = (JOB_NOISE * season.job) ** 2 + (PROFILE_NOISE * seasonal) ** 2
    doubt += (BURST_NOISE * max(track.second_burst[0], track.second_burst[1])) ** 2
    return Forecast(time, elapsed, place, season, baseline, shift, noise, doubt)


@inner_kernel(inline="llvm")
def _resolution(track: RecordArray) -> float:
    """The least step of the values. A counter's rates would hide it, as their intervals vary."""
    if track.step:
        return float(track.step / (track.cadence or 1.0))
    return float(track.spread[RESOLUTION])


@inner_kernel(inline="llvm")
def sigmas_of(track: RecordArray, miss: float, variance: float, expected: float) -> float:
    """Signed. For values that move in steps, such as counts, it is the Poisson deviance, which is
    Bennett's (1962) bound; for others that is the plain number of standard deviations."""
    if track.seen <= MIN_HISTORY or abs(miss) <= RELATIVE_NOISE * abs(expected):
        return 0.0
    if not variance:
        return math.copysign(change_of_constant(track.seen, miss, expected), miss)
    sigmas, step = abs(miss) / math.sqrt(variance), _resolution(track)
    coarseness = step * abs(miss) / variance
    if 0.1 < coarseness < math.inf:
        deviance = (1 + coarseness) * math.log1p(coarseness) - coarseness
        sigmas *= math.sqrt(2 * deviance) / coarseness
    return math.copysign(min(sigmas, MAX_SIGMAS), miss)


@inner_kernel(inline="llvm")
def _beyond(miss: float, season: Season) -> float:
    return miss - min(max(miss, -season.below), season.above)


@inner_kernel(inline="llvm")
def compare(track: RecordArray, forecast: Forecast, value: float) -> Step:
    """Changes nothing."""
    cadence = track.cadence or 1.0
    freshness = GAP_CADENCES * cadence / max(forecast.elapsed, GAP_CADENCES * cadence)
    carried = freshness * carry(track) * track.recent
    expected = forecast.baseline + forecast.shift + carried
    departure = _beyond(value - forecast.baseline, forecast.season)
    residual = _beyond(value - forecast.baseline - forecast.shift, forecast.season)
    error = _beyond(value - expected, forecast.season)

    usual = forecast.noise * track.residual_variance + forecast.doubt
    departure_sigmas = residual_sigmas = sigmas_of(track, departure, usual, expected)
    variance = track.error_variance + (1 - freshness) * track.residual_variance
    variance = forecast.noise * variance + forecast.doubt
    stillness = STILL_SIGMAS**2 * variance
    if is_adapted(track):
        residual_sigmas = sigmas_of(track, residual, usual + track.inflation, expected)
        variance += track.inflation
    return Step(
        value,
        value - track.spread[LATEST],
        expected,
        math.sqrt(variance),
        freshness,
        departure,
        residual,
        error,
        departure_sigmas,
        residual_sigmas,
        sigmas_of(track, error, variance, expected),
        (value - track.spread[LATEST]) ** 2 <= stillness,
        value == track.spread[LATEST] and _resolution(track) ** 2 < STILL_SIGMAS**2 * stillness,
    )


@inner_kernel(inline="llvm")
def seasonal_part(track: RecordArray, forecast: Forecast, step: Step) -> float:
    """How much of a value its time explains. Exactly 0 where there is no sign of seasons."""
    season = forecast.season
    excused = min(max(step.value - forecast.baseline, -season.below), season.above)
    swing = profile_weight(track) * (track.highest - track.lowest)
    part = season.job + excused
    if swing**2 > MIN_SWING_SIGMAS**2 * track.residual_variance:
        part += profile_weight(track) * (season.profile - track.centre) + season.weekly
        part += step.departure * (1 - 1 / math.sqrt(forecast.noise))
    if not season.visits and carry(track) > SMOOTH_CARRY:
        part += track.drift
    return float(part)


@inner_kernel(inline="llvm")
def _limit(track: RecordArray, variance: float, sigmas: float) -> float:
    """Never below one step of the values, or rare counts would shrink the variance to nothing."""
    if track.seen <= MIN_HISTORY:
        return math.inf
    return float(max(sigmas * math.sqrt(variance), _resolution(track)))


@inner_kernel(inline="llvm")
def _clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inner_kernel(inline="llvm")
def _learn_clock(track: RecordArray, time: float, offset: float) -> None:
    interval = time - track.latest_at
    if interval > 0:
        cadence = track.cadence or interval
        rate = max(CADENCE_RATE, 1 / track.seen)
        cadence += rate * (min(interval, GAP_CADENCES * cadence) - cadence)
        track.cadence = max(cadence, MIN_CADENCE_S)
    track.latest_at, track.started_at, track.offset = time, min(track.started_at, time), offset
    if math.isnan(track.alignment):
        track.alignment = -offset


@inner_kernel(inline="llvm")
def _learn_noise(
    series: Series, forecast: Forecast, step: Step, weight: float, decay: float
) -> None:
    track = series.track
    rate = weight * max(RECENCY / (track.settled + RECENCY), 1 - decay)
    track.settled += 1
    if forecast.season.visits and track.residual_variance:
        hourly = series.noise[forecast.place.cell // HOUR_CELLS]
        visit = min(track.cadence / HOUR_S, 1.0) / min(forecast.season.visits + 1, NOISE_VISITS)
        ratio = max(step.residual**2 - forecast.doubt, 0.0) / track.residual_variance
        ratio = min(ratio, NOISE_CLIP * max(1 + hourly.variance, 0.1))
        hourly.variance += weight * visit * (ratio - 1 - hourly.variance)
    # Once a series has settled, no one event more than doubles a variance.
    clip = min(VARIANCE_CLIP, math.sqrt(1 + 1 / rate)) if track.seen > SETTLED else VARIANCE_CLIP
    scale = 1 / math.sqrt(forecast.noise)
    if forecast.season.job:
        scale *= math.sqrt(track.error_variance / (track.error_variance + forecast.doubt))
    residual = _clipped(scale * step.residual, _limit(track, track.residual_variance, clip))
    track.residual_variance += rate * (residual * residual - track.residual_variance)
    error = _clipped(scale * step.error, _limit(track, track.error_variance, clip))
    track.error_variance += rate * (error * error - track.error_variance)
    earlier = scale * track.recent
    residual = scale * (step.residual - step.error)
    residual += _clipped(error, _limit(track, track.error_variance, OUTLIER_SIGMAS))
    track.carry_products += rate * (residual * earlier - track.carry_products)
    track.carry_squares += rate * (earlier * earlier - track.carry_squares)


@inner_kernel(inline="llvm")
def _reach(reach: float, is_out: bool, share: float, step: float) -> float:
    return max(tracked_quantile(reach, is_out, share, step), NORMAL_REACH / 100)


@inner_kernel(inline="llvm")
def _learn_reach(track: RecordArray, forecast: Forecast, step: Step) -> None:
    """How many standard deviations the intervals need, whatever the shape of the noise."""
    rate = max(FIRST_REACH_STEP / math.sqrt(track.seen + 1), REACH_STEP)
    is_out = abs(step.error) > track.error_reach * step.spread
    track.error_reach = _reach(track.error_reach, is_out, OUTSIDE_SHARE, rate)
    usual = forecast.noise * track.residual_variance
    is_out = step.residual**2 > track.residual_reach**2 * usual
    track.residual_reach = _reach(track.residual_reach, is_out, FAR_OUTSIDE_SHARE, rate)


@inner_kernel(inline="llvm")
def _learn_stillness(series: Series, forecast: Forecast, step: Step) -> None:
    track, hourly = series.track, series.noise[forecast.place.cell // HOUR_CELLS]
    track.still += max(1 / track.seen, LEVEL_RATE / 2) * (step.is_still - track.still)
    if track.is_timed:
        visit = min(track.cadence / HOUR_S, 1.0) / min(forecast.season.visits + 1, NOISE_VISITS)
        hourly.still += min(2 * visit, 1.0) * (step.is_still - hourly.still)


@inner_kernel
def _close_day(series: Series, forecast: Forecast, step: Step) -> None:
    """Ends the first day. If its ends do not meet, the difference is a trend."""
    track, cells = series.track, series.seasons.cells
    first = locate(series.seasons.hours, track.started_at + track.offset + track.alignment).cell
    limit = _limit(track, track.error_variance, OUTLIER_SIGMAS)
    own = cells[forecast.place.cell]
    if own.visits and track.cause == HEALTHY:
        gap = step.value - track.level - own.mean
        # The event could be a spike, and the course before it could end in a step of the season.
        foreseen = track.drift + carry(track) * track.recent - own.mean
        gap = max(min(gap, foreseen), 0.0) + min(max(gap, foreseen), 0.0)
        if abs(gap) > limit:
            days = max(np.rint((forecast.time - track.started_at) / DAY_S), 1.0)
            mean = own.mean
            remove_trend(cells, first, gap / days)
            track.level, track.trend = track.level + gap + mean - own.mean, gap / days / DAY_S
    summarise(cells, track)
    track.is_closed, track.settled = True, min(track.settled, RELEARNING_START)
    track.recent = track.drift = 0.0


@inner_kernel
def end_visits(series: Series, forecast: Forecast) -> None:
    """Learns the cell and the hour that the series has left."""
    track, place = series.track, forecast.place
    cells, hours = series.seasons
    noise = max(1 + series.noise[track.cell // HOUR_CELLS].variance, 0.25)
    variance = track.residual_variance if cells[track.cell].visits else track.error_variance
    limit = _limit(track, noise * variance, SHARP_SIGMAS)
    if track.present:
        end_cell_visit(cells, track, limit)
        if track.is_closed and place.cell % DAY_CELLS <= track.cell % DAY_CELLS:
            summarise(cells, track)
    track.cell, track.present, track.cell_outlier, track.is_cell_faulty = place.cell, 0, 0.0, False
    if place.hour != track.hour:
        end_hour_visit(hours, track, limit)
        track.own_miss = track.other_miss = track.compared = 0.0
        track.hour, track.hour_total, track.hour_events = place.hour, 0.0, 0
        track.hour_outlier, track.is_hour_faulty = 0.0, False


@inner_kernel(inline="llvm")
def _note_visit(series: Series, forecast: Forecast, step: Step, usual: float) -> None:
    track, place, season = series.track, forecast.place, forecast.season
    own, other = series.seasons.cells[place.cell], series.seasons.cells[other_kind(place.cell)]
    if own.visits and other.visits:
        track.own_miss += abs(step.value - track.level - own.mean)
        track.other_miss += abs(step.value - track.level - other.mean)
        track.compared += 1
    miss = step.value - forecast.baseline
    track.minutes[place.minute] = step.value - track.level - season.slope - season.weekly
    track.present |= 1 << place.minute
    track.usual = forecast.baseline - track.level
    is_faulty = track.cause != HEALTHY
    track.is_cell_faulty |= is_faulty
    track.is_hour_faulty |= is_faulty
    is_outlier = abs(miss) > _limit(track, usual, SHARP_SIGMAS)
    if is_outlier and abs(miss) > abs(track.cell_outlier):
        track.cell_outlier = miss
    if season.visits > 1:
        track.hour_total += miss + season.weekly
        track.hour_events += 1
        if is_outlier and abs(miss) > abs(track.hour_outlier):
            track.hour_outlier = miss


@inner_kernel(inline="llvm")
def _learn_baseline(
    track: RecordArray, forecast: Forecast, step: Step, usual: float, weight: float
) -> None:
    season, limit = forecast.season, _limit(track, usual, OUTLIER_SIGMAS)
    rate, residual = level_rate(track), _clipped(step.residual, limit)
    if track.is_timed and not season.visits:
        # No season is known for this time yet, so a gradual change can be the season.
        beyond = residual - _clipped(residual, DRIFT_SIGMAS * math.sqrt(track.error_variance))
        change = max(rate, LEVEL_RATE, 1 / (track.seen + 1)) * (residual - beyond)
        track.drift += weight * (change + (0.0 if track.streak else beyond))
        return
    track.drift = 0.0
    # While it is young, the gains are near those of a line fitted to all events so far.
    young = 1 / (track.seen + PRIOR_EVENTS)
    track.level += weight * max(rate, YOUNG_GAIN * young, 1 / (track.settled + 2)) * residual
    gain = max(rate * rate / TREND_DAMPING, (YOUNG_GAIN + 1) * young * young)
    track.trend += weight * gain * residual / (track.cadence or 1.0)


@inner_kernel(inline="llvm")
def _learn_fit(track: RecordArray, forecast: Forecast, step: Step) -> None:
    """Regresses values on the profile. The sums fade, and are not divided by their count."""
    swing = forecast.season.profile - track.centre
    kept = 1 - min(max(track.cadence / FIT_MEMORY_S, MIN_LEVEL_RATE / 10), MAX_FIT_RATE)
    observed = step.value - forecast.baseline + profile_weight(track) * swing
    observed = swing + _clipped(observed - swing, OUTLIER_SIGMAS * step.spread + abs(swing))
    track.fit_products = kept * track.fit_products + swing * observed
    track.fit_squares = kept * track.fit_squares + swing * swing


@inner_kernel(inline="llvm")
def _follow_fault(track: RecordArray, forecast: Forecast, step: Step, usual: float) -> None:
    """Learns the fault's own level and variance, which recovery drops and acceptance keeps."""
    track.fault_events += 1
    track.repeats = (
        min(track.repeats + 1, STUCK_EVENTS) if step.is_still and track.still < 0.5 else 0
    )
    if abs(step.departure_sigmas) < DRIFT_SIGMAS and abs(step.residual_sigmas) > OUTLIER_SIGMAS:
        track.shift = track.recent = 0.0
    miss = step.value - forecast.baseline - track.shift
    if track.fault_events > 1:
        miss = _clipped(miss, _limit(track, usual + track.inflation, 2 * OUTLIER_SIGMAS))
        excess = max(track.inflation + INFLATION_RATE * (miss * miss - usual - track.inflation), 0)
        track.inflation = excess
    change = max(SHIFT_RATE, 2 / (track.fault_events + 1)) * miss
    track.shift += change
    if is_adapted(track):
        rate = 1 / min(track.fault_events - SHIFT_PATIENCE, SLOPE_EVENTS)
        track.fault_slope += rate * (change - track.fault_slope)
    if track.fault_events == SHIFT_PATIENCE + 1:
        track.recent = 0.0
    elif is_adapted(track) and not track.repeats and track.shift**2 < MILD_SIGMAS**2 * usual:
        # What is left of a fault can be the level's own error, which must not hold it open.
        change = level_rate(track) * track.shift
        track.level, track.shift = track.level + change, track.shift - change


@inner_kernel(inline="llvm")
def learn_track(
    series: Series,
    forecast: Forecast,
    step: Step,
    offset: float,
    weight: float,
    decay: float,
    is_suspect: bool,
) -> None:
    """A fault must not teach what is normal, and neither must what `is_suspect` to become one."""
    track = series.track
    _learn_clock(track, forecast.time, offset)
    track.level += track.trend * forecast.elapsed
    usual = forecast.noise * track.residual_variance + forecast.doubt
    if track.is_timed:
        if forecast.place.cell != track.cell or forecast.place.hour != track.hour:
            end_visits(series, forecast)
        # A fault that comes back after a day can be a new season; one that never left is not.
        if track.cause == HEALTHY or forecast.time - track.since < DAY_S - 2 * HOUR_S:
            _note_visit(series, forecast, step, usual)
    track.streak = track.streak + 1 if abs(step.error_sigmas) > OUTLIER_SIGMAS else 0
    if forecast.season.visits > 1 or not track.is_timed:
        is_first = track.streak == 1 and track.fault_events == 0
        track.outliers += (is_first - track.outliers) / min(
            track.seen + OUTLIER_PRIOR_EVENTS, OUTLIER_MEMORY
        )
    if track.cause == HEALTHY:
        _learn_stillness(series, forecast, step)
        if not (forecast.season.below or forecast.season.above):
            _learn_reach(track, forecast, step)
        if not 1 < track.streak <= SHIFT_PATIENCE:
            if forecast.season.visits:
                _learn_fit(track, forecast, step)
            _learn_baseline(track, forecast, step, usual, weight)
            is_excused = not step.residual and (forecast.season.below or forecast.season.above)
            if not (is_suspect or is_excused):
                _learn_noise(series, forecast, step, weight, decay)
    limit = _limit(track, step.spread**2, OUTLIER_SIGMAS)
    residual = step.residual - step.error + _clipped(step.error, limit)
    track.recent += RECENT_RATE * (residual - track.recent)
    if track.cause != HEALTHY and not is_suspect:
        _follow_fault(track, forecast, step, usual)
    is_known = series.seasons.cells[forecast.place.cell].visits
    has_come_round = is_known or forecast.time - track.started_at >= DAY_S
    if track.is_timed and not track.is_closed and has_come_round:
        _close_day(series, forecast, step)
    track.seen += 1
