"""A prior for items that have no rating: the mean bias and factors of items with each attribute."""

from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, inner_kernel
from rillet.learners.common.ids import NONE, find
from rillet.learners.recommend.attributes import Listings
from rillet.learners.recommend.ratings import MEAN, Ratings, expected
from rillet.state.records import RecordArray, record

PRIOR_ROWS = 8192
"""Attributes compete for these rows by their key; the more common one stays."""
MEMORY = 32
SHRINKAGE = 2.0
"""An attribute counts as if so many average items had it too."""

PRIOR = record(key="<u4", count="<i4", bias="<f4")


class Priors(NamedTuple):
    """Empty until the catalogue has an item."""

    attributes: RecordArray
    factors: F32


@inner_kernel
def share(priors: Priors, listings: Listings, ratings: Ratings, item: np.uint64, row: int) -> None:
    """Moves the averages of the item's attributes toward its own bias and factors."""
    listing = find(listings.ids, item)
    if listing == NONE or not len(priors.attributes):
        return
    for slot in range(listings.items[listing].attributes):
        key = listings.attributes[listing, slot].key
        prior, factors = priors.attributes[key % PRIOR_ROWS], priors.factors[key % PRIOR_ROWS]
        if prior.key != key and prior.count:
            prior.count -= 1
            continue
        prior.key, prior.count = key, min(prior.count + 1, MEMORY)
        prior.bias += (ratings.items[row].bias[MEAN] - prior.bias) / prior.count
        for at in range(len(factors)):
            factors[at] += (ratings.item_factors[row, MEAN, at] - factors[at]) / prior.count


@inner_kernel
def guess(priors: Priors, listings: Listings, item: np.uint64, factors: F32) -> float:
    """Fills in the item's likely factors, and returns its likely bias."""
    for at in range(len(factors)):
        factors[at] = 0
    listing = find(listings.ids, item)
    if listing == NONE or not len(priors.attributes):
        return 0.0
    bias, total = 0.0, SHRINKAGE
    for slot in range(listings.items[listing].attributes):
        key = listings.attributes[listing, slot].key
        prior = priors.attributes[key % PRIOR_ROWS]
        if prior.key == key:
            bias += prior.count * prior.bias
            total += prior.count
            for at in range(len(factors)):
                factors[at] += prior.count * priors.factors[key % PRIOR_ROWS, at]
    for at in range(len(factors)):
        factors[at] /= total
    return bias / total


@inner_kernel(inline="llvm")
def standard_rating(
    ratings: Ratings,
    priors: Priors,
    listings: Listings,
    user: int,
    item: np.uint64,
    row: int,
    time: int,
    factors: F32,
) -> float:
    """Takes unknown users and items too. `factors` is scratch space."""
    count = 0 if row == NONE else ratings.items[row].count
    if count:
        bias, factors = ratings.items[row].bias[MEAN], ratings.item_factors[row, MEAN]
    else:
        bias = guess(priors, listings, item, factors)
    return expected(ratings, user, time, bias, factors, count)
