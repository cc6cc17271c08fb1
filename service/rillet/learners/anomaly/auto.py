"""The default detector: an ensemble over numbers and categories that follows slow drift."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from rillet.events.batch import Batch, Sparse
from rillet.events.schema import source_field
from rillet.kernels import F64, I32, I64, Array, inner_kernel, kernel
from rillet.learners.anomaly.base import Detector
from rillet.learners.anomaly.categories import (
    PAIR_TABLES,
    PAIRED,
    Categories,
    is_category,
    is_hour,
    learn_categories,
    note_bands,
    score_categories,
)
from rillet.learners.anomaly.correlation import PAIR_MOMENTS, Workspace, pair_count
from rillet.learners.anomaly.experts import (
    EXPERTS,
    NORM_STATISTICS,
    Experts,
    Lesson,
    Scratch,
    learn_norms,
    learn_numbers,
    score_numbers,
)
from rillet.learners.anomaly.findings import (
    FAULT,
    MAX_SCORE,
    Baselines,
    Findings,
    attribute_parts,
    attribute_share,
)
from rillet.learners.anomaly.layouts import LAYOUTS, Layouts, layout_of, learn_layout, score_layout
from rillet.learners.anomaly.rarity import Tallies
from rillet.learners.anomaly.spec import AnomalySpec
from rillet.learners.anomaly.spreads import CENTRE, SPREAD_STATISTICS, VARIANCE
from rillet.learners.anomaly.tracker import KEY_BYTES, Settings, Tracker
from rillet.learners.anomaly.upgrades import add_layouts_and_seasons
from rillet.learners.anomaly.watched import WatchedFields, is_measurement
from rillet.learners.base import Cost, Extent, Json, Outputs
from rillet.state.arrays import grown, roomy
from rillet.state.records import RecordArray
from rillet.state.stateful import PART, At, Stored, require

DEFAULT_HALF_LIFE = 2000
STRANGE_SCORE = 2.5
STRANGE_WEIGHT, BURST_WEIGHT = 0.2, 0.02
"""How much a strange event teaches: by itself, and in a run of them."""
BURST_LENGTH = 2
MODE_EVENTS = 200
"""Before so many events, one strange event would weigh as much as a small mode."""
STRANGE_RATE_STEP, LASTING_RATE = 1 / 64, 0.8
"""About 100 strange events in a row are a lasting shift, which is then learned fast."""
SHIFT_DECAY = 0.97
STREAK, STRANGE_RATE = range(2)
TRACKED = 8
"""With a `time_field`, so many numbers have seasons."""
TRACKED_VALUE_S = 5e-7


class Sizes(NamedTuple):
    """What one baseline has room for."""

    numbers: int
    clustered: int
    correlated: int
    centres: int
    categories: int
    values: int
    pair_tables: int


SINGLE = Sizes(32_768, 256, 64, 32, 256, 512, PAIR_TABLES)
KEYED = Sizes(128, 32, 12, 16, 16, 32, 0)


class Entries(NamedTuple):
    table: Sparse
    columns: I32
    """By slot."""
    given: F64
    """By entry, a number as it was before its seasons were taken out. Empty for categories."""


@inner_kernel
def _reset_tallies(tallies: Tallies, key: int) -> None:
    tallies.marks[key].fill(0)
    tallies.counts[key].fill(0)
    tallies.statistics[key].fill(0)


@inner_kernel
def _reset(experts: Experts, tallies: Tallies, runs: F64, key: int) -> None:
    for table in experts.spreads, experts.positions, experts.pairs, experts.norms:
        table[key].fill(0)
    experts.masses[key].fill(0)
    experts.patterns[key] = 0
    _reset_tallies(tallies, key)
    runs[key].fill(0)


@inner_kernel
def _lesson(run: F64, is_strange: bool, seen: int, weight: float, decay: float) -> Lesson:
    run[STREAK] = run[STREAK] + 1 if is_strange else 0
    run[STRANGE_RATE] += STRANGE_RATE_STEP * (is_strange - run[STRANGE_RATE])
    if run[STRANGE_RATE] > LASTING_RATE:
        return Lesson(weight, weight, BURST_WEIGHT, min(decay, SHIFT_DECAY))
    if run[STREAK] >= BURST_LENGTH:
        return Lesson(weight * BURST_WEIGHT, weight * BURST_WEIGHT, BURST_WEIGHT, decay)
    if is_strange:
        maturity = min(seen / MODE_EVENTS, 1.0)
        return Lesson(weight * STRANGE_WEIGHT, weight * maturity, 1.0, decay)
    return Lesson(weight, weight, 1.0, decay)


@kernel
def _measure(
    experts: Experts,
    categories: Categories,
    layouts: Layouts,
    runs: F64,
    numbers: Entries,
    tokens: Entries,
    baselines: Baselines,
    findings: Findings,
    scratch: Scratch,
    decay: float,
    warm_up: int,
    learn: bool,
) -> None:
    for row in range(len(baselines.rows)):
        key, seen = baselines.rows[row], baselines.seen[row]
        if not seen:
            if not learn:
                continue
            _reset(experts, categories.tallies, runs, key)
            _reset_tallies(layouts.tallies, key)
        start, stop = numbers.table.starts[row], numbers.table.starts[row + 1]
        slots, values = numbers.table.columns[start:stop], numbers.table.values[start:stop]
        given = numbers.given[start:stop]
        start, stop = tokens.table.starts[row], tokens.table.starts[row + 1]
        token_slots, hashes = tokens.table.columns[start:stop], tokens.table.values[start:stop]

        by_numbers, nearest = score_numbers(experts, key, slots, values, scratch)
        by_categories = 0.0
        if len(hashes):
            note_bands(categories, slots, scratch.work.deviations)
            by_categories = score_categories(categories, key, token_slots, hashes)
        layout = layout_of(layouts, row)
        by_layout, rare_column = score_layout(
            layouts, experts.spreads[key], categories, key, row, layout, seen
        )
        squared = by_numbers**2 + by_categories + by_layout
        score = findings.scores[row] = min(math.sqrt(squared), MAX_SCORE)
        if squared:
            parts, expected, nothing = scratch.work.parts, scratch.work.expected, given[:0]
            for at in range(len(slots)):
                expected[at] += given[at] - values[at]
            share = by_numbers**2 / squared
            attribute_parts(findings, row, numbers.columns, slots, parts, share, given, expected)
            parts, share = categories.parts, by_categories / squared
            attribute_parts(
                findings, row, tokens.columns, token_slots, parts, share, nothing, nothing
            )
            attribute_share(findings, row, rare_column, by_layout / squared, math.nan, math.nan)

        weight = baselines.weights[row]
        if weight:
            is_strange = score > STRANGE_SCORE and seen >= warm_up // 2
            lesson = _lesson(runs[key], is_strange, seen, weight, decay)
            learn_layout(layouts, key, layout, decay)
            if len(slots):
                learn_numbers(experts, key, slots, scratch, nearest, seen, lesson)
                learn_norms(experts.norms[key], scratch.distances, seen, lesson.norm_weight)
            if len(hashes):
                learn_categories(categories, key, token_slots, hashes, lesson.weight, lesson.decay)


@kernel
def _gather(table: Sparse, slot: int, values: F64, places: I64) -> None:
    """Each row's value in one slot, and where that is among the entries; else NaN and -1."""
    for row in range(len(values)):
        values[row], places[row] = math.nan, -1
        for at in range(table.starts[row], table.starts[row + 1]):
            if table.columns[at] == slot:
                values[row], places[row] = table.values[at], at


