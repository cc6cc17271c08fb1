"""Parses JSON and JSON Lines bodies, and packs their events for `flatten`."""

import codecs
import functools
import json
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec

from rillet.errors import Invalid, Malformed
from rillet.events.bounds import too_deep
from rillet.events.cells import Problem
from rillet.events.scanning import MAX_INTEGER_BYTES
from rillet.limits import Limits

Parsed = TypeVar("Parsed")
_parse = msgspec.json.Decoder().decode
_pack = msgspec.msgpack.Encoder().encode
_REFUSED = (msgspec.MsgspecError, ValueError, OverflowError, RecursionError)

_LARGE_BODY_BYTES = 32_768
"""From here on, compiling a parser for the first event's keys pays for itself."""
_MAX_COMPILED_EVENT_BYTES = 65_536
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
        return _document((_parse if len(data) < _LARGE_BODY_BYTES else _parse_events)(data))
    except _REFUSED:
        pass
    try:
        return _document(_parse_leniently(data))
    except _REFUSED as error:
        raise Malformed(
            f"the body is not valid JSON: {_cause(error, limits)}."
            " For JSON Lines, CSV or Arrow, set the Content-Type header"
        ) from None


def read_json_lines(data: bytes, skip_errors: bool, limits: Limits) -> Document:
    lines = [*filter(bytes.strip, data.removeprefix(codecs.BOM_UTF8).split(b"\n"))]
    try:
        return _document(_parse_lines(lines, len(data) >= _LARGE_BODY_BYTES))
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


def _document(parsed: Any) -> Document:
    if type(parsed) is dict:
        return Document(_pack([parsed]), 1, True)
    if type(parsed) is not list:
        raise Malformed("the body must be a JSON object, or an array of objects")
    return Document(_pack(parsed), len(parsed))


def _parse_events(data: bytes) -> Any:
    """Structs parse faster than dicts, and the events of one body mostly share their keys."""
    try:
        first = data[data.index(b"{") : data.index(b"}") + 1]
        return _parsers(_keys(first)).many.decode(data)
    except _REFUSED:
        return _parse(data)


def _parse_lines(lines: list[bytes], large: bool) -> list[Any]:
    if large and lines:
        with suppress(*_REFUSED):
            return list(map(_parsers(_keys(lines[0])).one.decode, lines))
    return list(map(_parse, lines))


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


def read_as(kind: type[Parsed], data: bytes) -> Parsed:
    """A JSON body that has a fixed outline."""
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.ValidationError as error:
        raise Invalid(f"the body does not fit this route: {error!s:.300}") from None
    except _REFUSED as error:
        raise Malformed(f"the body is not valid JSON: {_cause(error, Limits())}") from None
