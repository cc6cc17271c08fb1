"""A large request's rows, held as the log stores them and unpacked one slice at a time."""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from rillet.events.batch import Batch
from rillet.events.wire import NO_VALUES, WireBatch, pack, unpack

_MARK = b"\xc1"
"""No MessagePack starts with this byte. Frames follow it, each after its length."""
_LENGTH = struct.Struct("<I")
_ENCODER, _DECODER = msgspec.msgpack.Encoder(), msgspec.msgpack.Decoder(WireBatch)


class Slices:
    def __init__(self) -> None:
        self.data: bytes | bytearray = bytearray(_MARK)
        self._frames: list[slice] = []
        self.size = self.values = self.outline_bytes = 0

    def add(self, batch: Batch) -> None:
        self._frames.append(self._frame(_ENCODER.encode(pack(batch))))
        self.size, self.values = self.size + batch.size, self.values + batch.values
        ids = sum(len(texts.data) for texts in batch.ids.values())
        # Joining the slices' outlines holds them twice.
        self.outline_bytes += 2 * (ids + 8 * batch.size * (3 + len(batch.ids) + len(batch.amounts)))

    def _frame(self, frame: bytes) -> slice:
        # The allocator remaps a large block's pages, so memory never holds it twice.
        self.data += _LENGTH.pack(len(frame))
        self.data += frame
        return slice(len(self.data) - len(frame), len(self.data))

    def sealed(self, last_frame: bytes) -> bytes | bytearray:
        self._frame(last_frame)
        return self.data

    @classmethod
    def opened(cls, data: bytes) -> tuple[Self | None, bytes]:
        """The slices that were sealed in `data`, if there are any, and the rest of it."""
        if not data.startswith(_MARK):
            return None, data
        slices, at = cls(), len(_MARK)
        while at < len(data):
            start = at + _LENGTH.size
            at = start + _LENGTH.unpack_from(data, at)[0]
            slices._frames.append(slice(start, at))
        last = slices._frames.pop()
        slices.data = data
        slices.size = sum(wire.size for wire in slices._wires())
        slices.values = len(data) // np.dtype(np.float64).itemsize  # Near enough to pace by.
        return slices, data[last]

    def _wires(self) -> Iterator[WireBatch]:
        return (_DECODER.decode(memoryview(self.data)[frame]) for frame in self._frames)

    def __iter__(self) -> Iterator[Batch]:
        return map(unpack, self._wires())

    @cached_property
    def outline(self) -> Batch:
        """Every row's roles and every field's name, without the features' values."""
        bare = (
            msgspec.structs.replace(w, numbers=NO_VALUES, tokens=NO_VALUES) for w in self._wires()
        )
        return Batch.concat([*map(unpack, bare)])
