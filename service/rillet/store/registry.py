"""The names of all models, and the queue of those that need maintenance.

In a cluster these keys cannot change atomically with a model's, so a writer marks the model before
it appends, and a mark outlives by a margin the time for which the writer relies on it.
"""

from typing import NamedTuple

from rillet.store.connection import Connection
from rillet.store.keys import REGISTRY

MARK_RELIED_ON_S = 2.0
MARK_KEPT_S = 6.0
SWEEPER_LEASE_MS = 2000


class MaintenanceQueue(NamedTuple):
    """Times are Unix seconds on Redis's clock."""

    now: float
    is_sweeper: bool
    marks: dict[str, float]
    """When each due model was marked."""


class ModelRegistry:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def names(self) -> list[str]:
        """Can include a model whose creation or deletion was cut short."""
        members = await self._connection.command("SMEMBERS", REGISTRY.models)
        return sorted(member.decode() for member in members)

    async def mark(self, name: str, max_models: int | None = None) -> bool:
        """Lists the model and puts it on the queue. False if the list is full."""
        # Creation gives the limit, and its listing has to outlast a failover.
        call = self._connection.commit if max_models else self._connection.run
        return bool(await call("mark", REGISTRY, name, max_models or ""))

    async def mark_all(self) -> None:
        await self._connection.run("mark_all", REGISTRY)

    async def unlist(self, name: str) -> None:
        await self._connection.run("unlist", REGISTRY, name)

    async def queue(self, worker: str) -> MaintenanceQueue:
        reply = await self._connection.run("due", REGISTRY, worker, SWEEPER_LEASE_MS)
        now_ms, is_sweeper, due = reply
        pairs = zip(due[::2], due[1::2], strict=True)
        marks = {name.decode(): float(ms) / 1000 for name, ms in pairs}
        return MaintenanceQueue(int(now_ms) / 1000, bool(is_sweeper), marks)

    async def postpone(self, name: str, marked: float, due: float | None) -> None:
        due_ms = "" if due is None else round(due * 1000)
        await self._connection.run("postpone", REGISTRY, name, round(marked * 1000), due_ms)
