"""Cuts whatever holds a caller's events into the bodies of requests."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

from rillet.client import ROWS_PER_REQUEST
from rillet.client.values import to_json
from rillet.errors import Invalid
from rillet.events.formats import ARROW, JSON
from rillet.limits import Limits

LIMITS = Limits()


class Table(Protocol):
    """A pandas, Polars or Arrow table, or a reader of Arrow batches."""

    def __arrow_c_stream__(self, *args: Any, **keys: Any) -> Any: ...


Event = Mapping[str, Any]
Events = Table | Iterable[Event] | Iterable[Table]


class Part(NamedTuple):
    rows: Any
    """A list of events or an Arrow table."""
    content_type: str
    encode: Callable[[Any], bytes]

    def cut(self, pieces: int) -> list["Part"]:
        step = math.ceil(len(self.rows) / pieces)
        starts = range(0, len(self.rows), step)
        return [self._replace(rows=self.rows[start : start + step]) for start in starts]


def is_one_event(events: object) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(events, Mapping) or bool(pandas and isinstance(events, pandas.Series))


def parts_of(events: Any) -> Iterator[Part]:
    """At least one. What is already in memory stays whole, if the default limits allow."""
    parts = (piece for part in _parts(events) for piece in _within_limits(part))
    return chain([next(parts, Part([], JSON, to_json))], parts)


def _is_table(source: object) -> bool:
    return hasattr(source, "__arrow_c_stream__") and not is_one_event(source)


def _parts(events: Any) -> Iterator[Part]:
    if _is_table(events):
        from rillet.client.tables import read_tables, to_stream

        for rows in read_tables(events):
            yield Part(rows, JSON, to_json) if type(rows) is list else Part(rows, ARROW, to_stream)
        return
    if isinstance(events, str | bytes) or not isinstance(events, Iterable):
        raise Invalid(f"events are a dict, dicts or a table; received a {type(events).__name__}")
    rest = iter(events)
    for first in rest:
        if _is_table(first):
            yield from _parts(first)
        else:
            count = len(events) if isinstance(events, list | tuple) else ROWS_PER_REQUEST
            yield Part([first, *islice(rest, count - 1)], JSON, to_json)


def _within_limits(part: Part) -> list[Part]:
    rows = part.rows
    if not len(rows):
        return []
    size = rows.nbytes if part.content_type == ARROW else 0
    pieces = math.ceil(max(len(rows) / LIMITS.max_rows, size / LIMITS.max_body_bytes))
    return part.cut(pieces) if pieces > 1 else [part]
