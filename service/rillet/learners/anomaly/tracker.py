"""One number over time, for each key: its forecasts, scores and faults.

A score below NOVEL_SCORE is the forecast's error in sigmas, squeezed. A score above it marks the
start of something that the series has not done before.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, I64, inner_kernel, kernel
from rillet.learners.anomaly.clocks import Times
from rillet.learners.anomaly.envelopes import (
    ENVELOPE,
    RESIDUAL,
    VALUE,
    VIEWS,
    Memory,
    learn_envelopes,
    look,
    novelty,
    overshoot,
)
from rillet.learners.anomaly.evidence import SUM
from rillet.learners.anomaly.faults import SUMS, end_fault, is_suspect, judge
from rillet.learners.anomaly.findings import FLAT, HEALTHY, Baselines
from rillet.learners.anomaly.seasons import (
    CELL,
    DAY_CELLS,
    DAY_S,
    HOUR,
    WEEK_HOURS,
    Seasons,
)
from rillet.learners.anomaly.spec import AnomalySpec
from rillet.learners.anomaly.spreads import LATEST, learn_spread
from rillet.learners.anomaly.tracking import (
    NOISE,
    NOISE_HOURS,
    SHIFT_PATIENCE,
    SHIFT_RATE,
    SLOPE_EVENTS,
    STUCK_EVENTS,
    TRACK,
    Forecast,
    Series,
    Step,
    carry,
    compare,
    forecast_at,
    is_adapted,
    learn_track,
    level_rate,
    seasonal_part,
    start_track,
)
from rillet.learners.common.running import difference
from rillet.state.records import RecordArray, Table, uniform_record
from rillet.state.stateful import PART, Stateful, Stored, require, within

DEFAULT_HALF_LIFE = 700
ENVELOPE_HALF_LIVES = 3
KEY_BYTES = 6100
MAX_VALUE = 1e30
"""Seasons are kept in single precision."""
NOVEL_SCORE = 20.0
NOVELTY_GAIN = 100.0
MIN_NOVELTY, MIN_NOVELTY_RATE = 0.04, 0.001
"""The least novelty that counts at this alert rate. A lower rate asks for more."""
YOUNG_NOVELTY, YOUNG_OVERSHOOT = 40.0, 5.0
"""Divided by the events seen, these are added: a young series breaks records all the time."""
EPISODE_EVENTS, ESCALATION = 100, 5.0
"""For so long after a novelty, only one so many times greater is new."""
WARM_UP = 20
FLAT_SEVERITY, TREND_SIGMAS = 6.0, 2.0
UNSETTLED_S = 1.5 * DAY_S
"""A fault that begins so soon, and then lasts as long, is taken for a poor first baseline."""
READING = uniform_record(np.float64, "score expected low high adjusted")
"""`adjusted` is the value without its seasons."""


class Tables(NamedTuple):
    """By baseline."""

    tracks: RecordArray
    cells: RecordArray
    hours: RecordArray
    noise: RecordArray
    envelopes: RecordArray
    sums: RecordArray


class Settings(NamedTuple):
    decay: float
    memory: Memory
    min_novelty: float
    young_novelty: float
    direction: int
    is_counter: bool

    @staticmethod
    def of(spec: AnomalySpec, is_counter: bool = False) -> "Settings":
        return _settings(
            spec.half_life or DEFAULT_HALF_LIFE, spec.alert_rate, spec.sign(), is_counter
        )


@functools.lru_cache(256)
def _settings(half_life: float, alert_rate: float, direction: int, is_counter: bool) -> Settings:
    keep = ENVELOPE_HALF_LIVES * float(half_life)
    rarity = math.sqrt(MIN_NOVELTY_RATE / alert_rate)
    least = MIN_NOVELTY * max(rarity, 1), YOUNG_NOVELTY * rarity
    memory = Memory(keep, math.log(2) / keep)
    return Settings(0.5 ** (1 / half_life), memory, *least, direction, is_counter)


@inner_kernel(inline="numba")
def _series(tables: Tables, key: int) -> Series:
    seasons = Seasons(tables.cells[key], tables.hours[key])
    return Series(tables.tracks[key], seasons, tables.noise[key])


@inner_kernel
def _clear(tables: Tables, key: int) -> None:
    tables.tracks[key : key + 1].view(np.uint8).fill(0)
    tables.cells[key].view(np.uint8).fill(0)
    tables.hours[key].view(np.uint8).fill(0)
    tables.noise[key].view(np.uint8).fill(0)
    tables.envelopes[key].view(np.uint8).fill(0)
    tables.sums[key].view(np.uint8).fill(0)


@inner_kernel
def _restart(tables: Tables, key: int, time: float, offset: float, value: float) -> None:
    """Starts a series afresh. Its pace and a counter's latest reading stay."""
    track = tables.tracks[key]
    counter = track.count, track.counted_at, track.increase, track.step, track.is_counting
    cadence = track.cadence
    _clear(tables, key)
    track.cadence = cadence
    track.count, track.counted_at, track.increase, track.step, track.is_counting = counter
    learn_spread(track.spread, value, 1.0, 1.0)
    start_track(track, time, offset, value)


