"""Turns cells into the numbers and tokens that learners read."""

import math
from typing import NamedTuple

import numpy as np

from rillet.events.batch import Sparse
from rillet.events.bounds import too_many_values
from rillet.events.cells import EMPTY_LIST, NO_TEXT, Cells
from rillet.events.faults import (
    INFINITE,
    IS_A_LIST,
    NAME_TOO_LONG,
    NEGATIVE,
    NOT_A_NUMBER,
    NOT_A_TIME,
    blame,
)
from rillet.events.layout import DAY_SIN, EMPTY, HOUR, PARTS, WEEKDAY, WORDS, Entries
from rillet.events.moments import DAY_S, HOUR_S, unix_seconds
from rillet.events.plan import (
    AS_BARRED_SET,
    AS_CATEGORY,
    AS_MEMBER,
    AS_NUMBER,
    AS_SET_MEMBER,
    AS_TEXT,
    AS_TIME,
    BY_VALUE,
    LONG_NAME,
    NO_PICK,
    UNREAD,
    UNWANTED_LIST,
    Plan,
    Rules,
)
from rillet.events.scanning import POINT, ZERO, is_digit
from rillet.events.texts import Texts, hash_bytes
from rillet.events.values import BLANK, MOMENT, NOT_AVAILABLE, NUMBER, OTHER, Values, trimmed
from rillet.events.words import next_word
from rillet.kernels import I32, U8, tight_kernel
from rillet.limits import Limits

NO_CELL = -1

_BAR = ord("|")
_WEEK_S = 7 * DAY_S
_CYCLES_S = np.array([DAY_S, _WEEK_S, 365.2425 * DAY_S])
_MONDAY_S = -3 * DAY_S
_CYCLE_STARTS_S = np.array([0, _MONDAY_S, 0])
_CYCLE_NUMBERS = 2 * len(_CYCLES_S)
_COUNT_STARTS, _COUNT_DIGITS = Texts.of(map(str, range(24)))


@tight_kernel
def _add_token(entries: Entries, row: int, slot: int, hashed: np.uint64) -> None:
    """Counts on when the arrays are full, so that the caller can tell."""
    at = entries.tokens.starts[row + 1]
    entries.tokens.starts[row + 1] = at + 1
    if at < len(entries.tokens.columns):
        entries.tokens.columns[at], entries.tokens.values[at] = slot, hashed
        entries.used[slot] = 1


@tight_kernel
def _count_hash(count: int) -> np.uint64:
    return hash_bytes(_COUNT_DIGITS, _COUNT_STARTS[count], _COUNT_STARTS[count + 1])


