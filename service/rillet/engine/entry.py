"""What a log entry holds: one command, or the requests of one group commit."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import msgspec

from rillet.events.batch import Batch
from rillet.events.wire import WireBatch, pack, unpack
from rillet.learners.base import Json


class Op(StrEnum):
    """The requests that carry events. Every other op is a command."""

    LEARN = "learn"
    REMEMBER = "remember"
    LABEL = "label"
    ITEMS = "items"


@dataclass(slots=True)
class Part:
    """Requests of one op, their rows end to end."""

    op: str
    keys: list[int]
    """Names each request's outcome; a retry with an idempotency key has the same."""
    sizes: list[int]
    batch: Batch | None = None
    args: Json = field(default_factory=dict)
    wants_predictions: bool = False
    """Not logged: only the sender's worker renders them."""
    packed: WireBatch | None = None
    """The batch, if it has been packed already."""

    def split(self) -> tuple["Part", "Part"]:
        assert self.batch
        half = len(self.keys) // 2
        cut = sum(self.sizes[:half])
        first = self.keys[:half], self.sizes[:half], self.batch.slice(0, cut)
        second = self.keys[half:], self.sizes[half:], self.batch.slice(cut, self.batch.size)
        return (
            Part(self.op, *first, self.args, self.wants_predictions),
            Part(self.op, *second, self.args, self.wants_predictions),
        )

    def singles(self) -> list["Part"]:
        return [self] if len(self.keys) == 1 else [s for h in self.split() for s in h.singles()]


class Entry(NamedTuple):
    parts: list[Part]
    key_ttl_s: float

    @property
    def rows(self) -> int:
        return sum(part.batch.size for part in self.parts if part.batch)


class _WirePart(msgspec.Struct, array_like=True):
    op: str
    keys: list[int]
    sizes: list[int]
    batch: WireBatch | None
    args: bytes
    """JSON, which unlike MessagePack holds any integer that a spec can."""


_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(tuple[list[_WirePart], float])


def encode_entry(entry: Entry) -> bytes:
    parts = [
        _WirePart(
            p.op,
            p.keys,
            p.sizes,
            p.packed or (pack(p.batch) if p.batch else None),
            msgspec.json.encode(p.args),
        )
        for p in entry.parts
    ]
    return _ENCODER.encode((parts, entry.key_ttl_s))


def decode_entry(payload: bytes) -> Entry:
    wires, key_ttl_s = _DECODER.decode(payload)
    parts = [
        Part(
            w.op, w.keys, w.sizes, unpack(w.batch) if w.batch else None, msgspec.json.decode(w.args)
        )
        for w in wires
    ]
    return Entry(parts, key_ttl_s)
