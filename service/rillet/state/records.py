"""Tables of records that kernels read by field name, and that grow without being copied."""

from typing import Any

import numpy as np

from rillet.kernels import Array
from rillet.state.arrays import grown
from rillet.state.stateful import Stateful, Stored

RecordArray = Any
"""An array of records, or one record."""


def record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


def uniform_record(dtype: Any, names: str) -> np.dtype[np.void]:
    return record(**dict.fromkeys(names.split(), dtype))


class Table(Stateful):
    """Saved as bytes, so a record's layout is part of the stored format. New rows are zero."""

    stored = Stored({"data": "*"})

    def __init__(self, dtype: np.dtype[Any], *row_shape: int, length: int = 0) -> None:
        self._dtype, self._row_shape = dtype, row_shape
        self.data: Array = np.zeros((length, dtype.itemsize * int(np.prod(row_shape))), np.uint8)

    def __len__(self) -> int:
        return len(self.data)

    def rows(self) -> RecordArray:
        """A view. While one is held, growing has to copy."""
        return np.ndarray((len(self.data), *self._row_shape), self._dtype, self.data)

    def grow(self, length: int) -> None:
        if length <= len(self.data):
            return
        try:
            # The allocator remaps a large block's pages, so memory never holds it twice.
            self.data.resize((length, self.data.shape[1]))
        except ValueError:
            self.data = grown(self.data, length)