@tight_kernel
def _add_moment(entries: Entries, row: int, at: int, slot: int, local_s: float, waves: bool) -> int:
    """Returns where the next number goes."""
    second = math.floor(local_s)
    _add_token(entries, row, slot + HOUR, _count_hash(second % DAY_S // HOUR_S))
    _add_token(entries, row, slot + WEEKDAY, _count_hash((second - _MONDAY_S) % _WEEK_S // DAY_S))
    for cycle in range(len(_CYCLES_S) if waves else 0):
        turns = (local_s - _CYCLE_STARTS_S[cycle]) / _CYCLES_S[cycle]
        angle = math.tau * (turns - math.floor(turns))
        for side, wave in enumerate((math.sin(angle), math.cos(angle))):
            wave_slot = slot + DAY_SIN + 2 * cycle + side
            entries.numbers.columns[at], entries.numbers.values[at] = wave_slot, wave
            entries.used[wave_slot] = 1
            at += 1
    return at


@tight_kernel
def _without_zero_fraction(data: U8, first: int, last: int) -> int:
    """Where "1234.0" ends as a category, since tables write whole numbers either way."""
    end = last
    while end > first and data[end - 1] == ZERO:
        end -= 1
    whole = end - 1 > first and data[end - 1] == POINT and is_digit(data[end - 2])
    return end - 1 if whole else last


@tight_kernel
def _add_text(entries: Entries, row: int, slot: int, mode: int, values: Values, text: int) -> None:
    data, first, last = values.normal, values.firsts[text], values.lasts[text]
    if mode == AS_BARRED_SET:
        for at in range(first, last + 1):
            if at == last or data[at] == _BAR:
                start, stop = trimmed(data, first, at)
                if start < stop:
                    _add_token(entries, row, slot, hash_bytes(data, start, stop))
                first = at + 1
        return
    if mode in (AS_CATEGORY, AS_TEXT) and values.kinds[text] == NUMBER:
        last = _without_zero_fraction(data, first, last)
    _add_token(entries, row, slot, hash_bytes(data, first, last))
    if mode in (BY_VALUE, AS_TEXT):
        start, stop = next_word(data, first, last, values.classes)
        after, end = next_word(data, stop, last, values.classes)
        if after < end or mode == AS_TEXT:
            while start < stop:
                _add_token(entries, row, slot + WORDS, hash_bytes(data, start, stop))
                start, stop = next_word(data, stop, last, values.classes)


@tight_kernel
def _read_cells(
    cells: Cells,
    rules: Rules,
    values: Values,
    non_negative: bool,
    entries: Entries,
    picked: I32,
    faults: I32,
) -> int:
    """Returns the number of entries."""
    numbers, at = entries.numbers, 0
    lowest = 0.0 if non_negative else -np.inf
    for row in range(len(faults)):
        entries.tokens.starts[row + 1] = entries.tokens.starts[row]
        for cell in range(np.uint64(cells.starts[row]), np.uint64(cells.starts[row + 1])):
            column = np.uint32(cells.columns[cell])
            mode, slot = rules.modes[column], np.int64(column) * PARTS
            number, text, kind = cells.numbers[cell], cells.texts[cell], NUMBER
            if mode != BY_VALUE or text != NO_TEXT or not math.isfinite(number):
                if text != NO_TEXT:
                    number, kind = values.numbers[text], values.kinds[text]
                elif np.isnan(number):
                    continue
                if mode == UNREAD:
                    pick = rules.picks[column]
                    if pick != NO_PICK and (kind != BLANK or picked[pick, row] == NO_CELL):
                        picked[pick, row] = cell
                    continue
                if mode in (UNWANTED_LIST, LONG_NAME):
                    blame(faults, row, NAME_TOO_LONG if mode == LONG_NAME else IS_A_LIST, cell)
                    continue
                if text == EMPTY_LIST and mode == AS_SET_MEMBER:
                    numbers.columns[at], numbers.values[at] = slot + EMPTY, 1.0
                    entries.used[slot + EMPTY] = 1
                    at += 1
                verbatim = AS_CATEGORY <= mode <= AS_MEMBER and text != NO_TEXT
                if kind == BLANK or (kind == NOT_AVAILABLE and not verbatim):
                    continue
                if verbatim or (kind == OTHER and mode == BY_VALUE):
                    _add_text(entries, row, slot, mode, values, text)
                    continue
                if mode == AS_NUMBER and kind in (MOMENT, OTHER):
                    blame(faults, row, NOT_A_NUMBER, cell)
                    continue
                if kind == MOMENT or mode == AS_TIME:
                    local_s = unix_seconds(number) if kind == NUMBER else np.nan
                    if kind == MOMENT:
                        local_s = number + values.zones[text]
                    if np.isnan(local_s):
                        blame(faults, row, NOT_A_TIME, cell)
                    else:
                        at = _add_moment(entries, row, at, slot, local_s, not non_negative)
                    continue
                if np.isinf(number):
                    blame(faults, row, INFINITE, cell)
            if number < lowest:
                blame(faults, row, NEGATIVE, cell)
            numbers.columns[np.uint64(at)], numbers.values[np.uint64(at)] = slot, number + 0.0
            entries.used[np.uint64(slot)] = 1
            at += 1
        numbers.starts[row + 1] = at
    return int(at + entries.tokens.starts[len(faults)])


def _room(rows: int, size: int, dtype: type) -> Sparse:
    return Sparse(np.zeros(rows + 1, np.int64), np.empty(size, np.int32), np.empty(size, dtype))


def read_features(
    cells: Cells,
    plan: Plan,
    values: Values,
    moments: int,
    non_negative: bool,
    faults: I32,
    limits: Limits,
) -> tuple[Entries, I32]:
    """Also returns, for each field with a role, its cell in each row or NO_CELL."""
    rows, size = len(faults), len(cells.columns)
    if plan.timed is not None:
        moments += int(np.count_nonzero(plan.timed[cells.columns]))
    if _CYCLE_NUMBERS * moments > limits.max_values:
        raise too_many_values(limits)
    # No cell gives more tokens than two, plus one for each byte of its text.
    most_tokens = min(2 * size + len(values.normal), limits.max_values)
    entries = Entries(
        _room(rows, size + _CYCLE_NUMBERS * moments, np.float64),
        _room(rows, most_tokens, np.uint64),
        np.zeros(len(plan.fields) * PARTS, np.uint8),
    )
    picked = np.empty((len(plan.picks), rows), np.int32)
    picked.fill(NO_CELL)
    count = _read_cells(cells, plan.rules, values, non_negative, entries, picked, faults)
    if count > limits.max_values:
        raise too_many_values(limits)
    return entries, picked
