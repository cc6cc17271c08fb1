"""What is known about items apart from events: their fields, and whether to hide or repeat them."""

from collections.abc import Collection
from typing import ClassVar

import msgspec
import numpy as np

from rillet.errors import Invalid
from rillet.events.batch import Batch
from rillet.events.schema import AS_SENT, Role, Schema
from rillet.events.texts import Texts, starts_of
from rillet.kernels import I64
from rillet.learners.base import Json
from rillet.learners.common.blobs import Blobs
from rillet.learners.common.ids import NONE, IdTable
from rillet.learners.recommend.attributes import (
    ALIASES,
    ATTRIBUTE,
    CATEGORIES,
    LISTING,
    MAX_ATTRIBUTES,
    MAX_CATEGORIES,
    MAX_DISTINCT_ATTRIBUTES,
    SPREAD,
    Listings,
    attributes_of,
    field_key,
    remove,
    text_keys,
    upsert,
)
from rillet.learners.recommend.upgrades import keep_fields
from rillet.state.arrays import grown
from rillet.state.records import Table
from rillet.state.stateful import PART, At, Stateful, Stored, require, within

HIDDEN = "ishidden", "is_hidden", "hidden"
"""Of several, the last counts."""
FLAGS = "hidden", "repeatable"
_decode = msgspec.json.Decoder(Json).decode


def _as_document(data: str) -> Json:
    fields = _decode(data) if data else {}
    for alias in ALIASES.keys() & fields.keys():
        name = ALIASES[alias]
        fields[name] = [*dict.fromkeys([*fields.pop(alias), *fields.get(name, ())])]
    return fields


