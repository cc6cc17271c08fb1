"""What all of one worker's handles share."""

import asyncio
import os
from collections.abc import Coroutine
from typing import Any

from rillet.engine.budget import MemoryBudget
from rillet.limits import Limits
from rillet.store.connection import Connection
from rillet.store.registry import ModelRegistry

DECODING_THREADS = min(os.cpu_count() or 1, 4)
"""More would seldom finish sooner, and each has working memory that no request is charged for."""


class Context:
    def __init__(self, connection: Connection, limits: Limits, key_ttl_s: float) -> None:
        self.connection = connection
        self.registry = ModelRegistry(connection)
        self.limits = limits
        self.budget = MemoryBudget(limits)
        self.decoders = asyncio.Semaphore(DECODING_THREADS)
        self.key_ttl_s = key_ttl_s
        self.tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Shared work runs in its own task, so that no one request's cancellation can stop it."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task
