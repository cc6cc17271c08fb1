"""Arrays that grow."""

from typing import Any, TypeVar

import numpy as np

from rillet.kernels import Array

AnyArray = TypeVar("AnyArray", bound=Array)


def roomy(needed: int) -> int:
    """A capacity at most a quarter above `needed`, from a ladder that keeps growth rare."""
    step = 1 << max(needed.bit_length() - 3, 0)
    return -(-needed // step) * step


def grown(array: AnyArray, *shape: int, fill: float = 0) -> AnyArray:
    """The array itself if its leading axes are at least `shape` long, else a padded copy."""
    if all(have >= need for have, need in zip(array.shape, shape, strict=False)):
        return array
    sizes = [*map(max, array.shape, shape), *array.shape[len(shape) :]]
    larger: Any = np.full(sizes, fill, array.dtype) if fill else np.zeros(sizes, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger  # type: ignore[no-any-return]
