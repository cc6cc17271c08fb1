"""Reads the first sheet of a spreadsheet."""

from collections.abc import Collection

import fastexcel
import pyarrow as pa

from rillet.errors import Malformed
from rillet.events.body import ReadOptions
from rillet.events.dialect import Dialect
from rillet.events.headers import HEAD_ROWS, header_row, starts_with_units
from rillet.events.rows import RowSorter

_SEARCHED_ROWS = 10 * HEAD_ROWS


def read_sheet(data: bytes, options: ReadOptions, verbatim: Collection[str]) -> pa.Table:
    try:
        book = fastexcel.read_excel(data)
        top = book.load_sheet(
            0, header_row=None, skip_rows=0, n_rows=_SEARCHED_ROWS, dtypes="string", eager=True
        )
        cells = zip(*(column.fill_null("").to_pylist() for column in top.columns), strict=True)
        head = [(at, row) for at, row in enumerate(cells) if any(map(str.strip, row))][:HEAD_ROWS]
        if not head:
            raise Malformed("the first sheet is empty; it needs a header row that names its fields")
        rows = [row for _, row in head]
        header = header_row(rows)
        at, names = head[header]
        below = book.load_sheet(
            0, header_row=None, skip_rows=at + 1, schema_sample_rows=None, eager=True
        )
    except fastexcel.FastExcelError as error:
        raise Malformed(f"the spreadsheet cannot be read: {error}") from None
    sorter = RowSorter(options.skip_errors, starts_with_units(rows[header + 1 :]))
    table = sorter.sort(pa.table(below.columns, names=list(names)), [], last=True)
    [table] = Dialect(options, verbatim, None).standardise([table])
    return table
