"""A column of byte strings that kernels can read, and the stable hash of a string."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rillet.kernels import I64, U8, U64, Array, Bools, kernel


@kernel
def mix(bits: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: every bit in affects every bit out."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def hash_bytes(data: U8, start: int, stop: int) -> np.uint64:
    """Stored models hold these hashes, so the function can never change."""
    bits = mix(np.uint64(stop - start) + np.uint64(0x9E3779B97F4A7C15))
    for block in range(start, stop, 8):
        word, end = np.uint64(0), min(block + 8, stop)
        if block + 8 <= len(data):
            # Eight bytes compile to one load, where fewer would be a loop that is hard to predict.
            for at in range(8):
                word = (word << np.uint64(8)) | np.uint64(data[np.uint64(block + at)])
            word >>= np.uint64(8 * (block + 8 - end))
        else:
            for at in range(block, end):
                word = (word << np.uint64(8)) | np.uint64(data[at])
        bits = mix(bits ^ word)
    return bits


@kernel
def _hash_all(starts: I64, data: U8, hashes: U64) -> None:
    for row in range(len(hashes)):
        hashes[row] = hash_bytes(data, starts[row], starts[row + 1])


def starts_of(lengths: Array) -> I64:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def spans(firsts: I64, lengths: I64) -> tuple[I64, I64]:
    """Lays spans end to end: where each then starts, and the positions that they cover."""
    starts = starts_of(lengths)
    return starts, np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])


def joined_starts(parts: Sequence[I64]) -> I64:
    return starts_of(np.concatenate([np.diff(starts) for starts in parts]))


class Texts(NamedTuple):
    """Row i is `data[starts[i]:starts[i + 1]]` in UTF-8. An empty row is missing."""

    starts: I64
    data: U8

    @staticmethod
    def of(values: Iterable[str]) -> "Texts":
        encoded = [value.encode() for value in values]
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        return Texts(starts_of(lengths), np.frombuffer(bytearray().join(encoded), np.uint8))

    @staticmethod
    def missing(size: int) -> "Texts":
        return Texts(np.zeros(size + 1, np.int64), np.zeros(0, np.uint8))

    @staticmethod
    def concat(parts: Sequence["Texts"]) -> "Texts":
        data = np.concatenate([part.data for part in parts])
        return Texts(joined_starts([part.starts for part in parts]), data)

    def present(self) -> Bools:
        return self.starts[1:] > self.starts[:-1]

    def hashes(self) -> U64:
        hashes = np.empty(len(self.starts) - 1, np.uint64)
        _hash_all(self.starts, self.data, hashes)
        return hashes

    def strings(self) -> list[str]:
        data = self.data.tobytes()
        return [data[start:stop].decode() for start, stop in pairwise(self.starts.tolist())]

    def take(self, rows: Array) -> "Texts":
        starts, positions = spans(self.starts[rows], self.starts[rows + 1] - self.starts[rows])
        return Texts(starts, self.data[positions])

    def slice(self, start: int, stop: int) -> "Texts":
        starts = self.starts[start : stop + 1]
        return Texts(starts - starts[0], self.data[starts[0] : starts[-1]])


def hash_text(text: str) -> int:
    """An id's hash; for a category's, pass its normal form."""
    return int(Texts.of([text]).hashes()[0])
