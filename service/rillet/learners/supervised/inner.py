"""Kernels that only other kernels call."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rillet.kernels import Function, summing_kernel, tight_kernel

# A literal or a narrower integer as an argument would have Numba compile the callee once more.
if TYPE_CHECKING:
    int64 = int
else:
    int64 = np.int64


def _without_wrappers(compiled: Any) -> Any:
    """The code that unpacks Python arguments takes longer to compile than most kernels do."""
    compiled.targetoptions.update(no_cpython_wrapper=True, no_cfunc_wrapper=True)
    return compiled


def inner_kernel(function: Function) -> Function:
    """A tight kernel that must never be called from Python."""
    compiled: Function = _without_wrappers(tight_kernel(function))
    return compiled


def inner_summing_kernel(function: Function) -> Function:
    """A summing kernel that must never be called from Python."""
    compiled: Function = _without_wrappers(summing_kernel(function))
    return compiled
