"""What rated items with each catalogue trait are like, as a guess for items that have no rating."""

from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, inner_kernel
from rillet.learners.common.ids import NONE, find
from rillet.learners.recommend.catalogue import Listings
from rillet.learners.recommend.ratings import MEAN, Ratings, expected
from rillet.state.records import RecordArray, record

KIN_ROWS = 8192
"""Traits compete for these rows by their key; the more common one stays."""
MEMORY = 32
DOUBT = 2.0
"""A trait counts as if so many average items had it too."""

KIN = record(key="<u4", count="<i4", bias="<f4")


class Kinship(NamedTuple):
    """Empty until the catalogue has an item."""

    traits: RecordArray
    factors: F32


@inner_kernel
def share(
    kinship: Kinship, listings: Listings, ratings: Ratings, item: np.uint64, row: int
) -> None:
    """Moves the averages of the item's traits toward its own bias and factors."""
    listing = find(listings.ids, item)
    if listing == NONE or not len(kinship.traits):
        return
    for slot in range(listings.items[listing].traits):
        key = listings.traits[listing, slot].key
        kin, factors = kinship.traits[key % KIN_ROWS], kinship.factors[key % KIN_ROWS]
        if kin.key != key and kin.count:
            kin.count -= 1
            continue
        kin.key, kin.count = key, min(kin.count + 1, MEMORY)
        kin.bias += (ratings.items[row].bias[MEAN] - kin.bias) / kin.count
        for at in range(len(factors)):
            factors[at] += (ratings.item_factors[row, MEAN, at] - factors[at]) / kin.count


@inner_kernel
def guess(kinship: Kinship, listings: Listings, item: np.uint64, factors: F32) -> float:
    """Fills in the item's likely factors, and returns its likely bias."""
    for at in range(len(factors)):
        factors[at] = 0
    listing = find(listings.ids, item)
    if listing == NONE or not len(kinship.traits):
        return 0.0
    bias, total = 0.0, DOUBT
    for slot in range(listings.items[listing].traits):
        key = listings.traits[listing, slot].key
        kin = kinship.traits[key % KIN_ROWS]
        if kin.key == key:
            bias += kin.count * kin.bias
            total += kin.count
            for at in range(len(factors)):
                factors[at] += kin.count * kinship.factors[key % KIN_ROWS, at]
    for at in range(len(factors)):
        factors[at] /= total
    return bias / total


@inner_kernel(inline="llvm")
def standard_rating(
    ratings: Ratings,
    kinship: Kinship,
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
        bias = guess(kinship, listings, item, factors)
    return expected(ratings, user, time, bias, factors, count)
