"""What all of one worker's replicas share."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from rillet.limits import Limits
from rillet.store.connection import Connection
from rillet.store.directory import Directory


class Context:
    def __init__(self, connection: Connection, limits: Limits, key_ttl_s: float) -> None:
        self.connection = connection
        self.directory = Directory(connection)
        self.limits = limits
        self.key_ttl_s = key_ttl_s
        self.tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Shared work runs in its own task, so that no one request's cancellation can stop it."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task
