"""Sums that kernels of several learners share."""

import numpy as np

from rillet.kernels import F32, inner_summing_kernel


@inner_summing_kernel
def dot(left: F32, right: F32) -> float:
    total = np.float32(0)
    for at in range(len(left)):
        total += left[at] * right[at]
    return float(total)
