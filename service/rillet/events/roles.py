"""Reads the fields that have a role: ids, the label, amounts and times."""

from typing import NamedTuple

import numpy as np

from rillet.events.batch import Label, Labels
from rillet.events.cells import EXACT_INTEGERS, NO_TEXT, Cells, Grid, number_text
from rillet.events.faults import INFINITE, NOT_A_NUMBER, NOT_A_TIME, TOO_LONG, note_fault
from rillet.events.features import NO_CELL
from rillet.events.scanning import claim_slot, key_table
from rillet.events.texts import Texts, hash_bytes, mix
from rillet.events.timestamps import names_zone
from rillet.events.values import (
    BLANK,
    BOOLEAN,
    NOT_AVAILABLE,
    NUMBER,
    TIMESTAMP,
    Values,
    as_time,
)
from rillet.kernels import F64, I32, U64, kernel

_BAR, _BACKSLASH = b"|\\"
_LONGEST_SHARED_TEXT = len("false")
_LABEL_RANGE = range(-(2**63), 2**63)


class Source(NamedTuple):
    """What every role is read from. `picked` arguments hold a field's cell in each row."""

    grid: Grid
    values: Values
    faults: I32
    max_bytes: int


@kernel
def _reading(cells: Cells, values: Values, cell: int) -> tuple[int, float]:
    if cell == NO_CELL:
        return BLANK, np.nan
    text = cells.texts[cell]
    if text == NO_TEXT:
        return NUMBER, cells.numbers[cell]
    return values.kinds[text], values.numbers[text]


@kernel
def _fill_amounts(
    cells: Cells, values: Values, picked: I32, is_time: bool, amounts: F64, faults: I32
) -> int:
    """Returns how many are missing, as the other kernels here do."""
    missing = 0
    for row, cell in enumerate(picked):
        kind, number = _reading(cells, values, cell)
        if kind in (BLANK, NOT_AVAILABLE):
            missing += 1
        elif np.isinf(number):
            note_fault(faults, row, INFINITE, cell)
        elif is_time:
            number = as_time(values, cells.texts[cell], kind, number)
            if np.isnan(number):
                note_fault(faults, row, NOT_A_TIME, cell)
        elif kind not in (NUMBER, BOOLEAN):
            note_fault(faults, row, NOT_A_NUMBER, cell)
        amounts[row] = number + 0.0
    return missing


def read_amounts(source: Source, picked: I32, is_time: bool) -> tuple[F64, int]:
    amounts = np.empty(len(picked))
    cells = source.grid.cells
    return amounts, _fill_amounts(cells, source.values, picked, is_time, amounts, source.faults)


@kernel
def _fill_offsets(cells: Cells, values: Values, picked: I32, offsets: F64) -> None:
    for row, cell in enumerate(picked):
        kind, _ = _reading(cells, values, cell)
        offsets[row] = 0.0 if kind == NUMBER else np.nan
        if kind == TIMESTAMP:
            text = cells.texts[cell]
            if names_zone(values.normal, values.firsts[text], values.lasts[text]):
                offsets[row] = values.zones[text]


def read_offsets(source: Source, picked: I32) -> F64:
    """Seconds by which each time, as written, is ahead of UTC; NaN where its text does not say."""
    offsets = np.empty(len(picked))
    _fill_offsets(source.grid.cells, source.values, picked, offsets)
    return offsets


@kernel
def _fill_ids(
    cells: Cells, pool: Texts, picked: I32, max_bytes: int, ids: Texts, faults: I32
) -> int:
    """Counts a row as missing if any part is."""
    parts, rows = picked.shape
    missing = end = 0
    for row in range(rows):
        start, given, last_cell = end, 0, NO_CELL
        for part in range(parts):
            cell = picked[part, row]
            if part:
                ids.data[end] = _BAR
                end += 1
            if cell == NO_CELL:
                continue
            text, last_cell = cells.texts[cell], cell
            if text == NO_TEXT:
                note_fault(faults, row, INFINITE, cell)
                continue
            given += pool.starts[text + 1] > pool.starts[text]
            for at in range(pool.starts[text], pool.starts[text + 1]):
                if parts > 1 and pool.data[at] in (_BAR, _BACKSLASH):
                    ids.data[end] = _BACKSLASH
                    end += 1
                ids.data[end] = pool.data[at]
                end += 1
        if given == 0:
            end = start
        if end - start > max_bytes:
            note_fault(faults, row, TOO_LONG, last_cell)
        missing += given < parts
        ids.starts[row + 1] = end
    return missing


