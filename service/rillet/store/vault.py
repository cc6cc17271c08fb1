"""One model's record and checkpoint: chunks, a manifest that names them, and a lease to write."""

import secrets
from collections.abc import Collection, Sequence
from typing import NamedTuple

from rillet.errors import Unavailable
from rillet.store.connection import Connection
from rillet.store.keys import model_keys
from rillet.store.log import Position

LEASE_MS = 4000
"""Its holder keeps renewing it, so this is how long a dead worker holds up checkpoints."""
DROPS_PER_CALL = 128


class LeaseLost(Unavailable):
    def __init__(self) -> None:
        super().__init__("the model changed hands while it was being saved")


class Saved(NamedTuple):
    """What a checkpoint writes beside its chunks."""

    format: int
    manifest: bytes
    card: bytes
    """The model's description, so that listing it does not load it."""
    size: int


class Checkpoint(NamedTuple):
    format: int
    spec: bytes
    """As it was at creation."""
    position: Position
    manifest: bytes
    """Empty until the first checkpoint."""


class Status(NamedTuple):
    """Times are Unix seconds on Redis's clock."""

    now: float
    incarnation: str
    format: int
    head: int
    trimmed: int
    folded: int
    folded_at: float
    unfolded_since: float | None
    unfolded_bytes: int
    size: int
    build: str
    due: float | None
    damaged: str
    lost_tails: int
    card: bytes


def _seconds(milliseconds: bytes | None) -> float | None:
    return int(milliseconds) / 1000 if milliseconds else None


class Vault:
    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._keys = model_keys(name)

    async def create(self, spec: bytes, saved: Saved, chunk_ids: Collection[str] = ()) -> bool:
        """False if the name is taken."""
        incarnation = secrets.token_hex(8)
        record = (incarnation, saved.format, spec, saved.manifest, saved.card, saved.size)
        reply = await self._connection.persistently(
            lambda: self._connection.commit("create", self._keys, *record, *chunk_ids)
        )
        if reply is None:
            raise LeaseLost
        return bool(reply == incarnation.encode())

    async def delete(self) -> bool:
        return bool(await self._connection.commit("delete", self._keys))

    async def status(self) -> Status | None:
        reply = await self._connection.run("status", self._keys, *Status._fields[1:])
        raw = dict(zip(Status._fields, reply, strict=True))
        if raw["incarnation"] is None:
            return None
        return Status(
            now=int(raw["now"]) / 1000,
            incarnation=raw["incarnation"].decode(),
            format=int(raw["format"]),
            head=int(raw["head"]),
            trimmed=int(raw["trimmed"]),
            folded=int(raw["folded"]),
            folded_at=int(raw["folded_at"]) / 1000,
            unfolded_since=_seconds(raw["unfolded_since"]),
            unfolded_bytes=int(raw["unfolded_bytes"] or 0),
            size=int(raw["size"]),
            build=(raw["build"] or b"").decode(),
            due=_seconds(raw["due"]),
            damaged=(raw["damaged"] or b"").decode(),
            lost_tails=int(raw["lost_tails"] or 0),
            card=raw["card"],
        )

    async def checkpoint(self) -> Checkpoint | None:
        fields = "incarnation", "epoch", "folded", "folded_token", "format", "spec", "manifest"
        reply = await self._connection.command("HMGET", self._keys.meta, *fields)
        incarnation, epoch, seq, token, version, spec, manifest = reply
        if incarnation is None:
            return None
        position = Position(incarnation.decode(), int(epoch), int(seq), token.decode())
        return Checkpoint(int(version), spec, position, manifest or b"")

    async def report_damage(self, incarnation: str, cause: str) -> None:
        await self._connection.run("damaged", self._keys, incarnation, cause)

    async def report_lost_tail(self, incarnation: str) -> None:
        await self._connection.run("lost_tail", self._keys, incarnation)

    async def chunk_ids(self) -> set[str]:
        return {
            field.decode() for field in await self._connection.command("HKEYS", self._keys.chunks)
        }

    async def chunks(self, ids: Sequence[str]) -> list[bytes | None]:
        found: list[bytes | None] = await self._connection.command("HMGET", self._keys.chunks, *ids)
        return found

    async def lease(self, incarnation: str) -> str | None:
        """The holder's name, or None while another worker holds it."""
        holder = secrets.token_hex(8)
        won = await self._connection.run("lease", self._keys, incarnation, holder, LEASE_MS)
        return holder if won else None

    async def renew(self, holder: str) -> None:
        await self._connection.run("renew", self._keys, holder, LEASE_MS)

    async def release(self, holder: str) -> None:
        await self._connection.run("release", self._keys, holder)

    async def _leased(self, script: str, holder: str, *args: object) -> None:
        if not await self._connection.run(script, self._keys, holder, *args):
            raise LeaseLost

    async def put_chunks(self, holder: str, chunks: dict[str, bytes]) -> None:
        """An empty `holder` stages chunks for a model that is about to be created."""
        await self._connection.require_room(sum(map(len, chunks.values())), frees_log=True)
        pairs = (part for pair in chunks.items() for part in pair)
        await self._leased("put_chunks", holder, *pairs)

    async def finish_checkpoint(self, holder: str, unused: Sequence[str]) -> None:
        """Follows `switch`, and drops the chunks that nothing names any more."""
        for start in range(0, len(unused), DROPS_PER_CALL):
            await self._leased("drop_chunks", holder, *unused[start : start + DROPS_PER_CALL])
        await self._leased("finish_checkpoint", holder)

    async def switch(
        self,
        holder: str,
        position: Position,
        saved: Saved,
        chunk_ids: Collection[str],
        build: str,
        due: float | None,
    ) -> None:
        """Makes this the checkpoint, unless it is older than the last or off the log's history."""
        due_ms = "" if due is None else round(due * 1000)
        await self._leased("switch", holder, *position, *saved, build, due_ms, *chunk_ids)
