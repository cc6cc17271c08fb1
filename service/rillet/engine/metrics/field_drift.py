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
from rillet.events.schema import derived_field, source_field
from rillet.events.texts import mix
from rillet.kernels import F64, I32, I64, U64, brief_kernel
from rillet.learners.state import Stateful, grown, roomy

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

EDGE, YES, MEAN, SPREAD, RISE, FALL = range(6)
WATCHED, EDGES, ROWS, ENTRIES, BLOCKS, BACKOFF, HELD, SHIFTED = range(8)
_VECTOR_INDEX = re.compile(r"\[\d+\]$")


@brief_kernel
def _test_block(probes: F64, counts: I64) -> float:
    """Returns the strongest evidence of a shift so far."""
    blocks, evidence = counts[BLOCKS], 0.0
    for probe in range(probes.shape[1]):
        mean = probes[MEAN, probe]
        # Fields that move in cycles or runs vary between blocks by more than chance.
        chance = max(mean * (1 - mean), MIN_VARIANCE) / BLOCK_ROWS
        variance = max(probes[SPREAD, probe] / (blocks - 1), chance) * (1 + 1 / blocks)
        deviation = (probes[YES, probe] / counts[ENTRIES] - mean) / np.sqrt(variance)
        deviation = min(max(deviation, -MAX_DEVIATION), MAX_DEVIATION)
        probes[RISE, probe] = max(probes[RISE, probe] + deviation - SLACK, 0.0)
        probes[FALL, probe] = max(probes[FALL, probe] - deviation - SLACK, 0.0)
        evidence = max(evidence, probes[RISE, probe], probes[FALL, probe])
    return evidence


@brief_kernel
def _close_block(probes: F64, counts: I64) -> bool:
    """Returns whether the field has shifted, in which case it starts afresh."""
    needed = REFERENCE_BLOCKS << counts[BACKOFF]
    evidence = _test_block(probes, counts) if counts[BLOCKS] >= needed else 0.0
    if evidence > ALARM:
        counts[BACKOFF] = counts[BACKOFF] + 1 if counts[BLOCKS] < SETTLED * needed else 0
        counts[EDGES] = counts[BLOCKS] = 0
        counts[SHIFTED] = True
        for part in range(len(probes)):
            for probe in range(probes.shape[1]):
                probes[part, probe] = 0
    elif evidence < SUSPECT:
        counts[BLOCKS] += 1
        for probe in range(probes.shape[1]):
            share = probes[YES, probe] / counts[ENTRIES]
            step = share - probes[MEAN, probe]
            probes[MEAN, probe] += step / counts[BLOCKS]
            probes[SPREAD, probe] += step * (share - probes[MEAN, probe])
    counts[ROWS] = counts[ENTRIES] = 0
    for probe in range(probes.shape[1]):
        probes[YES, probe] = 0
    return evidence > ALARM


@brief_kernel
def _take_numbers(
    first: int, last: int, columns: I32, values: F64, probes: F64, counts: I64
) -> bool:
    shifted = False
    for at in range(first, last):
        column, value = columns[at], values[at]
        if column >= len(counts) or not counts[column, WATCHED]:
            continue
        own, tally = probes[column], counts[column]
        tally[HELD] += 1
        if tally[EDGES] < PROBES:
            # Every other probe asks "at least", so that a constant is watched on both sides.
            own[EDGE, tally[EDGES]] = np.nextafter(value, -np.inf) if tally[EDGES] % 2 else value
            tally[EDGES] += 1
            continue
        for probe in range(own.shape[1]):
            own[YES, probe] += 1.0 if value > own[EDGE, probe] else 0.0
        tally[ENTRIES] += 1
        tally[ROWS] += 1
        if tally[ROWS] == BLOCK_ROWS:
            shifted |= _close_block(own, tally)
    return shifted


@brief_kernel
def _take_tokens(
    first: int, last: int, columns: I32, hashes: U64, probes: F64, counts: I64
) -> bool:
    shifted = False
    for at in range(first, last):
        column, bits = columns[at], np.int64(hashes[at])
        if column >= len(counts) or not counts[column, WATCHED]:
            continue
        own, tally = probes[column], counts[column]
        for probe in range(PROBES):
            own[YES, probe] += (bits >> probe) & 1
        tally[ENTRIES] += 1
        # The words of one text are not independent, so a block is counted in rows.
        is_last = at + 1 == last or columns[at + 1] != column
        tally[ROWS] += is_last
        tally[HELD] += is_last
        if tally[ROWS] == BLOCK_ROWS:
            shifted |= _close_block(own, tally)
    return shifted


@brief_kernel
def _close_presence(counts: I64, presence: F64, presence_counts: I64) -> bool:
    """Tests how many of the last block of rows held each field."""
    shifted = False
    for column in range(len(counts)):
        tally, held = presence_counts[column], counts[column, HELD]
        if tally[WATCHED]:
            presence[column, YES, 0], tally[ENTRIES] = min(held, BLOCK_ROWS), BLOCK_ROWS
            shifted |= _close_block(presence[column], tally)
        # The block in which a field first appears says little of how common it is.
        tally[WATCHED] |= held > 0
        counts[column, HELD] = 0
    return shifted


@brief_kernel
def _next_shift(
    number_starts: I64,
    number_columns: I32,
    values: F64,
    token_starts: I64,
    token_columns: I32,
    hashes: U64,
    start: int,
    events: int,
    probes: F64,
    counts: I64,
    presence: F64,
    presence_counts: I64,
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
    """Features of a date-time are left out: the calendar always moves on."""
    source = source_field(name)
    return name in (source, derived_field(source, "words"))


class FieldDrift(Stateful):
    def __init__(self) -> None:
        self.width = 0
        self.probes = np.zeros((0, FALL + 1, PROBES))
        self.counts = np.zeros((0, SHIFTED + 1), np.int64)
        self.presence = np.zeros((0, FALL + 1, 1))
        self.presence_counts = self.counts.copy()
        self.sampled = np.zeros(1, np.int64)

    def _widen(self, names: list[str]) -> None:
        self.probes = grown(self.probes, roomy(len(names)))
        self.counts = grown(self.counts, roomy(len(names)))
        self.presence = grown(self.presence, roomy(len(names)))
        self.presence_counts = grown(self.presence_counts, roomy(len(names)))
        self.counts[self.width : len(names), WATCHED] = list(map(_is_watched, names[self.width :]))
        self.width = len(names)

    def shifts(self, batch: Batch, events: int) -> Iterator[tuple[int, str]]:
        """Takes in the rows that follow so many events; yields each shift's row and field."""
        if self.width < min(len(batch.fields), MAX_WATCHED_COLUMNS):
            self._widen(batch.fields[:MAX_WATCHED_COLUMNS])
        tables = (*batch.numbers, *batch.tokens)
        state = self.probes, self.counts, self.presence, self.presence_counts, self.sampled
        row = -1
        while (row := _next_shift(*tables, row + 1, events, *state)) >= 0:
            for column in np.flatnonzero(
                self.counts[:, SHIFTED] | self.presence_counts[:, SHIFTED]
            ):
                yield row, _VECTOR_INDEX.sub("", source_field(batch.fields[column]))
            self.counts[:, SHIFTED] = self.presence_counts[:, SHIFTED] = False
