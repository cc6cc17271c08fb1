"""Decides when a series is at fault, why, and when it has recovered."""

import math
from typing import NamedTuple

from rillet.kernels import inner_kernel
from rillet.learners.anomaly.bursts import beyond_routine, learn_bursts
from rillet.learners.anomaly.evidence import RECORD_FADE, YOUNG_EVENTS, accumulate, restart
from rillet.learners.anomaly.findings import ERRATIC, FLAT, HEALTHY, HIGH, LOW
from rillet.learners.anomaly.seasons import HOUR_CELLS
from rillet.learners.anomaly.tracking import OUTLIER_SIGMAS, Forecast, Series, Step, carry
from rillet.state.records import RecordArray

SUMS = 6
RISE, FALL, SLOW_RISE, SLOW_FALL, STILLNESS, ROUGHNESS = range(SUMS)
MAX_CARRY, JUMP_SIGMAS, JUMP_FLOOR, MAX_JUMP_SHARE = 0.98, 3.0, 7.0, 0.9
"""A jump counts for at most this share of a floor, so it takes a second event to bear it out."""
WANDERING_CARRY, WANDERING_GAIN = 0.96, 40.0
PACE_SLOPE, MIN_STRICTNESS, MAX_STRICTNESS = 0.17, 0.6, 1.4
STILL_FLOOR, MIN_STILL_SHARE, STILL_RESET = 24.0, 0.05, -10.0
"""The first and last are in nats."""
MIN_REPEAT_SHARE, STILL_ALLOWANCE = 0.005, 0.5
ROUGH_FLOOR, MAX_ROUGH_SQUARE = 16.0, 10.0
SPIKE_SIGMAS, SPIKE_OVERSHOOT = 6.0, 0.1
RECORD_OVERSHOOT = 0.18
NORMAL_OUTLIERS, MAX_HEAVINESS = 6e-4, 2.0
"""One event is a fault if it is so far from its forecast, and outside all that the key has done."""
MISSED_JOB_SIGMAS = 5.0
RECOVERY = 5.0
MAX_RELAPSE_SQUARE = 16.0
REVISED_EVENTS, OPPOSITE_SIGMAS = 60, 3.0
"""A young fault's cause can still change."""
SETTLED_EVENTS = 100
"""A fault that has kept to its new level for so long can be followed by a further one."""
FADE_CADENCE_S, MAX_FADE_RATIO, BURST_FADE = 300.0, 4.0, 2.0


class Shift(NamedTuple):
    """A sum of residuals, in sigmas, less `allowance` each."""

    allowance: float
    cap: float
    floor: float
    floor_per_event: float
    """Of the residuals' correlation time, since correlated noise makes longer runs."""


FAST, SLOW = Shift(2.5, 5.5, 4.5, 0.7), Shift(1.25, 3.25, 10.0, 3.5)


@inner_kernel(inline="llvm")
def _tripled_noise(square: float) -> float:
    """The log likelihood ratio of three times the noise, given a squared z-score."""
    return square * 4 / 9 - math.log(3.0)


@inner_kernel(inline="llvm")
def _fade(track: RecordArray) -> float:
    """Records fade with time, but no faster than they would at one event in twenty minutes."""
    return RECORD_FADE * (
        min(track.cadence / FADE_CADENCE_S, MAX_FADE_RATIO) if track.is_timed else 1.0
    )


@inner_kernel(inline="llvm")
def _strictness(track: RecordArray) -> float:
    """Floors rise with the pace, so that false faults come about as often in a day at any pace."""
    if not (track.is_timed and track.cadence):
        return 1.0
    strictness = 1 + PACE_SLOPE * math.log(FADE_CADENCE_S / track.cadence)
    return min(max(strictness, MIN_STRICTNESS), MAX_STRICTNESS)


@inner_kernel(inline="llvm")
def _correlation_time(track: RecordArray) -> float:
    """How many events count as one that is independent."""
    correlation = min(carry(track), MAX_CARRY)
    return (1 + correlation) / (1 - correlation)


@inner_kernel(inline="llvm")
def _wandering(track: RecordArray) -> float:
    """Up to 2 for a series like a random walk, which has no level and strays far by chance."""
    correlation = carry(track)
    if track.is_timed and 2 * track.cadence < FADE_CADENCE_S:
        # At a fast pace even noise that soon dies away is much like its last value.
        correlation *= correlation
    return 1 + min(max(correlation - WANDERING_CARRY, 0.0) * WANDERING_GAIN, 1.0)


