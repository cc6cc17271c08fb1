"""What a log entry holds: one command, the requests of one group commit, or one large request."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import msgspec

from rillet.events.batch import Batch
from rillet.events.slices import Slices
from rillet.events.wire import WireBatch, pack, unpack
from rillet.learners.base import Json


@dataclass(slots=True)
class Part:
    """Requests of one op, their rows end to end."""

    op: str
    keys: list[int]
    """Names each request's outcome; a retry with an idempotency key has the same."""
    sizes: list[int]
    rows: Batch | Slices | None = None
    """None for a command."""
    args: Json = field(default_factory=dict)
    wants_predictions: bool = False
    """Not logged: only the sender's worker renders them."""
    packed: WireBatch | None = None
    """The batch, if it has been packed already."""
    first_row: int = 0
    """Where a slice lies in its request."""

    def spans(self) -> "pairwise[tuple[int, int]]":
        return pairwise(accumulate(self.sizes, initial=0))

    def outline(self) -> Batch:
        """All the rows with their roles, but perhaps without their features."""
        assert self.rows is not None
        return self.rows.outline

    def slices(self) -> Iterator[tuple["Part", Batch]]:
        if isinstance(self.rows, Batch):
            yield self, self.rows
            return
        first_row = 0
        for batch in self.rows or ():
            yield replace(self, sizes=[batch.size], rows=batch, first_row=first_row), batch
            first_row += batch.size

    def whole(self) -> Batch:
        return Batch.concat([batch for _, batch in self.slices()])

    def split(self) -> tuple["Part", "Part"]:
        assert isinstance(self.rows, Batch)
        half = len(self.keys) // 2
        cut = sum(self.sizes[:half])
        first = self.keys[:half], self.sizes[:half], self.rows.slice(0, cut)
        second = self.keys[half:], self.sizes[half:], self.rows.slice(cut, self.rows.size)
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
        return sum(sum(part.sizes) for part in self.parts)


class _WirePart(msgspec.Struct, array_like=True):
    op: str
    keys: list[int]
    sizes: list[int]
    batch: WireBatch | None
    args: bytes
    """JSON, which unlike MessagePack holds any integer that a spec can."""


_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(tuple[list[_WirePart], float])


def encode_entry(entry: Entry) -> bytes | bytearray:
    """A large request's slices are the payload, and the rest of its entry follows them."""
    parts = [
        _WirePart(
            p.op,
            p.keys,
            p.sizes,
            p.packed or (pack(p.rows) if isinstance(p.rows, Batch) else None),
            msgspec.json.encode(p.args),
        )
        for p in entry.parts
    ]
    encoded, rows = _ENCODER.encode((parts, entry.key_ttl_s)), entry.parts[0].rows
    return rows.sealed(encoded) if isinstance(rows, Slices) else encoded


def decode_entry(payload: bytes) -> Entry:
    slices, encoded = Slices.opened(payload)
    wires, key_ttl_s = _DECODER.decode(encoded)
    parts = [
        Part(
            w.op,
            w.keys,
            w.sizes,
            unpack(w.batch) if w.batch else slices,
            msgspec.json.decode(w.args),
        )
        for w in wires
    ]
    return Entry(parts, key_ttl_s)
