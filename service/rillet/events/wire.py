"""A Batch as the log stores it."""

import numpy as np
from msgspec import Struct

from rillet.events.batch import Batch, Label, Labels, Sparse
from rillet.events.decimals import narrowed, widened
from rillet.events.texts import Texts
from rillet.kernels import F64, Array

COMPACTED_FROM_VALUES = 4096
"""From here on, what Redis takes to write and sync an entry depends on its size."""
_SAMPLE = slice(64)


class WireDecimals(Struct, array_like=True, tag="decimals"):
    words: memoryview
    escaped: memoryview


class WireSingles(Struct, array_like=True, tag="singles"):
    """Numbers that a float32 holds exactly."""

    data: memoryview


WireValues = memoryview | WireDecimals | WireSingles


class WireSparse(Struct, array_like=True):
    starts: memoryview
    """Empty when every row holds the same columns, which are then given once."""
    columns: memoryview
    values: WireValues


class WireBatch(Struct, array_like=True):
    size: int
    fields: list[str]
    numbers: WireSparse
    tokens: WireSparse
    amounts: dict[str, memoryview]
    ids: dict[str, tuple[memoryview, memoryview]]
    labels: tuple[list[Label | tuple[str]], memoryview] | None
    """An integer too large for MessagePack is its digits, in a tuple."""


_NOTHING = memoryview(b"")
NO_VALUES = WireSparse(_NOTHING, _NOTHING, _NOTHING)


def _array(data: memoryview, dtype: type) -> Array:
    return np.frombuffer(data, dtype).copy()


def _as_singles(numbers: F64) -> WireSingles | None:
    with np.errstate(over="ignore"):
        singles = numbers.astype(np.float32)
    return WireSingles(singles.data) if (singles == numbers).all() else None


def _pack_values(values: Array) -> WireValues:
    """Every form gives the same bits back."""
    if len(values) < COMPACTED_FROM_VALUES or values.dtype != np.float64:
        return values.data
    if singles := _as_singles(values[_SAMPLE]) and _as_singles(values):
        return singles
    decimals = narrowed(values)
    return WireDecimals(*(part.data for part in decimals)) if decimals else values.data


def _unpack_values(wire: WireValues, dtype: type) -> Array:
    match wire:
        case WireDecimals(words, escaped):
            return widened(np.frombuffer(words, np.int32), np.frombuffer(escaped))
        case WireSingles(data):
            return np.frombuffer(data, np.float32).astype(dtype)
    return _array(wire, dtype)


def _pack_sparse(table: Sparse) -> WireSparse:
    starts, columns, values = table
    size = len(starts) - 1
    if not len(values):
        return NO_VALUES
    width = int(starts[1])
    if (
        len(values) >= COMPACTED_FROM_VALUES
        and size * width == len(values)
        and (starts[1:] - starts[:-1] == width).all()
        and (columns[width:] == columns[:-width]).all()
    ):
        return WireSparse(_NOTHING, columns[:width].data, _pack_values(values))
    return WireSparse(starts.data, columns.data, _pack_values(values))


def _unpack_sparse(wire: WireSparse, size: int, dtype: type) -> Sparse:
    columns, values = _array(wire.columns, np.int32), _unpack_values(wire.values, dtype)
    if wire.starts.nbytes:
        return Sparse(_array(wire.starts, np.int64), columns, values)
    return Sparse(np.arange(size + 1) * len(columns), np.tile(columns, size), values)


def _pack_label(label: Label) -> Label | tuple[str]:
    return (str(label),) if isinstance(label, int) and label.bit_length() > 63 else label


def pack(batch: Batch) -> WireBatch:
    return WireBatch(
        batch.size,
        batch.fields,
        _pack_sparse(batch.numbers),
        _pack_sparse(batch.tokens),
        {role: values.data for role, values in batch.amounts.items()},
        {
            role: (texts.starts.data if len(texts.data) else _NOTHING, texts.data.data)
            for role, texts in batch.ids.items()
        },
        batch.labels and (list(map(_pack_label, batch.labels.values)), batch.labels.codes.data),
    )


def unpack(wire: WireBatch) -> Batch:
    labels = None
    if wire.labels:
        values = [int(label[0]) if isinstance(label, tuple) else label for label in wire.labels[0]]
        labels = Labels(values, _array(wire.labels[1], np.int32))
    return Batch(
        wire.size,
        wire.fields,
        _unpack_sparse(wire.numbers, wire.size, np.float64),
        _unpack_sparse(wire.tokens, wire.size, np.uint64),
        {role: _array(data, np.float64) for role, data in wire.amounts.items()},
        {
            role: Texts(_array(starts, np.int64), _array(data, np.uint8))
            if data.nbytes
            else Texts.missing(wire.size)
            for role, (starts, data) in wire.ids.items()
        },
        labels,
    )
