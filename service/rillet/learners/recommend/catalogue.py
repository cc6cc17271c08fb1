"""What is known about items apart from events: categories, features and whether to hide them."""

from typing import ClassVar, NamedTuple

import numpy as np

from rillet.errors import Invalid
from rillet.events.batch import Batch
from rillet.events.schema import Role, Schema, derived_field, normal_text, source_field
from rillet.events.texts import Texts, starts_of
from rillet.kernels import F64, I64, U64, Array, as_int, inner_kernel, kernel
from rillet.learners.common.blobs import Blobs
from rillet.learners.common.ids import NONE, IdTable, Index, claim, find
from rillet.state.records import RecordArray, Table, record
from rillet.state.stateful import PART, Stateful, Stored, require, within

MAX_CATEGORIES = 32
MAX_TRAITS = 48
"""Categories and feature values kept for an item."""
MAX_DISTINCT_TRAITS = 1_000_000
HOLDERS = 14
"""For each trait, so many of the items that last gained it can be found through it."""
BINS_PER_DOUBLING = 2
# What is kept first when an item has too many traits. NO_TRAIT only clears its field.
CATEGORY, VALUE, WORD, NO_TRAIT = range(4)

LISTING = record(category_bits="<u8", hidden="?", traits="u1")
"""`category_bits` lets a scan pass over most items without reading their traits."""
TRAIT = np.dtype([("key", "<u4"), ("field", "<u4"), ("rank", "u1")])
SPREAD = record(items="<i4", arrivals="<u4", holders=("<i4", HOLDERS))
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Listings(NamedTuple):
    ids: Index
    items: RecordArray
    traits: RecordArray
    trait_ids: Index
    spreads: RecordArray


@inner_kernel
def category_bit(key: np.uint32) -> np.uint64:
    return np.uint64(1) << np.uint64(key % 64)


@inner_kernel(inline="llvm")
def may_show(listings: Listings, item: np.uint64, categories: Array) -> bool:
    """Whether the item is not hidden, and is in one of the categories if any are given."""
    row = find(listings.ids, item)
    if row == NONE:
        return len(categories) == 0
    listing, matches = listings.items[row], len(categories) == 0
    for at in range(len(categories)):
        matches |= _holds(listings.traits[row], as_int(listing.traits), categories[at])
    return matches and not listing.hidden


@inner_kernel
def _holds(traits: RecordArray, count: int, key: int) -> bool:
    found = False
    for at in range(count):
        found |= traits[at].key == key
    return found


@inner_kernel
def shared_traits(listings: Listings, item: np.uint64, other: np.uint64) -> int:
    row, other_row, shared = find(listings.ids, item), find(listings.ids, other), 0
    if row != NONE and other_row != NONE:
        others, other_count = listings.traits[other_row], as_int(listings.items[other_row].traits)
        for slot in range(listings.items[row].traits):
            shared += _holds(others, other_count, listings.traits[row, slot].key)
    return shared


@inner_kernel
def _merge(old: RecordArray, old_count: int, given: RecordArray, merged: RecordArray) -> int:
    """The given traits, and the old ones of fields that were left out."""
    count = 0
    for rank in range(NO_TRAIT):
        for at in range(len(given) + old_count):
            trait = given[at] if at < len(given) else old[at - len(given)]
            if trait.rank != rank or count == MAX_TRAITS or _holds(merged, count, trait.key):
                continue
            replaced = False
            if at >= len(given):
                for other in range(len(given)):
                    replaced |= given[other].field == trait.field
            if not replaced:
                merged[count] = trait
                count += 1
    return count


@kernel
def _upsert(
    listings: Listings, rows: I64, hidden: F64, starts: I64, given: RecordArray, merged: RecordArray
) -> None:
    for at in range(len(rows)):
        item, traits = listings.items[rows[at]], listings.traits[rows[at]]
        if not np.isnan(hidden[at]):
            item.hidden = hidden[at] != 0
        count = _merge(traits, as_int(item.traits), given[starts[at] : starts[at + 1]], merged)
        for slot in range(item.traits):
            row = find(listings.trait_ids, np.uint64(traits[slot].key))
            if row != NONE and not _holds(merged, count, traits[slot].key):
                listings.spreads[row].items = max(listings.spreads[row].items - 1, 0)
        for slot in range(count):
            if not _holds(traits, as_int(item.traits), merged[slot].key):
                row, is_new = claim(listings.trait_ids, np.uint64(merged[slot].key))
                spread = listings.spreads[row]
                if is_new:
                    spread.items = spread.arrivals = 0
                spread.holders[spread.arrivals % HOLDERS] = rows[at]
                spread.items += 1
                spread.arrivals += 1
        item.traits, item.category_bits = count, 0
        for slot in range(count):
            traits[slot] = merged[slot]
            if merged[slot].rank == CATEGORY:
                item.category_bits |= category_bit(merged[slot].key)


def _trait_keys(value_hashes: U64, field_hashes: U64 | np.uint64) -> Array:
    return ((value_hashes ^ field_hashes) >> np.uint64(32)).astype(np.uint32)


def category_keys(names: tuple[str, ...]) -> Array:
    hashes = Texts.of(["categories", *map(normal_text, names)]).hashes()
    return _trait_keys(hashes[1:], hashes[0])


