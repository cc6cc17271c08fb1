"""One model's record and checkpoint: chunks, a manifest that names them, and a lease to write."""

import secrets
from collections.abc import Collection, Sequence
from typing import NamedTuple

import xxhash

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
    info: bytes
    """The model's description, so that listing it does not load it."""
    size: int


class Start(NamedTuple):
    """How a model that has a past begins under a name."""

    seq: int = 0
    due: float | None = None
    replaces: bool = False
    incarnation: str = ""
    """The same again makes a repeat do nothing."""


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
    saved: int
    saved_at: float
    unsaved_since: float | None
    unsaved_bytes: int
    size: int
    build: str
    due: float | None
    damaged: str
    lost_tails: int
    skipped: int
    info: bytes
    described: int
    """The last entry that `info` reflects."""
    described_at: float
    description_wanted: int


_STATUS_FIELDS = (
    *("incarnation", "format", "head", "trimmed", "folded", "folded_at", "unfolded_since"),
    *("unfolded_bytes", "size", "build", "due", "damaged", "lost_tails", "skipped", "card"),
    *("described", "described_at", "description_wanted"),
)


def _seconds(milliseconds: bytes | None) -> float | None:
    return int(milliseconds) / 1000 if milliseconds else None


def _milliseconds(seconds: float | None) -> int | str:
    return "" if seconds is None else round(seconds * 1000)


class CheckpointStore:
    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._keys = model_keys(name)
        self._switched_to = ""
        """The digest of the manifest that `switch` last stored."""

    async def create(
        self,
        spec: bytes,
        saved: Saved,
        chunk_ids: Collection[str] = (),
        start: Start = Start(),  # noqa: B008 (immutable)
    ) -> bool:
        """False if the name is taken."""
        incarnation = start.incarnation or secrets.token_hex(8)
        record = incarnation, int(start.replaces), spec, start.seq, _milliseconds(start.due), *saved
        reply = await self._connection.persistently(
            lambda: self._connection.commit("create", self._keys, *record, *chunk_ids)
        )
        if reply is None:
            raise LeaseLost
        return bool(reply == incarnation.encode())

    async def delete(self) -> bool:
        return bool(await self._connection.commit("delete", self._keys))

    async def status(self) -> Status | None:
        reply = await self._connection.run("status", self._keys, *_STATUS_FIELDS)
        raw = dict(zip(("now", *_STATUS_FIELDS), reply, strict=True))
        if raw["incarnation"] is None:
            return None
        return Status(
            now=int(raw["now"]) / 1000,
            incarnation=raw["incarnation"].decode(),
            format=int(raw["format"]),
            head=int(raw["head"]),
            trimmed=int(raw["trimmed"]),
            saved=int(raw["folded"]),
            saved_at=int(raw["folded_at"]) / 1000,
            unsaved_since=_seconds(raw["unfolded_since"]),
            unsaved_bytes=int(raw["unfolded_bytes"] or 0),
            size=int(raw["size"]),
            build=(raw["build"] or b"").decode(),
            due=_seconds(raw["due"]),
            damaged=(raw["damaged"] or b"").decode(),
            lost_tails=int(raw["lost_tails"] or 0),
            skipped=int(raw["skipped"] or 0),
            info=raw["card"],
            description_wanted=int(raw["description_wanted"] or 0),
            described=int(raw["described"] or raw["folded"]),
            described_at=max(int(raw["described_at"] or 0), int(raw["folded_at"])) / 1000,
        )

    async def checkpoint(self) -> Checkpoint | None:
        fields = "incarnation", "epoch", "folded", "folded_token", "format", "spec", "manifest"
        reply = await self._connection.command("HMGET", self._keys.meta, *fields)
        incarnation, epoch, seq, token, version, spec, manifest = reply
        if incarnation is None:
            return None
        position = Position(incarnation.decode(), int(epoch), int(seq), token.decode())
        return Checkpoint(int(version), spec, position, manifest or b"")

    async def describe(self, position: Position, info: bytes) -> None:
        await self._connection.run("describe", self._keys, *position, info)

    async def ask_for_description(self) -> None:
        await self._connection.run("describe", self._keys)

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
            some = unused[start : start + DROPS_PER_CALL]
            await self._leased("drop_chunks", holder, self._switched_to, *some)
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
        digest = xxhash.xxh3_128_hexdigest(saved.manifest)
        await self._leased(
            "switch", holder, *position, *saved, build, _milliseconds(due), digest, *chunk_ids
        )
        self._switched_to = digest
