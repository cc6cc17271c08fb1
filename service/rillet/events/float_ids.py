"""Ids such as `501.0`, which pandas writes for a column of whole numbers that has gaps."""

import pyarrow as pa
import pyarrow.compute as pc

from rillet.errors import Invalid
from rillet.events.bounds import shown
from rillet.events.schema import normal_text

_MARK = {b"rillet:whole_numbers": b"true"}
"""The text itself stays as it is, since `send` knows a file by a digest of it."""
_WHOLE = r"^(-?(?:0|[1-9]\d*))[.,]0$"
_DECIMAL = r"^-?\d*[.,]\d+$"


class IdColumns:
    """Settles it for each column: `1.0` is 1 unless the column has other decimals, like `1.10`."""

    def __init__(self, fields: frozenset[str]) -> None:
        self.fields = fields
        self.are_whole: dict[str, bool] = {}

    def marked(self, table: pa.Table, rows_before: int) -> pa.Table:
        for at, key in enumerate(table.column_names if self.fields else ()):
            name = normal_text(key)
            if name not in self.fields or not self.are_whole.get(name, True):
                continue
            column = table.column(at)
            if not any(map(_has_marks, column.chunks)):
                continue
            decimal = pc.match_substring_regex(column, _DECIMAL)
            if not pc.any(decimal).as_py():
                continue
            other = pc.and_not(decimal, pc.match_substring_regex(column, _WHOLE))
            row = pc.index(other, True).as_py()
            if row >= 0 and name in self.are_whole:
                raise Invalid(
                    f"the id {shown(column[row].as_py())} has decimals, but those far above it were"
                    " read as whole numbers, 1.0 as 1; send these ids as JSON, Parquet or Arrow",
                    row=rows_before + row + 1,
                    field=name,
                )
            self.are_whole[name] = row < 0
            if row < 0:
                table = table.set_column(at, table.field(at).with_metadata(_MARK), column)
        return table


def _has_marks(texts: pa.Array) -> bool:
    """Far quicker than a pattern, and most columns of ids have none."""
    data = bytes(texts.buffers()[-1] or b"")
    return b"." in data or b"," in data


def id_texts(field: pa.Field, array: pa.Array) -> pa.Array:
    if field.metadata == _MARK and pa.types.is_string(array.type):
        return pc.replace_substring_regex(array, _WHOLE, r"\1")
    return array
