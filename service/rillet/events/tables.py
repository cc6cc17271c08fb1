"""Turns an Arrow table into cells. Every value becomes what its JSON spelling would."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rillet.errors import Invalid
from rillet.events.bounds import (
    field_name,
    shown,
    too_deep,
    too_large_event,
    too_many_fields,
    too_many_values,
)
from rillet.events.cells import (
    EMPTY_LIST,
    EXACT_INTEGERS,
    MEMBERS,
    NO_TEXT,
    SHARED_TEXTS,
    Cells,
    Grid,
    Problem,
    element_name,
)
from rillet.events.float_ids import id_texts
from rillet.events.rectangle import Block, rectangle
from rillet.events.rows import PROBLEM_COLUMN
from rillet.events.texts import Texts, starts_of
from rillet.kernels import F64, I32, I64, Array
from rillet.limits import Limits

_PANDAS_INDEX = "__index_level_"
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ZERO_FRACTION = r"\.0*$|(\.\d*[1-9])0+$"
_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType


class _Place(NamedTuple):
    """Where the values of an array go: each to a row, and to one of `names`."""

    names: list[str]
    rows: I64 | None = None
    """None while there is one value for each row."""
    columns: I64 | None = None
    depth: int = 0


class _Leaf(NamedTuple):
    place: _Place
    values: F64 | I32
    """Numbers, or texts of the pool."""


class _Flattener:
    def __init__(self, limits: Limits, cells: int) -> None:
        """`cells` are already taken."""
        if cells > limits.max_values:
            raise too_many_values(limits)
        self.limits = limits
        self.name_bytes = limits.max_id_bytes
        self.pool = [SHARED_TEXTS]
        self.texts = len(SHARED_TEXTS.starts) - 1
        self.cells, self.fields, self.text_bytes = cells, 0, 0

    def leaves(self, array: pa.Array, place: _Place) -> Iterator[_Leaf]:
        if self.cells + len(array) > self.limits.max_values:
            raise too_many_values(self.limits)
        if array.null_count == len(array):
            return
        kind = array.type
        if isinstance(kind, pa.BaseExtensionType):
            yield from self.leaves(_storage(array), place)
        elif isinstance(kind, pa.DictionaryType):
            yield from self.leaves(self._expanded(array, place), place)
        elif not pa.types.is_nested(kind):
            yield self._leaf(place, self._scalars(array, place))
        elif place.depth == self.limits.max_depth:
            raise Invalid(too_deep(self.limits), field=place.names[0])
        elif isinstance(kind, pa.StructType):
            for field, child in zip(kind, array.flatten(), strict=True):
                if child.null_count == len(child):
                    continue
                names = [field_name(name, field.name, self.name_bytes) for name in place.names]
                yield from self.leaves(child, place._replace(names=names, depth=place.depth + 1))
        elif isinstance(kind, pa.MapType):
            yield from self._map(array, place)
        elif isinstance(kind, _LISTS):
            yield from self._list(array, place)
        else:
            raise _unsupported(kind, place)

    def _leaf(self, place: _Place, values: Array) -> _Leaf:
        self.cells += len(values)
        self.fields += len(place.names)
        # A list of strings can have two leaves: its members, and where it is empty.
        if self.fields > 2 * self.limits.max_fields:
            raise too_many_fields(self.limits)
        return _Leaf(place, values)

    def _items(self, array: pa.Array, place: _Place) -> tuple[_Place, I64]:
        """Where each list itself is, and its length."""
        lengths = pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
        if self.cells + lengths.sum(dtype=np.float64) > self.limits.max_values:
            raise too_many_values(self.limits)
        rows = np.arange(len(array)) if place.rows is None else place.rows
        columns = np.zeros(len(array), np.int64) if place.columns is None else place.columns
        return _Place(place.names, rows, columns, place.depth + 1), lengths

    def _branch(self, place: _Place, steps: I64) -> tuple[Iterator[tuple[str, int]], I64]:
        """The distinct pairs of a name and a step, and which pair each value belongs to."""
        width = int(steps.max(initial=0)) + 1
        if len(place.names) == 1 and width <= self.limits.max_fields:
            return ((place.names[0], step) for step in range(width)), steps
        assert place.columns is not None
        pairs, columns = np.unique(place.columns * width + steps, return_inverse=True)
        if len(pairs) > self.limits.max_fields:
            raise too_many_fields(self.limits)
        return ((place.names[pair // width], pair % width) for pair in pairs.tolist()), columns

    def _list(self, array: pa.Array, place: _Place) -> Iterator[_Leaf]:
        lists, lengths = self._items(array, place)
        members = [name + MEMBERS for name in place.names]
        empty = (lengths == 0) & array.is_valid().to_numpy(zero_copy_only=False)
        if empty.any():
            where = _repeated(lists, empty)._replace(names=members)
            yield self._leaf(where, np.full(np.count_nonzero(empty), EMPTY_LIST, np.int32))
        items, where = array.flatten(), _repeated(lists, lengths)
        if _holds_text(items.type):
            yield from self.leaves(items, where._replace(names=members))
            return
        positions = np.arange(len(items)) - np.repeat(starts_of(lengths)[:-1], lengths)
        pairs, columns = self._branch(where, positions)
        names = [element_name(name, position) for name, position in pairs]
        yield from self.leaves(items, where._replace(names=names, columns=columns))

    def _map(self, array: pa.MapArray, place: _Place) -> Iterator[_Leaf]:
        array = array.cast(pa.list_(array.type.field(0)))
        maps, lengths = self._items(array, place)
        keys, items = array.flatten().flatten()
        if len(keys):
            keys, where = keys.cast(pa.large_string()).dictionary_encode(), _repeated(maps, lengths)
            pairs, columns = self._branch(where, keys.indices.to_numpy().astype(np.int64))
            known = keys.dictionary.to_pylist()
            names = [field_name(name, known[key], self.name_bytes) for name, key in pairs]
            yield from self.leaves(items, where._replace(names=names, columns=columns))

    def _expanded(self, array: pa.DictionaryArray, place: _Place) -> pa.Array:
        entries = array.dictionary
        if _holds_text(entries.type):
            entries = entries.cast(pa.large_string())
            self._check_text(pc.sum(pc.binary_length(entries).take(array.indices)).as_py() or 0)
        elif not (pa.types.is_primitive(entries.type) or pa.types.is_decimal(entries.type)):
            raise _unsupported(array.type, place)
        return entries.take(array.indices)

    def _check_text(self, more_bytes: int) -> None:
        if self.text_bytes + more_bytes > self.limits.max_event_bytes:
            raise too_large_event(self.limits)

    def _scalars(self, array: pa.Array, place: _Place) -> Array:
        kind = array.type
        if pa.types.is_boolean(kind):
            return _numpy(array.cast(pa.int32()).fill_null(NO_TEXT))
        if pa.types.is_duration(kind):
            return _numpy(array.view(pa.int64())) / _PER_SECOND[kind.unit]
        if pa.types.is_floating(kind) or pa.types.is_integer(kind):
            numbers = _numpy(array).astype(np.float64, copy=False)
            if _are_exact(numbers, kind):
                return numbers
        try:
            strings = array.cast(pa.large_string())
        except pa.ArrowException:
            raise _unsupported(kind, place) from None
        if pa.types.is_decimal(kind) or pa.types.is_time(kind):
            strings = pc.replace_substring_regex(strings, _ZERO_FRACTION, r"\1")
        return self._pooled(strings)

    def _pooled(self, strings: pa.LargeStringArray) -> I32:
        texts = np.arange(self.texts, self.texts + len(strings), dtype=np.int32)
        if strings.null_count:
            texts[_numpy(strings.is_null())] = NO_TEXT
            # The bytes under a null were not checked to be UTF-8.
            strings = strings.fill_null("")
        _, offsets, data = strings.buffers()
        starts = np.frombuffer(offsets, np.int64)[strings.offset :][: len(strings) + 1]
        self._check_text(starts[-1] - starts[0])
        self.pool.append(Texts(starts, np.frombuffer(data or b"", np.uint8)).slice(0, len(strings)))
        self.texts += len(strings)
        self.text_bytes += starts[-1] - starts[0]
        return texts


def _numpy(array: pa.Array) -> Array:
    values: Array = array.to_numpy(zero_copy_only=False)
    return values


def _are_exact(numbers: F64, kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or not (np.abs(numbers) >= EXACT_INTEGERS).any()


def _storage(array: pa.ExtensionArray) -> pa.Array:
    if isinstance(array.type, pa.UuidType):
        return pa.array([None if each is None else str(each) for each in array.to_pylist()])
    return array.storage


def _holds_text(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.DictionaryType):
        return _holds_text(kind.value_type)
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _unsupported(kind: pa.DataType, place: _Place) -> Invalid:
    name = place.names[0]
    detail = f"the Arrow column {shown(name)} of type {shown(str(kind))} holds no numbers or text"
    return Invalid(f"{detail}; convert it, or name it in the spec's ignore", field=name)


def _repeated(place: _Place, counts: Array) -> _Place:
    assert place.rows is not None and place.columns is not None
    return place._replace(rows=place.rows.repeat(counts), columns=place.columns.repeat(counts))


def _with_nested(flat: Cells, width: int, leaves: list[_Leaf]) -> Cells:
    size = len(flat.starts) - 1
    parts = [(np.arange(size).repeat(width), flat.columns, flat.numbers, flat.texts)]
    for place, values in leaves:
        assert place.rows is not None and place.columns is not None
        numbers, texts = np.full(len(values), np.nan), np.full(len(values), NO_TEXT, np.int32)
        (numbers if values.dtype == np.float64 else texts)[:] = values
        parts.append((place.rows, (place.columns + width).astype(np.int32), numbers, texts))
        width += len(place.names)
    rows, columns, numbers, texts = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(rows, kind="stable")
    starts = starts_of(np.bincount(rows, minlength=size))
    return Cells(starts, columns[order], numbers[order], texts[order])


def _number_blocks(table: pa.Table, names: dict[int, str]) -> Iterator[Block]:
    """Takes columns of numbers out of `names`, a type at a time, for no cost by the column."""
    types = table.schema.types
    by_type: dict[int, list[int]] = {}
    for at in names:
        by_type.setdefault(types[at].id, []).append(at)
    for columns in by_type.values():
        kind = types[columns[0]]
        if len(table) and (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
            [batch] = table.select(columns).combine_chunks().to_batches()
            tensor = batch.to_tensor(null_to_nan=True, row_major=False)
            numbers = tensor.to_numpy().T.astype(np.float64, copy=False)
            if _are_exact(numbers, kind):
                yield Block([names.pop(at) for at in columns], numbers)


def table_grid(table: pa.Table, ignore: frozenset[str], limits: Limits) -> Grid:
    """Takes a slice that holds no more text than one event may."""
    problems: dict[int, Problem] = {}
    wanted: dict[int, str] = {}
    for at, key in enumerate(table.column_names):
        name = field_name(None, key, limits.max_id_bytes)
        if key == PROBLEM_COLUMN:
            details = enumerate(table.column(at).cast(pa.string()).to_pylist())
            problems = {row: Problem(detail) for row, detail in details if detail}
        elif name not in ignore and not key.startswith(_PANDAS_INDEX):
            wanted[at] = name
    blocks = [*_number_blocks(table, wanted)]
    flattener = _Flattener(limits, sum(block.values.size for block in blocks))
    leaves: list[_Leaf] = []
    for at, name in wanted.items():
        column = table.column(at)
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        leaves += flattener.leaves(id_texts(table.field(at), array), _Place([name]))
    blocks += [Block(at.names, values[None]) for at, values in leaves if at.rows is None]
    names, cells = rectangle(blocks, table.num_rows)
    if nested := [leaf for leaf in leaves if leaf.place.rows is not None]:
        cells = _with_nested(cells, len(names), nested)
        names += [name for leaf in nested for name in leaf.place.names]
    pool = Texts.concat(flattener.pool) if len(flattener.pool) > 1 else SHARED_TEXTS
    return Grid(tuple(names), cells, pool, problems)
