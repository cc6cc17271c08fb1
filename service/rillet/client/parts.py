"""Cuts whatever holds a caller's events into the bodies of requests."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

from rillet.client import ROWS_PER_REQUEST
from rillet.client.values import to_json
from rillet.errors import Invalid
from rillet.events.formats import ARROW, JSON
from rillet.limits import MIB, Limits

LIMITS = Limits()
_PART_BYTES = 4 * MIB
"""For an input that cannot be one request. The service takes larger bodies more slowly."""


class Table(Protocol):
    """A pandas, Polars or Arrow table, or a reader of Arrow batches."""

    def __arrow_c_stream__(self, *args: Any, **keys: Any) -> Any: ...


Event = Mapping[str, Any]
Events = Table | Iterable[Event] | Iterable[Table]


class Part(NamedTuple):
    rows: Any
    """A list of events or an Arrow table."""
    data: bytes
    content_type: str


def _encoded(rows: Any) -> Part:
    if isinstance(rows, list):
        return Part(rows, to_json(rows), JSON)
    from rillet.events.arrow_stream import write_arrow_stream

    return Part(rows, write_arrow_stream(rows), ARROW)


def cut(rows: Any, size: int, part_size: int) -> Iterator[Part]:
    """Rows of about `size` bytes in parts of about `part_size`, each encoded when it is needed."""
    step = min(math.ceil(len(rows) / (size // part_size + 1)), LIMITS.max_rows)
    return (_encoded(rows[start : start + step]) for start in range(0, len(rows), step))


def _fits(rows: Any, size: int) -> bool:
    return len(rows) <= LIMITS.max_rows and size <= LIMITS.max_body_bytes


def is_one_event(events: object) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(events, Mapping) or bool(pandas and isinstance(events, pandas.Series))


def parts_of(events: Any) -> Iterator[Part]:
    """At least one. What is already in memory stays whole, if the default limits allow."""
    parts = _parts(events)
    return chain([next(parts, None) or _encoded([])], parts)


def _is_table(source: object) -> bool:
    return hasattr(source, "__arrow_c_stream__") and not is_one_event(source)


def _parts(events: Any) -> Iterator[Part]:
    if _is_table(events):
        from rillet.client.tables import read_tables

        for rows in filter(len, read_tables(events)):
            yield from _list_parts(rows) if isinstance(rows, list) else _table_parts(rows)
        return
    if isinstance(events, str | bytes) or not isinstance(events, Iterable):
        raise Invalid(f"events are a dict, dicts or a table; received a {type(events).__name__}")
    rest = iter(events)
    for first in rest:
        if _is_table(first):
            yield from _parts(first)
        else:
            count = len(events) if isinstance(events, list | tuple) else ROWS_PER_REQUEST
            yield from _list_parts([first, *islice(rest, count - 1)])


def _table_parts(table: Any) -> Iterator[Part]:
    size = table.nbytes
    return iter([_encoded(table)]) if _fits(table, size) else cut(table, size, _PART_BYTES)


def _list_parts(events: list[Event]) -> Iterator[Part]:
    """Only encoding tells whether a list fits, so that is done in parts which serve either way."""
    parts = cut(events, len(events) * len(to_json(events[0])), _PART_BYTES)
    held, size = [], 0
    for part in parts:
        held.append(part)
        size += len(part.data)
        if not _fits(events, size):
            yield from chain(held, parts)
            return
    members = (memoryview(part.data)[len("[") : -len("]")] for part in held)
    yield held[0] if len(held) == 1 else Part(events, b"[%b]" % b",".join(members), JSON)
