"""Kernel arguments whose Numba type is worked out once.

Numba otherwise walks every nested tuple on every call, at about 0.2 µs a field, which for a large
model is several times what the kernel takes for one event.
"""

from typing import Any, TypeVar, cast

import numba
from numba._dispatcher import compute_fingerprint
from numba.extending import typeof_impl

Arguments = TypeVar("Arguments", bound=tuple[Any, ...])
_TYPES: dict[tuple[type, bytes], Any] = {}


class _Typed(tuple[Any, ...]):
    """Numba does not walk a subclass that has no field names, and asks it for its type."""

    _numba_type_: Any


typeof_impl.register(_Typed, lambda arguments, _: arguments._numba_type_)


def typed(arguments: Arguments) -> Arguments:
    """The same named tuple to a kernel. Python cannot read its fields by name."""
    key = type(arguments), compute_fingerprint(arguments)
    if key not in _TYPES:
        _TYPES[key] = numba.typeof(arguments)
    result = _Typed(arguments)
    result._numba_type_ = _TYPES[key]
    return cast(Arguments, result)
