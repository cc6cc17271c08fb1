"""Anomalies in a time series for each key: with trend, daily and weekly seasons, and gaps.

A score below NOVEL_SCORE is the forecast's error in sigmas, squeezed. A score above it marks the
start of something that the series has not done before.
"""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import F32, F64, I64, inner_kernel, kernel
from rillet.learners.anomaly.base import Baselines, Detector, Findings
from rillet.learners.anomaly.envelopes import (
    CURRENT,
    ENVELOPE_STATISTICS,
    VALUE,
    VIEWS,
    Memory,
    learn_envelopes,
    look,
    novelty,
)
from rillet.learners.anomaly.seasons import (
    ALL_BINS,
    BIN_STATISTICS,
    BINS,
    DAILY,
    FORECASTER_STATISTICS,
    FORECASTERS,
    LOSS,
    SEASONS,
    TREND,
)
from rillet.learners.anomaly.spec import AnomalySpec, SeriesSpec
from rillet.learners.anomaly.spreads import LATEST, SPREAD_STATISTICS, learn_spread
from rillet.learners.anomaly.threshold import Tiers
from rillet.learners.anomaly.tracking import (
    CADENCE,
    COURSE_STATISTICS,
    ERROR_VARIANCE,
    SEEN,
    Track,
    compare,
    learn_track,
    start_track,
)
from rillet.learners.base import Json, Outputs
from rillet.learners.common.running import difference
from rillet.state.arrays import grown
from rillet.state.stateful import Stored

DEFAULT_HALF_LIFE = 350
ENVELOPE_HALF_LIVES = 6
MAX_VALUE = 1e30
"""Seasons are kept in single precision."""
MAX_TIME_S = 1e15
NOVEL_SCORE = 20.0
NOVELTY_GAIN = 100.0
MIN_NOVELTY, MIN_NOVELTY_RATE = 0.04, 0.001
"""The least novelty that counts at this alert rate. A lower rate asks for more."""
YOUNG_NOVELTY = 5.0
"""Divided by the events seen, this is added: a young series breaks records all the time."""
EPISODE_EVENTS, ESCALATION = 100, 5.0
"""For so long after a novelty, only one so many times greater is new."""
PEAK, EVENTS_LEFT = range(2)


class Tables(NamedTuple):
    """By baseline; the first five make up its Track."""

    courses: F64
    spreads: F64
    forecasters: F64
    bins: F32
    noise: F32
    envelopes: F64
    episodes: F64


@inner_kernel
def _restart(tables: Tables, key: int) -> None:
    for table in tables.courses, tables.spreads, tables.episodes:
        table[key].fill(0)
    for table in tables.forecasters, tables.envelopes:
        table[key].fill(0)
    tables.bins[key].fill(0)
    tables.noise[key].fill(0)


@kernel
def _measure(
    tables: Tables,
    times: F64,
    values: F64,
    baselines: Baselines,
    findings: Findings,
    guesses: F64,
    views: F64,
    min_novelty: float,
    memory: Memory,
    decay: float,
) -> None:
    for row in range(len(values)):
        key, value, weight = (
            baselines.rows[row],
            min(max(values[row], -MAX_VALUE), MAX_VALUE),
            baselines.weights[row],
        )
        time = times[row] if abs(times[row]) < MAX_TIME_S else math.nan
        track = Track(
            tables.courses[key],
            tables.spreads[key],
            tables.forecasters[key],
            tables.bins[key],
            tables.noise[key],
        )
        if baselines.seen[row]:
            if not difference(value, track.spread[LATEST]):
                value = track.spread[LATEST]
            envelopes, episode, seen = (
                tables.envelopes[key],
                tables.episodes[key],
                track.course[SEEN],
            )
            step = compare(track, time, value, guesses)
            look(envelopes, step, seen, views)
            news = step.freshness * novelty(envelopes, views)
            earlier = episode[PEAK] if episode[EVENTS_LEFT] > 0 else 0.0
            excess = news - min_novelty - YOUNG_NOVELTY / seen
            is_novel = excess > 0 and news > ESCALATION * earlier
            score = step.sigmas / (1 + step.sigmas / NOVEL_SCORE)
            findings.scores[row] = NOVEL_SCORE + NOVELTY_GAIN * excess if is_novel else score
            findings.shares[row, 0] = findings.scores[row] > 0
            if weight and not learn_spread(track.spread, value, weight, decay):
                learn_track(track, step, guesses, min(weight, 1.0), decay)
                learn_envelopes(envelopes, views, seen, memory)
                episode[EVENTS_LEFT] -= 1
                if is_novel:
                    episode[PEAK], episode[EVENTS_LEFT] = news, EPISODE_EVENTS
                continue
        if weight:
            _restart(tables, key)
            learn_spread(track.spread, value, weight, decay)
            start_track(track, time, value)
            tables.envelopes[key, VALUE, CURRENT] = value


