"""The default detector: an ensemble over numbers and categories that follows slow drift."""

import math
from typing import NamedTuple

import numpy as np

from rillet.events.batch import Batch, Sparse
from rillet.events.schema import source_field
from rillet.kernels import F64, I32, I64, Array, inner_kernel, kernel
from rillet.learners.anomaly.base import MAX_SCORE, Baselines, Detector, Findings, blame_parts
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
from rillet.learners.anomaly.rarity import TALLY_STATISTICS, Tallies
from rillet.learners.anomaly.spec import AnomalySpec
from rillet.learners.anomaly.spreads import CENTRE, SPREAD_STATISTICS, VARIANCE
from rillet.learners.anomaly.watched import WatchedFields, is_measurement
from rillet.learners.base import Json
from rillet.state.arrays import grown, roomy
from rillet.state.stateful import PART, Stored, require

DEFAULT_HALF_LIFE = 2000
STRANGE_SCORE = 2.5
STRANGE_WEIGHT, BURST_WEIGHT = 0.2, 0.02
"""How much a strange event teaches: by itself, and in a run of them."""
BURST_LENGTH = 2
MODE_EVENTS = 200
"""Before so many events, one strange event would weigh as much as a small mode."""
UNREST_RATE, LASTING_UNREST = 1 / 64, 0.8
"""About 100 strange events in a row are a lasting shift, which is then learned fast."""
SHIFT_DECAY = 0.97
STREAK, UNREST = range(2)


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


@inner_kernel
def _reset(experts: Experts, tallies: Tallies, moods: F64, key: int) -> None:
    for table in experts.spreads, experts.positions, experts.pairs, experts.norms:
        table[key].fill(0)
    experts.masses[key].fill(0)
    experts.patterns[key] = 0
    tallies.marks[key].fill(0)
    tallies.counts[key].fill(0)
    tallies.statistics[key].fill(0)
    moods[key].fill(0)


@inner_kernel
def _lesson(mood: F64, is_strange: bool, seen: int, weight: float, decay: float) -> Lesson:
    mood[STREAK] = mood[STREAK] + 1 if is_strange else 0
    mood[UNREST] += UNREST_RATE * (is_strange - mood[UNREST])
    if mood[UNREST] > LASTING_UNREST:
        return Lesson(weight, weight, BURST_WEIGHT, min(decay, SHIFT_DECAY))
    if mood[STREAK] >= BURST_LENGTH:
        return Lesson(weight * BURST_WEIGHT, weight * BURST_WEIGHT, BURST_WEIGHT, decay)
    if is_strange:
        maturity = min(seen / MODE_EVENTS, 1.0)
        return Lesson(weight * STRANGE_WEIGHT, weight * maturity, 1.0, decay)
    return Lesson(weight, weight, 1.0, decay)


@kernel
def _measure(
    experts: Experts,
    categories: Categories,
    moods: F64,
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
            _reset(experts, categories.tallies, moods, key)
        start, stop = numbers.table.starts[row], numbers.table.starts[row + 1]
        slots, values = numbers.table.columns[start:stop], numbers.table.values[start:stop]
        start, stop = tokens.table.starts[row], tokens.table.starts[row + 1]
        token_slots, hashes = tokens.table.columns[start:stop], tokens.table.values[start:stop]

        by_numbers, nearest = score_numbers(experts, key, slots, values, scratch)
        by_categories = 0.0
        if len(hashes):
            note_bands(categories, slots, scratch.work.deviations)
            by_categories = score_categories(categories, key, token_slots, hashes)
        squared = by_numbers**2 + by_categories
        score = findings.scores[row] = min(math.sqrt(squared), MAX_SCORE)
        if squared:
            share = by_categories / squared
            blame_parts(findings, row, numbers.columns, slots, scratch.work.parts, 1 - share)
            blame_parts(findings, row, tokens.columns, token_slots, categories.parts, share)

        weight = baselines.weights[row]
        if weight:
            is_strange = score > STRANGE_SCORE and seen >= warm_up // 2
            lesson = _lesson(moods[key], is_strange, seen, weight, decay)
            if len(slots):
                learn_numbers(experts, key, slots, scratch, nearest, seen, lesson)
                learn_norms(experts.norms[key], scratch.distances, seen, lesson.norm_weight)
            if len(hashes):
                learn_categories(categories, key, token_slots, hashes, lesson.weight, lesson.decay)


class AutoDetector(Detector[AnomalySpec]):
    algorithm = "auto"

    stored = Stored(
        {
            "{numbers,tokens}": PART,
            "experts.{spreads,positions,pairs}": "baselines *",
            "experts.factors": "baselines correlated correlated",
            "experts.{masses,patterns,norms}": "baselines",
            "tallies.{marks,counts,statistics}": "baselines tables",
            "is_hour": "*",
            "moods": "baselines",
        }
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
        self.tallies = Tallies(
            np.zeros((1, 0, sizes.values), np.int32),
            np.zeros((1, 0, sizes.values), np.float32),
            np.zeros((1, 0, TALLY_STATISTICS)),
        )
        self.is_hour = np.zeros(0, np.bool_)
        self.moods = np.zeros((1, 2))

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
        self.moods = grown(self.moods, keys)

    def measure(self, batch: Batch, baselines: Baselines, findings: Findings, learn: bool) -> None:
        before = len(self.moods), self.numbers.used, self.tokens.used
        numbers = self.numbers.place(batch.numbers, batch.fields, learn)
        tokens = self.tokens.place(batch.tokens, batch.fields, learn)
        if before != (self.capacity, self.numbers.used, self.tokens.used):
            self._grow_tables()
            self.is_hour = np.array(list(map(is_hour, self.tokens.names(batch.fields))), np.bool_)
        symbols, parts = np.empty(2 * PAIRED, np.uint64), np.empty(len(tokens.values))
        _measure(
            self.experts,
            Categories(self.tallies, self._sizes.pair_tables, self.is_hour, symbols, parts),
            self.moods,
            Entries(numbers, self.numbers.columns),
            Entries(tokens, self.tokens.columns),
            baselines,
            findings,
            self._scratch(),
            self.spec.decay(DEFAULT_HALF_LIFE),
            self.warm_up,
            learn,
        )

    def erase(self, rows: I64) -> None:
        tables: tuple[Array, ...] = (*self.experts, *self.tallies, self.moods)
        for table in tables:
            table[rows] = 0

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
