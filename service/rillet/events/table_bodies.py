"""Reads CSV and Arrow bodies."""

import pyarrow as pa

from rillet.errors import Malformed
from rillet.events.arrow_stream import read_arrow_stream
from rillet.events.body import Body
from rillet.events.bounds import check_rows, too_many_fields, too_many_values
from rillet.events.cells import Grid
from rillet.events.delimited import Splitter, to_utf8
from rillet.events.dialect import Dialect, verbatim_fields
from rillet.events.formats import ARROW, TSV
from rillet.events.headers import find_header
from rillet.events.schema import Schema
from rillet.events.tables import table_grid
from rillet.limits import Limits


def read_table(body: Body, kind: str, charset: str | None, schema: Schema, limits: Limits) -> Grid:
    try:
        if kind == ARROW:
            table = read_arrow_stream(body.data, limits)
        else:
            table = _read_text(body, "\t" if kind == TSV else None, charset, schema, limits)
        return table_grid(table, schema.ignore, limits)
    except (pa.ArrowException, UnicodeError) as error:
        raise Malformed(f"the table cannot be read: {error}") from None


def _read_text(
    body: Body, delimiter: str | None, charset: str | None, schema: Schema, limits: Limits
) -> pa.Table:
    options, verbatim = body.options, verbatim_fields(schema)
    data = b"".join(to_utf8(iter([body.data]), charset))
    header = find_header(data, options.delimiter or delimiter)
    if len(header.names) > limits.max_fields:
        raise too_many_fields(limits)
    if len(data) > limits.max_values + header.end:
        separators = (data.count(each.encode(), header.end) for each in (header.delimiter, "\n"))
        if sum(separators) > limits.max_values:
            raise too_many_values(limits)
    table = Splitter(header, options, verbatim).split(memoryview(data)[header.end :], last=True)
    check_rows(table.num_rows, limits)
    [table] = Dialect(options, verbatim, header.delimiter).standardise([table])
    return table
