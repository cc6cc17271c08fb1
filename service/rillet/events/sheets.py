"""Reads a spreadsheet."""

import logging
from collections.abc import Collection

import fastexcel
import pyarrow as pa

from rillet.errors import Malformed
from rillet.events.body import ReadOptions
from rillet.events.dialect import Dialect
from rillet.events.headers import HEAD_ROWS, check_names, header_row, starts_with_units
from rillet.events.rows import RowSorter

_SEARCHED_ROWS = 10 * HEAD_ROWS

# It warns of every empty column.
logging.getLogger("fastexcel").setLevel(logging.ERROR)


def _first_rows(book: fastexcel.ExcelReader, sheet: int) -> dict[int, tuple[str, ...]]:
    """As text, by position, without the empty ones."""
    top = book.load_sheet(
        sheet, header_row=None, skip_rows=0, n_rows=_SEARCHED_ROWS, dtypes="string", eager=True
    )
    rows = zip(*(column.fill_null("").to_pylist() for column in top.columns), strict=True)
    return dict([(at, row) for at, row in enumerate(rows) if any(map(str.strip, row))][:HEAD_ROWS])


def _first_table(book: fastexcel.ExcelReader) -> int:
    """Passes over sheets that hold only a title or notes."""
    for sheet in range(len(book.sheet_names)):
        if sum(sum(map(bool, row)) > 1 for row in _first_rows(book, sheet).values()) > 1:
            return sheet
    return 0


def read_sheet(data: bytes, options: ReadOptions, verbatim: Collection[str]) -> pa.Table:
    try:
        book = fastexcel.read_excel(data)
        sheet = _first_table(book) if len(book.sheet_names) > 1 else 0
        head = _first_rows(book, sheet)
        if not head:
            raise Malformed("the sheet is empty; it needs a header row that names its fields")
        rows = list(head.values())
        header = header_row(rows)
        below = book.load_sheet(
            sheet,
            header_row=None,
            skip_rows=list(head)[header] + 1,
            schema_sample_rows=None,
            eager=True,
        )
    except fastexcel.FastExcelError as error:
        raise Malformed(f"the spreadsheet cannot be read: {error}") from None
    names, sample = rows[header], rows[header + 1 :]
    check_names(names, sample)
    sorter = RowSorter(options.skip_errors, starts_with_units(sample))
    table = sorter.sort(pa.table(below.columns, names=list(names)), [], last=True)
    [table] = Dialect(options, verbatim, None).standardise([table])
    return table
