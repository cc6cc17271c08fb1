"""How rare a category is, measured against how often its field shows values that rare.

A field of ids is always new, so a new id is no surprise; a new country can be.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.events.texts import mix
from rillet.kernels import F32, F64, I32, as_int, inner_kernel
from rillet.learners.common.ids import NONE

BUCKET = 8
"""A value is looked for in so many places, and replaces the rarest of them."""
_FIRST_BIT = np.array([(bits & -bits).bit_length() - 1 for bits in range(1 << BUCKET)])
LEVELS = 14
"""At level n a value has about one part in 2^n of its field. The last level is for new values."""
NEW = LEVELS - 1
TOTAL, UNIT, LOOKS, CHANGES, LATEST = range(LEVELS, LEVELS + 5)
TALLY_STATISTICS = LEVELS + 5
MAX_UNIT = 1e6
SETTLING = 8
"""The first values of a field are all new, which says nothing about later ones."""
LEVEL_MEMORY = 2000
RECENCY = 2
FREE_SURPRISE = 2.0
"""In nats. Above it, surprise is on roughly the scale of sigmas."""


class Tallies(NamedTuple):
    """By baseline and table."""

    marks: I32
    """Short hashes of the values."""
    counts: F32
    """In a unit that grows with each event, which makes earlier events fade."""
    statistics: F64
    """The share of values found at each level, and the table's totals."""

    @staticmethod
    def blank(baselines: int, tables: int, values: int) -> "Tallies":
        shape = baselines, tables, values
        statistics = np.zeros((baselines, tables, TALLY_STATISTICS))
        return Tallies(np.zeros(shape, np.int32), np.zeros(shape, np.float32), statistics)


@inner_kernel(inline="llvm")
def _locate(marks: I32, token: np.uint64) -> tuple[int, int, np.int32]:
    """The token's bucket, its place or NONE, and its mark. An early exit would be mispredicted."""
    bits = mix(token)
    mark = np.int32(bits >> np.uint64(33))
    bucket = as_int(bits & np.uint64(len(marks) // BUCKET - 1)) * BUCKET
    matches = 0
    for at in range(BUCKET):
        matches |= (marks[bucket + at] == mark) << at
    return bucket, bucket + _FIRST_BIT[matches] if matches else NONE, mark


@inner_kernel(inline="llvm")
def _rarest(counts: F32, bucket: int) -> int:
    rarest, least = 0, counts[bucket]
    for at in range(1, BUCKET):
        count = counts[bucket + at]
        rarest, least = (at if count < least else rarest), min(least, count)
    return bucket + rarest


@inner_kernel(inline="llvm")
def _level(counts: F32, place: int, total: float) -> int:
    if place == NONE or not counts[place]:
        return NEW
    return int(min(max(math.log2(total / counts[place]), 0), NEW - 1))


@inner_kernel(inline="llvm")
def surprise(tallies: Tallies, key: int, table: int, token: np.uint64) -> float:
    statistics = tallies.statistics[key, table]
    if statistics[LOOKS] <= SETTLING:
        return 0.0
    _, place, _ = _locate(tallies.marks[key, table], token)
    as_rare = 0.5 / statistics[LOOKS]
    for level in range(_level(tallies.counts[key, table], place, statistics[TOTAL]), LEVELS):
        as_rare += statistics[level]
    return max(-math.log(as_rare) - FREE_SURPRISE, 0.0)


@inner_kernel(inline="llvm")
def tally(
    tallies: Tallies, key: int, table: int, token: np.uint64, weight: float, decay: float
) -> None:
    marks, counts = tallies.marks[key, table], tallies.counts[key, table]
    statistics = tallies.statistics[key, table]
    bucket, found, mark = _locate(marks, token)
    place = _rarest(counts, bucket) if found == NONE else found
    statistics[LOOKS] += 1
    if statistics[LOOKS] > SETTLING:
        rate = max(RECENCY / (statistics[LOOKS] - SETTLING + RECENCY - 1), 1 / LEVEL_MEMORY)
        for level in range(LEVELS):
            statistics[level] *= 1 - rate
        statistics[_level(counts, found, statistics[TOTAL])] += rate
        statistics[CHANGES] += rate * ((mark != statistics[LATEST]) - statistics[CHANGES])
    statistics[LATEST] = mark
    statistics[UNIT] = max(statistics[UNIT], 1.0) / decay
    if statistics[UNIT] > MAX_UNIT:
        for at in range(len(counts)):
            counts[at] /= statistics[UNIT]
        statistics[TOTAL] /= statistics[UNIT]
        statistics[UNIT] = 1.0
    if found == NONE:
        marks[place], counts[place] = mark, 0.0
    counts[place] += weight * statistics[UNIT]
    statistics[TOTAL] += weight * statistics[UNIT]
