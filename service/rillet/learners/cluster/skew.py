"""Puts numbers with a long tail on a log scale, so that a few large values take no clusters.

The transform is `knee * asinh(value / knee)` (Burbidge, Magee and Robb, 1988): linear up to the
knee and logarithmic beyond it, for zero and negative values too. A knee of 0 means none.
"""

import math

import numpy as np

from rillet.kernels import F64, I64, Bools, kernel
from rillet.learners.cluster.sums import Sums
from rillet.learners.common.scaling import excess, ratio
from rillet.state.arrays import grown
from rillet.state.stateful import Stateful, Stored, require

OCTAVES = 128
"""Magnitudes are counted by their power of two, with 1 in the middle."""
NEGATIVES = OCTAVES
"""The column that counts negative values."""
MIN_VALUES = 40
TAIL_SHARE, TAIL_VALUES = 0.01, 4
"""The tail is this share of the values, or so many if that is more."""
LONG_TAIL, SHORT_TAIL = 6.0, 3.0
"""Where the tail starts, in medians: a field is skewed from the first until below the second.
The magnitudes of a normal variable give 3.8 at most, and an exponential one 6.6."""
MIN_TAIL_IN_QUARTILES = 2.5
"""Less than this beyond the upper quartile, the large values are a group and not a tail."""
MAX_OTHER_SIGN = 0.15
"""With more values of the rarer sign, zero is a field's middle and not its floor."""
KNEE_SLACK = 2.0
"""The knee is the lower quartile, and follows it once they differ by this factor."""
_EXPONENT_SHIFT, _EXPONENT_MASK, _EXPONENT_OF_ONE = 52, 0x7FF, 1023


@kernel
def count_magnitude(magnitudes: I64, slot: int, bits: int) -> None:
    """Takes the bits of a float64. Zeros are left out."""
    exponent = (bits >> _EXPONENT_SHIFT) & _EXPONENT_MASK
    if exponent > 0:
        magnitudes[slot, min(max(exponent - _EXPONENT_OF_ONE + OCTAVES // 2, 0), OCTAVES - 1)] += 1
        magnitudes[slot, NEGATIVES] += bits < 0


@kernel
def log_scaled(value: float, knee: float, origin: float) -> float:
    """Shifted to leave the origin in place, since sums are taken about it."""
    return origin + knee * (math.asinh(value / knee) - math.asinh(origin / knee))


def offsets_of(values: F64, knees: F64, origins: F64) -> F64:
    """`log_scaled`, less the origin, for slots with a knee or without."""
    safe = np.where(knees > 0, knees, 1.0)
    logged = safe * (np.arcsinh(values / safe) - np.arcsinh(origins / safe))
    return np.where(knees > 0, logged, values - origins)


def _values_of(offsets: F64, knees: F64, origins: F64) -> F64:
    safe = np.where(knees > 0, knees, 1.0)
    angles = np.where(knees > 0, offsets / safe + np.arcsinh(origins / safe), 0.0)
    return np.where(knees > 0, safe * np.sinh(angles), origins + offsets)


def with_knees(sums: Sums, origins: F64, before: F64, after: F64) -> Sums:
    """Moves each micro-cluster as its mean moves, which is exact while they are single events."""
    slots = np.flatnonzero(before != after)
    if not len(slots):
        return sums
    held, old, origins = sums.held[:, slots], sums.sums[:, slots], origins[slots]
    values = _values_of(ratio(old, held), before[slots], origins)
    new = held * offsets_of(values, after[slots], origins)
    totals, squares = sums.sums.copy(), sums.squares.copy()

    def explained(table: F64) -> tuple[F64, F64]:
        """The squares that the means explain: about the origin, and about the overall mean."""
        between, total = (table * ratio(table, held)).sum(axis=0), table.sum(axis=0)
        return between, excess(between, total * ratio(total, held.sum(axis=0)))

    (old_between, old_spread), (between, spread) = explained(old), explained(new)
    within = excess(squares[slots], old_between) * ratio(spread, old_spread)
    totals[:, slots], squares[slots] = new, between + within
    return sums._replace(sums=totals, squares=squares)


def _quantiles(counts: I64, shares: F64 | float) -> F64:
    """One for each row of counts by octave."""
    below = counts.cumsum(axis=1)
    rank, rows = shares * below[:, -1], np.arange(len(counts))
    octaves = (below < rank[:, None]).sum(axis=1)
    beyond = (below[rows, octaves] - rank) / counts[rows, octaves]
    quantiles: F64 = np.exp2(octaves + 1 - beyond - OCTAVES // 2)
    return quantiles


class Skew(Stateful):
    stored = Stored({"{magnitudes,knees}": "width"})

    def __init__(self) -> None:
        self.magnitudes = np.zeros((0, OCTAVES + 1), np.int64)
        self.knees = np.zeros(0)

    def loaded(self) -> None:
        require((self.knees >= 0).all() and (self.magnitudes >= 0).all(), "log scales")

    def make_room(self, width: int) -> None:
        self.magnitudes, self.knees = grown(self.magnitudes, width), grown(self.knees, width)

    def refit(self, is_dense: Bools) -> F64:
        """Chooses the knees of the first slots, and returns what all were."""
        before, knees = self.knees.copy(), np.zeros(len(is_dense))
        slots = np.flatnonzero(is_dense)
        slots = slots[self.magnitudes[slots, :OCTAVES].sum(axis=1) >= MIN_VALUES]
        counts, current = self.magnitudes[slots, :OCTAVES], before[slots]
        totals = counts.sum(axis=1)
        negative = self.magnitudes[slots, NEGATIVES] / totals
        tail = _quantiles(counts, 1 - np.maximum(TAIL_SHARE, TAIL_VALUES / totals))
        quartile, median, upper = (_quantiles(counts, share) for share in (0.25, 0.5, 0.75))
        starts = (tail >= LONG_TAIL * median) & (tail >= MIN_TAIL_IN_QUARTILES * upper)
        starts &= np.minimum(negative, 1 - negative) <= MAX_OTHER_SIGN
        is_skewed = np.where(current > 0, tail >= SHORT_TAIL * median, starts)
        stays = (current < KNEE_SLACK * quartile) & (quartile < KNEE_SLACK * current)
        knees[slots] = np.where(stays, current, quartile) * is_skewed
        self.knees[: len(knees)] = knees
        return before
