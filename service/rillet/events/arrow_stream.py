"""Writes Arrow streams, and opens those that cannot unpack into more than a body may hold."""

import io
import struct

import numpy as np
import pyarrow as pa

from rillet.errors import Malformed
from rillet.events.bounds import check_rows, too_many_bytes, too_many_fields
from rillet.limits import Limits

# Field numbers in Arrow's Message.fbs. PyArrow does not say how large a message will unpack.
_MESSAGE_HEADER = 2
_DICTIONARY_DATA = 1
_BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 3
_VIEW_INTEGERS = 4
"""A string view is this many int32s, of which the first is its length."""


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return pa.large_string() if pa.types.is_string_view(kind) else pa.large_binary()
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain_type(field.type)) for field in kind])
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _plain_type(kind.value_type))
    if isinstance(kind, pa.MapType):
        return pa.map_(_plain_type(kind.key_type), _plain_type(kind.item_type))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.large_list(_plain_type(kind.value_type))
    return kind


def without_views(table: pa.Table) -> pa.Table:
    """A slice of string views, which Polars writes, would carry the text of the whole column."""
    for at, kind in enumerate(table.schema.types):
        if "_view" in str(kind):
            table = table.set_column(at, table.field(at).name, table[at].cast(_plain_type(kind)))
    return table


def write_arrow_stream(table: pa.Table) -> bytes:
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def read_arrow_stream(data: bytes, limits: Limits) -> pa.Table:
    try:
        messages = pa.ipc.MessageReader.open_stream(data)
        if sum(map(_unpacked_bytes, messages)) > limits.max_body_bytes:
            raise too_many_bytes(limits)
        options = pa.ipc.IpcReadOptions(use_threads=False)
        table = pa.ipc.open_stream(data, options=options).read_all()
        check_rows(table.num_rows, limits)
        if table.num_columns > limits.max_fields:
            raise too_many_fields(limits)
        table.validate()
        if "view" in str(table.schema.types):
            chunks = (chunk for column in table.columns for chunk in column.chunks)
            if sum(map(_viewed_bytes, chunks)) > limits.max_body_bytes:
                raise too_many_bytes(limits)
        table.validate(full=True)
    except (pa.ArrowException, OSError, ValueError, struct.error) as error:
        raise Malformed(f"the body is not a valid Arrow IPC stream: {error}") from None
    return table


def _follow(metadata: bytes, table: int, field: int) -> int | None:
    """Where a FlatBuffers table's field points to, if it is set."""
    layout = table - struct.unpack_from("<i", metadata, table)[0]
    entry = struct.calcsize("<HH") + field * struct.calcsize("<H")
    if entry >= struct.unpack_from("<H", metadata, layout)[0]:
        return None
    offset: int = struct.unpack_from("<H", metadata, layout + entry)[0]
    if offset == 0:
        return None
    return table + offset + int(struct.unpack_from("<I", metadata, table + offset)[0])


def _unpacked_bytes(message: pa.ipc.Message) -> int:
    if message.type not in ("record batch", "dictionary"):
        return 0
    metadata = message.metadata.to_pybytes()
    if b"ARROW:experimental_compression" in metadata:
        raise ValueError("its compression predates Arrow 1.0")
    batch = _follow(metadata, struct.unpack_from("<I", metadata)[0], _MESSAGE_HEADER)
    if batch is not None and message.type == "dictionary":
        batch = _follow(metadata, batch, _DICTIONARY_DATA)
    if batch is None or (buffers := _follow(metadata, batch, _BATCH_BUFFERS)) is None:
        return 0
    count = struct.unpack_from("<I", metadata, buffers)[0]
    spans = np.frombuffer(metadata, "<i8", 2 * count, buffers + struct.calcsize("<I"))
    sizes = spans[1::2].tolist()
    if _follow(metadata, batch, _BATCH_COMPRESSION) is not None:
        # A compressed buffer starts with its unpacked size, or with -1 if it was left as it is.
        sizes = [
            max(size, struct.unpack_from("<q", message.body or b"", start)[0])
            for start, size in zip(spans[::2].tolist(), sizes, strict=True)
            if size
        ]
    return sum(map(abs, sizes))


def _viewed_bytes(array: pa.Array) -> int:
    """Views may all show one long string, so their buffers say nothing about their size."""
    kind = array.type
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        views = np.frombuffer(array.buffers()[1] or b"", np.uint32, len(array) * _VIEW_INTEGERS)
        return int(views[::_VIEW_INTEGERS].sum(dtype=np.uint64))
    if pa.types.is_struct(kind) or pa.types.is_union(kind):
        return sum(_viewed_bytes(array.field(index)) for index in range(kind.num_fields))
    for part in "dictionary", "storage", "values":
        if hasattr(array, part):
            return _viewed_bytes(getattr(array, part))
    return 0