class SeriesDetector(Detector[SeriesSpec]):
    algorithm = "series"
    spec_type: ClassVar[type[AnomalySpec]] = SeriesSpec
    examples: ClassVar[Sequence[Json]] = (
        {"value_field": "width"},
        {"value_field": "width", "key_field": "city", "max_keys": 3, "target": "fault"},
    )
    tiers = Tiers(highest=NOVEL_SCORE, quantile_share=0.7)

    stored = Stored(
        {"tables.{courses,spreads,forecasters,bins,noise,envelopes,episodes}": "baselines"}
    )

    def __init__(self, spec: SeriesSpec) -> None:
        super().__init__(spec)
        self.tables = Tables(
            courses=np.zeros((1, COURSE_STATISTICS)),
            spreads=np.zeros((1, SPREAD_STATISTICS)),
            forecasters=np.zeros((1, FORECASTERS, FORECASTER_STATISTICS)),
            bins=np.zeros((1, ALL_BINS, BIN_STATISTICS), np.float32),
            noise=np.zeros((1, BINS[DAILY]), np.float32),
            envelopes=np.zeros((1, VIEWS, ENVELOPE_STATISTICS)),
            episodes=np.zeros((1, 2)),
        )

    @classmethod
    def sample_events(cls, count: int, seed: int) -> list[Json]:
        events = super().sample_events(count, seed)
        return [event | {"timestamp": 1.7e9 + 1800 * row} for row, event in enumerate(events)]

    def measure(self, batch: Batch, baselines: Baselines, findings: Findings, learn: bool) -> None:
        if len(self.tables.courses) < self.capacity:
            self.tables = Tables._make(grown(table, self.capacity) for table in self.tables)
        spec = self.spec
        times = batch.amounts["time"] if spec.time_field else np.full(batch.size, math.nan)
        keep = ENVELOPE_HALF_LIVES * float(spec.half_life or DEFAULT_HALF_LIFE)
        _measure(
            self.tables,
            times,
            batch.amounts["value"],
            baselines,
            findings,
            np.empty(FORECASTERS),
            np.empty(VIEWS),
            MIN_NOVELTY * math.sqrt(max(MIN_NOVELTY_RATE / spec.alert_rate, 1)),
            Memory(keep, math.log(2) / keep),
            spec.decay(DEFAULT_HALF_LIFE),
        )

    def erase(self, rows: I64) -> None:
        for table in self.tables:
            table[rows] = 0

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        return super().render(outputs, [self.spec.value_field])

    def describe(self, fields: list[str]) -> Json:
        if self.spec.key_field or not self.key_events[0]:
            return {}
        best = int(self.tables.forecasters[0, :, LOSS].argmin())
        return {
            "season": SEASONS[best],
            "trend_per_s": float(self.tables.forecasters[0, best, TREND]),
            "noise_std": math.sqrt(self.tables.courses[0, ERROR_VARIANCE]),
            "interval_s": float(self.tables.courses[0, CADENCE]),
        }
