"""One model's log: a chain of entries that every worker applies in order."""

import secrets
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from rillet.errors import Unavailable
from rillet.limits import MIB
from rillet.store.connection import Command, Connection
from rillet.store.keys import model_keys

INLINE_BYTES = 64 * 1024
"""Larger payloads bypass Lua, which would stall Redis for about 3 ms a megabyte."""
APPENDS_IN_FLIGHT = 2
"""How many of a writer's appends Redis keeps receipts for."""


class Replaced(Exception):
    """The model was deleted, and perhaps created anew."""


class Verdict(StrEnum):
    """Why one request of an entry is not applied."""

    DUPLICATE = "d"
    KEY_REUSED = "m"
    SKIPPED = "s"


class Position(NamedTuple):
    incarnation: str
    epoch: int
    """Counts the decisions to skip a request, each of which rewrites history."""
    seq: int
    token: str


class Header(NamedTuple):
    seq: int
    token: str
    previous: str
    stamp: float
    """Redis's clock, in Unix seconds."""
    payload_field: str
    verdicts: dict[int, Verdict]


class Receipt(NamedTuple):
    epoch: int
    header: Header


class Ticket(NamedTuple):
    """Names one append, so that Redis can tell a repeat of it."""

    writer: str
    counter: int

    @property
    def token(self) -> str:
        return f"{self.writer}.{self.counter}"

    @property
    def slot(self) -> str:
        return f"{self.writer}/{self.counter % APPENDS_IN_FLIGHT}"


class Claim(NamedTuple):
    """One request's idempotency key."""

    request: int
    key: bytes
    fingerprint: bytes


def _header(seq: int, text: str) -> Header:
    token, previous, stamp_ms, payload_field, marks = text.split(" ")
    verdicts = {int(mark[:-1]): Verdict(mark[-1]) for mark in marks.split(",") if mark}
    return Header(seq, token, previous, int(stamp_ms) / 1000, payload_field, verdicts)


def _receipt(reply: bytes) -> Receipt:
    _, seq, epoch, header = reply.decode().split(" ", 3)
    return Receipt(int(epoch), _header(int(seq), header))


class Log:
    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._keys = model_keys(name)

    async def append(
        self,
        incarnation: str,
        ticket: Ticket,
        payload: bytes,
        claims: Sequence[Claim],
        key_ttl_s: float,
        holder: str = "",
    ) -> Receipt:
        """Appends once however often it is called. `holder`, if given, must hold the lease."""
        field = secrets.token_urlsafe(9) + "="
        first: Command = ()
        if len(payload) > INLINE_BYTES:
            first = ("HSET", self._keys.log, field, memoryview(payload))
        reply = await self._connection.commit(
            "append",
            self._keys,
            *(incarnation, ticket.token, ticket.slot, ticket.counter),
            *(field, b"" if first else payload, holder, round(key_ttl_s * 1000)),
            *(part for claim in claims for part in claim),
            first=first,
            size=len(payload),
        )
        if reply == b"replaced":
            raise Replaced
        if reply == b"unleased":
            raise Unavailable("another worker took over the saving of this model")
        return _receipt(reply)

    async def receipt(self, ticket: Ticket) -> Receipt | None:
        """None if the append is not in the log's history."""
        reply = await self._connection.run("receipt", self._keys, ticket.slot)
        found = _receipt(reply) if reply else None
        return found if found and found.header.token == ticket.token else None

    async def read(self, after: Position) -> tuple[int, list[tuple[Header, bytes]]] | None:
        """The head and the next entries, or None if the log does not go on from `after`.

        A large payload comes back empty; `payload` fetches it.
        """
        reply = await self._connection.run("read", self._keys, *after, INLINE_BYTES)
        if reply is None:
            return None
        pairs = enumerate(zip(reply[1::2], reply[2::2], strict=True), after.seq + 1)
        return reply[0], [(_header(seq, text.decode()), payload) for seq, (text, payload) in pairs]

    async def payload(self, header: Header) -> bytes | None:
        """None once the entry has been trimmed."""
        field = header.payload_field
        found: bytes | None = await self._connection.command(
            "HGET", self._keys.log, field, size=64 * MIB
        )
        return found

    async def skip(self, header: Header, request: int) -> None:
        """Records that no worker is to apply this request, unless a checkpoint already has."""
        verdict = f"{request}{Verdict.SKIPPED}"
        await self._connection.commit("skip", self._keys, header.seq, header.token, verdict)

    async def trim(self, older_than_s: float) -> None:
        while await self._connection.run("trim", self._keys, round(older_than_s * 1000)):
            pass
