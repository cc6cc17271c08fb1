"""Finds the few micro-clusters that lie far outside the rest, such as an age of 9999.

They are left out of the solve, as in trimmed k-means (Cuesta-Albertos and others, 1997), but are
kept, so that a new cluster is taken in as soon as it is no longer rare.
"""

import numpy as np

from rillet.kernels import F64, Bools
from rillet.learners.cluster.sums import Sums, group_means
from rillet.learners.common.scaling import Scaling, excess, ratio

MIN_EVENTS = 20
TRIMMED_SHARE, TRIMMED_EVENTS = 0.005, 1.5
"""Each end of a number's range is trimmed by this share of the weight, or by so many events."""
FENCE = 10.0
"""How many trimmed ranges an outlier lies beyond that range."""


def _between(sums: Sums) -> F64:
    """By slot: the squares that the micro-clusters' means explain."""
    squares: F64 = (sums.sums * ratio(sums.sums, sums.held)).sum(axis=0)
    return squares


def outliers(sums: Sums, origins: F64, scaling: Scaling, events: float) -> Bools:
    found = np.zeros(len(sums.weights), np.bool_)
    if events < MIN_EVENTS:
        return found
    share, moments = max(TRIMMED_SHARE, TRIMMED_EVENTS / events), sums.moments()
    means = group_means(sums, origins, scaling)
    farthest = np.maximum(means.max(axis=0) - scaling.shifts, scaling.shifts - means.min(axis=0))
    scatter = moments.scatter(origins[: len(farthest)], scaling.absent_is_zero)
    # Saves sorting nearly every slot: an outlier is bound to hold much of its slot's variance.
    suspect = ~scaling.absent_is_zero & (4 * share * moments.held * farthest**2 > scatter)
    for slot in np.flatnonzero(suspect & (scatter > 0)):
        values, held, offsets = means[:, slot], sums.held[:, slot], sums.sums[:, slot]
        low, high = np.quantile(values, [share, 1 - share], weights=held, method="inverted_cdf")
        within = excess(sums.squares[slot], offsets @ ratio(offsets, held)) / moments.held[slot]
        reach = FENCE * (high - low + 4 * np.sqrt(within))
        # A number that is nearly always the same has no range to be far from.
        if reach:
            found |= (held > 0) & ((values < low - reach) | (values > high + reach))
    return found


def without(sums: Sums, left_out: Bools) -> Sums:
    if not left_out.any():
        return sums
    kept, dropped = (
        Sums._make([*(table[rows] for table in sums[:-1]), sums.squares])
        for rows in (~left_out, left_out)
    )
    # Beside a huge value's square, those of all others can have been rounded away.
    return kept._replace(
        squares=np.maximum(excess(sums.squares, _between(dropped)), _between(kept))
    )
