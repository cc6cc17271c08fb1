"""How rare a category is, measured against how often its field shows values that rare.

A field of ids is always new, so a new id is no surprise; a new country can be.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.events.texts import mix
from rillet.kernels import F32, F64, I32, tight_kernel

BUCKET = 8
"""A value is looked for in so many places, and replaces the rarest of them."""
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


@tight_kernel
def _locate(marks: I32, counts: F32, token: np.uint64) -> tuple[int, np.int32]:
    bits = mix(token)
    mark = np.int32(bits >> np.uint64(33))
    first = np.int64(bits & np.uint64(len(marks) // BUCKET - 1)).item() * BUCKET
    place = first
    for at in range(first, first + BUCKET):
        if marks[at] == mark:
            return at, mark
        if counts[at] < counts[place]:
            place = at
    return place, mark


@tight_kernel
def _level(tallies: Tallies, key: int, table: int, place: int, mark: np.int32) -> int:
    count = tallies.counts[key, table, place]
    if tallies.marks[key, table, place] != mark or not count:
        return NEW
    return int(min(max(math.log2(tallies.statistics[key, table, TOTAL] / count), 0), NEW - 1))


@tight_kernel
def surprise(tallies: Tallies, key: int, table: int, token: np.uint64) -> float:
    statistics = tallies.statistics[key, table]
    if statistics[LOOKS] <= SETTLING:
        return 0.0
    place, mark = _locate(tallies.marks[key, table], tallies.counts[key, table], token)
    as_rare = 0.5 / statistics[LOOKS]
    for level in range(_level(tallies, key, table, place, mark), LEVELS):
        as_rare += statistics[level]
    return max(-math.log(as_rare) - FREE_SURPRISE, 0.0)


@tight_kernel
def tally(
    tallies: Tallies, key: int, table: int, token: np.uint64, weight: float, decay: float
) -> None:
    marks, counts = tallies.marks[key, table], tallies.counts[key, table]
    statistics = tallies.statistics[key, table]
    place, mark = _locate(marks, counts, token)
    statistics[LOOKS] += 1
    if statistics[LOOKS] > SETTLING:
        rate = max(RECENCY / (statistics[LOOKS] - SETTLING + RECENCY - 1), 1 / LEVEL_MEMORY)
        for level in range(LEVELS):
            statistics[level] *= 1 - rate
        statistics[_level(tallies, key, table, place, mark)] += rate
        statistics[CHANGES] += rate * ((mark != statistics[LATEST]) - statistics[CHANGES])
    statistics[LATEST] = mark
    statistics[UNIT] = max(statistics[UNIT], 1.0) / decay
    if statistics[UNIT] > MAX_UNIT:
        for at in range(len(counts)):
            counts[at] /= statistics[UNIT]
        statistics[TOTAL] /= statistics[UNIT]
        statistics[UNIT] = 1.0
    if marks[place] != mark:
        marks[place], counts[place] = mark, 0.0
    counts[place] += weight * statistics[UNIT]
    statistics[TOTAL] += weight * statistics[UNIT]