@kernel
def _merge(
    readings: RecordArray,
    own: RecordArray,
    column: int,
    places: I64,
    values: F64,
    faults: RecordArray,
) -> None:
    """Puts one number's adjusted values in place, and its faults where they are the worst."""
    for row in range(len(places)):
        if places[row] >= 0:
            values[places[row]] = readings[row].adjusted
        is_further = faults[row].is_further or own[row].is_further
        if own[row].cause and (not faults[row].cause or own[row].severity > faults[row].severity):
            faults[row] = own[row]
            faults[row].column = column
        faults[row].is_further = is_further


class AutoDetector(Detector[AnomalySpec]):
    algorithm = "auto"
    examples: ClassVar[Sequence[Json]] = (
        *Detector.examples,
        {"key_field": "city", "max_keys": 3, "time_field": "at"},
    )
    scores_unknown_fields, plain_score = True, 6.0

    stored = Stored(
        {
            "{numbers,tokens}": PART,
            "experts.{spreads,positions,pairs}": "baselines *",
            "experts.factors": "baselines correlated correlated",
            "experts.{masses,patterns,norms}": "baselines",
            "tallies.{marks,counts,statistics}": "baselines tables",
            "is_hour": "*",
            "moods": At("runs", "baselines"),
            "layouts.{marks,counts,statistics}": "baselines",
            "trackers": PART,
        },
        name="auto",
        upgrades=[add_layouts_and_seasons],
    )

    def __init__(self, spec: AnomalySpec) -> None:
        super().__init__(spec)
        sizes = self._sizes = KEYED if spec.key_field else SINGLE
        self.numbers = WatchedFields(sizes.numbers, is_measurement)
        self.tokens = WatchedFields(sizes.categories, is_category)
        self.experts = Experts(
            spreads=np.zeros((1, 0, SPREAD_STATISTICS)),
            positions=np.zeros((1, 0, sizes.centres)),
            masses=np.zeros((1, sizes.centres)),
            pairs=np.zeros((1, 0, PAIR_MOMENTS)),
            factors=np.zeros((1, 0, 0)),
            patterns=np.zeros(1, np.uint64),
            norms=np.zeros((1, EXPERTS + 1, NORM_STATISTICS)),
        )
        self.tallies = Tallies.blank(1, 0, sizes.values)
        self.is_hour = np.zeros(0, np.bool_)
        self.runs = np.zeros((1, 2))
        self.layouts = Tallies.blank(1, 1, LAYOUTS)
        self.trackers = tuple(Tracker() for _ in range(TRACKED))
        """By slot."""

    @classmethod
    def sample_events(cls, count: int, seed: int) -> list[Json]:
        events = super().sample_events(count, seed)
        return [event | {"at": 1.7e9 + 1800 * row} for row, event in enumerate(events)]

    def cost(self, extent: Extent) -> Cost:
        seconds, added_bytes = super().cost(extent)
        tracked = min(extent.columns, TRACKED) if self.spec.time_field else 0
        seconds += TRACKED_VALUE_S * tracked * extent.rows
        return Cost(seconds, added_bytes + tracked * KEY_BYTES * self.new_keys(extent))

    def tracked_columns(self) -> I32:
        return self.numbers.columns[: min(self.numbers.used, TRACKED) * bool(self.spec.time_field)]

    def accept(self, row: int) -> None:
        self.quieten(row)
        self.runs[row, STRANGE_RATE] = 1.0
        for tracker in self.trackers:
            tracker.accept(row)

    def loaded(self) -> None:
        super().loaded()
        size, hours = self.array_bytes(), len(self.is_hour)
        self._grow_tables()
        require(self.array_bytes() == size and hours == self.tokens.used, "baselines")

    def _scratch(self) -> Scratch:
        width = self.numbers.used
        return Scratch(
            np.empty(width),
            np.empty(width),
            np.empty(width),
            np.empty(self._sizes.centres),
            np.empty(EXPERTS + 1),
            Workspace.sized(width, min(width, self._sizes.correlated)),
        )

    def _grow_tables(self) -> None:
        keys, width, sizes = self.capacity, self.numbers.used, self._sizes
        correlated = min(width, sizes.correlated)
        experts = self.experts
        self.experts = Experts(
            spreads=grown(experts.spreads, keys, roomy(width)),
            positions=grown(experts.positions, keys, min(width, sizes.clustered)),
            masses=grown(experts.masses, keys),
            pairs=grown(experts.pairs, keys, pair_count(correlated)),
            factors=grown(experts.factors, keys, correlated, correlated),
            patterns=grown(experts.patterns, keys),
            norms=grown(experts.norms, keys),
        )
        tables = sizes.pair_tables + self.tokens.used if self.tokens.used else 0
        self.tallies = Tallies._make(grown(table, keys, tables) for table in self.tallies)
        self.runs = grown(self.runs, keys)
        self.layouts = Tallies._make(grown(table, keys) for table in self.layouts)

    def _adjust(
        self, batch: Batch, numbers: Sparse, baselines: Baselines, findings: Findings, learn: bool
    ) -> Sparse:
        """The numbers without their seasons. Also finds the faults of those that have any."""
        settings = Settings.of(self.spec)
        adjusted = numbers.values.copy()
        values, places = np.empty(batch.size), np.empty(batch.size, np.int64)
        for slot, column in enumerate(self.tracked_columns().tolist()):
            tracker, faults = self.trackers[slot], np.zeros(batch.size, FAULT)
            if learn:
                tracker.grow(self.capacity)
            # A model from an earlier release has no seasons until it learns.
            if len(tracker) >= self.capacity:
                _gather(numbers, slot, values, places)
                readings = tracker.measure(values, baselines, settings, learn, faults)
                _merge(readings, faults, column, places, adjusted, findings.faults)
        return numbers._replace(values=adjusted)

    def measure(
        self, batch: Batch, baselines: Baselines, findings: Findings, learn: bool
    ) -> Outputs | None:
        before = len(self.runs), self.numbers.used, self.tokens.used
        numbers = self.numbers.place(batch.numbers, batch.fields, learn)
        tokens = self.tokens.place(batch.tokens, batch.fields, learn)
        if before != (self.capacity, self.numbers.used, self.tokens.used):
            self._grow_tables()
            self.is_hour = np.array(list(map(is_hour, self.tokens.names(batch.fields))), np.bool_)
        symbols, parts = np.empty(2 * PAIRED, np.uint64), np.empty(len(tokens.values))
        given = numbers.values
        if self.spec.time_field:
            numbers = self._adjust(batch, numbers, baselines, findings, learn)
        _measure(
            self.experts,
            Categories(self.tallies, self._sizes.pair_tables, self.is_hour, symbols, parts),
            Layouts(
                self.layouts, batch.numbers, batch.tokens, self.numbers.slots, self.tokens.slots
            ),
            self.runs,
            Entries(numbers, self.numbers.columns, given),
            Entries(tokens, self.tokens.columns, given[:0]),
            baselines,
            findings,
            self._scratch(),
            self.spec.decay(DEFAULT_HALF_LIFE),
            self.warm_up,
            learn,
        )
        if learn or findings.columns.max(initial=0) < len(self.numbers.slots):
            return None
        # A reason can be a field that only this prediction has a name for.
        fields = np.empty(batch.size, object)
        fields.fill(batch.fields)
        return {"fields": fields}

    def erase(self, rows: I64) -> None:
        tables: tuple[Array, ...] = (*self.experts, *self.tallies, *self.layouts, self.runs)
        for table in tables:
            table[rows] = 0
        for tracker in self.trackers:
            tracker.erase(rows)

    def describe(self, fields: list[str]) -> Json:
        numbers = self.numbers.names(fields)
        watched = dict.fromkeys(map(source_field, numbers + self.tokens.names(fields)))
        summary: Json = {"watched": list(watched)}
        if not self.spec.key_field:
            spreads = self.experts.spreads[0, :, [CENTRE, VARIANCE]].T.tolist()
            summary["normal"] = {
                name: {"mean": centre, "std": math.sqrt(variance)}
                for name, (centre, variance) in zip(numbers, spreads, strict=False)
            }
        return summary