@inner_kernel(inline="llvm")
def _rate(track: RecordArray, count: float, time: float, learn: bool) -> tuple[float, float]:
    """A counter's increase a second, or an event if it has no times, and over what interval.

    NaN at first and after a reset, when the increase is unknown.
    """
    interval = 1.0 if math.isnan(time - track.counted_at) else time - track.counted_at
    increase = count - track.count
    is_known = track.is_counting and interval > 0 and increase >= 0
    if learn and (interval or not track.is_counting):
        step = abs(difference(increase, track.increase))
        if is_known and step > 0:
            track.step = min(track.step, step) if track.step else step
        track.count, track.counted_at, track.is_counting = count, time, True
        track.increase = increase if is_known else track.increase
    return increase / interval if is_known else math.nan, max(interval, 0.0)


@inner_kernel(inline="llvm")
def _bound(reading: RecordArray, track: RecordArray, forecast: Forecast, reach: float) -> None:
    """A series that has never been negative is not forecast to be."""
    least = -math.inf if track.was_negative else 0.0
    reading.low = max(reading.expected - reach - forecast.season.below, least)
    reading.high = max(reading.expected + reach + forecast.season.above, least)
    reading.expected = max(reading.expected, least)


@inner_kernel(inline="llvm")
def _report(fault: RecordArray, track: RecordArray, forecast: Forecast, step: Step) -> None:
    fault.cause, fault.value, fault.expected = track.cause, step.value, forecast.baseline
    fault.since = track.since if track.is_timed else math.nan
    fault.severity = max(abs(step.departure_sigmas), FLAT_SEVERITY * (track.cause == FLAT))


@inner_kernel(inline="llvm")
def _is_misfit(track: RecordArray) -> bool:
    if track.cause == HEALTHY or track.cause == FLAT or track.repeats or not track.is_timed:
        return False
    return bool(track.since - track.started_at < UNSETTLED_S < track.latest_at - track.since)


@kernel
def _measure(
    tables: Tables,
    values: F64,
    baselines: Baselines,
    settings: Settings,
    learn: bool,
    views: F64,
    readings: RecordArray,
    faults: RecordArray,
) -> None:
    for row in range(len(values)):
        key, weight, reading = baselines.rows[row], min(baselines.weights[row], 1.0), readings[row]
        reading.expected = reading.low = reading.high = math.nan
        reading.adjusted = values[row]
        if not baselines.seen[row]:
            if not learn:
                continue
            _clear(tables, key)
        series, envelopes, fault = _series(tables, key), tables.envelopes[key], faults[row]
        track, time, offset = series.track, baselines.times[row], baselines.offsets[row]
        value = (
            values[row] if math.isnan(values[row]) else min(max(values[row], -MAX_VALUE), MAX_VALUE)
        )
        count, interval = track.count, 1.0
        if settings.is_counter:
            value, interval = _rate(track, value, time, baselines.is_watched[row])
            value = value if math.isnan(value) else min(value, MAX_VALUE)
        is_learned = weight > 0 and not math.isnan(value)
        if track.seen:
            if not math.isnan(value) and not difference(value, track.spread[LATEST]):
                value = track.spread[LATEST]
            forecast = forecast_at(series, time, offset)
            step = compare(track, forecast, value)
            reading.expected = step.expected
            reading.adjusted -= seasonal_part(track, forecast, step)
            _bound(reading, track, forecast, track.error_reach * step.spread)
            if settings.is_counter:
                reading.expected = count + interval * reading.expected
                reading.low, reading.high = (
                    count + interval * reading.low,
                    count + interval * reading.high,
                )
            if math.isnan(value):
                fault.cause = track.cause
                continue
            look(envelopes, step, track.origin, track.seen, views)
            news = step.freshness * novelty(envelopes, views)
            earlier = track.novelty_peak if track.novelty_events > 0 else 0.0
            excess = news - settings.min_novelty - settings.young_novelty / track.seen
            is_novel = excess > 0 and news > ESCALATION * earlier
            sigmas = abs(step.error_sigmas)
            if track.cause != HEALTHY and not is_adapted(track):
                # A forecast that leans on the latest values would soon pass a fault off as normal.
                sigmas = max(sigmas, abs(step.residual_sigmas))
            if settings.direction * step.error >= 0:
                squeezed = sigmas / (1 + sigmas / NOVEL_SCORE)
                # Novelty levels off, so the error orders the greatest.
                novel = NOVEL_SCORE + NOVELTY_GAIN * excess + squeezed / NOVEL_SCORE
                reading.score = novel if is_novel else squeezed
            sums, fault.cause = tables.sums[key], track.cause
            if baselines.is_watched[row] and track.seen >= WARM_UP:
                beyond = overshoot(envelopes[VALUE], views[VALUE])
                if track.cause == HEALTHY:
                    beyond = max(beyond, overshoot(envelopes[RESIDUAL], views[RESIDUAL]))
                beyond -= YOUNG_OVERSHOOT / track.seen
                fault.is_further = judge(series, sums, forecast, step, beyond, settings.direction)
                _report(fault, track, forecast, step)
            if not is_learned:
                continue
            is_fresh = learn_spread(track.spread, value, weight, settings.decay)
            if not (is_fresh or _is_misfit(track)):
                learn_envelopes(envelopes, views, track.seen, settings.memory)
                learn_track(
                    series, forecast, step, offset, weight, settings.decay, is_suspect(track, sums)
                )
                track.was_negative |= value < 0
                track.novelty_events = max(track.novelty_events - 1, 0)
                if is_novel:
                    track.novelty_peak, track.novelty_events = news, EPISODE_EVENTS
                continue
        if is_learned:
            _restart(tables, key, time, offset, value)


