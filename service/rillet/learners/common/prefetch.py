"""A hint to the processor, for kernels that reach into large tables at random."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

_FOR_READING, _ALL_CACHE_LEVELS, _AS_DATA = 0, 3, 1


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing_context: Any, array: Any, row: Any) -> Any:
    """Starts loading `array[row]`, which need not exist, so that waits for memory overlap.

    Asks for its start, middle and end, which cover a row of up to 128 bytes wherever it lies.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        table = context.make_array(array)(context, builder, arguments[0])
        stride = builder.extract_value(table.strides, 0)
        start = builder.mul(context.cast(builder, arguments[1], row, numba.intp), stride)
        offsets = [start]
        if array.ndim > 1 or isinstance(array.dtype, numba.types.Record):
            middle, last = builder.lshr(stride, stride.type(1)), builder.sub(stride, stride.type(1))
            offsets += [builder.add(start, middle), builder.add(start, last)]
        flags = [cgutils.int32_t(flag) for flag in (_FOR_READING, _ALL_CACHE_LEVELS, _AS_DATA)]
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for offset in offsets:
            address = cgutils.pointer_add(builder, table.data, offset, cgutils.voidptr_t)
            builder.call(function, [address, *flags])

    return numba.void(array, row), generate
