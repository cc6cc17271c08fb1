"""Turns cells into the numbers and tokens that learners read."""

import math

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
    note_fault,
)
from rillet.events.layout import EMPTY, FIRST_WAVE, HOUR, PARTS, WEEKDAY, WORDS, Entries
from rillet.events.plan import (
    AS_BARRED_SET,
    AS_CATEGORY,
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
from rillet.events.timestamps import DAY_S, HOUR_S, spells_date
from rillet.events.values import (
    BLANK,
    BOOLEAN,
    NOT_AVAILABLE,
    NUMBER,
    TIMESTAMP,
    Values,
    as_time,
    trimmed,
)
from rillet.events.words import next_word
from rillet.kernels import I32, LARGEST, U8, inner_kernel, kernel
from rillet.limits import Limits

NO_CELL = -1

_BAR = ord("|")
_WEEK_S = 7 * DAY_S
_CYCLES_S = np.array([DAY_S, _WEEK_S, 365.2425 * DAY_S])
_MONDAY_S = -3 * DAY_S
_CYCLE_STARTS_S = np.array([0, _MONDAY_S, 0])
_CYCLE_NUMBERS = 2 * len(_CYCLES_S)
_COUNT_STARTS, _COUNT_DIGITS = Texts.of(map(str, range(DAY_S // HOUR_S)))


@kernel
def _add_token(tokens: Sparse, at: int, slot: int, data: U8, first: int, last: int) -> int:
    """Returns where the next one goes. Counts on when full, so that the caller can tell."""
    if at < len(tokens.columns):
        tokens.columns[np.uint64(at)] = slot
        tokens.values[np.uint64(at)] = hash_bytes(data, first, last)
    return at + 1


@kernel
def _add_words(
    tokens: Sparse, at: int, slot: int, data: U8, first: int, last: int, classes: U8
) -> int:
    while first < last:
        start, first = next_word(data, first, last, classes)
        if start < first:
            at = _add_token(tokens, at, slot, data, start, first)
    return at


@kernel
def _add_barred(tokens: Sparse, at: int, slot: int, data: U8, first: int, last: int) -> int:
    for end in range(first, last + 1):
        if end == last or data[end] == _BAR:
            start, stop = trimmed(data, first, end)
            if start < stop:
                at = _add_token(tokens, at, slot, data, start, stop)
            first = end + 1
    return at


@kernel
def _add_calendar(tokens: Sparse, at: int, slot: int, local_s: float) -> int:
    second = math.floor(local_s)
    hour, weekday = second % DAY_S // HOUR_S, (second - _MONDAY_S) % _WEEK_S // DAY_S
    for part, count in (HOUR, hour), (WEEKDAY, weekday):
        first, last = _COUNT_STARTS[count], _COUNT_STARTS[count + 1]
        at = _add_token(tokens, at, slot + part, _COUNT_DIGITS, first, last)
    return at


@kernel
def _add_waves(numbers: Sparse, at: int, slot: int, local_s: float) -> int:
    for cycle in range(len(_CYCLES_S)):
        turns = (local_s - _CYCLE_STARTS_S[cycle]) / _CYCLES_S[cycle]
        angle = math.tau * (turns - math.floor(turns))
        for side, wave in enumerate((math.cos(angle), math.sin(angle))):
            numbers.columns[at], numbers.values[at] = slot + FIRST_WAVE + 2 * cycle + side, wave
            at += 1
    return at


@kernel
def without_zero_fraction(data: U8, first: int, last: int) -> int:
    """Where "1234.0" ends as a category, since tables write whole numbers either way."""
    end = last
    while end > first and data[end - 1] == ZERO:
        end -= 1
    whole = end - 1 > first and data[end - 1] == POINT and is_digit(data[end - 2])
    return end - 1 if whole else last


@inner_kernel(inline="llvm")
def _copy_numbers(
    cells: Cells, cell: int, stop: int, modes: U8, lowest: float, numbers: Sparse, at: int
) -> int:
    """Takes cells for as long as they are sound numbers, as most are. Returns how many."""
    for count in range(stop - cell):
        place, to = np.uint64(cell + count), np.uint64(at + count)
        column, number = np.uint32(cells.columns[place]), cells.numbers[place]
        is_read = (modes[column] == BY_VALUE) | (modes[column] == AS_NUMBER)
        if not (is_read & (cells.texts[place] == NO_TEXT) & (lowest <= number) & (number < np.inf)):
            return count
        numbers.columns[to], numbers.values[to] = column * PARTS, number + 0.0
    return stop - cell


@kernel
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
    numbers, tokens, used = entries
    data = values.normal
    at, token = numbers.starts[0], tokens.starts[0]
    lowest = 0.0 if non_negative else -LARGEST
    for row in range(len(faults)):
        unread, row_end = cells.starts[row], cells.starts[row + 1]
        while unread < row_end:
            copied = _copy_numbers(cells, unread, row_end, rules.modes, lowest, numbers, at)
            cell, at = unread + copied, at + copied
            if cell == row_end:
                break
            unread = cell + 1
            place = np.uint64(cell)
            column, number, text = cells.columns[place], cells.numbers[place], cells.texts[place]
            mode, slot, kind = rules.modes[np.uint32(column)], column * PARTS, NUMBER
            if text != NO_TEXT:
                number, kind = values.numbers[text], values.kinds[text]
            elif np.isnan(number):
                continue
            if mode in (BY_VALUE, AS_NUMBER) and kind in (NUMBER, BOOLEAN):
                if np.isinf(number) or number < lowest:
                    note_fault(faults, row, INFINITE if np.isinf(number) else NEGATIVE, cell)
                numbers.columns[np.uint64(at)], numbers.values[np.uint64(at)] = slot, number + 0.0
                at += 1
            elif mode == UNREAD:
                pick = rules.picks[column]
                if pick != NO_PICK and (kind != BLANK or picked[pick, row] == NO_CELL):
                    picked[pick, row] = cell
            elif mode in (UNWANTED_LIST, LONG_NAME):
                note_fault(faults, row, NAME_TOO_LONG if mode == LONG_NAME else IS_A_LIST, cell)
            elif text == EMPTY_LIST and mode == AS_SET_MEMBER:
                numbers.columns[at], numbers.values[at] = slot + EMPTY, 1.0
                at += 1
            elif kind == BLANK or (
                kind == NOT_AVAILABLE and mode in (BY_VALUE, AS_NUMBER, AS_TIME)
            ):
                continue
            elif mode == AS_NUMBER:
                note_fault(faults, row, NOT_A_NUMBER, cell)
            elif mode == AS_TIME or (mode == BY_VALUE and kind == TIMESTAMP):
                local_s = as_time(values, text, kind, number)
                if kind == TIMESTAMP:
                    local_s += values.zones[text]
                if np.isnan(local_s) or (kind == NUMBER and spells_date(number)):
                    note_fault(faults, row, NOT_A_TIME, cell)
                    continue
                token = _add_calendar(tokens, token, slot, local_s)
                if not non_negative:
                    at = _add_waves(numbers, at, slot, local_s)
            elif text == NO_TEXT:
                # Every finite number that stands for a category has been spelled.
                note_fault(faults, row, INFINITE, cell)
            elif mode == AS_BARRED_SET:
                first, last = values.firsts[text], values.lasts[text]
                token = _add_barred(tokens, token, slot, data, first, last)
            else:
                first, last = values.firsts[text], values.lasts[text]
                if kind == NUMBER and mode in (AS_CATEGORY, AS_TEXT):
                    last = without_zero_fraction(data, first, last)
                token = _add_token(tokens, token, slot, data, first, last)
                if mode == BY_VALUE:
                    after = next_word(data, first, last, values.classes)[1]
                    start, stop = next_word(data, after, last, values.classes)
                    mode = AS_TEXT if start < stop else mode
                if mode == AS_TEXT:
                    token = _add_words(
                        tokens, token, slot + WORDS, data, first, last, values.classes
                    )
        numbers.starts[row + 1], tokens.starts[row + 1] = at, token
    for columns in numbers.columns[:at], tokens.columns[:token]:
        for slot in columns:
            used[np.uint32(slot)] = 1
    return int(at + token)


@kernel
def _pick_shared(cells: Cells, rules: Rules, values: Values, picked: I32) -> None:
    for row in range(picked.shape[1]):
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            column, text = cells.columns[cell], cells.texts[cell]
            if rules.picks[column] == NO_PICK or rules.modes[column] == UNREAD:
                continue
            if np.isnan(cells.numbers[cell]) if text == NO_TEXT else values.kinds[text] == BLANK:
                continue
            picked[rules.picks[column], row] = cell


def _room(rows: int, size: int, dtype: type) -> Sparse:
    return Sparse(np.zeros(rows + 1, np.int64), np.empty(size, np.int32), np.empty(size, dtype))


def read_features(
    cells: Cells,
    plan: Plan,
    values: Values,
    timestamps: int,
    non_negative: bool,
    faults: I32,
    limits: Limits,
) -> tuple[Entries, I32]:
    """Also returns, for each field with a role, its cell in each row or NO_CELL."""
    rows, size = len(faults), len(cells.columns)
    if plan.timed is not None:
        timestamps += int(np.count_nonzero(plan.timed[cells.columns]))
    if _CYCLE_NUMBERS * timestamps > limits.max_values:
        raise too_many_values(limits)
    # A text gives a token, and at most one more for each byte. Only booleans share their texts.
    most_tokens = len(values.kinds) + len(values.normal) + 2 * timestamps
    if plan.spelled is not None:
        most_tokens += 2 * size
    entries = Entries(
        _room(rows, size + _CYCLE_NUMBERS * timestamps, np.float64),
        _room(rows, min(most_tokens, limits.max_values), np.uint64),
        np.zeros(len(plan.fields) * PARTS, np.uint8),
    )
    picked = np.empty((len(plan.picks), rows), np.int32)
    picked.fill(NO_CELL)
    count = _read_cells(cells, plan.rules, values, non_negative, entries, picked, faults)
    if count > limits.max_values:
        raise too_many_values(limits)
    if plan.shares:
        _pick_shared(cells, plan.rules, values, picked)
    return entries, picked
