"""A digest of a file's rows so far, whichever way the reader cut and typed them."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from rillet.events.rows import PROBLEM_COLUMN
from rillet.events.schema import Schema, normal_text, verbatim_fields

_NUMBER = r"^ *[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? *$"
_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType


class _Column:
    """Running hashes, which do not depend on where one array ends and the next begins."""

    def __init__(self) -> None:
        self.size = 0
        self.numbers, self.places, self.texts = (xxhash.xxh3_64() for _ in range(3))

    def add_numbers(self, numbers: pa.Array) -> None:
        self.numbers.update(numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        self.size += len(numbers)

    def add_texts(self, texts: pa.Array) -> None:
        """Their rows must then be added as numbers too."""
        rows = np.flatnonzero(texts.is_valid().to_numpy(zero_copy_only=False))
        if len(rows):
            given = texts.drop_null()
            _, offsets, data = given.buffers()
            starts = np.frombuffer(offsets, np.int64)[given.offset :][: len(given) + 1]
            self.places.update(np.column_stack([rows + self.size, np.diff(starts)]).data)
            self.texts.update(memoryview(data or b"")[starts[0] : starts[-1]])

    def digest(self) -> bytes:
        return self.numbers.digest() + self.places.digest() + self.texts.digest()


class Fingerprint:
    def __init__(self, schema: Schema) -> None:
        self.rows = 0
        self._verbatim = verbatim_fields(schema)
        self._lines = xxhash.xxh3_128()
        self._columns: defaultdict[str, _Column] = defaultdict(_Column)

    def add(self, rows: Any) -> None:
        """Takes an Arrow table, or lines of JSON."""
        self.rows += len(rows)
        if isinstance(rows, list):
            self._lines.update(b"".join(rows).replace(b"\r", b""))
        elif len(rows):
            for at, (name, column) in enumerate(zip(rows.column_names, rows.columns, strict=True)):
                if name != PROBLEM_COLUMN:
                    verbatim = normal_text(name) in self._verbatim
                    for array in filter(len, column.chunks):
                        self._add(f"{at}:{name}", array, verbatim)

    def mark(self) -> str:
        whole = self._lines.copy()
        for name, column in sorted(self._columns.items()):
            whole.update(name.encode() + column.digest())
        return f"{self.rows}:{whole.hexdigest()}"

    def _add(self, name: str, array: pa.Array, verbatim: bool) -> None:
        column, kind = self._columns[name], array.type
        if pa.types.is_dictionary(kind):
            self._add(name, array.dictionary_decode(), verbatim)
        elif pa.types.is_struct(kind):
            for field, child in zip(kind, array.flatten(), strict=True):
                self._add(f"{name}.{field.name}", child, verbatim)
        elif isinstance(kind, _LISTS) and not pa.types.is_map(kind):
            column.add_numbers(pc.list_value_length(array))
            self._add(f"{name}[]", array.flatten(), verbatim)
        elif pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            column.add_numbers(array)
        else:
            texts = _as_texts(array)
            numbers = pa.nulls(len(texts)) if verbatim else _numbers_among(texts)
            if numbers.null_count < len(texts):
                texts = pc.if_else(numbers.is_null(), texts, None)
            column.add_texts(texts)
            column.add_numbers(numbers)


def rows_of_mark(mark: str) -> int:
    return int(mark.partition(":")[0])


def _as_texts(array: pa.Array) -> pa.Array:
    try:
        return array.cast(pa.large_string())
    except pa.ArrowException:
        return pa.array(map(ascii, array.to_pylist()), pa.large_string())


def _numbers_among(texts: pa.Array) -> pa.Array:
    """One bad value makes the reader give a column of numbers as text, until it is fixed."""
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary
    spelled = pc.if_else(pc.match_substring_regex(distinct, _NUMBER), distinct, None)
    return pc.ascii_trim_whitespace(spelled).cast(pa.float64()).take(encoded.indices)
