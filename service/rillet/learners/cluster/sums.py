"""The sums that stand for groups of events, and the means and spreads that follow from them."""

from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, I64, Bools, kernel
from rillet.learners.common.scaling import ROUNDING, Moments, Scaling, excess


class Sums(NamedTuple):
    """A row for each micro-cluster. Sums are weighted, of values less their slot's origin."""

    weights: F64
    held: F64
    sums: F64
    plain: F64
    """The sums without any log scale."""
    labels: I64
    squares: F64
    """For each slot, over all micro-clusters."""

    def moments(self) -> Moments:
        held, sums = self.held.sum(axis=0), self.sums.sum(axis=0)
        return Moments(self.weights.sum(), held, sums, self.squares)


@kernel
def _add_rows(table: F64, groups: I64, totals: F64) -> None:
    for row in range(len(groups)):
        values, total = table[row], totals[groups[row]]
        for slot in range(len(values)):
            total[slot] += values[slot]


def pooled(sums: Sums, groups: I64, count: int) -> Sums:
    """Adds up the micro-clusters of each group, which takes the label of its heaviest."""
    shape = count, len(sums.squares)
    held, totals, plain = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    _add_rows(sums.held, groups, held)
    _add_rows(sums.sums, groups, totals)
    _add_rows(sums.plain, groups, plain)
    order = np.lexsort((-sums.weights, groups))
    heaviest = order[np.searchsorted(groups[order], np.arange(count))]
    weights = np.bincount(groups, sums.weights).astype(np.float64)
    return Sums(weights, held, totals, plain, sums.labels[heaviest], sums.squares)


@kernel
def _fill_means(sums: Sums, origins: F64, shifts: F64, absent_is_zero: Bools, means: F64) -> None:
    for row in range(len(means)):
        weight, held, totals, mean = sums.weights[row], sums.held[row], sums.sums[row], means[row]
        for slot in range(len(mean)):
            counted = weight if absent_is_zero[slot] else held[slot]
            own = totals[slot] / counted + held[slot] / counted * origins[slot]
            overall = shifts[slot]
            mean[slot] = own if counted > 0 else overall


def group_means(sums: Sums, origins: F64, scaling: Scaling) -> F64:
    """A number that no event of a group held takes the stream's mean."""
    means = np.empty(sums.held.shape)
    _fill_means(sums, origins, scaling.shifts, scaling.absent_is_zero, means)
    return means


@kernel
def _add_spreads(sums: Sums, origins: F64, between: F64, from_absent: F64) -> None:
    """By slot: the squares that the groups' means explain, and those that absent values add."""
    for row in range(len(sums.weights)):
        per_weight, held, totals = 1 / sums.weights[row], sums.held[row], sums.sums[row]
        for slot in range(len(held)):
            offset = totals[slot] / (held[slot] if held[slot] > 0 else np.inf)
            absent = 1 - held[slot] * per_weight
            absent = absent if absent > ROUNDING else 0.0
            between[slot] += totals[slot] * offset
            from_absent[slot] += (origins[slot] + offset) ** 2 * absent * held[slot]


def cost_within(sums: Sums, origins: F64, scaling: Scaling) -> float:
    """The sum of squared distances from every event to the mean of its group."""
    between, from_absent = np.zeros((2, len(sums.squares)))
    _add_spreads(sums, origins, between, from_absent)
    within = excess(sums.squares, between) + scaling.absent_is_zero * from_absent
    return float((within * scaling.factors * scaling.factors).sum())
