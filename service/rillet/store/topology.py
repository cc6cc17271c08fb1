"""Which node is the primary for a key, and what its supervisors know of its replicas."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import ClassVar, Generic, NamedTuple, TypeVar

from rillet.store.node import Node, PinnedConnection
from rillet.store.url import Address, RedisUrl

DISCOVERY_TIMEOUT_S = 0.5
"""For each Sentinel or cluster node that is asked, so that a silent one does not hide the rest."""

Value = TypeVar("Value")


class ReplicaStatus(NamedTuple):
    has_replicas: bool
    """Even if they are all down."""
    up: int


class Topology(ABC):
    deposes_silently: ClassVar[bool] = False
    """Whether a primary that has been replaced can go on answering as one."""

    def __init__(self, url: RedisUrl) -> None:
        self.url = url
        self._nodes: dict[Address | None, Node] = {}

    def node_at(self, address: Address | None) -> Node:
        if address not in self._nodes:
            self._nodes[address] = Node(address, self.url.options)
        return self._nodes[address]

    @abstractmethod
    async def primary(self, key: str) -> Node:
        """Looks it up again if the one last known is suspect."""

    async def primaries(self) -> list[Node]:
        return [await self.primary("")]

    @abstractmethod
    async def replica_status(self, pinned: PinnedConnection) -> ReplicaStatus:
        """Raises Outage if the connection's node is no longer held to be the primary."""

    async def close(self) -> None:
        for node in self._nodes.values():
            await node.redis.aclose()


class Single(Topology):
    def __init__(self, url: RedisUrl) -> None:
        super().__init__(url)
        self._node = self.node_at(next(iter(url.addresses), None))

    async def primary(self, key: str) -> Node:
        return self._node

    async def replica_status(self, pinned: PinnedConnection) -> ReplicaStatus:
        return ReplicaStatus(has_replicas=self._node.following > 0, up=self._node.following)


class SharedLookup(Generic[Value]):
    """Callers share one run that began after they called, and cannot cancel it."""

    def __init__(self, look_up: Callable[[], Awaitable[Value]], rest_s: float = 0.0) -> None:
        self._look_up, self._rest_s = look_up, rest_s
        self._turn = asyncio.Lock()
        self._rested_at = 0.0
        self._next: asyncio.Task[Value] | None = None
        self._tasks: set[asyncio.Task[Value]] = set()

    async def __call__(self) -> Value:
        if self._next is None:
            self._next = asyncio.create_task(self._run())
            self._tasks.add(self._next)
            self._next.add_done_callback(self._forget)
        return await asyncio.shield(self._next)

    async def _run(self) -> Value:
        clock = asyncio.get_running_loop().time
        async with self._turn:
            await asyncio.sleep(self._rested_at - clock())
            self._next = None
            try:
                return await self._look_up()
            finally:
                self._rested_at = clock() + self._rest_s

    def _forget(self, task: asyncio.Task[Value]) -> None:
        self._tasks.discard(task)
        # Every caller may have timed out, and asyncio logs a failure that nobody has looked at.
        if not task.cancelled():
            task.exception()

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)
