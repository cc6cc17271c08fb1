"""Finds shifts in the distribution of input fields.

Each field is put the same few yes-or-no probes: whether a number exceeds one of the field's
first values, whether a bit of a category's hash is set, and whether the field is there at all.
A probe's share of yes in each block of rows is set against its earlier blocks by a two-sided
CUSUM (Page, "Continuous Inspection Schemes", 1954). Nothing depends on the field's units or on
the shape of its distribution.
"""

import re
from collections.abc import Iterator

import numpy as np

from rillet.events.batch import Batch
from rillet.events.schema import derived_field, is_computed, source_field
from rillet.events.texts import mix
from rillet.kernels import F64, I32, I64, U64, inner_kernel, kernel
from rillet.learners.common.running import NOISE
from rillet.state.arrays import grown, roomy
from rillet.state.records import RecordArray, uniform_record
from rillet.state.stateful import FIXED, Count, Records, Stateful, Stored, require, within

MAX_WATCHED_COLUMNS = 512
YOUNG_EVENTS = 50_000
YOUNG_ONE_IN, MATURE_ONE_IN = 4, 16
"""Powers of two. Rows are sampled, since probing one costs as much as learning it."""
PROBES = 16
BLOCK_ROWS = 64
REFERENCE_BLOCKS = 3
"""Blocks seen before a field is tested. Doubles while the field keeps shifting."""
SETTLED = 8
"""A field has stopped shifting once it was steady for this many times its reference blocks."""
MIN_VARIANCE = 0.1
"""Of one answer. Rare answers are too far from normal for their own variance to be trusted."""
SLACK, MAX_DEVIATION, SUSPECT, ALARM = 1.25, 6.0, 2.0, 7.5
"""In standard deviations. One strange block is not enough for an alarm."""

PROBE_FIELDS = "edge yes mean spread rise fall"
COUNT_FIELDS = "watched edges rows entries blocks backoff held shifted"
COUNTS = uniform_record(np.int64, COUNT_FIELDS)
_VECTOR_INDEX = re.compile(r"\[\d+\]$")


def _probes(count: int) -> RecordArray:
    """One record for each field, so that a probe's neighbours lie side by side."""
    return np.zeros(0, uniform_record((np.float64, count), PROBE_FIELDS))


@inner_kernel
def _test_block(probes: RecordArray, counts: RecordArray) -> float:
    """Returns the strongest evidence of a shift so far."""
    blocks, evidence = counts.blocks, 0.0
    for probe in range(len(probes.yes)):
        mean = probes.mean[probe]
        # Fields that move in cycles or runs vary between blocks by more than chance.
        chance = max(mean * (1 - mean), MIN_VARIANCE) / BLOCK_ROWS
        variance = max(probes.spread[probe] / (blocks - 1), chance) * (1 + 1 / blocks)
        deviation = (probes.yes[probe] / counts.entries - mean) / np.sqrt(variance)
        deviation = min(max(deviation, -MAX_DEVIATION), MAX_DEVIATION)
        probes.rise[probe] = max(probes.rise[probe] + deviation - SLACK, 0.0)
        probes.fall[probe] = max(probes.fall[probe] - deviation - SLACK, 0.0)
        evidence = max(evidence, probes.rise[probe], probes.fall[probe])
    return evidence


@inner_kernel
def _close_block(probes: RecordArray, counts: RecordArray) -> bool:
    """Returns whether the field has shifted, in which case it starts afresh."""
    needed = REFERENCE_BLOCKS << counts.backoff
    evidence = _test_block(probes, counts) if counts.blocks >= needed else 0.0
    if evidence > ALARM:
        counts.backoff = counts.backoff + 1 if counts.blocks < SETTLED * needed else 0
        counts.edges = counts.blocks = 0
        counts.shifted = True
        for values in probes.edge, probes.mean, probes.spread, probes.rise, probes.fall:
            values[:] = 0
    elif evidence < SUSPECT:
        counts.blocks += 1
        for probe in range(len(probes.yes)):
            share = probes.yes[probe] / counts.entries
            step = share - probes.mean[probe]
            probes.mean[probe] += step / counts.blocks
            probes.spread[probe] += step * (share - probes.mean[probe])
    counts.rows = counts.entries = 0
    probes.yes[:] = 0
    return evidence > ALARM


@inner_kernel
def _take_numbers(
    first: int, last: int, columns: I32, values: F64, probes: RecordArray, counts: RecordArray
) -> bool:
    shifted = False
    for at in range(first, last):
        column, value = columns[at], values[at]
        if column >= len(counts) or not counts[column].watched:
            continue
        own, tally = probes[column], counts[column]
        tally.held += 1
        if tally.edges < PROBES:
            # Every other probe asks "at least", so that a constant is watched on both sides.
            margin = NOISE * abs(value)
            own.edge[tally.edges] = (
                np.nextafter(value - margin, -np.inf) if tally.edges % 2 else value + margin
            )
            tally.edges += 1
            continue
        for probe in range(PROBES):
            own.yes[probe] += 1.0 if value > own.edge[probe] else 0.0
        tally.entries += 1
        tally.rows += 1
        if tally.rows == BLOCK_ROWS:
            shifted |= _close_block(own, tally)
    return shifted


