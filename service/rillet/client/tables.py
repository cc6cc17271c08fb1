"""pandas, Polars and Arrow tables as Arrow streams."""

import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from rillet.client.values import as_text, plain
from rillet.errors import Invalid
from rillet.events.arrow_stream import without_views


def read_tables(source: Any) -> Iterator[pa.Table | list[Any]]:
    """A frame whose nested values fit no Arrow type comes as a list of events."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.DataFrame):
        yield _from_pandas(source, pandas)
    elif isinstance(source, pa.Table):
        yield without_views(source)
    elif hasattr(source, "to_arrow"):
        yield without_views(pa.table(source.to_arrow()))
    else:
        for batch in pa.RecordBatchReader.from_stream(source):
            yield without_views(pa.table(batch))


def _from_pandas(frame: Any, pandas: Any) -> pa.Table | list[Any]:
    named_levels = [name for name in frame.index.names if name is not None and name not in frame]
    if named_levels:
        frame = frame.reset_index(named_levels)
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        raise Invalid("two columns of the table have the same name")
    try:
        return pa.table([_column(column, pandas) for _, column in frame.items()], names=names)
    except (pa.ArrowException, OverflowError):
        return [dict(zip(names, row, strict=True)) for row in frame.itertuples(False, None)]


def _column(column: Any, pandas: Any) -> Any:
    # Arrow would force mixed values into the first one's type, such as a time into a date.
    if column.dtype == object and pandas.api.types.infer_dtype(column) != "string":
        values = plain(column.tolist())
        if any(isinstance(value, list | dict) for value in values):
            return pa.array(values)
        return pa.array(map(as_text, values), pa.large_string())
    return pa.array(column, from_pandas=True)
