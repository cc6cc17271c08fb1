"""A byte string for each row of a table, such as the text of its id."""

import numpy as np

from rillet.events.texts import Texts, starts_of
from rillet.kernels import I64, U8, kernel
from rillet.state.arrays import grown, roomy
from rillet.state.stateful import Count, Stateful, Stored, require, within


@kernel
def _write(data: U8, firsts: I64, lengths: I64, end: int, rows: I64, texts: Texts) -> None:
    for at in range(len(rows)):
        row, start = rows[at], texts.starts[at]
        for offset in range(lengths[row]):
            data[firsts[row] + offset] = 0
        firsts[row], lengths[row] = end, texts.starts[at + 1] - start
        for offset in range(lengths[row]):
            data[end + offset] = texts.data[start + offset]
        end += lengths[row]


@kernel
def _read(data: U8, firsts: I64, texts: Texts) -> None:
    for at in range(len(firsts)):
        start = texts.starts[at]
        for offset in range(texts.starts[at + 1] - start):
            texts.data[start + offset] = data[firsts[at] + offset]


class Blobs(Stateful):
    """Replaced bytes are zeroed at once, so they are in no later checkpoint."""

    stored = Stored({"data": "*", "{firsts,lengths}": "rows", "end": Count})

    def __init__(self) -> None:
        self.data = np.zeros(0, np.uint8)
        self.firsts = np.zeros(0, np.int64)
        self.lengths = np.zeros(0, np.int64)
        self.end = 0

    def loaded(self) -> None:
        spans = self.firsts, self.lengths, self.firsts + self.lengths
        fits = all(within(places, 0, self.end + 1) for places in spans)
        require(fits and self.end <= len(self.data), "texts")

    def get(self, rows: I64) -> Texts:
        starts = starts_of(self.lengths[rows])
        texts = Texts(starts, np.empty(starts[-1], np.uint8))
        _read(self.data, self.firsts[rows], texts)
        return texts

    def put(self, rows: I64, texts: Texts) -> None:
        """Where a row repeats, the last text stands."""
        if not len(rows):
            return
        capacity = roomy(int(rows.max()) + 1)
        self.firsts, self.lengths = grown(self.firsts, capacity), grown(self.lengths, capacity)
        if self.end + len(texts.data) > len(self.data):
            self._compact(len(texts.data))
        _write(self.data, self.firsts, self.lengths, self.end, rows, texts)
        self.end += len(texts.data)

    def erase(self, rows: I64) -> None:
        self.put(rows, Texts.missing(len(rows)))

    def _compact(self, extra: int) -> None:
        starts = starts_of(self.lengths)
        self.end = int(starts[-1])
        packed = Texts(starts, np.zeros((self.end + extra) * 3 // 2, np.uint8))
        _read(self.data, self.firsts, packed)
        self.data, self.firsts = packed.data, starts[:-1]
