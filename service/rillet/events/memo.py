"""A cache for what follows from field names alone, which most requests repeat."""

import functools
from collections.abc import Callable, Hashable
from sys import getsizeof
from typing import TypeVar, TypeVarTuple

from rillet.limits import MIB

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

_MAX_KEY_BYTES = MIB
"""An entry grows with its key, so this bounds memory where a count of entries would not."""
_NAME_BYTES = getsizeof("")


def memoized(function: Callable[[*Arguments], Result]) -> Callable[[*Arguments], Result]:
    """Starts afresh when full. Threads may compute an entry twice, which is harmless."""
    results: dict[Hashable, Result] = {}
    key_bytes = 0

    @functools.wraps(function)
    def look_up(*arguments: *Arguments) -> Result:
        nonlocal key_bytes
        result = results.get(arguments)
        if result is None:
            if key_bytes > _MAX_KEY_BYTES:
                results.clear()
                key_bytes = 0
            result = results[arguments] = function(*arguments)
            key_bytes += _size(arguments)
        return result

    return look_up


def _size(arguments: tuple[object, ...]) -> int:
    """A tuple among them holds names."""
    return sum(
        len("".join(each)) + _NAME_BYTES * len(each) if isinstance(each, tuple) else getsizeof(each)
        for each in arguments
    )
