"""One Redis server: the connections to it, and what it last said of its replicas."""

import asyncio
import socket
from collections.abc import Sequence
from typing import Any

import hiredis
from redis import exceptions
from redis.asyncio import Redis, UnixDomainSocketConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from rillet.limits import MIB
from rillet.store.url import Address, Options

MAX_CONNECTIONS = 16
MAX_COMMITS = 12
"""A commit keeps its connection while it waits for replicas, and reads need some too."""
MAX_LAG_S = 2
"""A replica reports every second, so one that is silent for longer is not following."""
SEND_BUFFER_BYTES = 2 * MIB
REPLICATION = "INFO", "replication"
NODE_FAILURES = exceptions.ConnectionError, exceptions.TimeoutError, OSError

Command = Sequence[Any]


class Outage(Exception):
    """No node can be relied on for a call at present. The text is fit for users."""


def cause_of(failure: Exception) -> str:
    """Tells a bad certificate from a closed port. The failure's text would quote the address."""
    cause = failure.__context__ if isinstance(failure.__context__, OSError) else failure
    return type(cause).__name__


def client_options(options: Options) -> Options:
    # Time limits and retries are ours: redis-py's lose cancellations and repeat scripts.
    return options | {"socket_timeout": None, "retry": Retry(NoBackoff(), 0), "protocol": 2}


class _RoomyUnixConnection(UnixDomainSocketConnection):
    """Unlike TCP's, its buffer does not grow, and a large entry would take many turns to send."""

    async def _connect(self) -> None:
        await super()._connect()  # type: ignore[no-untyped-call]
        assert self._writer
        opened = self._writer.get_extra_info("socket")
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)


class Node:
    def __init__(self, address: Address | None, options: Options) -> None:
        self.address = address
        place: Options = {"host": address[0], "port": address[1]} if address else {}
        self.redis: Any = Redis(**place, **client_options(options))
        if "unix_socket_path" in options:
            self.redis.connection_pool.connection_class = _RoomyUnixConnection
        self.idle: list[Any] = []
        """Kept out of redis-py's pool, whose bookkeeping costs as much as a round trip."""
        self.turns = asyncio.Semaphore(MAX_CONNECTIONS)
        self.commit_turns = asyncio.Semaphore(MAX_COMMITS)
        self.sent = 0
        """Round trips begun. If it has not moved, a call that failed was never sent."""
        self.is_suspect = False
        """A call failed, so another node may have taken its place."""
        self.can_wait = False
        """Whether it is known to take WAIT."""
        self.is_primary = True
        self.was_promoted = False
        self.is_replicated = False
        """It has had a replica. That stays true, since it cannot tell a lost one from a cut."""
        self.following = 0
        """Replicas that are keeping up with it."""
        self.expected = 0
        """Replicas that have followed it, less those that are known to be down."""
        self.refresh_at = 0.0
        self._replication_id = ""

    async def connection(self) -> Any:
        """One that is open and has nothing left to read. The caller puts it back in `idle`."""
        pool = self.redis.connection_pool
        if self.idle:
            wire = self.idle.pop()
            try:
                if not await wire.can_read():
                    return wire
            except NODE_FAILURES:
                pass
            await pool.release(wire)
        return await pool.get_connection()

    def observe(self, replication: dict[str, Any]) -> None:
        replicas = [entry for entry in replication.values() if isinstance(entry, dict)]
        self.is_primary = replication["role"] == "master"
        self.was_promoted = replication.get("second_repl_offset", -1) > 0
        self.following = sum(
            replica.get("state") == "online" and replica.get("lag", 0) <= MAX_LAG_S
            for replica in replicas
        )
        # Replicas that followed it when it was primary before say nothing about now.
        if (replication_id := replication.get("master_replid", "")) != self._replication_id:
            self._replication_id, self.expected = replication_id, 0
        self.expected = max(self.expected, self.following)
        self.is_replicated = self.is_replicated or self.following > 0

    @property
    def full_strength(self) -> int:
        """With so many replicas behind it, none of them has been promoted in its place."""
        return max(self.expected, 1) if self.is_replicated else 0


class PinnedConnection:
    """One connection, held across round trips: WAIT covers only its own connection's writes."""

    def __init__(self, node: Node, wire: Any) -> None:
        self.node, self._wire = node, wire

    async def send(self, *commands: Command) -> list[Any]:
        """The replies to commands sent together. A refusal is raised once all are read."""
        wire, replies = self._wire, []
        self.node.sent += 1
        try:
            await wire.send_packed_command(_packed(wire, commands), check_health=False)
            for command in commands:
                try:
                    replies.append(await self.node.redis.parse_response(wire, command[0]))
                except exceptions.ResponseError as refusal:
                    replies.append(refusal)
        except BaseException:
            await wire.disconnect(nowait=True)
            raise
        raise_refusal(replies)
        return replies

    async def send_and_observe(self, *commands: Command) -> list[Any]:
        """Also makes sure that the node was still a primary after it ran them."""
        *replies, replication = await self.send(*commands, REPLICATION)
        self.node.observe(replication)
        if not self.node.is_primary:
            raise exceptions.ReadOnlyError
        return replies


def _packed(wire: Any, commands: Sequence[Command]) -> Any:
    """redis-py packs in Python, but sends the payloads that bypass scripts without a copy."""
    if len(commands) == 1 and commands[0][0] == "EVALSHA":
        return hiredis.pack_command(tuple(commands[0]))
    return wire.pack_commands(commands)


def raise_refusal(replies: list[Any]) -> None:
    for reply in replies:
        if isinstance(reply, exceptions.ResponseError):
            raise reply
