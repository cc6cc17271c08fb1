"""Reads ISO date-times and Unix times."""

import numpy as np

from rillet.events.scanning import MINUS, PLUS, POINT, SPACE, ZERO, is_digit
from rillet.kernels import U8, as_int, kernel

MINUTE_S, HOUR_S, DAY_S = 60, 3_600, 86_400

_COLON, _COMMA, _T, _Z = b":,tz"
_UTC = np.frombuffer(b"utc", np.uint8)
_MONTH_BYTES, _DATE_BYTES = len("2024-01"), len("2024-01-31")
_FIRST_SERIAL, _LAST_SERIAL = 32_874, 54_789
"""The years 1990 and 2050, in days as spreadsheets count them."""
_FIRST_DIGITS, LAST_SPELLED_DATE = 19_500_000, 21_000_000
_MONTH_DAYS = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_MONTH = np.cumsum(_MONTH_DAYS) - _MONTH_DAYS
_DAYS_BEFORE_1970 = 719_162
_NANOSECONDS = 10**9
_MAX_UNIX_S = 1e11
"""The year 5138. In milliseconds it is 1973, so larger times are taken to be in a finer unit."""
_FINER_UNITS = 3


@kernel
def unix_seconds(number: float) -> float:
    """From seconds, milliseconds, microseconds or nanoseconds; NaN if too large for any."""
    per_second = 1.0
    for _ in range(_FINER_UNITS + 1):
        if abs(number) < _MAX_UNIX_S * per_second:
            return number / per_second
        per_second *= 1000
    return np.nan


@kernel
def _pair(data: U8, at: int, stop: int) -> int:
    """Two digits, or -1."""
    if at + 2 > stop or not (is_digit(data[at]) and is_digit(data[at + 1])):
        return -1
    return int((data[at] - ZERO) * 10 + data[at + 1] - ZERO)


@kernel
def spells_date(number: float) -> bool:
    """Whether it is more likely a spreadsheet's 45322, or 20240131, than a Unix time in 1970."""
    if _FIRST_SERIAL <= number < _LAST_SERIAL:
        return True
    month, day = number // 100 % 100, number % 100
    is_day = 1 <= month <= len(_MONTH_DAYS) and 1 <= day <= _MONTH_DAYS[0] and day == int(day)
    return bool(is_day and _FIRST_DIGITS <= number < LAST_SPELLED_DATE)


@kernel
def month_seconds(data: U8, at: int, stop: int) -> float:
    """The start of a month such as 2024-01; NaN for any other text."""
    return _day_seconds(data, at, stop, as_int(1)) if stop - at == _MONTH_BYTES else np.nan


@kernel
def _date_seconds(data: U8, at: int, stop: int) -> float:
    if stop - at < _DATE_BYTES or data[at + _MONTH_BYTES] != MINUS:
        return np.nan
    return _day_seconds(data, at, stop, _pair(data, at + _MONTH_BYTES + 1, stop))


@kernel
def _day_seconds(data: U8, at: int, stop: int, day: int) -> float:
    if data[at + 4] != MINUS:
        return np.nan
    century, year = _pair(data, at, stop), _pair(data, at + 2, stop)
    month = _pair(data, at + 5, stop)
    if century < 0 or year < 0 or not 1 <= month <= len(_MONTH_DAYS):
        return np.nan
    year += 100 * century
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not 1 <= day <= _MONTH_DAYS[month - 1] + (leap and month == 2):
        return np.nan
    past = year - 1
    days = 365 * past + past // 4 - past // 100 + past // 400 - _DAYS_BEFORE_1970
    return float(DAY_S * (days + _DAYS_BEFORE_MONTH[month - 1] + (leap and month > 2) + day - 1))


@kernel
def _zone_seconds(data: U8, at: int, stop: int) -> float:
    """The offset that `data[at:stop]` spells: nothing, Z, UTC, +01, +0100 or +01:00."""
    at += at < stop and data[at] == SPACE
    length = stop - at
    if length == 0 or (length == 1 and data[at] == _Z):
        return 0.0
    if length == len(_UTC) and (data[at], data[at + 1], data[at + 2]) == (
        _UTC[0],
        _UTC[1],
        _UTC[2],
    ):
        return 0.0
    hours, minutes = _pair(data, at + 1, stop), -1
    if length == len("+01"):
        minutes = 0
    elif length == len("+0100") or (length == len("+01:00") and data[at + 3] == _COLON):
        minutes = _pair(data, stop - 2, stop)
    if data[at] not in (PLUS, MINUS) or not (0 <= hours < 24 and 0 <= minutes < 60):
        return np.nan
    return float((hours * HOUR_S + minutes * MINUTE_S) * (1 if data[at] == PLUS else -1))


@kernel
def names_zone(data: U8, at: int, stop: int) -> bool:
    """Whether the lower-case text of a valid timestamp ends in a zone or an offset."""
    has_zone = False
    for place in range(at + _DATE_BYTES, stop):
        has_zone |= data[place] in (PLUS, MINUS, _Z) or data[place] == _UTC[0]
    return has_zone


@kernel
def read_timestamp(data: U8, at: int, stop: int) -> tuple[float, float]:
    """From lower-case text: Unix seconds (NaN if it is no date), and the zone's offset."""
    seconds = _date_seconds(data, at, stop)
    at += _DATE_BYTES
    if np.isnan(seconds) or at == stop:
        return seconds, 0.0
    hour, minute, second = _pair(data, at + 1, stop), _pair(data, at + 4, stop), 0
    if minute < 0 or data[at] not in (_T, SPACE) or data[at + 3] != _COLON:
        return np.nan, 0.0
    at += len("T23:59")
    nanoseconds, place = 0, _NANOSECONDS
    if at < stop and data[at] == _COLON:
        second = _pair(data, at + 1, stop)
        at = min(at + len(":59"), stop)
        if at + 1 < stop and data[at] in (POINT, _COMMA) and is_digit(data[at + 1]):
            at += 1
            while at < stop and is_digit(data[at]):
                place //= 10
                nanoseconds += place * (data[at] - ZERO)
                at += 1
    if not (0 <= hour < 24 and minute < 60 and 0 <= second <= 60):
        return np.nan, 0.0
    zone = _zone_seconds(data, at, stop)
    seconds += hour * HOUR_S + minute * MINUTE_S + second - zone
    return seconds + nanoseconds / _NANOSECONDS, zone
