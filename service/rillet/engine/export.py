"""States as safetensors files: arrays plus JSON, with a checksum. A backup is several in a row.

The safetensors library reads and writes only whole files, which takes three times their size.
"""

import math
import struct
from collections.abc import Iterator

import msgspec
import numpy as np
import xxhash

from rillet.engine.freeze import Frozen, Layout, from_arrays, raw_bytes
from rillet.engine.manifest import FORMAT, check_format
from rillet.errors import Damaged, TooLarge
from rillet.kernels import Array
from rillet.limits import MIB
from rillet.state.stateful import Count, State

CHECKSUM = Layout("checksum", "|u1", (16,), 16)
MAX_HEADER_BYTES = 16 * MIB
_LENGTH = struct.Struct("<Q")
_PICKLE, _RIVER_DATA = ".pickle", ".river_data"
_NAMES = {
    np.dtype(code).str: "BOOL" if code == "?" else f"{code[0].upper()}{8 * int(code[1])}"
    for code in ("?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8")
}
_DTYPES = {name: dtype for dtype, name in _NAMES.items()}


class _Tensor(msgspec.Struct):
    dtype: str
    shape: tuple[Count, ...]
    data_offsets: tuple[Count, Count]


def exportable(state: State) -> Frozen:
    """Pickles never leave the service, since it could not take them back."""
    state = state | {"format": FORMAT}
    for key in [key for key in state if key.endswith(_PICKLE)]:
        from rillet.learners.river import codec, model

        data = codec.encode(model.from_pickle(state.pop(key)))
        state[key.removesuffix(_PICKLE) + _RIVER_DATA] = np.frombuffer(data, np.uint8)
    return Frozen(state)


def _imported(arrays: dict[str, Array]) -> State:
    digest, expected = xxhash.xxh3_128(), arrays.pop(CHECKSUM.path).tobytes()
    # A repeated import must give the same manifest, whatever the order in the file.
    arrays = dict(sorted(arrays.items()))
    for path, array in arrays.items():
        digest.update(f"{path} {array.dtype.str} {array.shape}".encode())
        digest.update(raw_bytes(array))
    if digest.digest() != expected:
        raise Damaged("the file fails its checksum")
    state = from_arrays(arrays)
    check_format(state.pop("format", None))
    if any(key.endswith(_PICKLE) for key in state):
        raise Damaged("it holds a pickle, which is never taken from a client; export it again")
    for key in [key for key in state if key.endswith(_RIVER_DATA)]:
        from rillet.learners.river import codec, model

        pickled = model.as_pickle(codec.decode(state.pop(key).tobytes()))
        state[key.removesuffix(_RIVER_DATA) + _PICKLE] = pickled
    return state


def file_pieces(frozen: Frozen) -> Iterator[bytes]:
    """Blocks, and leaves `frozen` to be closed."""
    tensors, end = {}, 0
    for path, dtype, shape, size in (*frozen.layouts, CHECKSUM):
        tensors[path] = _Tensor(_NAMES[dtype], shape, (end, end + size))
        end += size
    header = msgspec.json.encode(tensors)
    yield _LENGTH.pack(len(header)) + header
    digest, chunks = xxhash.xxh3_128(), frozen.chunks()
    for path, dtype, shape, size in frozen.layouts:
        digest.update(f"{path} {dtype} {shape}".encode())
        while size > 0:
            _, chunk = next(chunks)
            digest.update(chunk)
            size -= len(chunk)
            yield chunk
    yield digest.digest()


class FileReader:
    """Says where the next bytes of a file belong, so that they are held only once."""

    def __init__(self, max_bytes: float = math.inf) -> None:
        self._max_bytes = max_bytes
        self._arrays: dict[str, Array] = {}

    def places(self) -> Iterator[memoryview]:
        """Each is to be filled before the next is asked for."""
        yield (length := memoryview(bytearray(_LENGTH.size)))
        try:
            if (size := _LENGTH.unpack(length)[0]) > MAX_HEADER_BYTES:
                raise ValueError
            yield (header := memoryview(bytearray(size)))
            tensors = msgspec.json.decode(header, type=dict[str, _Tensor])
            end = 0
            for path, tensor in sorted(tensors.items(), key=lambda pair: pair[1].data_offsets):
                dtype = np.dtype(_DTYPES[tensor.dtype])
                start, end = end, end + math.prod(tensor.shape) * dtype.itemsize
                if tensor.data_offsets != (start, end):
                    raise ValueError
                if end > self._max_bytes:
                    raise TooLarge(f"the file is over the limit of {self._max_bytes} bytes")
                self._arrays[path] = np.empty(tensor.shape, dtype)
                yield raw_bytes(self._arrays[path])
        except (KeyError, ValueError):
            raise Damaged("the file is not a Rillet export") from None

    def state(self) -> State:
        try:
            return _imported(self._arrays)
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
            raise Damaged("the file is not a Rillet export") from None


def to_file(state: State) -> bytes:
    with exportable(state) as frozen:
        return b"".join(file_pieces(frozen))


def from_file(data: bytes) -> State:
    reader, rest = FileReader(len(data)), memoryview(data)
    for place in reader.places():
        if len(place) > len(rest):
            raise Damaged("the file is cut short")
        place[:], rest = rest[: len(place)], rest[len(place) :]
    return reader.state()