@inner_kernel
def _take_tokens(
    first: int, last: int, columns: I32, hashes: U64, probes: RecordArray, counts: RecordArray
) -> bool:
    shifted = False
    for at in range(first, last):
        column, bits = columns[at], np.int64(hashes[at])
        if column >= len(counts) or not counts[column].watched:
            continue
        own, tally = probes[column], counts[column]
        for probe in range(PROBES):
            own.yes[probe] += (bits >> probe) & 1
        tally.entries += 1
        # The words of one text are not independent, so a block is counted in rows.
        is_last = at + 1 == last or columns[at + 1] != column
        tally.rows += is_last
        tally.held += is_last
        if tally.rows == BLOCK_ROWS:
            shifted |= _close_block(own, tally)
    return shifted


@inner_kernel
def _close_presence(
    counts: RecordArray, presence: RecordArray, presence_counts: RecordArray
) -> bool:
    """Tests how many of the last block of rows held each field."""
    shifted = False
    for column in range(len(counts)):
        tally, held = presence_counts[column], counts[column].held
        if tally.watched:
            presence[column].yes[0], tally.entries = min(held, BLOCK_ROWS), BLOCK_ROWS
            shifted |= _close_block(presence[column], tally)
        # The block in which a field first appears says little of how common it is.
        tally.watched |= held > 0
        counts[column].held = 0
    return shifted


@kernel(holds_gil=True)
def _next_shift(
    number_starts: I64,
    number_columns: I32,
    values: F64,
    token_starts: I64,
    token_columns: I32,
    hashes: U64,
    start: int,
    events: int,
    probes: RecordArray,
    counts: RecordArray,
    presence: RecordArray,
    presence_counts: RecordArray,
    sampled: I64,
) -> int:
    """Takes rows up to the one that shows a shift and returns it, or all and returns -1."""
    for row in range(start, len(number_starts) - 1):
        one_in = YOUNG_ONE_IN if events + row < YOUNG_EVENTS else MATURE_ONE_IN
        # Hashed, because every fourth row would keep in step with sources that take turns.
        if mix(np.uint64(events + row)) & np.uint64(one_in - 1):
            continue
        first, last = number_starts[row], number_starts[row + 1]
        shifted = _take_numbers(first, last, number_columns, values, probes, counts)
        first, last = token_starts[row], token_starts[row + 1]
        shifted |= _take_tokens(first, last, token_columns, hashes, probes, counts)
        sampled[0] += 1
        if sampled[0] % BLOCK_ROWS == 0:
            shifted |= _close_presence(counts, presence, presence_counts)
        if shifted:
            return row
    return -1


def _is_watched(name: str) -> bool:
    """Derived features are left out: the calendar always moves on, and windows fill up."""
    source = source_field(name)
    return name in (source, derived_field(source, "words")) and not is_computed(name)


class FieldDrift(Stateful):
    stored = Stored(
        {
            "width": Count,
            "{probes,presence}": Records("columns", PROBE_FIELDS),
            "{counts,presence_counts}": Records("columns", COUNT_FIELDS),
            "sampled": FIXED,
        }
    )

    def __init__(self) -> None:
        self.width = 0
        self.probes, self.presence = _probes(PROBES), _probes(1)
        self.counts = np.zeros(0, COUNTS)
        self.presence_counts = self.counts.copy()
        self.sampled = np.zeros(1, np.int64)

    def loaded(self) -> None:
        require(
            self.width <= len(self.counts) and within(self.counts["edges"], 0, PROBES + 1),
            "watched fields",
        )

    def _widen(self, names: list[str]) -> None:
        self.probes = grown(self.probes, roomy(len(names)))
        self.counts = grown(self.counts, roomy(len(names)))
        self.presence = grown(self.presence, roomy(len(names)))
        self.presence_counts = grown(self.presence_counts, roomy(len(names)))
        self.counts["watched"][self.width : len(names)] = list(
            map(_is_watched, names[self.width :])
        )
        self.width = len(names)

    def shifts(self, batch: Batch, events: int) -> Iterator[tuple[int, str]]:
        """Takes in the rows that follow so many events; yields each shift's row and field."""
        if self.width < min(len(batch.fields), MAX_WATCHED_COLUMNS):
            self._widen(batch.fields[:MAX_WATCHED_COLUMNS])
        tables = (*batch.numbers, *batch.tokens)
        state = self.probes, self.counts, self.presence, self.presence_counts, self.sampled
        row = -1
        while (row := _next_shift(*tables, row + 1, events, *state)) >= 0:
            for column in np.flatnonzero(self.counts["shifted"] | self.presence_counts["shifted"]):
                yield row, _VECTOR_INDEX.sub("", source_field(batch.fields[column]))
            self.counts["shifted"] = self.presence_counts["shifted"] = False
