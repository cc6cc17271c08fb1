"""How numerical code is compiled, and the array types that it works on."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numba
import numpy as np
import xxhash
from numba.core import caching
from numpy.typing import NDArray

from rillet.cache import KERNEL_CACHE

Array = NDArray[Any]
Bools = NDArray[np.bool_]
F32 = NDArray[np.float32]
F64 = NDArray[np.float64]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]
U8 = NDArray[np.uint8]
U64 = NDArray[np.uint64]

Function = TypeVar("Function", bound=Callable[..., Any])

as_int = cast(Callable[[Any], int], np.int64)
"""Numba's `int` keeps narrow, unsigned and literal types, and compiles a callee for each."""

_REORDERED_SUMS = {"reassoc", "contract", "nsz"}
_SOURCE_ROOT = Path(__file__).parent.parent
_OWN_IMPORT = re.compile(r"^from (rillet\.[\w.]+) import", re.MULTILINE)


@functools.cache
def _source_digest(module: str) -> str:
    """Covers imported modules too: Numba alone would keep callers of an edited callee."""
    path = _SOURCE_ROOT / f"{module.replace('.', '/')}.py"
    source = path.read_text(encoding="utf-8") if path.exists() else ""
    imported = "".join(_source_digest(name) for name in _OWN_IMPORT.findall(source))
    return xxhash.xxh3_64_hexdigest((source + imported).encode())


def _compile(function: Function, **options: Any) -> Function:
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Numba's own refuse a folder that cannot be written, even to read from it."""

    def __init__(self, function: Any, path: str) -> None:
        super().__init__(function, path)
        self._cache_path = str(KERNEL_CACHE / _source_digest(function.__module__))

    @classmethod
    def from_function(cls, function: Any, path: str) -> Self:
        return cls(function, path)


class _CacheFiles(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheFiles

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # On a full or read-only disk the kernel still works.
        with suppress(OSError):
            super().save_overload(signature, compiled)


def _cached(function: Function, nogil: bool = True, **options: Any) -> Function:
    compiled: Any = _compile(function, nogil=nogil, **options)
    compiled._cache = _Cache(function)
    return cast(Function, compiled)


def _part(function: Function, **options: Any) -> Function:
    # Code that unpacks Python's arguments would take longer to compile than the part itself.
    return _compile(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)


def kernel(function: Function) -> Function:
    """Compiles on first use, with strict arithmetic so that replicas agree."""
    return _cached(function)


def tight_kernel(function: Function) -> Function:
    """A kernel that neither creates nor returns arrays, and so skips reference counting."""
    return _cached(function, _nrt=False)


def brief_kernel(function: Function) -> Function:
    """A tight kernel that keeps the GIL, as it takes less time than getting it back would."""
    return _cached(function, nogil=False, _nrt=False)


def summing_kernel(function: Function) -> Function:
    """A tight kernel whose sums may be reordered into vector lanes, the same way on one CPU."""
    return _cached(function, _nrt=False, fastmath=_REORDERED_SUMS)


def inner_kernel(function: Function) -> Function:
    """A tight kernel that is cached within its callers. A call from Python would crash."""
    return _part(function)


def inner_summing_kernel(function: Function) -> Function:
    return _part(function, fastmath=_REORDERED_SUMS)


def inlined_kernel(function: Function) -> Function:
    """An inner kernel for tight loops, where passing tuples of arrays would cost the most."""
    return _part(function, forceinline=True)


def merged_kernel(function: Function) -> Function:
    """An inner kernel that is compiled with its one caller, since it has large parts itself."""
    return _part(function, inline="always")
