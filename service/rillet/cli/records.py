"""Reads some fields of each row of a file, for commands that need them on this side."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from rillet.client.files import rows_of
from rillet.client.values import as_text
from rillet.events.files import Chunk
from rillet.events.schema import normal_text


def _decoded(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError:
        return None


def _is_plain(value: Any) -> bool:
    return not isinstance(value, dict | list)


def read_fields(chunks: Iterable[Chunk], fields: Sequence[str]) -> Iterator[list[str]]:
    """As text, which is empty where one is missing. A bare JSON value is the first field."""
    for chunk in chunks:
        rows = rows_of(chunk)
        if isinstance(rows, list):
            records = map(_decoded, rows)
        else:
            wanted = [
                at for at, name in enumerate(rows.column_names) if normal_text(name) in fields
            ]
            records = rows.select(wanted).to_pylist()
        for record in records:
            given = record if isinstance(record, dict) else {fields[0]: record}
            named = {normal_text(key): value for key, value in given.items() if _is_plain(value)}
            yield [as_text(named.get(field)) or "" for field in fields]
