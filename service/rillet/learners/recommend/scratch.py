"""A hash set and a bounded heap over arrays that kernels borrow."""

from typing import NamedTuple

import numpy as np

from rillet.kernels import I32, I64, U64, as_int, inner_kernel
from rillet.state.records import RecordArray, record

PICK = record(score="<f8", item="<u8", ref="<i8")
"""`ref` is whatever number the caller finds the item by."""


class Marks(NamedTuple):
    """Open addressing over the first `mask + 1` keys, so that a small set stays in cache."""

    keys: U64
    values: I32
    mask: I64

    @staticmethod
    def holding(count: int) -> "Marks":
        size = 1 << (2 * count).bit_length()
        return Marks(np.zeros(size, np.uint64), np.zeros(size, np.int32), np.zeros(1, np.int64))


@inner_kernel
def clear(marks: Marks, most_keys: int) -> None:
    size = 16
    while size < 2 * most_keys:
        size *= 2
    marks.mask[0] = size - 1
    for at in range(size):
        marks.keys[at] = 0


@inner_kernel(inline="llvm")
def place(marks: Marks, key: np.uint64) -> int:
    """Where the key is, or the empty place where it belongs."""
    mask = marks.mask[0]
    at = as_int(key) & mask
    while marks.keys[at] != key and marks.keys[at] != 0:
        at = (at + 1) & mask
    return int(at)


@inner_kernel
def _is_worse(pick: RecordArray, score: float, item: np.uint64) -> bool:
    """Ties go by hash, so the order is total and pages agree."""
    return bool(pick.score < score or (pick.score == score and pick.item < item))


@inner_kernel
def _replace_worst(heap: RecordArray, size: int, score: float, item: np.uint64, ref: int) -> None:
    at, child = 0, 1
    while child < size:
        if child + 1 < size and _is_worse(heap[child + 1], heap[child].score, heap[child].item):
            child += 1
        if not _is_worse(heap[child], score, item):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at].score, heap[at].item, heap[at].ref = score, item, ref


@inner_kernel(inline="llvm")
def is_in_reach(heap: RecordArray, size: int, score: float) -> bool:
    """A quick test to make before a costly filter and `offer`."""
    return bool(size < len(heap) or score >= heap[0].score)


@inner_kernel
def offer(heap: RecordArray, size: int, score: float, item: np.uint64, ref: int) -> int:
    """Keeps the best `len(heap)` picks, the worst on top. Returns the new size."""
    if size == len(heap):
        if _is_worse(heap[0], score, item):
            _replace_worst(heap, size, score, item, ref)
        return size
    at = size
    while at and not _is_worse(heap[(at - 1) // 2], score, item):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at].score, heap[at].item, heap[at].ref = score, item, ref
    return size + 1


@inner_kernel
def sort_best_first(heap: RecordArray, size: int) -> None:
    for last in range(size - 1, 0, -1):
        score, item, ref = heap[last].score, heap[last].item, heap[last].ref
        heap[last] = heap[0]
        _replace_worst(heap, last, score, item, ref)
