"""Parses JSON and JSON Lines bodies, and packs their events for `flatten`."""

import codecs
import functools
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from rillet.errors import Malformed
from rillet.events.bounds import check_rows, too_deep, too_many_values
from rillet.events.cells import Problem
from rillet.events.scanning import MAX_INTEGER_BYTES
from rillet.limits import Limits

_parse = msgspec.json.Decoder().decode
_pack = msgspec.msgpack.Encoder().encode
_REFUSED = (msgspec.MsgspecError, ValueError, OverflowError, RecursionError)

_LARGE_BODY_BYTES = 32_768
"""From here on, compiling a parser for the first event's keys pays for itself."""
_SLICE_BYTES, _SLICE_LINES = 512 * 1024, 1000
_BETWEEN_OBJECTS = re.compile(rb"\}[ \t\r\n]*+,[ \t\r\n]*+\{")
_MAX_COMPILED_EVENT_BYTES = 65_536
_VALUES_PER_CONTAINER = 8
"""A parsed list or object takes the memory of this many values, however little it holds."""
_INTEGER_RANGE = range(-(2**63), 2**64)


class Document(NamedTuple):
    packed: bytes
    """A run of MessagePack lists, which hold the events."""
    size: int
    single: bool = False
    problems: dict[int, Problem] | None = None
    """Lines that could not be parsed, by row from 0."""


def read_json(data: bytes, limits: Limits) -> Document:
    try:
        if len(data) < _LARGE_BODY_BYTES:
            return _document(_parse(data), limits)
        _check_containers(data, limits)
        return _joined(_parse_slices(data), limits)
    except _REFUSED:
        pass
    try:
        return _document(_parse_leniently(data), limits)
    except _REFUSED as error:
        raise Malformed(
            f"the body is not valid JSON: {_cause(error, limits)}."
            " For JSON Lines, CSV or Arrow, set the Content-Type header"
        ) from None


def read_json_lines(data: bytes, skip_errors: bool, limits: Limits) -> Document:
    _check_containers(data, limits)
    lines = _split_lines(data.removeprefix(codecs.BOM_UTF8), limits)
    try:
        return _joined(_parse_lines(lines, len(data) >= _LARGE_BODY_BYTES), limits)
    except _REFUSED:
        pass
    events = []
    problems = {}
    for row, line in enumerate(lines):
        try:
            event = _parse_leniently(line)
            _pack(event)
        except _REFUSED as error:
            detail = f"the line is not valid JSON: {_cause(error, limits)}"
            if not skip_errors:
                raise Malformed(detail, row=row + 1) from None
            event, problems[row] = None, Problem(detail)
        events.append(event)
    return Document(_pack(events), len(events), problems=problems)


def _split_lines(data: bytes, limits: Limits) -> list[bytes]:
    """Stops splitting at the limit, as millions of tiny lines would take gigabytes."""
    lines: list[bytes] = []
    while data:
        *parts, data = (data if b"\n" in data else data + b"\n").split(b"\n", limits.max_rows)
        lines += filter(bytes.strip, parts)
        check_rows(len(lines), limits)
    return lines


def _document(parsed: Any, limits: Limits) -> Document:
    if type(parsed) is dict:
        return Document(_pack([parsed]), 1, True)
    if type(parsed) is not list:
        raise Malformed("the body must be a JSON object, or an array of objects")
    check_rows(len(parsed), limits)
    return Document(_pack(parsed), len(parsed))


def _check_containers(data: bytes, limits: Limits) -> None:
    most = limits.max_values // _VALUES_PER_CONTAINER
    if len(data) > max(most, _LARGE_BODY_BYTES):
        slices = range(0, len(data), _SLICE_BYTES)
        if sum(data.count(mark, at, at + _SLICE_BYTES) for at in slices for mark in b"{[") > most:
            raise too_many_values(limits)


def _joined(parts: Iterable[Any], limits: Limits) -> Document:
    packed, rows, single = [], 0, False
    for part in parts:
        document = _document(part, limits)
        packed.append(document.packed)
        rows, single = rows + document.size, document.single
        check_rows(rows, limits)
    return Document(b"".join(packed), rows, single)


def _parse_slices(data: bytes) -> Iterator[Any]:
    """Parses an array a few events at a time, since each call keeps the GIL until it ends.

    A cut inside an event leaves invalid JSON before it, and a later one is tried.
    """
    start, opening, length = 0, b"", _SLICE_BYTES
    while cut := _BETWEEN_OBJECTS.search(data, start + length):
        try:
            events = _parse_events(b"%b%b}]" % (opening, data[start : cut.start()]))
        except _REFUSED:
            length = 2 * (cut.end() - start)
        else:
            yield events
            start, opening, length = cut.end(), b"[{", _SLICE_BYTES
    yield _parse_events(opening + data[start:])


def _parse_events(data: bytes) -> Any:
    """Structs parse faster than dicts, and the events of one body mostly share their keys."""
    try:
        first = data[data.index(b"{") : data.index(b"}") + 1]
        return _parsers(_keys(first)).many.decode(data)
    except _REFUSED:
        return _parse(data)


def _parse_lines(lines: list[bytes], large: bool) -> Iterator[list[Any]]:
    for start in range(0, len(lines), _SLICE_LINES):
        some, events = lines[start : start + _SLICE_LINES], None
        if large:
            with suppress(*_REFUSED):
                events = list(map(_parsers(_keys(some[0])).one.decode, some))
        yield events or list(map(_parse, some))


def _keys(event: bytes) -> tuple[str, ...]:
    if len(event) > _MAX_COMPILED_EVENT_BYTES:
        raise ValueError("too many keys to compile")
    return tuple(msgspec.json.decode(event, type=dict))


class _Parsers(NamedTuple):
    one: msgspec.json.Decoder[Any]
    many: msgspec.json.Decoder[Any]


@functools.lru_cache(maxsize=64)
def _parsers(keys: tuple[str, ...]) -> _Parsers:
    """For events that have no other keys than these."""
    renamed = {f"field{index}": key for index, key in enumerate(keys)}
    fields = [(attribute, Any, None) for attribute in renamed]
    event: Any = msgspec.defstruct(
        "Event", fields, rename=renamed, forbid_unknown_fields=True, gc=False
    )
    return _Parsers(msgspec.json.Decoder(event), msgspec.json.Decoder(list[event]))


def _parse_leniently(data: bytes) -> Any:
    """Lets NaN, 1e999 and huge integers through to the value rules, which can name their field."""
    return json.loads(data, parse_int=_integer_or_digits)


def _integer_or_digits(digits: str) -> int | bytes:
    fits = len(digits) <= MAX_INTEGER_BYTES and int(digits) in _INTEGER_RANGE
    return int(digits) if fits else digits.encode()


def _cause(error: Exception, limits: Limits) -> str:
    if isinstance(error, RecursionError):
        return too_deep(limits)
    if isinstance(error, UnicodeError):
        return "its text is not valid Unicode in UTF-8"
    return str(error)
