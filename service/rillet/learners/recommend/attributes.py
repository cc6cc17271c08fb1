"""The catalogue as kernels read it: each item's flags, and hashes of its attributes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rillet.events.batch import Batch
from rillet.events.schema import derived_field, normal_text, source_field
from rillet.events.texts import Texts, starts_of
from rillet.kernels import F32, F64, I64, U64, Array, Bools, as_int, inner_kernel, kernel
from rillet.learners.common.ids import NONE, Index, claim, find, release
from rillet.state.records import RecordArray, record

MAX_CATEGORIES = 32
MAX_ATTRIBUTES = 48
"""Categories and feature values kept for an item."""
MAX_DISTINCT_ATTRIBUTES = 1_000_000
HOLDERS = 14
"""For each attribute, so many of the items that last gained it can be found through it."""
BINS_PER_DOUBLING = 2
# What is kept first when an item has too many attributes. NO_ATTRIBUTE only clears its field.
CATEGORY, VALUE, WORD, NO_ATTRIBUTE = range(4)

CATEGORIES = "categories"
ALIASES = {"category": CATEGORIES}

LISTING = record(category="<u4", hidden="?", repeatable="?", attributes="u1")
"""`category` is the key of its first, or 0."""
ATTRIBUTE = np.dtype([("key", "<u4"), ("field", "<u4"), ("rank", "u1")])
SPREAD = record(items="<i4", arrivals="<u4", holders=("<i4", HOLDERS))
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Listings(NamedTuple):
    ids: Index
    items: RecordArray
    attributes: RecordArray
    attribute_ids: Index
    spreads: RecordArray


class Selection(NamedTuple):
    """What a list's filters and boosts make of the catalogue."""

    allowed: Bools
    """By row. Empty if all are."""
    factors: F32
    """By row, what a score is multiplied by: 0 leaves the item out. Empty for 1 everywhere."""
    largest: float
    listed_only: bool
    rows: I64
    """With `listed_only`, those that are not left out."""
    boosted: I64


_NO_ROWS = np.zeros(0, np.int64)
EVERYTHING = Selection(
    np.zeros(0, np.bool_), np.zeros(0, np.float32), 1.0, False, _NO_ROWS, _NO_ROWS
)


@inner_kernel(inline="llvm")
def factor_of(listings: Listings, selection: Selection, item: np.uint64) -> float:
    """0 for an item that is hidden or filtered out."""
    row = find(listings.ids, item)
    if row == NONE:
        return 0.0 if selection.listed_only else 1.0
    if (len(selection.allowed) and not selection.allowed[row]) or listings.items[row].hidden:
        return 0.0
    return float(selection.factors[row]) if len(selection.factors) else 1.0


@inner_kernel(inline="llvm")
def is_repeatable(listings: Listings, item: np.uint64) -> bool:
    row = find(listings.ids, item)
    return bool(row != NONE and listings.items[row].repeatable)


@inner_kernel(inline="llvm")
def first_category(listings: Listings, item: np.uint64) -> np.uint64:
    row = find(listings.ids, item)
    return np.uint64(0 if row == NONE else listings.items[row].category)


@inner_kernel
def _holds(attributes: RecordArray, count: int, key: int) -> bool:
    found = False
    for at in range(count):
        found |= attributes[at].key == key
    return found


@inner_kernel
def shared_attributes(listings: Listings, item: np.uint64, other: np.uint64) -> int:
    row, other_row, shared = find(listings.ids, item), find(listings.ids, other), 0
    if row != NONE and other_row != NONE:
        others, other_count = (
            listings.attributes[other_row],
            as_int(listings.items[other_row].attributes),
        )
        for slot in range(listings.items[row].attributes):
            shared += _holds(others, other_count, listings.attributes[row, slot].key)
    return shared


@inner_kernel
def _merge(old: RecordArray, old_count: int, given: RecordArray, merged: RecordArray) -> int:
    """The given attributes, and the old ones of fields that were left out."""
    count = 0
    for rank in range(NO_ATTRIBUTE):
        for at in range(len(given) + old_count):
            attribute = given[at] if at < len(given) else old[at - len(given)]
            if (
                attribute.rank != rank
                or count == MAX_ATTRIBUTES
                or _holds(merged, count, attribute.key)
            ):
                continue
            replaced = False
            if at >= len(given):
                for other in range(len(given)):
                    replaced |= given[other].field == attribute.field
            if not replaced:
                merged[count] = attribute
                count += 1
    return count


