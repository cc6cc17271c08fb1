"""How to compile the parts of kernels, which Python never calls."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from rillet.kernels import Function

_FOR_READING, _ALL_CACHE_LEVELS, _AS_DATA = 0, 3, 1

as_int = cast(Callable[[Any], int], np.int64)
"""Numba's `int` keeps narrow, unsigned and literal types, and compiles a callee for each."""


def _part(function: Function, **options: Any) -> Function:
    # Code that unpacks Python's arguments would take longer to compile than the part itself.
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiler = numba.njit(_nrt=False, error_model="numpy", **unwrapped, **options)
    return cast(Function, compiler(function))


def inner_kernel(function: Function) -> Function:
    """A tight kernel for other kernels only. It is cached as part of its callers."""
    return _part(function)


def inlined_kernel(function: Function) -> Function:
    """An inner kernel for tight loops, where passing tuples of arrays would cost the most."""
    return _part(function, forceinline=True)


def merged_kernel(function: Function) -> Function:
    """An inner kernel that is compiled with its one caller, since it has large parts itself."""
    return _part(function, inline="always")


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing_context: Any, array: Any, row: Any) -> Any:
    """Starts loading both ends of `array[row]`, so that waits for memory overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        table = context.make_array(array)(context, builder, arguments[0])
        stride = builder.extract_value(table.strides, 0)
        start = builder.mul(context.cast(builder, arguments[1], row, numba.intp), stride)
        flags = [cgutils.int32_t(flag) for flag in (_FOR_READING, _ALL_CACHE_LEVELS, _AS_DATA)]
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for offset in start, builder.add(start, builder.sub(stride, stride.type(1))):
            address = cgutils.pointer_add(builder, table.data, offset, cgutils.voidptr_t)
            builder.call(function, [address, *flags])

    return numba.void(array, row), generate