def read_ids(source: Source, picked: I32) -> tuple[Texts, int]:
    """Joins the fields in the rows of `picked` with bars, escaping those within them."""
    cells, pool = source.grid.cells, source.grid.pool
    parts, rows = picked.shape
    room = parts * (2 * len(pool.data) + rows * (_LONGEST_SHARED_TEXT + 1))
    ids = Texts(np.zeros(rows + 1, np.int64), np.empty(room, np.uint8))
    missing = _fill_ids(cells, pool, picked, source.max_bytes, ids, source.faults)
    return Texts(ids.starts, ids.data[: ids.starts.item(-1)].copy()), missing


@kernel
def _code_labels(
    cells: Cells,
    pool: Texts,
    values: Values,
    picked: I32,
    is_category: bool,
    max_bytes: int,
    table: U64,
    codes: I32,
    faults: I32,
) -> tuple[int, int]:
    """Gives each distinct spelling a code, and moves its first cell to that place in `picked`.

    `codes` holds the rows' codes, then the code in each slot of `table`.
    """
    rows, missing, distinct = len(picked), 0, 0
    for row in range(rows):
        cell = picked[row]
        kind, number = _reading(cells, values, cell)
        if kind == BLANK or (kind == NOT_AVAILABLE and not is_category):
            codes[row] = -1
            missing += 1
            continue
        text = cells.texts[cell]
        if np.isinf(number):
            note_fault(faults, row, INFINITE, cell)
        if text == NO_TEXT:
            key = mix(np.float64(number).view(np.uint64))
        else:
            key = hash_bytes(pool.data, pool.starts[text], pool.starts[text + 1])
            if values.lasts[text] - values.firsts[text] > max_bytes:
                note_fault(faults, row, TOO_LONG, cell)
        slot, new = claim_slot(table, key)
        if new:
            codes[rows + slot], picked[distinct] = distinct, cell
            distinct += 1
        codes[row] = codes[rows + slot]
    return missing, distinct


def _label(source: Source, cell: int) -> Label:
    cells, (starts, data) = source.grid.cells, source.grid.pool
    text = cells.texts.item(cell)
    if text == NO_TEXT:
        return _number_label(cells.numbers.item(cell))
    kind, number = source.values.kinds.item(text), source.values.numbers.item(text)
    if kind == BOOLEAN:
        return bool(number)
    if kind == NUMBER and abs(number) < EXACT_INTEGERS:
        return _number_label(number)
    spelled = data[starts.item(text) : starts.item(text + 1)].tobytes().decode().strip()
    if kind != NUMBER or np.isinf(number):
        return spelled
    digits = spelled.lstrip("+-").lstrip("0")
    return _integer_label(int(digits) * int(np.sign(number)) if digits.isdigit() else int(number))


def _number_label(number: float) -> Label:
    return _integer_label(int(number)) if number.is_integer() else number_text(number)


def _integer_label(integer: int) -> Label:
    return integer if integer in _LABEL_RANGE else str(integer)


def read_labels(source: Source, picked: I32, is_category: bool) -> tuple[Labels, int]:
    grid, values, faults, max_bytes = source
    rows, firsts = len(picked), picked.copy()
    table = key_table(rows)
    codes = np.empty(rows + len(table), np.int32)
    missing, distinct = _code_labels(
        grid.cells, grid.pool, values, firsts, is_category, max_bytes, table, codes, faults
    )
    labels = [_label(source, cell) for cell in firsts[:distinct].tolist()]
    # True equals 1, but comes back as it was first seen.
    places: dict[tuple[type, Label], int] = {}
    merged = [places.setdefault((type(label), label), len(places)) for label in labels]
    if len(places) == distinct:
        return Labels(labels, codes[:rows]), missing
    recoded = np.array([*merged, -1], np.int32)[codes[:rows]]
    return Labels([label for _, label in places], recoded), missing
