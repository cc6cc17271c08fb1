"""Tables of records that kernels read by field name, and that grow without being copied."""

from typing import Any

import numpy as np

from rillet.errors import Damaged
from rillet.kernels import Array
from rillet.learners.state import State, Stateful, grown

Records = Any
"""An array of records, or one record."""


def record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


class Table(Stateful):
    """Saved as bytes, so a record's layout is part of the stored format. New rows are zero."""

    def __init__(self, dtype: np.dtype[Any], *row_shape: int, length: int = 0) -> None:
        self._dtype, self._row_shape = dtype, row_shape
        self.data: Array = np.zeros((length, dtype.itemsize * int(np.prod(row_shape))), np.uint8)

    def __len__(self) -> int:
        return len(self.data)

    def load(self, state: State, prefix: str = "") -> None:
        width = self.data.shape[1]
        super().load(state, prefix)
        if self.data.shape[1] != width:
            raise Damaged(f"the stored model's {prefix}data has rows of the wrong size")

    def rows(self) -> Records:
        """A view. While one is held, growing has to copy."""
        return self.data.view(self._dtype).reshape(len(self.data), *self._row_shape)

    def grow(self, length: int) -> None:
        if length <= len(self.data):
            return
        try:
            # The allocator remaps a large block's pages, so memory never holds it twice.
            self.data.resize((length, self.data.shape[1]))
        except ValueError:
            self.data = grown(self.data, length)


class Viewed(Stateful):
    """Keeps views of its tables, which are not memory of their own."""

    def array_bytes(self) -> int:
        return sum(part.nbytes for part in self.state().values() if isinstance(part, np.ndarray))
