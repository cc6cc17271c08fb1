"""Holds a state still while it is written out, without holding up the model."""

import gc
import json
import os
import signal
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from rillet.kernels import Array
from rillet.limits import MIB
from rillet.state.stateful import State

CHUNK_BYTES = MIB // 4
COPIED_UP_TO_BYTES = 16 * MIB
VALUES = "values.json"
"""The array that holds everything that is not an array."""


class Layout(NamedTuple):
    path: str
    dtype: str
    shape: tuple[int, ...]
    size: int


def as_arrays(state: State) -> dict[str, Array]:
    arrays = {path: value for path, value in state.items() if isinstance(value, np.ndarray)}
    values = json.dumps({path: value for path, value in state.items() if path not in arrays})
    return arrays | {VALUES: np.frombuffer(values.encode(), np.uint8)}


def from_arrays(arrays: dict[str, Array]) -> State:
    values: State = json.loads(arrays.pop(VALUES).tobytes())
    return values | arrays


def raw_bytes(array: Array) -> memoryview:
    return array.ravel().view(np.uint8).data


class Frozen:
    """A small state is copied. A large one is read from a forked child, so that the operating
    system copies only the pages that the model goes on to change."""

    def __init__(self, state: State) -> None:
        arrays = dict(sorted(as_arrays(state).items()))
        self.layouts = [Layout(p, a.dtype.str, a.shape, a.nbytes) for p, a in arrays.items()]
        self.size = sum(layout.size for layout in self.layouts)
        self._copies: list[bytes] = []
        self._child = 0
        if self.size <= COPIED_UP_TO_BYTES:
            self._copies = [array.tobytes() for array in arrays.values()]
        else:
            self._fork([raw_bytes(array) for array in arrays.values()])

    def _fork(self, views: list[memoryview]) -> None:
        reader, writer = os.pipe()
        self._pipe = os.fdopen(reader, "rb")
        # Forking beside other threads is safe here: the child takes no lock and only writes.
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self._child = os.fork()
            if not self._child:
                _send_and_exit(views, writer)
        finally:
            os.close(writer)

    def chunks(self) -> Iterator[tuple[str, bytes]]:
        """Each array's path with each of its pieces, in order. Blocks, and can be read once."""
        for index, layout in enumerate(self.layouts):
            for start in range(0, layout.size, CHUNK_BYTES):
                size = min(CHUNK_BYTES, layout.size - start)
                if self._child:
                    chunk = self._pipe.read(size)
                else:
                    chunk = self._copies[index][start : start + size]
                if len(chunk) < size:
                    raise OSError("the process that held the model's state ended early")
                yield layout.path, chunk

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        if self._child:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._child, signal.SIGKILL)
                os.waitpid(self._child, 0)
            self._pipe.close()
            self._child = 0


def _send_and_exit(views: list[memoryview], writer: int) -> None:
    try:
        gc.disable()
        # A stop signal to the process group is for the parent, which still needs this state.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        # Otherwise sockets that the parent closes would stay open.
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
            if descriptor != writer:
                with suppress(OSError):
                    os.close(descriptor)
        for view in views:
            while view:
                view = view[os.write(writer, view) :]
    finally:
        os._exit(0)
