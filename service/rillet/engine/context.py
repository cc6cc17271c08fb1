"""What all of one worker's handles share."""

import asyncio
import os
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rillet.engine.budget import MemoryBudget
from rillet.limits import Limits
from rillet.store.connection import Connection
from rillet.store.registry import ModelRegistry

DECODING_THREADS = min(os.cpu_count() or 1, 4)
"""More would seldom finish sooner, and each keeps memory of its own."""


class Decoders:
    """Threads of their own, since PyArrow keeps what each thread has freed."""

    def __init__(self) -> None:
        self.turns = asyncio.Semaphore(DECODING_THREADS)
        self.threads = ThreadPoolExecutor(DECODING_THREADS)


class Context:
    def __init__(self, connection: Connection, limits: Limits, key_ttl_s: float) -> None:
        self.connection = connection
        self.registry = ModelRegistry(connection)
        self.limits = limits
        self.budget = MemoryBudget(limits)
        self.short_decoders, self.long_decoders = Decoders(), Decoders()
        """Apart, so that small tables do not wait behind large bodies."""
        self.key_ttl_s = key_ttl_s
        self.tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Shared work runs in its own task, so that no one request's cancellation can stop it."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task
