"""A model as one safetensors file: arrays plus JSON, with a checksum."""

import numpy as np
import safetensors.numpy
import xxhash
from safetensors import SafetensorError

from rillet.engine.freeze import as_arrays, from_arrays, raw_bytes
from rillet.engine.manifest import FORMAT, check_format
from rillet.errors import Damaged
from rillet.kernels import Array
from rillet.learners.state import State

CHECKSUM = "checksum"


def _checksum(arrays: dict[str, Array]) -> bytes:
    digest = xxhash.xxh3_128()
    for path, array in sorted(arrays.items()):
        digest.update(f"{path} {array.dtype.str} {array.shape}".encode())
        digest.update(raw_bytes(array))
    return digest.digest()


def to_file(state: State) -> bytes:
    arrays = as_arrays(state | {"format": FORMAT})
    arrays = {path: np.require(array, requirements="C") for path, array in arrays.items()}
    return safetensors.numpy.save(arrays | {CHECKSUM: np.frombuffer(_checksum(arrays), np.uint8)})


def from_file(data: bytes) -> State:
    try:
        arrays = safetensors.numpy.load(data)
        if arrays.pop(CHECKSUM).tobytes() != _checksum(arrays):
            raise Damaged("the file fails its checksum")
        # They load in any order, and a repeated import must give the same manifest.
        state = from_arrays({path: arrays[path].copy() for path in sorted(arrays)})
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise Damaged("the file is not a Rillet export") from None
    check_format(state.get("format"))
    return state
