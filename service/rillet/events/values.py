"""The value rules: what a text means, judged by that text alone."""

import functools
from typing import NamedTuple

import numpy as np

from rillet.events.cells import EXACT_INTEGERS, SHARED_TEXTS
from rillet.events.scanning import MINUS, PLUS, POINT, ZERO, is_digit
from rillet.events.schema import normal_text
from rillet.events.texts import Texts
from rillet.events.timestamps import month_seconds, read_timestamp, unix_seconds
from rillet.events.words import ASCII_SIZE, character_classes
from rillet.kernels import F64, I64, U8, kernel

BLANK, NOT_AVAILABLE, NUMBER, BOOLEAN, TIMESTAMP, OTHER, _LONG_NUMBER = range(7)

_E = ord("e")
_IS_SPACE = np.array([code < ASCII_SIZE and chr(code).isspace() for code in range(256)])
EXACT_POWERS = np.array([float(10**power) for power in range(23)])
_MAX_EXPONENT = 100_000

_KEYWORDS = {
    "true": (BOOLEAN, 1.0),
    "false": (BOOLEAN, 0.0),
    **dict.fromkeys(("na", "n/a", "nan", "-nan", "+nan"), (NOT_AVAILABLE, np.nan)),
    **dict.fromkeys(
        ("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"), (NUMBER, np.inf)
    ),
}
_KEYWORD_STARTS, _KEYWORD_DATA = Texts.of(_KEYWORDS)
_KEYWORD_KINDS = np.array([kind for kind, _ in _KEYWORDS.values()])
_KEYWORD_NUMBERS = np.array([number for _, number in _KEYWORDS.values()])
_STARTS_KEYWORD = np.isin(np.arange(256), _KEYWORD_DATA[_KEYWORD_STARTS[:-1]])


class Values(NamedTuple):
    """The reading of each text in a pool. Its normal form is `normal[firsts[i]:lasts[i]]`."""

    kinds: U8
    numbers: F64
    """A number, 1 or 0 for a boolean, or a timestamp in Unix seconds."""
    zones: F64
    """Seconds by which a timestamp's local time is ahead of UTC."""
    firsts: I64
    lasts: I64
    normal: U8
    classes: U8
    """For `next_word`."""


@kernel
def trimmed(data: U8, first: int, last: int) -> tuple[int, int]:
    while first < last and _IS_SPACE[data[first]]:
        first += 1
    while first < last and _IS_SPACE[data[last - 1]]:
        last -= 1
    return first, last


@kernel
def _read_number(data: U8, at: int, stop: int) -> tuple[int, float]:
    """NUMBER if one exact operation gives the value, _LONG_NUMBER if not, or else OTHER."""
    sign = -1.0 if data[at] == MINUS else 1.0
    at += data[at] in (PLUS, MINUS)
    mantissa = digits = exponent = 0
    after_point = False
    while at < stop:
        if is_digit(data[at]):
            mantissa = min(mantissa * 10 + data[at] - ZERO, EXACT_INTEGERS)
            digits += 1
            exponent -= after_point
        elif data[at] == POINT and not after_point:
            after_point = True
        else:
            break
        at += 1
    if at + 1 < stop and data[at] == _E and is_digit(data[stop - 1]):
        direction = -1 if data[at + 1] == MINUS else 1
        at += 1 + (data[at + 1] in (PLUS, MINUS))
        written = 0
        while at < stop and is_digit(data[at]):
            written = min(written * 10 + data[at] - ZERO, _MAX_EXPONENT)
            at += 1
        exponent += direction * written
    if digits == 0 or at < stop:
        return OTHER, np.nan
    if mantissa == EXACT_INTEGERS or max(abs(exponent), digits) >= len(EXACT_POWERS):
        return _LONG_NUMBER, np.nan
    if exponent < 0:
        return NUMBER, sign * mantissa / EXACT_POWERS[-exponent]
    return NUMBER, sign * mantissa * EXACT_POWERS[exponent]


@kernel
def _read_keyword(data: U8, first: int, last: int) -> tuple[int, float]:
    if _STARTS_KEYWORD[data[first]]:
        for keyword in range(len(_KEYWORD_KINDS)):
            start = _KEYWORD_STARTS[keyword]
            if _KEYWORD_STARTS[keyword + 1] - start == last - first:
                at = first
                while at < last and data[at] == _KEYWORD_DATA[start + at - first]:
                    at += 1
                if at == last:
                    return _KEYWORD_KINDS[keyword], _KEYWORD_NUMBERS[keyword]
    return OTHER, np.nan


@kernel
def as_time(values: Values, text: int, kind: int, number: float) -> float:
    """Unix seconds, for a value in a field of times; NaN if it is none."""
    if kind == OTHER:
        return month_seconds(values.normal, values.firsts[text], values.lasts[text])
    return number if kind == TIMESTAMP else unix_seconds(number) if kind == NUMBER else np.nan


@kernel
def _read_all(values: Values) -> tuple[int, int]:
    """Returns the numbers of timestamps and of long numbers."""
    data = values.normal
    timestamps = long_numbers = 0
    for text in range(len(values.kinds)):
        first, last = trimmed(data, values.firsts[text], values.lasts[text])
        kind, number = BLANK, np.nan
        if first < last:
            kind, number = _read_number(data, first, last)
        if kind == OTHER and is_digit(data[first]):
            number, values.zones[text] = read_timestamp(data, first, last)
            kind = OTHER if np.isnan(number) else TIMESTAMP
        elif kind == OTHER:
            kind, number = _read_keyword(data, first, last)
        values.firsts[text], values.lasts[text] = first, last
        values.kinds[text], values.numbers[text] = kind, number
        timestamps += kind == TIMESTAMP
        long_numbers += kind == _LONG_NUMBER
    return timestamps, long_numbers


def read_values(pool: Texts) -> tuple[Values, int]:
    """Also returns how many of the texts are timestamps."""
    return _shared_values() if pool is SHARED_TEXTS else _read_pool(pool)


@functools.cache
def _shared_values() -> tuple[Values, int]:
    return _read_pool(SHARED_TEXTS)


def _read_pool(pool: Texts) -> tuple[Values, int]:
    normal = bytearray(pool.data.data).lower()
    firsts, lasts = pool.starts[:-1].copy(), pool.starts[1:].copy()
    ascii_only = normal.isascii()
    if not ascii_only:
        foreign = _foreign_texts(pool)
        respelled = Texts.of(map(normal_text, pool.take(foreign).strings()))
        firsts[foreign] = respelled.starts[:-1] + len(normal)
        lasts[foreign] = respelled.starts[1:] + len(normal)
        normal += respelled.data.data
    size = len(firsts)
    kinds, numbers = np.empty(size, np.uint8), np.empty(size)
    data = np.frombuffer(normal, np.uint8)
    classes = character_classes(ascii_only)
    values = Values(kinds, numbers, np.empty(size), firsts, lasts, data, classes)
    timestamps, long_numbers = _read_all(values)
    if long_numbers:
        long = np.flatnonzero(kinds == _LONG_NUMBER)
        ends = zip(firsts[long].tolist(), lasts[long].tolist(), strict=True)
        numbers[long] = [float(normal[first:last]) for first, last in ends]
        kinds[long] = NUMBER
    return values, timestamps


def _foreign_texts(pool: Texts) -> I64:
    """The texts that lower-casing bytes does not normalise."""
    filled = np.flatnonzero(pool.present())
    return filled[np.maximum.reduceat(pool.data, pool.starts[filled]) >= ASCII_SIZE]
