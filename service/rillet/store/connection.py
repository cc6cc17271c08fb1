"""Calls to Redis, with a time limit on each and Redis's failures turned into Unavailable."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from redis import exceptions

from rillet.errors import Unavailable
from rillet.store import disk
from rillet.store.aof_watch import AofWatch
from rillet.store.cluster import Cluster
from rillet.store.node import (
    NODE_FAILURES,
    Command,
    Node,
    Outage,
    PinnedConnection,
    cause_of,
    raise_refusal,
)
from rillet.store.replication import Replication
from rillet.store.scripts import script
from rillet.store.sentinel import Sentinels
from rillet.store.topology import Single, Topology
from rillet.store.url import Layout, parse_url

__all__ = ["Command", "Connection", "Unreachable"]

SLOWEST_BYTES_PER_S = 10e6
"""Large values get more time, at this rate."""
RETRY_PAUSE_S = 0.05
MEASURE_EVERY_S = 0.25
PATIENCE = 0.5
"""The share of a call's time for waiting on replicas or a moving slot, which is not a stall."""
TOPOLOGIES: dict[Layout, type[Topology]] = {
    Layout.SINGLE: Single,
    Layout.SENTINEL: Sentinels,
    Layout.CLUSTER: Cluster,
}
STILL_PRIMARY = exceptions.AskError, exceptions.TryAgainError, exceptions.OutOfMemoryError
"""Refusals that give no reason to look for another node."""
REDIRECTIONS = exceptions.MovedError, exceptions.AskError, exceptions.TryAgainError
MOVED_IN_SCRIPT = "non local key"
"""Redis's words when a script has deleted a key of a moving slot and then touches it."""

Send = Callable[[PinnedConnection, Sequence[Command]], Awaitable[Any]]
Exchange = Callable[[PinnedConnection], Awaitable[Any]]


class Unreachable(Unavailable):
    """No reply came that can be relied on, so the call may or may not have run."""


