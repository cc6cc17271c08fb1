"""Reads a spreadsheet."""

import logging
from typing import Any

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from rillet.errors import Malformed
from rillet.events.body import ReadOptions
from rillet.events.dialect import Dialect
from rillet.events.headers import HEAD_ROWS, name_columns, starts_with_units
from rillet.events.rows import RowSorter
from rillet.events.schema import Schema

_SEARCHED_ROWS = 10 * HEAD_ROWS
_SPELLED_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d{0,8}[1-9])?$"
"""How the reader gives a number in a column of text: cut to nine decimals."""

# It warns of every empty column.
logging.getLogger("fastexcel").setLevel(logging.ERROR)


def _columns(book: fastexcel.ExcelReader, sheet: int, skip_rows: int, **options: Any) -> list[Any]:
    cells = book.load_sheet(sheet, header_row=None, skip_rows=skip_rows, eager=True, **options)
    return list(cells.columns)


def _first_rows(book: fastexcel.ExcelReader, sheet: int) -> dict[int, tuple[str, ...]]:
    """As text, by position, without the empty ones."""
    top = _columns(book, sheet, 0, n_rows=_SEARCHED_ROWS, dtypes="string")
    rows = zip(*(column.fill_null("").to_pylist() for column in top), strict=True)
    return dict([(at, row) for at, row in enumerate(rows) if any(map(str.strip, row))][:HEAD_ROWS])


def _first_table(book: fastexcel.ExcelReader) -> int:
    """Passes over sheets that are hidden, or hold only a title or notes."""
    sheets = range(len(book.sheet_names))
    if len(sheets) == 1:
        return 0
    visible = [
        sheet
        for sheet in sheets
        if book.load_sheet(sheet, n_rows=0, dtypes="string").visible == "visible"
    ]
    for sheet in visible:
        if sum(sum(map(bool, row)) > 1 for row in _first_rows(book, sheet).values()) > 1:
            return sheet
    return next(iter(visible), 0)


def _cells(book: fastexcel.ExcelReader, sheet: int, skip_rows: int) -> list[pa.Array]:
    """A cell that shows an error, such as #NAME?, is missing."""
    try:
        columns, is_typed = _columns(book, sheet, skip_rows, schema_sample_rows=None), True
    except fastexcel.CalamineCellError:
        columns, is_typed = _columns(book, sheet, skip_rows, dtypes="string"), False
    spelled = {
        at: pc.match_substring_regex(column, _SPELLED_NUMBER)
        for at, column in enumerate(columns)
        if pa.types.is_string(column.type)
    }
    if any(pc.any(mask).as_py() for mask in spelled.values()):
        numbers = _columns(book, sheet, skip_rows, dtypes="float")
        for at, mask in spelled.items():
            texts = columns[at]
            if not is_typed and pc.all(mask).as_py():
                columns[at] = numbers[at]
                continue
            cut = pc.not_equal(pc.if_else(mask, texts, None).cast(pa.float64()), numbers[at])
            columns[at] = pc.if_else(cut.fill_null(False), numbers[at].cast(pa.string()), texts)
    return columns


def read_sheet(data: bytes, options: ReadOptions, schema: Schema) -> pa.Table:
    try:
        book = fastexcel.read_excel(data)
        sheet = _first_table(book)
        head = _first_rows(book, sheet)
        if not head:
            raise Malformed("the sheet is empty; it needs a header row that names its fields")
        rows = list(head.values())
        names, above = name_columns(rows, options.columns)
        columns = _cells(book, sheet, list(head)[above - 1] + 1 if above else 0)
    except fastexcel.FastExcelError as error:
        raise Malformed(f"the spreadsheet cannot be read: {error}") from None
    sorter = RowSorter(options.skip_errors, starts_with_units(rows[above:]))
    table = sorter.sort(pa.table(columns, names=names), [], last=True)
    [table] = Dialect(options, schema, None).standardise([table])
    return table
