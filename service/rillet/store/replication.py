"""Holds back a write's reply until replicas have it, and a read's unless it came from the primary.

A primary cannot tell a replica that died from one that was promoted in its place. So by default a
write waits for every replica that has been following, until the topology says that one is down.
"""

import time
from collections.abc import Sequence
from typing import Any

from redis import exceptions

from rillet.errors import Unavailable
from rillet.store.node import Command, Line, Node, Outage
from rillet.store.topology import Topology

SURVEY_EVERY_S = 1.0
"""How soon a primary's first replica is noticed. Until then calls cost nothing extra."""
WAIT_STEP_MS = 100


class Replication:
    def __init__(self, topology: Topology, min_replicas: int | None) -> None:
        self._topology, self._min_replicas = topology, min_replicas

    def needed(self, node: Node) -> int:
        """How many replicas must have a write before it is acknowledged."""
        return node.full_strength if self._min_replicas is None else self._min_replicas

    async def survey(self, line: Line) -> None:
        await line.send_and_observe()
        node = line.node
        if not node.is_replicated or node.following < node.full_strength:
            await self._consult(line)
        node.survey_at = time.monotonic() + SURVEY_EVERY_S

    async def _consult(self, line: Line) -> None:
        node, roster = line.node, await self._topology.roster(line)
        node.is_replicated = node.is_replicated or roster.has_replicas
        node.expected = max(min(node.expected, roster.up), node.following)

    def _is_survey_due(self, node: Node) -> bool:
        return not node.is_replicated and time.monotonic() >= node.survey_at

    async def send(self, line: Line, commands: Sequence[Command]) -> Any:
        """The last command's reply."""
        node = line.node
        if self._is_survey_due(node):
            await self.survey(line)
        if not node.is_replicated:
            return (await line.send(*commands))[-1]
        replies = await line.send_and_observe(*commands)
        if node.following < node.full_strength and self._topology.deposes_silently:
            await self._consult(line)
        return replies[-1]

    async def commit(self, line: Line, commands: Sequence[Command], deadline: float) -> Any:
        """Writes nothing if the replicas are already known to be missing."""
        node = line.node
        if self._is_survey_due(node):
            await self.survey(line)
        if not self.needed(node):
            return await self.send(line, commands)
        await self.require_wait(line)
        await self._require_replicas(line)
        *_, reply, confirmed = await line.send_and_observe(*commands, self._wait(node))
        while confirmed < self.needed(node):
            await self._require_replicas(line)
            if time.monotonic() >= deadline:
                raise self._shortage(node, confirmed)
            [confirmed] = await line.send_and_observe(self._wait(node))
        return reply

    async def require_wait(self, line: Line) -> None:
        """Found out after a write, its lack would leave that write made but not acknowledged."""
        if self.needed(line.node) and not line.node.can_wait:
            try:
                await line.send(("WAIT", 0, 1))
            except exceptions.ResponseError:
                raise Unavailable(
                    "Redis has replicas but refuses WAIT, so no write can be confirmed by them;"
                    " allow it, or pass --min-replicas 0 and risk the latest writes in a failover"
                ) from None
            line.node.can_wait = True

    def _wait(self, node: Node) -> Command:
        return "WAIT", self.needed(node), WAIT_STEP_MS

    async def _require_replicas(self, line: Line) -> None:
        node = line.node
        if node.following < self.needed(node):
            await self.survey(line)
        if node.following < self.needed(node):
            raise self._shortage(node, node.following)

    def _shortage(self, node: Node, replicas: int) -> Outage:
        return Outage(
            f"a write must reach {self.needed(node)} of Redis's replicas and can reach {replicas}"
            " (the server's --min-replicas sets the number)"
        )
