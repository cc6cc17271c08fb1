"""Turns columns that have a value for each row into rows of cells."""

from typing import NamedTuple

import numpy as np

from rillet.events.cells import NO_TEXT, Cells
from rillet.kernels import F64, I32, I64, Array, kernel

_TILE_ROWS = 32
"""Rows are filled so many at a time, which keeps them in the fastest cache."""


class Block(NamedTuple):
    names: list[str]
    values: F64 | I32
    """A row for each name, of numbers or of texts of the pool."""


@kernel
def _spread(values: Array, columns: I64, rows: Array) -> None:
    for first in range(0, len(rows), _TILE_ROWS):
        for source, column in enumerate(columns):
            for row in range(np.uint64(first), np.uint64(min(first + _TILE_ROWS, len(rows)))):
                rows[row, np.uint64(column)] = values[source, row]


def rectangle(blocks: list[Block], size: int) -> tuple[list[str], Cells]:
    """Columns come out in order of name, so that rows seldom need sorting."""
    names = [name for block in blocks for name in block.names]
    width, order = len(names), sorted(range(len(names)), key=names.__getitem__)
    places = np.empty(width, np.int64)
    places[order] = np.arange(width)
    numbers, texts = np.empty((size, width)), np.full((size, width), NO_TEXT, np.int32)
    for _, values in blocks:
        own, places = places[: len(values)], places[len(values) :]
        rows = texts if values.dtype == texts.dtype else numbers
        if rows is texts:
            numbers[:, own] = np.nan
        _spread(np.require(values, requirements=("C", "W")), own, rows)
    columns = np.tile(np.arange(width, dtype=np.int32), size)
    return sorted(names), Cells(
        np.arange(size + 1) * width, columns, numbers.ravel(), texts.ravel()
    )
