"""Exact second moments of narrow data. They are plain sums, whatever values were missing."""

from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, Bools, kernel
from rillet.learners.common.scaling import Moments, ratio
from rillet.learners.common.vectors import Rows
from rillet.state.arrays import grown, roomy
from rillet.state.stateful import Stateful, Stored


class PairSums(NamedTuple):
    """Weighted sums over events, of values less their slot's origin."""

    products: F64
    """Of the values of slots i and j, for j <= i."""
    values: F64
    """Of the value of slot i, where slot j was held too."""
    weights: F64
    """Of the events that held both slots."""
    whole_values: F64
    """Events that hold just the slots up to j, the usual case, count here instead of in `values`:
    at [j, i], and their weight in `whole_weights[j]`."""
    whole_weights: F64


@kernel
def _add(sums: PairSums, origins: F64, rows: Rows, first: int, stop: int, offsets: F64) -> None:
    for row in range(first, stop):
        weight, start, end = rows.weights[row], rows.starts[row], rows.starts[row + 1]
        if weight == 0 or start == end:
            continue
        highest = 0
        for at in range(start, end):
            slot = rows.slots[at]
            offsets[slot] = rows.values[at] - origins[slot]
            highest = max(highest, slot)
        if highest + 1 == end - start:
            sums.whole_weights[highest] += weight
            for i in range(highest + 1):
                weighted, products = weight * offsets[i], sums.products[i]
                sums.whole_values[highest, i] += weighted
                for j in range(i + 1):
                    products[j] += weighted * offsets[j]
            continue
        for at in range(start, end):
            i = rows.slots[at]
            weighted = weight * offsets[i]
            for other in range(start, end):
                j = rows.slots[other]
                sums.products[i, j] += weighted * offsets[j] * (j <= i)
                sums.values[i, j] += weighted
                sums.weights[i, j] += weight


class Covariance(Stateful):
    stored = Stored(
        {
            "sums.{products,values,weights,whole_values}": "width width",
            "sums.whole_weights": "width",
        }
    )

    def __init__(self) -> None:
        table = np.zeros((0, 0))
        self.sums = PairSums(table, table, table, table, np.zeros(0))

    def add(self, rows: Rows, first: int, stop: int, origins: F64) -> None:
        width = int(rows.widths[stop - 1])
        if width > len(self.sums.products):
            self.sums = self._widened(roomy(width))
        _add(self.sums, origins, rows, first, stop, np.empty(width))

    def _widened(self, width: int) -> PairSums:
        return PairSums._make(grown(a, *[width] * a.ndim) for a in self.sums)

    def by_pair(self, width: int) -> tuple[F64, F64, F64]:
        """The products, values and weights of all events, for every pair of slots."""
        sums, slots = self._widened(width), np.arange(width)
        products, values, weights, whole_values = (
            table[:width, :width]
            for table in (sums.products, sums.values, sums.weights, sums.whole_values)
        )
        whole_weights = _from_here_on(sums.whole_weights[:width])
        return (
            products + np.tril(products, -1).T,
            values + _from_here_on(whole_values).T,
            weights + whole_weights[np.maximum.outer(slots, slots)],
        )

    def add_pairs(self, products: F64, values: F64, weights: F64) -> None:
        """Takes sums as `by_pair` gives them."""
        width = len(products)
        self.sums = self._widened(roomy(width))
        for own, more in zip(self.sums, (np.tril(products), values, weights), strict=False):
            own[:width, :width] += more

    def scatter(self, moments: Moments, origins: F64, absent_is_zero: Bools) -> F64:
        """Sums of products about the mean, where an unknown number counts as the mean."""
        products, values, weights = self.by_pair(len(moments.held))
        # What to add to a held value for it to be measured from what an absent one counts as.
        lifts = np.where(absent_is_zero, origins, -ratio(moments.sums, moments.held))
        totals = moments.sums + lifts * moments.held
        mixed = values * lifts
        scatter: F64 = products + mixed + mixed.T
        scatter += weights * np.outer(lifts, lifts) - np.outer(totals, totals / moments.weight)
        return scatter


def _from_here_on(array: F64) -> F64:
    return array[::-1].cumsum(axis=0)[::-1]
