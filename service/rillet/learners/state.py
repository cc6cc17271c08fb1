"""Saving and loading: an object's public attributes are its stored form."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from rillet.errors import Damaged
from rillet.kernels import Array

State = dict[str, Any]
"""Dotted attribute paths to arrays or JSON values."""

AnyArray = TypeVar("AnyArray", bound=Array)


class Stateful:
    """Saves arrays, JSON values, other Statefuls, and tuples of these.

    Specs and attributes that start with an underscore are not saved. Loading fills an object
    freshly made from its spec, so `__init__` sets every attribute, each array with its final
    dtype and number of dimensions.
    """

    def _saved(self) -> Iterator[tuple[str, Any]]:
        for name, value in list(vars(self).items()):
            if not name.startswith("_") and not isinstance(value, BaseModel):
                yield name, value

    def state(self, prefix: str = "") -> State:
        """Shares its values with the object, so it holds until the next change."""
        state: State = {}
        for name, value in self._saved():
            state |= _flatten(value, prefix + name)
        return state

    def load(self, state: State, prefix: str = "") -> None:
        """Takes ownership of the values. Override it to rebuild what is not saved."""
        for name, fresh in self._saved():
            setattr(self, name, _refill(fresh, state, prefix + name))

    def array_bytes(self) -> int:
        return sum(_array_bytes(value) for value in vars(self).values())


def _members(group: tuple[Any, ...]) -> Iterator[tuple[Any, Any]]:
    return zip(getattr(group, "_fields", range(len(group))), group, strict=True)


def _flatten(value: Any, path: str) -> State:
    if isinstance(value, Stateful):
        return value.state(f"{path}.")
    if isinstance(value, tuple):
        parts = (_flatten(member, f"{path}.{name}") for name, member in _members(value))
        return {key: leaf for part in parts for key, leaf in part.items()}
    return {path: value}


def _refill(fresh: Any, state: State, path: str) -> Any:
    if isinstance(fresh, Stateful):
        fresh.load(state, f"{path}.")
        return fresh
    if isinstance(fresh, tuple):
        members = [_refill(member, state, f"{path}.{name}") for name, member in _members(fresh)]
        return getattr(fresh, "_make", tuple)(members)
    if path not in state:
        raise Damaged(f"the stored model lacks {path}")
    stored = state[path]
    if isinstance(fresh, np.ndarray) and not (
        isinstance(stored, np.ndarray) and (stored.dtype, stored.ndim) == (fresh.dtype, fresh.ndim)
    ):
        raise Damaged(f"the stored model's {path} is not the array that it should be")
    return stored


def _array_bytes(value: Any) -> int:
    if isinstance(value, Stateful):
        return value.array_bytes()
    if isinstance(value, tuple):
        return sum(map(_array_bytes, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0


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
