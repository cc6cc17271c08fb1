"""One catalogue field as arrays, and the items in it that meet a condition."""

from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from rillet.events.cells import number_text
from rillet.kernels import F64, I64, Array, Bools, kernel
from rillet.learners.recommend.attributes import (
    BINS_PER_DOUBLING,
    CATEGORIES,
    CATEGORY,
    VALUE,
    field_key,
    number_keys,
    text_keys,
)
from rillet.learners.recommend.catalogue import Catalogue
from rillet.learners.recommend.conditions import Condition, as_numbers

CHUNK_ROWS = 4096
"""Items that are read at a time, which bounds the memory and lets other threads run."""
_EDGES = 2 ** (np.arange(-60, 121) / BINS_PER_DOUBLING)
_BANDS = np.array([(0, 0), *pairwise(_EDGES)])
_BANDS = np.concatenate([_BANDS, -_BANDS[1:, ::-1]])
"""The lowest and highest number that each hashed number can stand for."""


class Column(NamedTuple):
    """A value in each place. An item with a list of values has several places."""

    rows: I64
    keys: Array
    """Of a text, or else 0."""
    numbers: F64
    """Of a number, or a text that reads as one, or else NaN."""
    hashed: Bools
    """Where only `keys` is known, which can then be a number's."""

    @staticmethod
    def concat(parts: list["Column"]) -> "Column":
        return Column._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, places: Array) -> "Column":
        return Column._make(part[places] for part in self)


def _from_attributes(catalogue: Catalogue, field: str, rows: I64) -> Column:
    counts = catalogue.items.rows()["attributes"][rows]
    held = catalogue.attributes.rows()[rows, : counts.max(initial=0)]
    is_category = field == CATEGORIES
    found = (held["field"] == field_key(field)) & (np.arange(held.shape[1]) < counts[:, None])
    places, slots = np.nonzero(found & (held["rank"] == (CATEGORY if is_category else VALUE)))
    unknown, hashed = np.full(len(places), np.nan), np.full(len(places), not is_category)
    return Column(rows[places], held["key"][places, slots], unknown, hashed)


def _from_documents(catalogue: Catalogue, field: str, rows: I64) -> Column:
    documents = catalogue.documents.get(rows)
    data, starts = documents.data.tobytes(), documents.starts.tolist()
    owners: list[int] = []
    values: list[Any] = []
    for row, (start, stop) in zip(rows.tolist(), pairwise(starts), strict=True):
        value = msgspec.json.decode(data[start:stop] or b"{}").get(field)
        for member in value if isinstance(value, list) else () if value is None else (value,):
            owners.append(row)
            values.append(member)
    is_text = np.array([isinstance(value, str) for value in values], np.bool_)
    texts = [value for value in values if isinstance(value, str)]
    keys, numbers = np.zeros(len(values), np.uint32), np.empty(len(values))
    keys[is_text], numbers[is_text] = text_keys(field, texts), as_numbers(texts)
    numbers[~is_text] = [value for value in values if not isinstance(value, str)]
    return Column(np.array(owners, np.int64), keys, numbers, np.zeros(len(values), np.bool_))


def read_column(catalogue: Catalogue, field: str, rows: I64) -> Column:
    parts = []
    for chunk in np.split(rows, range(CHUNK_ROWS, len(rows), CHUNK_ROWS)):
        if field != CATEGORIES:
            parts.append(_from_documents(catalogue, field, chunk))
            chunk = np.setdiff1d(chunk, parts[-1].rows) if catalogue.has_hashed else chunk[:0]
        parts.append(_from_attributes(catalogue, field, chunk))
    return Column.concat(parts)


def needs_numbers(condition: Condition) -> bool:
    """Whether hashed values cannot settle it."""
    return condition.bounds is not None or any(condition.numbers)


def _hashed_keys(condition: Condition) -> Array:
    """Those of hashed numbers that surely meet it."""
    if condition.bounds:
        low, high = condition.bounds
        sure = _BANDS[(low <= _BANDS[:, 0]) & (_BANDS[:, 1] <= high)].mean(axis=1)
    else:
        sure = np.array([*condition.booleans, *(n for n in condition.numbers if not n)], float)
    return number_keys(condition.field, sure)


@kernel
def _mark(rows: I64, matches: Bools, marked: Bools) -> None:
    for at in range(len(rows)):
        marked[np.uint64(rows[at])] |= matches[at]


def meeting(column: Column, condition: Condition, size: int) -> Bools:
    """By row of the catalogue."""
    field, texts, numbers, booleans, bounds = condition
    if bounds:
        matches = (bounds[0] <= column.numbers) & (column.numbers <= bounds[1])
    else:
        keys = text_keys(field, [*texts, *map(number_text, numbers)])
        matches = np.isin(column.keys, keys, kind="sort")
        if numbers or booleans:
            matches |= np.isin(column.numbers, [*numbers, *booleans])
        if texts and not column.keys.all():
            matches |= np.isin(column.numbers, as_numbers([*texts])) & (column.keys == 0)
    if column.hashed.any():
        matches |= np.isin(column.keys, _hashed_keys(condition)) & column.hashed
    marked = np.zeros(size, np.bool_)
    _mark(column.rows, matches, marked)
    return marked
