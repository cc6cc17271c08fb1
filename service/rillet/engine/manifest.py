"""Stores a state as chunks named by their checksums, and a manifest that lists them."""

import asyncio
from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec
import numpy as np
import xxhash

from rillet.engine.freeze import CHUNK_BYTES, Frozen, from_arrays, raw_bytes
from rillet.errors import Damaged, Incompatible
from rillet.limits import MIB
from rillet.state.stateful import State
from rillet.store.checkpoints import CheckpointStore

FORMAT = 3
"""The version of what is stored around a model's state: keys, log entries, manifests and files.

Each format reads all that the earlier ones wrote. 2 added compact numbers to log entries, and 3
sliced and provisional entries. The parts of a state have versions of their own; see `Stored`.
"""
BYTES_PER_CALL = MIB
"""Redis serves nobody else while it takes these, for about 3 ms."""


class StoredArray(NamedTuple):
    path: str
    dtype: str
    shape: tuple[int, ...]
    chunks: list[str]


class Manifest(msgspec.Struct):
    format: int
    arrays: list[StoredArray]

    @staticmethod
    def parse(text: bytes | str) -> "Manifest":
        try:
            manifest = msgspec.json.decode(text, type=Manifest)
        except msgspec.DecodeError as error:
            raise Damaged(f"a stored manifest is unreadable: {error}") from None
        check_format(manifest.format)
        return manifest

    def text(self) -> bytes:
        return msgspec.json.encode(self)

    def chunk_ids(self) -> set[str]:
        return {chunk for array in self.arrays for chunk in array.chunks}


def check_format(version: object) -> None:
    if version not in range(1, FORMAT + 1):
        raise Incompatible(
            f"the model is stored in format {version!r:.20}; this release reads 1 to {FORMAT}"
        )


def _chunk_id(chunk: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(chunk)


async def write_state(
    checkpoints: CheckpointStore, holder: str, frozen: Frozen, stored: Collection[str]
) -> Manifest:
    """Writes the chunks that are not among `stored`, and closes `frozen`."""
    arrays = {at.path: StoredArray(at.path, at.dtype, at.shape, []) for at in frozen.layouts}
    known = set(stored)

    def new_chunks() -> Iterator[dict[str, bytes]]:
        pending: dict[str, bytes] = {}
        size = 0
        for path, chunk in frozen.chunks():
            chunk_id = _chunk_id(chunk)
            arrays[path].chunks.append(chunk_id)
            if chunk_id not in known:
                known.add(chunk_id)
                pending[chunk_id] = chunk
                size += len(chunk)
            if size >= BYTES_PER_CALL:
                yield pending
                pending, size = {}, 0
        if pending:
            yield pending

    groups = new_chunks()
    try:
        if frozen.size <= BYTES_PER_CALL:
            for chunks in groups:
                await checkpoints.put_chunks(holder, chunks)
        else:
            while more := await asyncio.to_thread(next, groups, None):
                await checkpoints.put_chunks(holder, more)
    finally:
        await asyncio.to_thread(frozen.close)
    return Manifest(FORMAT, list(arrays.values()))


async def read_state(checkpoints: CheckpointStore, manifest: Manifest) -> State:
    try:
        arrays = {array.path: np.empty(array.shape, array.dtype) for array in manifest.arrays}
        places = [
            (chunk_id, raw_bytes(arrays[array.path])[start : start + CHUNK_BYTES])
            for array in manifest.arrays
            for chunk_id, start in zip(
                array.chunks, range(0, arrays[array.path].nbytes, CHUNK_BYTES), strict=True
            )
        ]
    except (TypeError, ValueError) as error:
        raise Damaged(f"a stored manifest is inconsistent: {error}") from None
    while places:
        group, size = [], 0
        while places and size < BYTES_PER_CALL:
            group.append(places.pop())
            size += len(group[-1][1])
        chunks = await checkpoints.chunks([chunk_id for chunk_id, _ in group])
        for (chunk_id, place), chunk in zip(group, chunks, strict=True):
            if chunk is None or len(chunk) != len(place) or _chunk_id(chunk) != chunk_id:
                raise Damaged(f"chunk {chunk_id} is missing or fails its checksum")
            place[:] = chunk
    return from_arrays(arrays)
