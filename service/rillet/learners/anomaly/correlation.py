"""Moments of pairs of fields, and the Mahalanobis distance over the fields that an event has."""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, I32, I64, inner_kernel
from rillet.learners.common.running import difference

# A pair's moments cover the events that hold both fields. "High" is the one in the higher slot.
WEIGHT, HIGH_MEAN, LOW_MEAN, HIGH_SQUARES, LOW_SQUARES, PRODUCTS = range(6)
PAIR_MOMENTS = 6
MIN_RESIDUAL = 1e-9
_PATTERN_BASE = np.uint64(0x9E3779B97F4A7C15)


class Workspace(NamedTuple):
    deviations: F64
    """By entry: its z-score, or NaN."""
    parts: F64
    """By entry: what it adds to the squared distance."""
    expected: F64
    """By entry: what would have been normal."""
    members: I64
    """The entries whose fields are correlated."""
    factor: F64
    """Cholesky factor of their correlations."""
    solved: F64

    @staticmethod
    def sized(width: int, correlated: int) -> "Workspace":
        return Workspace(
            np.empty(width),
            np.empty(width),
            np.empty(width),
            np.empty(correlated, np.int64),
            np.empty((correlated, correlated)),
            np.empty(correlated),
        )


def pair_count(slots: int) -> int:
    return slots * (slots - 1) // 2


@inner_kernel
def _pair(high: int, low: int) -> int:
    return high * (high - 1) // 2 + low


@inner_kernel(reorders_sums=True)
def _dot(left: F64, right: F64, count: int) -> float:
    total = 0.0
    for at in range(count):
        total += left[at] * right[at]
    return total


@inner_kernel
def learn_pairs(
    pairs: F64, slots: I32, values: F64, weight: float, decay: float, correlated: int
) -> None:
    for high in range(len(slots)):
        for low in range(len(slots) if slots[high] < correlated else 0):
            if slots[low] >= slots[high]:
                continue
            pair = pairs[_pair(slots[high], slots[low])]
            high_offset = difference(values[high], pair[HIGH_MEAN])
            low_offset = difference(values[low], pair[LOW_MEAN])
            earlier = pair[WEIGHT] * decay
            pair[WEIGHT] = earlier + weight
            share = weight / pair[WEIGHT]
            gain = earlier * share
            pair[HIGH_MEAN] += share * high_offset
            pair[LOW_MEAN] += share * low_offset
            pair[HIGH_SQUARES] = pair[HIGH_SQUARES] * decay + gain * high_offset * high_offset
            pair[LOW_SQUARES] = pair[LOW_SQUARES] * decay + gain * low_offset * low_offset
            pair[PRODUCTS] = pair[PRODUCTS] * decay + gain * high_offset * low_offset


@inner_kernel
def forget_pairs(pairs: F64, slot: int, correlated: int) -> None:
    for other in range(correlated if slot < correlated else 0):
        if other != slot:
            pairs[_pair(max(slot, other), min(slot, other))].fill(0)


@inner_kernel
def _correlation(pair: F64, field_count: int) -> float:
    """Shrunk toward none while there are few events for so many fields."""
    scale = math.sqrt(pair[HIGH_SQUARES]) * math.sqrt(pair[LOW_SQUARES])
    if not scale > 0:
        return 0.0
    return float(pair[PRODUCTS] * pair[WEIGHT] / (scale * (pair[WEIGHT] + field_count)))


@inner_kernel
def enlist(slots: I32, work: Workspace) -> tuple[int, np.uint64]:
    """Fills in `work.members`. Gives their count, and a hash of their slots in order."""
    count = 0
    pattern = np.uint64(1)
    for at in range(len(slots)):
        if slots[at] < len(work.members) and not math.isnan(work.deviations[at]):
            work.members[count] = at
            count += 1
            pattern = pattern * _PATTERN_BASE + np.uint64(slots[at])
    return count, pattern


@inner_kernel
def factorise(pairs: F64, slots: I32, count: int, work: Workspace, factor: F64) -> None:
    """Cholesky factor of the members' correlations, with its diagonal inverted."""
    for row in range(count):
        slot = slots[work.members[row]]
        for column in range(row):
            other = slots[work.members[column]]
            correlation = _correlation(pairs[_pair(max(slot, other), min(slot, other))], count)
            explained = _dot(factor[row], factor[column], column)
            factor[row, column] = (correlation - explained) * factor[column, column]
        residual = 1 - _dot(factor[row], factor[row], row)
        if residual < MIN_RESIDUAL:
            # Pairs counted over different events can contradict each other.
            for column in range(row):
                factor[row, column] = 0.0
            residual = 1.0
        factor[row, row] = 1 / math.sqrt(residual)


@inner_kernel
def solve(factor: F64, entries: int, count: int, work: Workspace) -> float:
    """The squared distance of `work.deviations`. Fills in `work.parts`."""
    solved = work.solved
    squared = 0.0
    for at in range(entries):
        work.parts[at] = 0.0 if math.isnan(work.deviations[at]) else work.deviations[at] ** 2
    for row in range(count):
        at = work.members[row]
        solved[row] = (work.deviations[at] - _dot(factor[row], solved, row)) * factor[row, row]
        work.parts[at] = solved[row] ** 2
    for at in range(entries):
        squared += work.parts[at]
    return squared


@inner_kernel
def attribute(factor: F64, count: int, work: Workspace) -> None:
    """After `solve`, makes `work.parts` independent of the order of fields."""
    solved = work.solved
    for row in range(count - 1, -1, -1):
        solved[row] *= factor[row, row]
        for column in range(row):
            solved[column] -= factor[row, column] * solved[row]
        at = work.members[row]
        work.parts[at] = max(work.deviations[at] * solved[row], 0.0)