class Connection:
    """`min_replicas` must have each commit; None follows what each primary has.

    `data_dir` holds Redis's files, where it is the service's own.
    """

    def __init__(
        self,
        url: str,
        timeout_s: float = 3.0,
        min_replicas: int | None = None,
        data_dir: Path | None = None,
    ) -> None:
        self._data_dir = data_dir
        self.aof = AofWatch(data_dir) if data_dir else None
        self._data_bytes, self._measured_until = 0, 0.0
        parsed = parse_url(url)
        self.topology = TOPOLOGIES[parsed.layout](parsed)
        self.replication = Replication(self.topology, min_replicas)
        self.timeout_s = timeout_s
        self.stalled = False
        """The latest call timed out, so readers should not wait for another."""

    async def close(self) -> None:
        await self.topology.close()

    def _allowed_s(self, size: int) -> float:
        return self.timeout_s + size / SLOWEST_BYTES_PER_S

    async def _call(self, send: Callable[[], Awaitable[Any]], size: int = 0) -> Any:
        try:
            async with asyncio.timeout(self._allowed_s(size)):
                reply = await send()
        except TimeoutError:
            self.stalled = True
            raise Unreachable("Redis did not answer in time") from None
        except (Outage, exceptions.RedisError, OSError) as error:
            full = self._data_dir and disk.shortage(self._data_dir, disk.MARGIN_BYTES)
            raise Unreachable(full.detail) if full else _explained(error) from None
        self.stalled = False
        return reply

    async def _on_node(self, node: Node, exchange: Exchange) -> Any:
        try:
            async with node.turns:
                wire = await node.connection()
                try:
                    return await exchange(PinnedConnection(node, wire))
                except exceptions.ReadOnlyError:
                    # Its name may lead to the new primary by now.
                    await wire.disconnect(nowait=True)
                    node.refresh_at = 0.0
                    raise
                finally:
                    node.idle.append(wire)
        except BaseException as error:
            node.is_suspect |= type(error) not in STILL_PRIMARY
            raise

    async def _on_primary(self, key: str, exchange: Exchange, is_commit: bool = False) -> Any:
        """Sends a call again only where it certainly did not run."""
        deadline = time.monotonic() + PATIENCE * self.timeout_s
        while True:
            node = await self.topology.primary(key)
            sent = node.sent
            try:
                async with node.commit_turns if is_commit else nullcontext():
                    return await self._on_node(node, exchange)
            except REDIRECTIONS:
                # ASK is waited out: the new node would refuse a script with any key missing.
                if time.monotonic() >= deadline:
                    raise
                await asyncio.sleep(RETRY_PAUSE_S)
            except NODE_FAILURES:
                if node.sent != sent or await self.topology.primary(key) is node:
                    raise

    async def on_every_primary(self, exchange: Exchange) -> list[Any]:
        async def send() -> list[Any]:
            return [await self._on_node(node, exchange) for node in await self.topology.primaries()]

        replies: list[Any] = await self._call(send)
        return replies

    async def command(self, name: str, key: str, *args: Any, size: int = 0) -> Any:
        """`size` is roughly how many bytes the reply can hold."""
        exchange = partial(self.replication.send, commands=[(name, key, *args)])
        return await self._call(partial(self._on_primary, key, exchange), size)

    async def run(self, name: str, keys: Sequence[str], *args: Any) -> Any:
        exchange = partial(_evaluate, self.replication.send, name, (len(keys), *keys, *args))
        return await self._call(partial(self._on_primary, keys[0], exchange))

    async def commit(
        self, name: str, keys: Sequence[str], *args: Any, first: Command = (), size: int = 0
    ) -> Any:
        """Runs a script whose effect users will be promised, atomically with `first`.

        Replicas have it on return, provided that the script wrote something.
        """
        deadline = time.monotonic() + PATIENCE * self._allowed_s(size)
        send = partial(self.replication.commit, deadline=deadline)
        arguments = len(keys), *keys, *args
        if first:
            exchange = partial(_evaluate_after, first, send, name, arguments)
        else:
            exchange = partial(_evaluate, send, name, arguments)
        return await self._call(partial(self._on_primary, keys[0], exchange, is_commit=True), size)

    async def require_room(self, size: int, frees_log: bool = False) -> None:
        """Raises if the private Redis's disk cannot spare so many more bytes."""
        if self._data_dir is None:
            return
        if time.monotonic() >= self._measured_until:
            [[memory]] = await self.on_every_primary(lambda pinned: pinned.send(("INFO", "memory")))
            self._data_bytes = memory["used_memory_dataset"]
            self._measured_until = time.monotonic() + MEASURE_EVERY_S
        reserve = disk.MARGIN_BYTES if frees_log else disk.reserve_for(self._data_bytes + size)
        if full := disk.shortage(self._data_dir, size + reserve):
            raise full
        self._data_bytes += size

    async def persistently(self, attempt: Callable[[], Awaitable[Any]]) -> Any:
        """Repeats a call that is safe to repeat, for long enough to outlast a restart."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self.timeout_s
        while True:
            try:
                return await attempt()
            except Unreachable:
                if loop.time() >= deadline:
                    raise
                await asyncio.sleep(RETRY_PAUSE_S)


async def _evaluate(send: Send, name: str, arguments: Command, pinned: PinnedConnection) -> Any:
    source, sha = script(name)
    try:
        return await send(pinned, [("EVALSHA", sha, *arguments)])
    except exceptions.NoScriptError:
        return await send(pinned, [("EVAL", source, *arguments)])


async def _evaluate_after(
    first: Command, send: Send, name: str, arguments: Command, pinned: PinnedConnection
) -> Any:
    evaluation = "EVAL", script(name).source, *arguments
    replies = await send(pinned, [("MULTI",), first, evaluation, ("EXEC",)])
    raise_refusal(replies)
    return replies[-1]


def _explained(error: Exception) -> Unavailable:
    match error:
        case Outage():
            return Unreachable(str(error))
        case exceptions.OutOfMemoryError():
            return Unavailable("Redis is full: it has reached its maxmemory")
        case exceptions.AuthenticationError():
            return Unavailable("Redis refused the user name or password")
        case exceptions.ReadOnlyError():
            return Unreachable("this Redis is a replica, not the primary")
        case exceptions.ClusterDownError():
            return Unreachable("the Redis Cluster is down")
        case exceptions.BusyLoadingError():
            return Unreachable("Redis is loading its data")
    if isinstance(error, REDIRECTIONS) or MOVED_IN_SCRIPT in str(error):
        return Unreachable("the Redis Cluster is moving this model to another node")
    if isinstance(error, NODE_FAILURES):
        return Unreachable(f"Redis cannot be reached ({cause_of(error)})")
    return Unavailable(f"Redis refused a command: {str(error)[-200:]}")