@inner_kernel(inline="llvm")
def _heaviness(track: RecordArray) -> float:
    """1 for normal noise, and more where lone outliers are common."""
    return min(math.sqrt(max(track.outliers / NORMAL_OUTLIERS, 1.0)), MAX_HEAVINESS)


@inner_kernel(inline="llvm")
def _stillness(series: Series, forecast: Forecast, step: Step) -> float:
    """The surprise of a repeated value, for this series at this hour."""
    if not step.is_still:
        return STILL_RESET
    usual = max(series.track.still, series.noise[forecast.place.cell // HOUR_CELLS].still)
    if step.is_repeat:
        return -math.log(max(usual - MIN_STILL_SHARE, 0.0) + MIN_REPEAT_SHARE) - STILL_ALLOWANCE
    return -math.log(MIN_STILL_SHARE + usual) - STILL_ALLOWANCE


@inner_kernel(inline="llvm")
def _onset(
    series: Series, sums: RecordArray, forecast: Forecast, step: Step, direction: int
) -> int:
    """Adds the event to every sum. Gives one that now calls a fault, or else -1."""
    track, sigmas, time = series.track, step.departure_sigmas, forecast.time
    beyond = beyond_routine(track, step.departure, sigmas)
    jump = beyond_routine(track, step.error, step.error_sigmas)
    correlation, events = carry(track), _correlation_time(track)
    wandering = _wandering(track)
    is_unknown = track.is_timed and not forecast.season.visits
    heaviness, strictness, fade, called = _heaviness(track), _strictness(track), _fade(track), -1
    for at in range(SUMS):
        if at == STILLNESS:
            gain, floor = _stillness(series, forecast, step), STILL_FLOOR
            gain = gain if direction * sigmas > -OPPOSITE_SIGMAS else STILL_RESET
        elif at == ROUGHNESS:
            square = min(step.error_sigmas**2, MAX_ROUGH_SQUARE)
            gain, floor = _tripled_noise(square * (direction * sigmas >= 0)), ROUGH_FLOOR
            floor *= math.sqrt(heaviness)
        else:
            shift, side = FAST if at < SLOW_RISE else SLOW, 1 - 2 * (at % 2)
            if at < SLOW_RISE:
                gain = min(side * beyond / wandering, shift.cap) - shift.allowance
            else:
                # At a fast pace even the small differences between days would add up.
                unit = max(wandering, strictness * math.sqrt(strictness))
                gain = min(side * sigmas / unit, shift.cap) - shift.allowance
            floor = shift.floor * heaviness + shift.floor_per_event * events
            if at < SLOW_RISE and gain > 0:
                # Correlated noise can wander far, but it cannot jump.
                leap = correlation * max(side * jump - JUMP_SIGMAS, 0.0) / heaviness**2
                leap *= max(floor / (JUMP_FLOOR * heaviness**2), 1.0)
                gain += min(leap, max(MAX_JUMP_SHARE * strictness * floor - gain, 0.0))
            # At a time of day that is new, only a jump is a sign.
            if side == -direction or (is_unknown and abs(step.error_sigmas) < OUTLIER_SIGMAS):
                gain = -shift.allowance
        if accumulate(sums[at], gain, strictness * floor, time, track.seen, fade) and called < 0:
            called = at
    return called


@inner_kernel(inline="llvm")
def _is_spike(
    track: RecordArray, forecast: Forecast, step: Step, overshoot: float, direction: int
) -> bool:
    sigmas = step.error_sigmas
    if direction * sigmas < 0:
        return False
    if forecast.season.job * sigmas < 0 and abs(step.error) > abs(forecast.season.job) / 2:
        sigmas = beyond_routine(track, step.error, sigmas)
        return abs(sigmas) > MISSED_JOB_SIGMAS
    least = OUTLIER_SIGMAS if overshoot > RECORD_OVERSHOOT else SPIKE_SIGMAS
    least *= 1 + YOUNG_EVENTS / track.seen
    return overshoot > SPIKE_OVERSHOOT and abs(sigmas) > least * _heaviness(track) ** 1.75


@inner_kernel
def _begin(track: RecordArray, sums: RecordArray, cause: int, since: float) -> None:
    for own in sums:
        # Where outliers are common, so are faults that are only more of them.
        own.record *= _heaviness(track) ** 0.75
    end_fault(track, sums)
    track.cause, track.since, track.calm, track.quiet = cause, since, 0.0, 0.0


@inner_kernel
def end_fault(track: RecordArray, sums: RecordArray) -> None:
    track.cause, track.fault_events, track.shift, track.inflation = HEALTHY, 0, 0.0, 0.0
    track.fault_slope = 0.0
    for own in sums:
        restart(own)


@inner_kernel
def _follow(series: Series, sums: RecordArray, forecast: Forecast, step: Step, way: int) -> None:
    """Revises the cause of a fault, or ends it."""
    track = series.track
    sigmas = beyond_routine(track, step.departure, step.departure_sigmas)
    if way * sigmas < 0:
        sigmas = 0.0
    if track.fault_events < REVISED_EVENTS:
        if track.cause == ERRATIC:
            usual = forecast.noise * track.residual_variance
            if track.shift**2 > OPPOSITE_SIGMAS**2 * usual + 4 * track.inflation:
                track.cause = HIGH if track.shift > 0 else LOW
        elif track.cause != FLAT and sigmas * (1 if track.cause == LOW else -1) > OPPOSITE_SIGMAS:
            track.cause = ERRATIC
    relapse = _tripled_noise(min(sigmas * sigmas, MAX_RELAPSE_SQUARE))
    if not way or track.cause == FLAT:
        # A value that is stuck can pass through what is normal.
        stillness = _stillness(series, forecast, step)
        relapse = max(relapse, stillness) if stillness > STILL_ALLOWANCE else relapse
    track.calm = max(track.calm - relapse, 0.0)
    needed = RECOVERY * _heaviness(track) ** 2 + _correlation_time(track) / 4
    if track.calm > (2 * needed if track.cause == ERRATIC else needed):
        end_fault(track, sums)


@inner_kernel
def _is_further(track: RecordArray, own: RecordArray, forecast: Forecast, step: Step) -> bool:
    """Whether a fault that had settled has jumped further out, and stayed there."""
    worse = math.copysign(1.0, track.shift) * step.residual_sigmas
    gain = min(worse, FAST.cap) - FAST.allowance
    if track.quiet <= SETTLED_EVENTS:
        track.quiet = track.quiet + 1 if abs(step.residual_sigmas) < FAST.cap else 0
        restart(own)
        return False
    # A season that moves away from a value that is stuck is the same fault.
    if not own.total and step.change * step.residual < step.residual**2 / 2:
        return False
    return accumulate(own, gain, 2 * FAST.floor, forecast.time, track.seen, 0.0)


@inner_kernel(inline="llvm")
def judge(
    series: Series,
    sums: RecordArray,
    forecast: Forecast,
    step: Step,
    overshoot: float,
    direction: int,
) -> bool:
    """Brings the track's `cause` up to date. Tells whether a further fault has begun.

    `overshoot` is how far the event lies outside its envelopes. `direction` is 1 if only rises
    count, -1 if only falls do, and otherwise 0.
    """
    track = series.track
    side = HIGH if step.departure > 0 else LOW
    is_spike = _is_spike(track, forecast, step, overshoot, direction)
    learn_bursts(track, step, track.cause != HEALTHY, BURST_FADE * _fade(track))
    if track.cause != HEALTHY:
        if _is_further(track, sums[RISE], forecast, step):
            _begin(track, sums, side, sums[RISE].since)
            return True
        _follow(series, sums, forecast, step, direction)
        return False
    called = _onset(series, sums, forecast, step, direction)
    if called >= 0:
        still = sums[STILLNESS]
        if called == STILLNESS or (still.total and still.since <= sums[called].since):
            _begin(track, sums, FLAT, still.since)
        else:
            _begin(track, sums, ERRATIC if called == ROUGHNESS else side, sums[called].since)
    elif is_spike:
        _begin(track, sums, side, forecast.time)
    return False


@inner_kernel(inline="llvm")
def is_suspect(track: RecordArray, sums: RecordArray) -> bool:
    """Whether evidence is well on its way to a fault, or to a further one."""
    if track.cause != HEALTHY:
        return bool(sums[RISE].total > 0)
    slow = max(sums[SLOW_RISE].total, sums[SLOW_FALL].total)
    return bool(slow > SLOW.floor or sums[ROUGHNESS].total > ROUGH_FLOOR / 2)
