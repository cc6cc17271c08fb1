"""Decides, from what work has cost so far, whether it runs inline or in a thread."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from rillet.events.batch import Batch
from rillet.events.slices import Slices

INLINE_UP_TO_S = 0.0015
"""Longer kernels gain more from running beside the event loop than the hand-over costs."""
CALL_OVERHEAD_S = 0.0003
"""Not charged to the rows, or single events would make every row look costly."""
VALUES_PER_ROW = 20
MEMORY = 0.9

Value = TypeVar("Value")


def workload(batch: Batch | Slices | None) -> int:
    """Rows, with wide ones counted as several."""
    if batch is None:
        return 0
    return batch.size + batch.values // VALUES_PER_ROW


class CostMeter:
    def __init__(self) -> None:
        # A guess that the first few calls outweigh.
        self._seconds, self._work = 1e-4, 10.0

    def estimate_s(self, work: float) -> float:
        return work * self._seconds / self._work

    async def run(self, job: Callable[[], Value], work: float, slow: bool = False) -> Value:
        def timed() -> Value:
            started = time.perf_counter()
            value = job()
            if work:
                spent = max(time.perf_counter() - started - CALL_OVERHEAD_S, work * 1e-7)
                self._seconds = MEMORY * self._seconds + spent
                self._work = MEMORY * self._work + work
            return value

        if slow or self.estimate_s(work) > INLINE_UP_TO_S:
            return await asyncio.to_thread(timed)
        return timed()
