"""Gives numbers their digits where they are ids or categories, so that 42 is "42"."""

import numpy as np

from rillet.events.cells import EXACT_INTEGERS, NO_TEXT, Cells, Grid, number_text
from rillet.events.scanning import MAX_INTEGER_BYTES, write_integer
from rillet.events.texts import Texts
from rillet.kernels import I32, Bools, kernel


@kernel
def _find(cells: Cells, spelled: Bools, found: I32) -> int:
    count = 0
    for cell in range(len(cells.columns)):
        is_number = cells.texts[cell] == NO_TEXT and np.isfinite(cells.numbers[cell])
        if spelled[cells.columns[cell]] and is_number:
            found[count] = cell
            count += 1
    return count


@kernel
def _spell_integers(cells: Cells, found: I32, pool: Texts, text: int) -> tuple[int, int]:
    """Moves the other numbers to the front of `found`. Returns their count and the pool's size."""
    others = 0
    for cell in found:
        number = cells.numbers[cell]
        if abs(number) <= EXACT_INTEGERS and number == np.floor(number):
            end = write_integer(pool.data, pool.starts[text], np.uint64(abs(number)), number < 0)
            cells.texts[cell], pool.starts[text + 1] = text, end
            text += 1
        else:
            found[others] = cell
            others += 1
    return others, text


def spell_numbers(grid: Grid, spelled: Bools) -> Grid:
    """Changes the grid's cells in place, and returns them with their longer pool."""
    cells, (starts, data) = grid.cells, grid.pool
    found = np.empty(len(cells.columns), np.int32)
    count = _find(cells, spelled, found)
    if count == 0:
        return grid
    pool = Texts(
        np.empty(len(starts) + count, np.int64),
        np.empty(len(data) + count * MAX_INTEGER_BYTES, np.uint8),
    )
    pool.starts[: len(starts)], pool.data[: len(data)] = starts, data
    others, size = _spell_integers(cells, found[:count], pool, len(starts) - 1)
    pool = Texts(pool.starts[: size + 1], pool.data[: pool.starts[size]])
    if others:
        rest = found[:others]
        cells.texts[rest] = np.arange(size, size + others)
        pool = Texts.concat([pool, Texts.of(map(number_text, cells.numbers[rest].tolist()))])
    return grid._replace(pool=pool)