@kernel
def _project(tables: Tables, key: int, times: Times, readings: RecordArray) -> None:
    """The variance grows from an error's to a residual's as the latest residuals fade, and from
    there as far as the level itself wanders."""
    series = _series(tables, key)
    track = series.track
    correlation, rate = carry(track), level_rate(track)
    for at in range(len(readings)):
        forecast, reading = forecast_at(series, times.utc[at], times.offsets[at]), readings[at]
        steps = max((forecast.time - track.latest_at) / (track.cadence or 1.0), 1.0)
        reading.expected = forecast.baseline + forecast.shift + correlation**steps * track.recent
        near = track.error_reach**2 * track.error_variance
        far = max(track.residual_reach**2 * track.residual_variance, near)
        wander = rate * (steps - 1) * min(rate / max(1 - correlation, rate), 1.0)
        variance = near + (far - near) * (1 - correlation ** (2 * steps - 2)) + far * wander
        doubt = forecast.doubt + (track.inflation if is_adapted(track) else 0.0)
        variance = forecast.noise * variance + track.residual_reach**2 * doubt
        _bound(reading, track, forecast, math.sqrt(variance))


@kernel
def _accept(tables: Tables, key: int) -> None:
    track = tables.tracks[key]
    if track.cause == HEALTHY:
        return
    if track.cause == FLAT or track.repeats == STUCK_EVENTS:
        # The seasons of a series that has stopped moving are of no more use.
        time = track.latest_at if track.is_timed else math.nan
        _restart(tables, key, time, track.offset, track.spread[LATEST])
        return
    rise = track.fault_slope * min(track.fault_events - SHIFT_PATIENCE, SLOPE_EVENTS)
    if rise**2 > TREND_SIGMAS**2 * (track.residual_variance + track.inflation):
        track.trend += track.fault_slope / (track.cadence or 1.0)
        track.level += track.fault_slope / SHIFT_RATE
    track.level += track.shift
    track.residual_variance += track.inflation
    track.error_variance += track.inflation
    track.recent = track.streak = 0.0
    end_fault(track, tables.sums[key])


class Tracker(Stateful):
    stored = Stored({"{tracks,cells,hours,noise,envelopes,sums}": PART})

    def __init__(self) -> None:
        self.tracks = Table(TRACK)
        self.cells, self.hours = Table(CELL, 2 * DAY_CELLS), Table(HOUR, WEEK_HOURS)
        self.noise = Table(NOISE, NOISE_HOURS)
        self.envelopes, self.sums = Table(ENVELOPE, VIEWS), Table(SUM, SUMS)

    def _all(self) -> tuple[Table, ...]:
        return self.tracks, self.cells, self.hours, self.noise, self.envelopes, self.sums

    def _tables(self) -> Tables:
        return Tables(*map(Table.rows, self._all()))

    def __len__(self) -> int:
        return len(self.tracks)

    def loaded(self) -> None:
        tracks = self.tracks.rows()
        in_week = within(tracks["cell"], 0, 2 * DAY_CELLS) and within(tracks["hour"], 0, WEEK_HOURS)
        is_paced = within(tracks["cadence"], 0, math.inf) and within(tracks["cause"], 0, FLAT + 2)
        require(in_week and is_paced and len({*map(len, self._all())}) == 1, "series")

    def grow(self, keys: int) -> None:
        if len(self) < keys:
            for table in self._all():
                table.grow(keys)

    def measure(
        self,
        values: F64,
        baselines: Baselines,
        settings: Settings,
        learn: bool,
        faults: RecordArray,
    ) -> RecordArray:
        """Reads each value, of which NaN is a gap, and then learns it by its weight."""
        readings, views = np.zeros(len(values), READING), np.empty(VIEWS)
        _measure(self._tables(), values, baselines, settings, learn, views, readings, faults)
        return readings

    def project(self, key: int, times: Times) -> RecordArray:
        readings = np.zeros(len(times.utc), READING)
        _project(self._tables(), key, times, readings)
        return readings

    def accept(self, key: int) -> None:
        """Takes a fault's level and variance as normal."""
        if key < len(self):
            _accept(self._tables(), key)

    def erase(self, rows: I64) -> None:
        for table in self._all():
            table.data[rows[rows < len(self)]] = 0
