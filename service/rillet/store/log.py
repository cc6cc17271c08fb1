"""One model's log: a chain of entries that every worker applies in order."""

import secrets
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import xxhash

from rillet.errors import Damaged, Unavailable
from rillet.limits import MIB
from rillet.store.connection import Command, Connection
from rillet.store.keys import model_keys

INLINE_BYTES = 64 * 1024
"""Larger payloads bypass Lua, which would stall Redis for about 3 ms a megabyte."""
APPENDS_IN_FLIGHT = 2
"""How many of a writer's appends Redis keeps receipts for."""
PROVISIONAL = "?"


class Replaced(Exception):
    """The model was deleted, and perhaps created anew."""


class Outdated(Exception):
    """The request was decoded for specs that have since changed. Nothing was logged."""


class Exclusion(StrEnum):
    """Why one request of an entry is not applied."""

    DUPLICATE = "d"
    KEY_REUSED = "m"
    SKIPPED = "s"
    FATAL = "f"


class Position(NamedTuple):
    incarnation: str
    epoch: int
    """Counts the decisions to skip a request, each of which rewrites history."""
    seq: int
    token: str


class Header(NamedTuple):
    seq: int
    token: str
    """Names this entry and its payload, and ends in the payload's checksum.

    It is new for each attempt, since after a failover a retry can land on another history.
    """
    previous: str
    stamp: float
    """Redis's clock, in Unix seconds."""
    ticket: str
    exclusions: dict[int, Exclusion]

    @property
    def is_provisional(self) -> bool:
        """Whether it can still be skipped until a worker has confirmed that it can be applied."""
        return (
            self.token.startswith(PROVISIONAL) and Exclusion.FATAL not in self.exclusions.values()
        )

    def matches(self, payload: bytes) -> bool:
        return self.token.endswith(xxhash.xxh3_64_hexdigest(payload))


class Receipt(NamedTuple):
    epoch: int
    header: Header


class Ticket(NamedTuple):
    """Names one append, so that Redis can tell a repeat of it."""

    writer: str
    counter: int

    @property
    def name(self) -> str:
        return f"{self.writer}.{self.counter}"

    @property
    def receipt_field(self) -> str:
        return f"{self.writer}/{self.counter % APPENDS_IN_FLIGHT}"


class Claim(NamedTuple):
    """One request's idempotency key."""

    request: int
    key: bytes
    fingerprint: bytes


def _header(seq: int, text: bytes) -> Header:
    try:
        token, previous, stamp_ms, ticket, marks = text.decode().split(" ")
        exclusions = {int(mark[:-1]): Exclusion(mark[-1]) for mark in marks.split(",") if mark}
        return Header(seq, token, previous, int(stamp_ms) / 1000, ticket, exclusions)
    except ValueError:
        raise Damaged(f"entry {seq} of the model's log has an unreadable header") from None


def parse_receipt(reply: bytes) -> Receipt:
    _, seq, epoch, header = reply.split(b" ", 3)
    return Receipt(int(epoch), _header(int(seq), header))


class Log:
    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._keys = model_keys(name)

    async def append(
        self,
        incarnation: str,
        ticket: Ticket,
        payload: bytes | bytearray,
        claims: Sequence[Claim],
        key_ttl_s: float,
        holder: str = "",
        *,
        frees_room: bool = False,
        is_provisional: bool = False,
        decoded_at: int | None = None,
        widens: bool = False,
    ) -> Receipt:
        """Appends once however often it is called. `holder`, if given, must hold the lease.

        An entry that `frees_room` is taken even when Redis's memory or disk is full. After
        one that `widens`, events that were `decoded_at` an earlier position are refused.
        """
        if not frees_room:
            await self._connection.require_room(len(payload))
        token = (
            PROVISIONAL * is_provisional
            + f"{secrets.token_urlsafe(9)}={xxhash.xxh3_64_hexdigest(payload)}"
        )
        first: Command = ()
        if len(payload) > INLINE_BYTES and not frees_room:
            first = ("HSET", self._keys.log, token, memoryview(payload))
        reply = await self._connection.commit(
            "append allow-oom" if frees_room else "append",
            self._keys,
            *(incarnation, ticket.name, ticket.receipt_field, ticket.counter),
            *(token, b"" if first else bytes(payload), holder, round(key_ttl_s * 1000)),
            *("" if decoded_at is None else decoded_at, int(widens)),
            *(part for claim in claims for part in claim),
            first=first,
            size=len(payload),
        )
        if reply == b"replaced":
            raise Replaced
        if reply == b"outdated":
            raise Outdated
        if reply == b"unleased":
            raise Unavailable("another worker took over the saving of this model")
        return parse_receipt(reply)

    async def receipt(self, ticket: Ticket) -> Receipt | None:
        """None if the append is not in the log's history."""
        reply = await self._connection.run("receipt", self._keys, ticket.receipt_field)
        found = parse_receipt(reply) if reply else None
        return found if found and found.header.ticket == ticket.name else None

    async def read(self, after: Position) -> tuple[int, list[tuple[Header, bytes]]] | None:
        """The head and the next entries, or None if the log does not go on from `after`.

        A large payload comes back empty; `payload` fetches it.
        """
        reply = await self._connection.run("read", self._keys, *after, INLINE_BYTES)
        if reply is None:
            return None
        pairs = enumerate(zip(reply[1::2], reply[2::2], strict=True), after.seq + 1)
        return reply[0], [(_header(seq, text), payload) for seq, (text, payload) in pairs]

    async def payload(self, header: Header) -> bytes | None:
        """None once the entry has been trimmed."""
        found: bytes | None = await self._connection.command(
            "HGET", self._keys.log, header.token, size=64 * MIB
        )
        return found

    async def skip(self, header: Header, requests: Sequence[int], why: Exclusion) -> bool:
        """Has no worker apply these requests. False if it is too late for that."""
        exclusions = ",".join(f"{request}{why}" for request in requests)
        arguments = header.seq, header.token, exclusions, len(requests), int(why is Exclusion.FATAL)
        return bool(await self._connection.commit("skip", self._keys, *arguments))

    async def trim(self, older_than_s: float) -> None:
        while await self._connection.run("trim", self._keys, round(older_than_s * 1000)):
            pass
