"""Reads CSV and Arrow bodies, a slice of rows at a time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import pyarrow as pa

from rillet.errors import Malformed, TooLarge
from rillet.events.arrow_stream import read_arrow_stream
from rillet.events.body import Body
from rillet.events.bounds import too_large_event, too_many_fields
from rillet.events.cells import Grid
from rillet.events.delimited import read_rows, to_utf8
from rillet.events.formats import ARROW, TSV
from rillet.events.headers import HEAD_BYTES, find_header
from rillet.events.schema import Schema
from rillet.events.tables import table_grid
from rillet.limits import Limits

SLICE_VALUES = 1 << 20
"""A value takes about 60 bytes on its way to a batch."""
SLICE_ROWS = 1 << 16
"""Each can have an error."""
_BLOCK_BYTES_PER_COLUMN = 400
"""Each block has a cost for each column, so a wide table is read in larger ones."""


def table_grids(
    body: Body, kind: str, charset: str | None, schema: Schema, limits: Limits
) -> Iterator[Grid]:
    try:
        if kind == ARROW:
            tables = iter([read_arrow_stream(body.data, limits)])
        else:
            tables = _text_tables(body, "\t" if kind == TSV else None, charset, schema, limits)
        for table in tables:
            yield from _grids(table, schema, limits)
    except (pa.ArrowException, UnicodeError) as error:
        raise Malformed(f"the table cannot be read: {error}") from None


def _grids(table: pa.Table, schema: Schema, limits: Limits) -> Iterator[Grid]:
    """Lists and dictionaries can hold any number of values, so a slice shrinks until it fits."""
    start, step = 0, min(max(SLICE_VALUES // max(table.num_columns, 1), 1), SLICE_ROWS)
    bounds = replace(limits, max_values=2 * SLICE_VALUES)
    unwanted = schema.ignore.difference(*(role.fields for role in schema.roles))
    while start < max(table.num_rows, 1):
        rows = table if step >= table.num_rows else table.slice(start, step)
        try:
            grid = table_grid(rows, unwanted, bounds)
        except TooLarge as refusal:
            if refusal.detail == too_many_fields(limits).detail:
                raise
            if len(rows) <= 1:
                raise too_large_event(limits) from None
            step = len(rows) // 2
        else:
            yield grid
            start += step


def _text_tables(
    body: Body, delimiter: str | None, charset: str | None, schema: Schema, limits: Limits
) -> Iterator[pa.Table]:
    data, options = body.data, body.options
    pieces = (data[at : at + HEAD_BYTES] for at in range(0, len(data), HEAD_BYTES))
    blocks = to_utf8(pieces, charset)
    first = next(blocks, b"")
    header = find_header(first, options.delimiter or delimiter, options.columns)
    if len(header.names) > limits.max_fields:
        raise too_many_fields(limits)
    least = len(header.names) * _BLOCK_BYTES_PER_COLUMN
    rest = _at_least(chain([first[header.end :]], blocks), least)
    return read_rows(header, rest, options, schema, limits.max_event_bytes)


def _at_least(blocks: Iterator[bytes], size: int) -> Iterator[bytes]:
    for block in blocks:
        while len(block) < size and (more := next(blocks, b"")):
            block += more
        yield block
