"""Holds back a write's reply until replicas have it, and a read's unless it came from the primary.

A primary cannot tell a replica that died from one that was promoted in its place. So by default a
write waits for every replica that has been following, until the topology says that one is down.
"""

import time
from collections.abc import Sequence
from typing import Any

from redis import exceptions

from rillet.errors import Unavailable
from rillet.store.node import Command, Node, Outage, PinnedConnection
from rillet.store.topology import Topology

REFRESH_EVERY_S = 1.0
"""How soon a primary's first replica is noticed. Until then calls cost nothing extra."""
WAIT_STEP_MS = 100


class Replication:
    def __init__(self, topology: Topology, min_replicas: int | None) -> None:
        self._topology, self._min_replicas = topology, min_replicas

    def needed(self, node: Node) -> int:
        """How many replicas must have a write before it is acknowledged."""
        return node.full_strength if self._min_replicas is None else self._min_replicas

    async def refresh(self, pinned: PinnedConnection) -> None:
        await pinned.send_and_observe()
        node = pinned.node
        if not node.is_replicated or node.following < node.full_strength:
            await self._consult(pinned)
        node.refresh_at = time.monotonic() + REFRESH_EVERY_S

    async def _consult(self, pinned: PinnedConnection) -> None:
        node, replica_status = pinned.node, await self._topology.replica_status(pinned)
        node.is_replicated = node.is_replicated or replica_status.has_replicas
        node.expected = max(min(node.expected, replica_status.up), node.following)

    def _is_refresh_due(self, node: Node) -> bool:
        return not node.is_replicated and time.monotonic() >= node.refresh_at

    async def send(self, pinned: PinnedConnection, commands: Sequence[Command]) -> Any:
        """The last command's reply."""
        node = pinned.node
        if self._is_refresh_due(node):
            await self.refresh(pinned)
        if not node.is_replicated:
            return (await pinned.send(*commands))[-1]
        replies = await pinned.send_and_observe(*commands)
        if node.following < node.full_strength and self._topology.deposes_silently:
            await self._consult(pinned)
        return replies[-1]

    async def commit(
        self, pinned: PinnedConnection, commands: Sequence[Command], deadline: float
    ) -> Any:
        """Writes nothing if the replicas are already known to be missing."""
        node = pinned.node
        if self._is_refresh_due(node):
            await self.refresh(pinned)
        if not self.needed(node):
            return await self.send(pinned, commands)
        await self.require_wait(pinned)
        await self._require_replicas(pinned)
        *_, reply, confirmed = await pinned.send_and_observe(*commands, self._wait(node))
        while confirmed < self.needed(node):
            await self._require_replicas(pinned)
            if time.monotonic() >= deadline:
                raise self._shortage(node, confirmed)
            [confirmed] = await pinned.send_and_observe(self._wait(node))
        return reply

    async def require_wait(self, pinned: PinnedConnection) -> None:
        """Found out after a write, its lack would leave that write made but not acknowledged."""
        if self.needed(pinned.node) and not pinned.node.can_wait:
            try:
                await pinned.send(("WAIT", 0, 1))
            except exceptions.ResponseError:
                raise Unavailable(
                    "Redis has replicas but refuses WAIT, so no write can be confirmed by them;"
                    " allow it, or pass --min-replicas 0 and risk the latest writes in a failover"
                ) from None
            pinned.node.can_wait = True

    def _wait(self, node: Node) -> Command:
        return "WAIT", self.needed(node), WAIT_STEP_MS

    async def _require_replicas(self, pinned: PinnedConnection) -> None:
        node = pinned.node
        if node.following < self.needed(node):
            await self.refresh(pinned)
        if node.following < self.needed(node):
            raise self._shortage(node, node.following)

    def _shortage(self, node: Node, replicas: int) -> Outage:
        return Outage(
            f"a write must reach {self.needed(node)} of Redis's replicas and can reach {replicas}"
            " (the server's --min-replicas sets the number)"
        )
