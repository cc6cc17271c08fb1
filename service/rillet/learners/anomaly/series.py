"""Anomalies and forecasts for a time series of each key, with trend, seasons and gaps."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rillet.errors import Invalid
from rillet.events.batch import Batch
from rillet.events.bounds import shown
from rillet.kernels import F64, I64, kernel
from rillet.learners.anomaly.base import Detector
from rillet.learners.anomaly.clocks import Times, zone_offsets
from rillet.learners.anomaly.findings import Baselines, Findings
from rillet.learners.anomaly.seasons import DAY_CELLS
from rillet.learners.anomaly.spec import AnomalySpec, SeriesSpec
from rillet.learners.anomaly.tracker import KEY_BYTES, NOVEL_SCORE, Settings, Tracker
from rillet.learners.anomaly.upgrades import series_to_profiles
from rillet.learners.base import Cost, Extent, Json, Outputs
from rillet.state.records import RecordArray
from rillet.state.stateful import PART, Stored, require

INTERVAL = "expected", "low", "high"
ROUND_STEPS_S = (
    *(unit * count for unit in (1.0, 60.0) for count in (1, 2, 5, 10, 15, 20, 30)),
    *(3600.0 * hours for hours in (1, 2, 3, 4, 6, 8, 12, 24, 168)),
)
ROUNDING = 0.09


@kernel
def _fill(findings: Findings, values: F64, readings: RecordArray) -> None:
    for row in range(len(values)):
        reading = readings[row]
        findings.scores[row], findings.shares[row, 0] = reading.score, reading.score > 0
        findings.values[row, 0], findings.expected[row, 0] = values[row], reading.expected


class SeriesDetector(Detector[SeriesSpec]):
    algorithm = "series"
    spec_type: ClassVar[type[AnomalySpec]] = SeriesSpec
    examples: ClassVar[Sequence[Json]] = (
        {"value_field": "width"},
        {"value_field": "width", "key_field": "city", "max_keys": 3, "target": "fault"},
    )
    highest_score, plain_score = NOVEL_SCORE, 6.5
    finds_own_faults = True

    stored = Stored({"tracker": PART}, name="series", upgrades=[series_to_profiles])

    def __init__(self, spec: SeriesSpec) -> None:
        super().__init__(spec)
        self.tracker = Tracker()
        self.tracker.grow(self.capacity)

    def loaded(self) -> None:
        super().loaded()
        require(len(self.tracker) == self.capacity, "baselines")

    @classmethod
    def sample_events(cls, count: int, seed: int) -> list[Json]:
        events = super().sample_events(count, seed)
        return [event | {"timestamp": 1.7e9 + 1800 * row} for row, event in enumerate(events)]

    def admit(self, batch: Batch) -> None:
        """Gaps alone, before any value, show a wrong `value_field`."""
        is_new = not (self.keys.size or self.key_events[0])
        if is_new and batch.size and np.isnan(batch.amounts["value"]).all():
            field = self.spec.value_field
            raise Invalid(f"the required field {shown(field)} is missing", row=1, field=field)

    def cost(self, extent: Extent) -> Cost:
        return Cost(super().cost(extent).seconds, KEY_BYTES * self.new_keys(extent))

    def answer_size(self, batch: Batch, detail: bool) -> int:
        return 1 + len(INTERVAL)

    def weights(self, batch: Batch) -> F64:
        return super().weights(batch) * np.isfinite(batch.amounts["value"])

    def measure(
        self, batch: Batch, baselines: Baselines, findings: Findings, learn: bool
    ) -> Outputs:
        self.tracker.grow(self.capacity)
        values = batch.amounts["value"]
        settings = Settings.of(self.spec, self.spec.counter)
        readings = self.tracker.measure(values, baselines, settings, learn, findings.faults)
        _fill(findings, values, readings)
        return {name: readings[name] for name in INTERVAL}

    def erase(self, rows: I64) -> None:
        self.tracker.erase(rows)

    def accept(self, row: int) -> None:
        self.tracker.accept(row)

    def track(self, row: int) -> RecordArray:
        return self.tracker.tracks.rows()[row].copy()

    def usual_step(self, row: int) -> float:
        """The key's pace. Gaps and jitter blur it, so a round one that is near takes its place."""
        cadence = float(self.track(row)["cadence"])
        nearest = min(ROUND_STEPS_S, key=lambda step: abs(math.log(step / cadence)))
        return nearest if abs(math.log(nearest / cadence)) < ROUNDING else float(f"{cadence:.3g}")

    def forecast(self, row: int, seconds: F64) -> RecordArray:
        """For so many seconds after a key's latest event, in rising order."""
        track, zone = self.track(row), self.spec.time_zone
        times = track["latest_at"] + seconds
        latest_offset = np.full(len(times), float(track["offset"]))
        offsets = zone_offsets(zone, times) if zone and track["is_timed"] else latest_offset
        readings = self.tracker.project(row, Times(times, offsets))
        if self.spec.counter:
            for name in INTERVAL:
                increases = readings[name] * np.diff(seconds, prepend=0)
                readings[name] = track["count"] + increases.cumsum()
        return readings

    def warm(self, batch: Batch) -> None:
        super().warm(batch)
        self.forecast(0, np.ones(1))

    def field_names(self, fields: list[str]) -> list[str]:
        return [self.spec.value_field]

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        answers = super().render(outputs, fields)
        intervals = zip(*(outputs[name].tolist() for name in INTERVAL), strict=True)
        for answer, (expected, low, high) in zip(answers, intervals, strict=True):
            if math.isnan(expected):
                expected = low = high = None
            answer["expected"], answer["low"], answer["high"] = expected, low, high
        return answers

    def describe(self, fields: list[str]) -> Json:
        if self.spec.key_field or not self.key_events[0]:
            return {}
        track = self.track(0)
        return {
            "season": self._season(math.sqrt(track["residual_variance"])),
            "trend_per_s": float(track["trend"]),
            "noise_std": math.sqrt(track["error_variance"]),
            "interval_s": float(track["cadence"]),
        }

    def _season(self, noise: float) -> str:
        """The longest whose swing stands out from the noise."""
        cells, hours = self.tracker.cells.rows()[0], self.tracker.hours.rows()[0]
        means = np.ma.array(cells["mean"], np.float64, mask=cells["visits"] < 2)
        workdays, weekends = means[:DAY_CELLS], means[DAY_CELLS:]
        swings = {
            "weekly": [*(workdays - weekends).compressed(), *hours["mean"][hours["visits"] > 1]],
            "daily": (means - means.mean()).compressed(),
        }
        longest = (
            name
            for name, swing in swings.items()
            if np.sum(np.square(swing, dtype=float)) > noise**2 * len(swing)
        )
        return next(longest, "none")
