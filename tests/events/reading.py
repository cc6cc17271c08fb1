"""Builds bodies, and shows batches as plain rows."""

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pytest

from rillet.errors import RilletError
from rillet.events.body import Body, ReadOptions
from rillet.events.decode import decode
from rillet.events.formats import ARROW, CSV, JSON_LINES
from rillet.events.schema import Role, Schema
from rillet.events.texts import hash_text
from rillet.limits import Limits

PLAIN = Schema()
LABELLED = Schema((Role("event_id", ("event_id",), "id"), Role("target", ("y",), "label", True)))
LIMITS = Limits()


def as_json(events, **options):
    return Body(json.dumps(events).encode(), "", ReadOptions(**options))


def as_lines(events):
    return Body("\n".join(map(json.dumps, events)).encode(), JSON_LINES)


def as_text(text, content_type=CSV, **options):
    data = text if isinstance(text, bytes) else text.encode()
    return Body(data, content_type, ReadOptions(**options))


def as_csv(events):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for event in events for key in event}))
    writer.writeheader()
    writer.writerows(events)
    return as_text(text.getvalue())


def as_arrow(table, **options):
    table, sink = pa.table(table), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return Body(sink.getvalue(), ARROW)


def tokens(*texts):
    return sorted(map(hash_text, texts))


def in_order(*texts):
    return [*map(hash_text, texts)]


def rows_of(batch):
    """Checks what learners rely on. Tokens are lists of hashes, and roles start with @."""
    assert batch.fields == sorted(set(batch.fields))
    rows = [{} for _ in range(batch.size)]
    for table, dtype in (batch.numbers, np.float64), (batch.tokens, np.uint64):
        assert [array.dtype for array in table] == [np.int64, np.int32, dtype]
        assert all(array.flags.c_contiguous and array.flags.writeable for array in table)
        assert len(table.starts) == batch.size + 1 and table.starts[-1] == len(table.values)
        for row, start, stop in zip(rows, table.starts, table.starts[1:], strict=False):
            columns = table.columns[start:stop].tolist()
            assert columns == sorted(columns)
            for column, value in zip(columns, table.values[start:stop].tolist(), strict=True):
                if dtype is np.uint64:
                    row.setdefault(batch.fields[column], []).append(value)
                else:
                    assert np.isfinite(value) and batch.fields[column] not in row
                    row[batch.fields[column]] = value
    roles = {role: texts.strings() for role, texts in batch.ids.items()}
    for role, amounts in batch.amounts.items():
        roles[role] = ["" if np.isnan(amount) else amount for amount in amounts.tolist()]
    if batch.labels:
        values, codes = batch.labels
        roles["label"] = ["" if code < 0 else json.dumps(values[code]) for code in codes]
    for role, column in roles.items():
        for row, value in zip(rows, column, strict=True):
            row.update({} if value == "" else {f"@{role}": value})
    return rows


def read(body, schema=PLAIN, limits=LIMITS):
    batch, [reading] = decode([body], schema, limits)
    if isinstance(reading, RilletError):
        assert batch.size == 0 and batch.fields == []
        raise reading
    assert reading.size == batch.size
    return rows_of(batch)


def read_one(event, schema=PLAIN):
    [row] = read(as_json(event), schema)
    return row


def refusal(kind, body, schema=PLAIN, limits=LIMITS):
    with pytest.raises(kind) as caught:
        read(body, schema, limits)
    return caught.value
