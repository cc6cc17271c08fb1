"""How a process that learns is set up."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from rillet.limits import MIB

NUMERIC_ENVIRONMENT = {
    # Sums split over threads round differently from run to run, and replicas must agree.
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    # glibc would hand each large batch's buffers back, and then fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(8 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(64 * MIB),
    "MALLOC_ARENA_MAX": "2",
    # Large tables are read at random, which costs much less on huge pages.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
"""Libraries read it as the process starts."""


@contextmanager
def loading_for_good() -> Iterator[None]:
    """Keeps the collector off what is made here, which it would walk again and again in vain."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
