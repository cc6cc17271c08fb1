"""Standardises vectors by their exact weighted sums, for learners that solve now and then.

Unlike a running scale these merge, and give what a batch computation would.
"""

from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, I64, Array, Bools, kernel
from rillet.learners.common.running import NOISE
from rillet.learners.common.vectors import Vectorizer
from rillet.learners.fields import SPARSE_DENSITY

MIN_VARIANCE = 1e-100
"""A field that varies less is constant. With the bound on values, keeps scaled ones finite."""
MIN_CATEGORY_VARIANCE = 0.01
"""Keeps the rare exceptions in a category field from outweighing all other fields."""
ROUNDING = 1e-12


class Scaling(NamedTuple):
    """A value counts as `(value - shift) * factor`, which is 0 for an absent one."""

    shifts: F64
    factors: F64
    absent_is_zero: Bools
    """True of categories, words and sparse counts, which are not shifted so that they stay sparse.
    Any other slot is shifted by its mean."""

    @staticmethod
    def empty() -> "Scaling":
        return Scaling(np.zeros(0), np.zeros(0), np.zeros(0, np.bool_))


@kernel
def scaled(scaling: Scaling, slot: int, value: float) -> float:
    return (value - scaling.shifts[slot]) * scaling.factors[slot]  # type: ignore[no-any-return]


def ratio(above: Array, below: Array | float) -> F64:
    """Division that gives 0 where there is nothing to divide by."""
    quotient: F64 = above / np.where(below > 0, below, np.inf)
    return quotient


def sums_by(groups: I64, values: F64, count: int = 0) -> F64:
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def excess(total: Array | float, part: Array) -> F64:
    """A difference of sums that gives 0 where it is only their rounding errors."""
    return np.where(total - part > ROUNDING * total, total - part, 0.0)


class Moments(NamedTuple):
    """Weighted sums for each slot, over the events that held it, of values less its origin."""

    weight: float
    """Of all events."""
    held: F64
    sums: F64
    squares: F64

    def scatter(self, origins: F64, absent_is_zero: Bools) -> F64:
        """Each slot's sum of squares about its mean."""
        offsets = ratio(self.sums, self.held)
        about_mean = excess(self.squares, self.sums * offsets)
        absent = excess(self.weight, self.held) * absent_is_zero
        scatter: F64 = about_mean + (origins + offsets) ** 2 * (self.held / self.weight * absent)
        return scatter


def fit_scaling(slots: Vectorizer, fields: list[str], moments: Moments, scale: bool) -> Scaling:
    """With `scale`, each of the user's fields gets a variance of 1, over however many slots."""
    width = len(moments.held)
    is_number, origins = slots.by_slot.is_number[:width], slots.by_slot.origins[:width]
    numbers_held = moments.held[is_number]
    is_sparse = numbers_held.sum() < SPARSE_DENSITY * moments.weight * len(numbers_held)
    absent_is_zero = ~is_number | is_sparse
    means = origins + ratio(moments.sums, moments.held)
    factors = np.ones(width)
    if scale:
        counted = np.where(absent_is_zero, moments.weight, moments.held)
        variances = ratio(moments.scatter(origins, absent_is_zero), counted)
        if is_sparse:
            # By their variance, the rarest counts would outweigh all others.
            mean_squares = ratio(moments.scatter(origins, ~is_number), moments.held) + means**2
            variances = np.where(is_number, mean_squares, variances)
        sources = slots.sources(fields, width)
        variances = sums_by(sources, variances)[sources]
        variances = np.where(is_number, variances, np.maximum(variances, MIN_CATEGORY_VARIANCE))
        factors = np.where(variances > MIN_VARIANCE, variances, 1.0) ** -0.5
        # A field that is constant but for rounding errors must not have them magnified.
        is_constant = (variances > 0) & (variances <= (NOISE * means) ** 2)
        factors[is_constant] = 1 / np.maximum(np.abs(means[is_constant]), 1)
    return Scaling(np.where(absent_is_zero, 0.0, means), factors, absent_is_zero)