def _bin_hashes(values: F64, sign_only: Array) -> U64:
    """Numbers of about one size share a bin; a vector's elements count by their sign."""
    sizes = np.floor(BINS_PER_DOUBLING * np.log2(np.where(values == 0, 1, np.abs(values))))
    bins = 3 * np.where(sign_only, 0, sizes) + np.sign(values)
    hashes: U64 = bins.astype(np.int64).view(np.uint64) * _ODD_MULTIPLIER
    return hashes


def _rank(name: str) -> int:
    if name == "categories":
        return CATEGORY
    if source_field(name) == "categories":
        return NO_TRAIT
    return WORD if name == derived_field(source_field(name), "words") else VALUE


def _traits(batch: Batch) -> tuple[I64, RecordArray]:
    """Where each row's traits start, and the traits."""
    numbers, tokens = batch.numbers, batch.tokens
    in_vector = np.array([name.endswith("]") for name in batch.fields], np.bool_)
    values = np.concatenate(
        [tokens.values, _bin_hashes(numbers.values, in_vector[numbers.columns])]
    )
    columns = np.concatenate([tokens.columns, numbers.columns])
    traits = np.empty(len(columns), TRAIT)
    traits["key"] = _trait_keys(values, Texts.of(batch.fields).hashes()[columns])
    sources = Texts.of(source_field(name).partition("[")[0] for name in batch.fields)
    traits["field"] = sources.hashes().astype(np.uint32)[columns]
    traits["rank"] = np.array(list(map(_rank, batch.fields)), np.uint8)[columns]
    lengths = np.diff(tokens.starts), np.diff(numbers.starts)
    rows = np.concatenate([np.repeat(np.arange(batch.size), part) for part in lengths])
    return starts_of(lengths[0] + lengths[1]), traits[np.argsort(rows, kind="stable")]


class Catalogue(Stateful):
    """Items are hidden, never removed, so an item's row is for good."""

    SCHEMA: ClassVar[Schema] = Schema(
        roles=(Role("item", ("item",), "id", required=True), Role("hidden", ("hidden",), "number")),
        declared=(("categories", "set"),),
    )

    stored = Stored({"{ids,names,items,traits,trait_ids,spreads}": PART})

    def __init__(self) -> None:
        self.ids = IdTable(np.iinfo(np.int32).max)
        self.names = Blobs()
        self.items = Table(LISTING)
        self.traits = Table(TRAIT, MAX_TRAITS)
        self.trait_ids = IdTable(MAX_DISTINCT_TRAITS)
        self.spreads = Table(SPREAD)
        self._listings: Listings | None = None

    def loaded(self) -> None:
        self._listings = None
        listed = min(len(self.items), len(self.traits), len(self.names.lengths))
        require(listed >= self.ids.used and len(self.spreads) >= self.trait_ids.used, "catalogue")
        holders, counts = self.spreads.rows()["holders"], self.items.rows()["traits"]
        require(within(holders, 0, max(listed, 1)) and within(counts, 0, MAX_TRAITS + 1), "traits")

    @property
    def size(self) -> int:
        return self.ids.size

    def listings(self) -> Listings:
        """The arrays, for kernels. They hold until the next upsert."""
        if self._listings is None:
            items, traits, spreads = self.items.rows(), self.traits.rows(), self.spreads.rows()
            self._listings = Listings(self.ids.index, items, traits, self.trait_ids.index, spreads)
        return self._listings

    def check_room(self, batch: Batch, max_items: int) -> None:
        """Raises Invalid, with the row, if an upsert would pass a cap. Changes nothing."""
        hashes, first_rows = np.unique(batch.ids["item"].hashes(), return_index=True)
        new_rows = np.sort(first_rows[self.ids.find(hashes) == NONE])
        room = max(max_items - self.size, 0)
        if len(new_rows) > room:
            detail = f"the catalogue would pass max_items, which is {max_items}"
            raise Invalid(detail, row=int(new_rows[room]) + 1, field="item")

    @staticmethod
    def check_categories(batch: Batch, rows_before: int) -> None:
        if "categories" in batch.fields:
            so_far = starts_of(batch.tokens.columns == batch.fields.index("categories"))
            crowded = np.flatnonzero(np.diff(so_far[batch.tokens.starts]) > MAX_CATEGORIES)
            if len(crowded):
                detail = f"an item can have at most {MAX_CATEGORIES} categories"
                raise Invalid(detail, row=rows_before + int(crowded[0]) + 1, field="categories")

    def upsert(self, batch: Batch) -> None:
        """Takes a batch in its own columns. Fields left out keep their values."""
        self._listings = None
        rows, is_new = self.ids.claim(batch.ids["item"].hashes())
        self.names.put(rows[is_new], batch.ids["item"].take(np.flatnonzero(is_new)))
        self.items.grow(self.ids.capacity)
        self.traits.grow(self.ids.capacity)
        starts, traits = _traits(batch)
        self.trait_ids.reserve(self.trait_ids.count_unknown(traits["key"].astype(np.uint64)))
        self.spreads.grow(self.trait_ids.capacity)
        merged = np.zeros(MAX_TRAITS, TRAIT)
        _upsert(self.listings(), rows, batch.amounts["hidden"], starts, traits, merged)
