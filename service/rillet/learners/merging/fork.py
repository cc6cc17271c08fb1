"""The two ends of the learning that a merge takes in."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from rillet.errors import Conflict
from rillet.kernels import I64, U64, Array
from rillet.state.arrays import grown

LearnerType = TypeVar("LearnerType")
_MIX_STEPS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)
"""`texts.mix` as pairs of a shift and a multiplier."""
_HASH_BITS = 64


class Unmergeable(Conflict):
    """The model has to learn these events one after another."""


@dataclass(frozen=True)
class Fork(Generic[LearnerType]):
    """`tip` began as a copy of `base`, so base's columns and slots are the first of its own."""

    base: LearnerType
    tip: LearnerType
    columns: I64
    """For each of the tip's columns, that of the model that takes it in."""
    fields: list[str]
    """The names of that model's columns."""


def gained(tip: Array, base: Array, *shape: int) -> Array:
    """What a table of sums has added since the base, within `shape`."""
    within = tuple(map(slice, shape))
    difference: Array = grown(tip, *shape)[within] - grown(base, *shape)[within]
    return difference


def mixed(bits: U64) -> U64:
    for shift, multiplier in _MIX_STEPS:
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(multiplier)
    return bits


def unmixed(bits: U64) -> U64:
    """Tables keep a category as a mix of its token and its column, which a merge can change."""
    for shift, multiplier in reversed(_MIX_STEPS):
        bits = shifted = bits * np.uint64(pow(multiplier, -1, 2**_HASH_BITS))
        for distance in range(shift, _HASH_BITS, shift):
            bits = bits ^ (shifted >> np.uint64(distance))
    return bits


def column_salts(columns: Array) -> U64:
    return mixed(columns.astype(np.uint64) + np.uint64(1))