class Catalogue(Stateful):
    SCHEMA: ClassVar[Schema] = Schema(
        roles=(
            Role("item", ("item",), "id", required=True),
            *(Role(name, (name,), "number") for name in (*HIDDEN, "repeatable")),
        ),
        declared=tuple((name, "set") for name in (CATEGORIES, *ALIASES)),
        keeps_text=True,
    )

    stored = Stored(
        {
            "{ids,names,items,spreads,documents}": PART,
            "traits": At("attributes", PART),
            "trait_ids": At("attribute_ids", PART),
            "has_hashed": bool,
        },
        name="catalogue",
        upgrades=[keep_fields],
    )

    def __init__(self) -> None:
        self.ids = IdTable(np.iinfo(np.int32).max)
        self.names = Blobs()
        self.documents = Blobs()
        """Each item's fields, in JSON."""
        self.has_hashed = False
        """Whether it took items before it kept their fields, so that some are only attributes."""
        self.items = Table(LISTING)
        self.attributes = Table(ATTRIBUTE, MAX_ATTRIBUTES)
        self.attribute_ids = IdTable(MAX_DISTINCT_ATTRIBUTES)
        self.spreads = Table(SPREAD)
        self.loaded()

    def loaded(self) -> None:
        self._listings: Listings | None = None
        self._changes, self._changed_at = 0, np.zeros(self.ids.capacity, np.int64)
        texts = self.names.lengths, self.documents.lengths
        listed = min(len(self.items), len(self.attributes), *map(len, texts))
        require(listed >= self.ids.used and len(self.spreads) >= self.attribute_ids.used, "items")
        holders, counts = self.spreads.rows()["holders"], self.items.rows()["attributes"]
        fits = within(holders, 0, max(listed, 1)) and within(counts, 0, MAX_ATTRIBUTES + 1)
        require(fits, "attributes")

    @property
    def size(self) -> int:
        return self.ids.size

    @property
    def changes(self) -> int:
        """How many times an item has changed since it was loaded."""
        return self._changes

    def changed_since(self, changes: int) -> I64:
        return np.flatnonzero(self._changed_at[: self.ids.used] > changes)

    def _note_changes(self, rows: I64) -> None:
        self._changes += len(rows)
        self._changed_at = grown(self._changed_at, self.ids.capacity)
        self._changed_at[rows] = self._changes

    def listings(self) -> Listings:
        """The arrays, for kernels. They hold until the next upsert."""
        if self._listings is None:
            by_item = self.ids.index, self.items.rows(), self.attributes.rows()
            self._listings = Listings(*by_item, self.attribute_ids.index, self.spreads.rows())
        return self._listings

    def rows(self) -> I64:
        """Those that hold an item."""
        return np.flatnonzero(self.ids.index.hashes[: self.ids.used])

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
        named = np.array([ALIASES.get(name, name) == CATEGORIES for name in batch.fields], np.bool_)
        so_far = starts_of(named[batch.tokens.columns])
        crowded = np.flatnonzero(np.diff(so_far[batch.tokens.starts]) > MAX_CATEGORIES)
        if len(crowded):
            detail = f"an item can have at most {MAX_CATEGORIES} categories"
            raise Invalid(detail, row=rows_before + int(crowded[0]) + 1, field=CATEGORIES)

    def upsert(self, batch: Batch) -> None:
        """Takes a batch in its own columns. Fields left out keep their values."""
        self._listings = None
        rows, is_new = self.ids.claim(batch.ids["item"].hashes())
        self.names.put(rows[is_new], batch.ids["item"].take(np.flatnonzero(is_new)))
        self.documents.erase(rows[is_new])
        self.items.grow(self.ids.capacity)
        self.attributes.grow(self.ids.capacity)
        starts, attributes = attributes_of(batch)
        unknown = self.attribute_ids.count_unknown(attributes["key"].astype(np.uint64))
        self.attribute_ids.reserve(unknown)
        self.spreads.grow(self.attribute_ids.capacity)
        flags = np.full((len(FLAGS), batch.size), np.nan)
        for name in *HIDDEN, "repeatable":
            if (given := batch.amounts.get(name)) is not None:
                np.copyto(flags[int(name not in HIDDEN)], given, where=~np.isnan(given))
        merged = np.zeros(MAX_ATTRIBUTES, ATTRIBUTE)
        upsert(self.listings(), rows, flags, starts, attributes, merged)
        if AS_SENT in batch.ids:
            self._merge_documents(rows, batch.ids[AS_SENT])
        else:
            self.has_hashed = True
        self._note_changes(rows)

    def _merge_documents(self, rows: I64, given: Texts) -> None:
        merged = dict(zip(rows.tolist(), self.documents_of(rows), strict=True))
        for row, data in zip(rows.tolist(), given.strings(), strict=True):
            merged[row] |= _as_document(data)
        kept = ({k: v for k, v in fields.items() if v is not None} for fields in merged.values())
        texts = Texts.of(msgspec.json.encode(fields, order="sorted").decode() for fields in kept)
        self.documents.put(np.array([*merged], np.int64), texts)
        firsts = {row: doc[CATEGORIES][0] for row, doc in merged.items() if doc.get(CATEGORIES)}
        self.items.rows()["category"][[*firsts]] = text_keys(CATEGORIES, firsts.values())

    def remove(self, item_hash: int) -> None:
        rows = self.ids.find(np.array([item_hash], np.uint64))
        if rows[0] != NONE:
            remove(self.listings(), int(rows[0]))
            self.names.erase(rows)
            self.documents.erase(rows)
            self._note_changes(rows)

    def documents_of(self, rows: I64) -> list[Json]:
        return [_decode(data) if data else {} for data in self.documents.get(rows).strings()]

    def describe(self, rows: I64) -> list[Json]:
        """Each item with its flags and its fields."""
        flags = self.items.rows()[rows][[*FLAGS]].tolist()
        parts = self.names.get(rows).strings(), flags, self.documents_of(rows)
        return [
            {"item": name, **dict(zip(FLAGS, own, strict=True)), **fields}
            for name, own, fields in zip(*parts, strict=True)
        ]

    def lacks(self, row: int, described: Json, fields: Collection[str] | None = None) -> bool:
        """Whether it holds only hashes for one of these fields of the item, or for any."""
        if not self.has_hashed:
            return False
        count = self.items.rows()[row]["attributes"]
        hashed = set(self.attributes.rows()[row, :count]["field"].tolist())
        hashed -= {field_key(name.partition("[")[0]) for name in described}
        return bool(hashed if fields is None else hashed.intersection(map(field_key, fields)))
