"""How numerical code is compiled, and the array types that it works on."""

import functools
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Protocol, Self, TypeVar, cast, overload

import numba
import numpy as np
import xxhash
from numba.core import caching
from numba.core.registry import CPUDispatcher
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
Inline = Literal["llvm", "numba"] | None
LARGEST = sys.float_info.max


class Decorator(Protocol):
    def __call__(self, function: Function, /) -> Function: ...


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


def _compile(function: Function, reorders_sums: bool, **options: Any) -> Any:
    fastmath = _REORDERED_SUMS if reorders_sums else False
    return numba.njit(error_model="numpy", fastmath=fastmath, _nrt=False, **options)(function)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, holds_gil: bool = ..., reorders_sums: bool = ...) -> Decorator: ...
def kernel(function: Any = None, /, *, holds_gil: bool = False, reorders_sums: bool = False) -> Any:
    """Compiles on first use, and caches. A kernel creates no arrays, so it counts no references.

    Arithmetic is strict, so that workers agree. `reorders_sums` lets sums run in vector lanes, the
    same way on one CPU. `holds_gil` is for work that takes less time than getting it back would.
    """
    if function is None:
        return functools.partial(kernel, holds_gil=holds_gil, reorders_sums=reorders_sums)
    compiled = _compile(function, reorders_sums, nogil=not holds_gil)
    compiled._cache = _Cache(function)
    return compiled


class _Inner(CPUDispatcher):  # type: ignore[misc]
    @functools.cached_property
    def _callable(self) -> Any:
        return _compile(self.py_func, bool(self.targetoptions["fastmath"]))

    def __call__(self, *arguments: Any) -> Any:
        return self._callable(*arguments)


@overload
def inner_kernel(function: Function, /) -> Function: ...
@overload
def inner_kernel(*, inline: Inline = ..., reorders_sums: bool = ...) -> Decorator: ...
def inner_kernel(
    function: Any = None, /, *, inline: Inline = None, reorders_sums: bool = False
) -> Any:
    """A kernel for other kernels, which is cached within them. A test can still call it.

    Code that unpacks Python's arguments would take longer to compile than most of these do, so
    that is made only for such a call. Inlining by "llvm" suits tight loops, where passing tuples of
    arrays would cost the most, and by "numba" a large kernel that has one caller.
    """
    if function is None:
        return functools.partial(inner_kernel, inline=inline, reorders_sums=reorders_sums)
    options = {
        "forceinline": inline == "llvm",
        "inline": "always" if inline == "numba" else "never",
    }
    compiled = _compile(
        function, reorders_sums, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options
    )
    compiled.__class__ = _Inner
    return compiled
