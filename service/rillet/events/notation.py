"""The ways in which people write numbers and dates, and their standard spelling."""

import contextlib
import re
import unicodedata
from collections.abc import Callable, Collection
from datetime import date, datetime
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

_GROUPING = {".": ",", ",": "."}
_SPACING = " '\u2019"


def _number_pattern(mark: str) -> str:
    group = f"[{_GROUPING[mark]}{_SPACING}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d\d)*(?:{group}\d{{3}})+"
    return rf"^[-+]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?$"


_NUMBERS = {mark: _number_pattern(mark) for mark in _GROUPING}
_ANY_NUMBER = re.compile("|".join(_NUMBERS.values()), re.ASCII)
_NEGATIVES = (r"^\((.*)\)$", r"^(.*)-$", "^\u2212(.*)$")
"""As accountants, mainframes and typesetters write them."""
_ANY_NEGATIVE = re.compile("|".join(_NEGATIVES))

_AMOUNT = r"[-+]?\d[\d.,]*"
_WITH_UNIT = re.compile(rf"\s*(?:([$€£¥]) ?{_AMOUNT}|{_AMOUNT} ?([^\d\s.,)+-]{{1,5}}))\s*")
_FRACTION = re.compile(r"\d[.,]\d")
_MIN_MEASUREMENTS = 3

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTHS, 1)
    for length in (len("sep"), len("sept"), None)
}
_DATE_AND_TIME = r"^(?P<date>.*?)(?:,?[ t]+(?P<time>\d{1,2}:\d\d.*))?$"
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ t]\d\d:\d\d[^m]*)?")
_TIME = re.compile(
    r"(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?:([ap])m)? ?(z|utc|[-+]\d\d(?::?\d\d)?)?", re.ASCII
)
_YEAR_FIRST = re.compile(r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_VERSION = re.compile(r"(?!\d\d\.\d\d\.)\d+\.\d+\.\d\d")
_NAMED_MONTH = (
    re.compile(r"(?P<d>\d\d?)[-/. ]+(?P<m>[a-z]+)[-/., ]+(?P<y>\d{4}|\d\d)"),
    re.compile(r"(?P<m>[a-z]+)[-/. ]+(?P<d>\d\d?)[-/., ]+(?P<y>\d{4}|\d\d)"),
)
_FIRST_TWO_DIGIT_YEAR = 1969
"""As POSIX has it."""


def is_number(text: str) -> bool:
    plain = unicodedata.normalize("NFKC", text).strip()
    if negative := _ANY_NEGATIVE.match(plain):
        plain = "".join(negative.groups(""))
    return _ANY_NUMBER.match(plain) is not None


def shared_unit(sample: Collection[str]) -> str | None:
    """The unit beside every value, if these look like measurements and not like sizes or plans."""
    if len(set(sample)) < _MIN_MEASUREMENTS or not any(map(_FRACTION.search, sample)):
        return None
    units = {found and (found[1] or found[2]) for found in map(_WITH_UNIT.fullmatch, sample)}
    return units.pop() if len(units) == 1 else None


class Numbers:
    """A column of text, read as numbers with either decimal mark."""

    def __init__(self, texts: pa.Array) -> None:
        self.texts = texts
        self.cleaned = pc.utf8_trim_whitespace(texts)
        if not pc.all(pc.string_is_ascii(texts)).as_py():
            self.cleaned = pc.utf8_normalize(self.cleaned, "NFKC")
        for pattern in _NEGATIVES:
            self.cleaned = pc.replace_substring_regex(self.cleaned, pattern, r"-\1")
        self.fits = {m: pc.match_substring_regex(self.cleaned, p) for m, p in _NUMBERS.items()}

    def containing(self, mark: str) -> pa.Array:
        return pc.match_substring(self.cleaned, mark)

    def standard(self, mark: str) -> pa.Array:
        ungrouped = pc.replace_substring_regex(self.cleaned, f"[{_GROUPING[mark]}{_SPACING}]", "")
        return pc.if_else(self.fits[mark], pc.replace_substring(ungrouped, mark, "."), self.texts)


def as_floats(texts: pa.Array, mark: str) -> pa.Array | None:
    """The quick way, for a column in which every value is a number without grouping."""
    if _GROUPING[mark].encode() in texts.buffers()[-1].to_pybytes():
        return None
    with contextlib.suppress(pa.ArrowInvalid):
        return (texts if mark == "." else pc.replace_substring(texts, mark, ".")).cast(pa.float64())
    return None


class Day(NamedTuple):
    """A date in ISO form under each order of day and month, or None where it is impossible."""

    day_first: str | None = None
    month_first: str | None = None


def _iso_date(year: str, month: str, day: str) -> str | None:
    try:
        full = int(year)
        if len(year) == len("99"):
            full = _FIRST_TWO_DIGIT_YEAR + (full - _FIRST_TWO_DIGIT_YEAR) % 100
        return date(full, int(_MONTH_NUMBERS.get(month, month)), int(day)).isoformat()
    except ValueError:
        return None


def _read_day(text: str) -> Day:
    if (found := _YEAR_LAST.fullmatch(text)) and not _VERSION.fullmatch(text):
        first, separator, second, year = found.groups()
        day = Day(_iso_date(year, second, first), _iso_date(year, first, second))
        # Nobody puts the month first between points.
        return Day(day.day_first, day.day_first) if separator == "." and day.day_first else day
    for pattern in _YEAR_FIRST, *_NAMED_MONTH:
        if found := pattern.fullmatch(text):
            iso = _iso_date(*found.group("y", "m", "d"))
            return Day(iso, iso)
    return Day()


def _iso_time(text: str) -> str | None:
    if not (found := _TIME.fullmatch(text)):
        return None if text else ""
    hour, rest, half, zone = found.groups("")
    return f"T{int(hour) % 12 + 12 * (half == 'p') if half else int(hour):02}{rest}{zone}"


def is_iso_date(text: str) -> bool:
    return _ISO.fullmatch(text.strip().lower()) is not None


def is_date(text: str) -> bool:
    found = re.match(_DATE_AND_TIME, text.strip().lower())
    return found is not None and any(_read_day(found["date"]))


def stated_date(text: str, date_format: str) -> str | None:
    try:
        return datetime.strptime(text.strip(), date_format).isoformat()
    except ValueError:
        return None


def map_distinct(texts: pa.Array, convert: Callable[[str], str | None]) -> pa.Array:
    coded = texts.dictionary_encode()
    return pa.array(map(convert, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


class Dates:
    """A column of text, read as dates in either order. Python sees each distinct day only once."""

    def __init__(self, texts: pa.Array) -> None:
        self.texts = texts
        lower = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
        dates, self.times = pc.extract_regex(lower, _DATE_AND_TIME).flatten()
        coded = dates.dictionary_encode()
        days = [_read_day(text) for text in coded.dictionary.to_pylist()]
        self.days = {
            order: pa.array([getattr(day, order) for day in days], pa.string()).take(coded.indices)
            for order in Day._fields
        }

    def standard(self, order: str) -> pa.Array:
        times = map_distinct(self.times, _iso_time)
        return pc.coalesce(pc.binary_join_element_wise(self.days[order], times, ""), self.texts)