@inner_kernel
def _replace(listings: Listings, listing: int, new: RecordArray) -> None:
    item, held = listings.items[listing], listings.attributes[listing]
    for slot in range(item.attributes):
        row = find(listings.attribute_ids, np.uint64(held[slot].key))
        if row != NONE and not _holds(new, len(new), held[slot].key):
            listings.spreads[row].items -= 1
            if listings.spreads[row].items <= 0:
                release(listings.attribute_ids, row)
    for slot in range(len(new)):
        if not _holds(held, as_int(item.attributes), new[slot].key):
            row, is_new = claim(listings.attribute_ids, np.uint64(new[slot].key))
            spread = listings.spreads[row]
            if is_new:
                spread.items = spread.arrivals = 0
            spread.holders[spread.arrivals % HOLDERS] = listing
            spread.items += 1
            spread.arrivals += 1
    for slot in range(len(new)):
        held[slot] = new[slot]
    for slot in range(len(new), as_int(item.attributes)):
        held[slot].key = held[slot].field = held[slot].rank = 0
    item.attributes = len(new)
    if not _holds(new, len(new), item.category):
        item.category = new[0].key if len(new) and new[0].rank == CATEGORY else 0


@kernel
def upsert(
    listings: Listings, rows: I64, flags: F64, starts: I64, given: RecordArray, merged: RecordArray
) -> None:
    """`flags` holds `hidden` and `repeatable`, NaN where left out."""
    for at in range(len(rows)):
        item, held = listings.items[rows[at]], listings.attributes[rows[at]]
        if not np.isnan(flags[0, at]):
            item.hidden = flags[0, at] != 0
        if not np.isnan(flags[1, at]):
            item.repeatable = flags[1, at] != 0
        count = _merge(held, as_int(item.attributes), given[starts[at] : starts[at + 1]], merged)
        _replace(listings, rows[at], merged[:count])


@kernel
def remove(listings: Listings, row: int) -> None:
    _replace(listings, row, listings.attributes[row, :0])
    listings.items[row].hidden = listings.items[row].repeatable = False
    release(listings.ids, row)


def _keys(value_hashes: U64, field_hashes: U64 | np.uint64) -> Array:
    return ((value_hashes ^ field_hashes) >> np.uint64(32)).astype(np.uint32)


def field_key(field: str) -> np.uint32:
    key: np.uint32 = Texts.of([field]).hashes().astype(np.uint32)[0]
    return key


def text_keys(field: str, texts: Iterable[str]) -> Array:
    hashes = Texts.of([field, *map(normal_text, texts)]).hashes()
    return _keys(hashes[1:], hashes[0])


def number_keys(field: str, numbers: F64) -> Array:
    return _keys(_bin_hashes(numbers, np.zeros(1, np.bool_)), Texts.of([field]).hashes()[0])


def _bin_hashes(values: F64, sign_only: Array) -> U64:
    """Numbers of about one size share a bin; a vector's elements count by their sign."""
    sizes = np.floor(BINS_PER_DOUBLING * np.log2(np.where(values == 0, 1, np.abs(values))))
    bins = 3 * np.where(sign_only, 0, sizes) + np.sign(values)
    hashes: U64 = bins.astype(np.int64).view(np.uint64) * _ODD_MULTIPLIER
    return hashes


def _rank(name: str) -> int:
    if name == CATEGORIES:
        return CATEGORY
    if source_field(name) == CATEGORIES:
        return NO_ATTRIBUTE
    return WORD if name == derived_field(source_field(name), "words") else VALUE


def attributes_of(batch: Batch) -> tuple[I64, RecordArray]:
    """Where each row's attributes start, and the attributes."""
    numbers, tokens = batch.numbers, batch.tokens
    sources = [source_field(name) for name in batch.fields]
    pairs = zip(batch.fields, sources, strict=True)
    fields = [ALIASES.get(source, source) + name[len(source) :] for name, source in pairs]
    in_vector = np.array([name.endswith("]") for name in fields], np.bool_)
    values = np.concatenate(
        [tokens.values, _bin_hashes(numbers.values, in_vector[numbers.columns])]
    )
    columns = np.concatenate([tokens.columns, numbers.columns])
    attributes = np.empty(len(columns), ATTRIBUTE)
    attributes["key"] = _keys(values, Texts.of(fields).hashes()[columns])
    wholes = Texts.of(source_field(name).partition("[")[0] for name in fields)
    attributes["field"] = wholes.hashes().astype(np.uint32)[columns]
    attributes["rank"] = np.array(list(map(_rank, fields)), np.uint8)[columns]
    lengths = np.diff(tokens.starts), np.diff(numbers.starts)
    rows = np.concatenate([np.repeat(np.arange(batch.size), part) for part in lengths])
    return starts_of(lengths[0] + lengths[1]), attributes[np.argsort(rows, kind="stable")]
