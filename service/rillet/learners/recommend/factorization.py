"""A recommender that ranks by predicted rating alone. See `ratings` for the model."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rillet.events.batch import Batch
from rillet.events.texts import Texts, hash_text
from rillet.kernels import I64, U64
from rillet.learners.base import Cost, Extent, Json, Outputs
from rillet.learners.common.ids import NONE
from rillet.learners.recommend.base import Recommender
from rillet.learners.recommend.catalogue import Catalogue
from rillet.learners.recommend.event_types import read_types
from rillet.learners.recommend.filters import Rules
from rillet.learners.recommend.history import ENTRY
from rillet.learners.recommend.learning import (
    Events,
    RecommenderOutputs,
    learn_events,
    predict_ratings,
)
from rillet.learners.recommend.lists import Lister, Ranked
from rillet.learners.recommend.lookahead import Ahead
from rillet.learners.recommend.memory import Memory
from rillet.learners.recommend.popularity import TRENDING, UNTOUCHED, phase
from rillet.learners.recommend.query import Page, Query, SimilarQuery
from rillet.learners.recommend.rows import list_items, reset_items, reset_users
from rillet.learners.recommend.samples import sample_catalogue, shop_events
from rillet.learners.recommend.spec import RecommenderSpec
from rillet.learners.recommend.testing import HITS, TOP_LIST
from rillet.learners.recommend.users import copy_users, describe, forget, merge
from rillet.learners.recommend.workspace import scratch
from rillet.state.stateful import PART, Stored

TOP_ITEMS = 20
CREDIBLE_LEAP_S = 31 * 86_400
"""Learning waits for a second event to confirm a time. A list takes one that is no further on."""
EVENT_S, USER_BYTES, ITEM_BYTES = 2e-5, 110, (230, 1580)


class Factorization(Recommender):
    algorithm = "factorization"
    examples = ({}, {"max_users": 12, "max_items": 9, "seen_types": ["purchase"], "factors": 3})
    blends: ClassVar[bool] = False

    stored = Stored({"memory": PART})

    def __init__(self, spec: RecommenderSpec) -> None:
        super().__init__(spec)
        self.memory = Memory(spec, self.blends)

    @classmethod
    def sample_events(cls, count: int, seed: int) -> list[Json]:
        return shop_events(count, seed)

    def cost(self, extent: Extent) -> Cost:
        memory, spec = self.memory, self.spec
        users = min(extent.distinct("user"), spec.max_users - memory.user_ids.size)
        items = min(extent.distinct("item"), spec.max_items - memory.item_ids.size)
        added = users * (USER_BYTES + 8 * spec.factors) + items * ITEM_BYTES[self.blends]
        return Cost(extent.rows * EVENT_S, added + extent.rows * ENTRY.itemsize)

    def _name_new_items(self, new_rows: I64, names: Texts) -> None:
        (new,) = (new_rows != NONE).nonzero()
        if len(new):
            self.memory.item_names.put(new_rows[new], names.take(new))

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        memory, size, items = self.memory, batch.size, batch.ids["item"]
        ratings, named = batch.amounts["rating"], len(memory.type_names)
        types = read_types(batch.ids["type"], ratings, memory.type_names, self.spec)
        if len(memory.type_names) > named:
            memory.retune(self.spec)
        users, times = batch.ids["user"].hashes(), batch.amounts["time"]
        events = Events(users, items.hashes(), times, ratings, batch.weights(), types)
        hits = np.empty((size, len(HITS)))
        answers = RecommenderOutputs(np.empty(size), hits, np.empty(size, np.int64))
        listings, work, done = self._catalogue.listings(), scratch.workspace, 0
        ahead = Ahead.room_for(size)
        while (
            done := learn_events(
                memory.model(), listings, events, answers, done, ahead, TOP_LIST, work
            )
        ) < size:
            memory.make_room()
        self._name_new_items(answers.new_rows, items)
        return {"rating": answers.ratings, "hits": hits}

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        ratings = np.empty(batch.size)
        predict_ratings(
            self.memory.model(),
            self._catalogue.listings(),
            batch.ids["user"].hashes(),
            batch.ids["item"].hashes(),
            batch.amounts["time"],
            ratings,
            scratch.workspace.factors,
        )
        return {"rating": ratings}

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        return [{"rating": rating} for rating in outputs["rating"].tolist()]

    def stream_time(self) -> int:
        _, _, confirmed, latest, *_ = self.memory.model().popularity.clock.item(0)
        return int(latest if 0 < latest - confirmed <= CREDIBLE_LEAP_S else confirmed)

    def _lister(self, query: Page, users: Sequence[str], recent: Sequence[str]) -> Lister:
        filtered, similar = self._filters.apply(Rules.of(query)), isinstance(query, SimilarQuery)
        return Lister(self.memory, self._catalogue, filtered, query, users, recent, similar)

    def _reply(self, ranked: Ranked) -> Json:
        strategy = "personalized" if ranked.is_personal else "trending"
        return {
            "items": ranked.items,
            "strategy": strategy if self.blends else "factorization",
            "visit": "new" if ranked.is_new_visit else "current",
        }

    def recommend(self, query: Query, time: int) -> Json:
        lister = self._lister(query, [query.user or ""], query.recent)
        return self._reply(lister.ranked(0, time)) | lister.notes()

    def recommend_to(self, users: Sequence[str], query: Query, time: int) -> Json:
        lister = self._lister(query, users, query.recent)
        replies = (self._reply(lister.ranked(at, time)) for at in range(len(users)))
        lists = [{"user": user} | reply for user, reply in zip(users, replies, strict=True)]
        return {"lists": lists} | lister.notes()

    def similar(self, query: SimilarQuery, time: int) -> Json:
        lister = self._lister(query, [query.user or ""], [query.item])
        items, is_known, _ = lister.ranked(0, time)
        for item in items:
            del item["because"]
        return {"items": items, "strategy": "similar" if is_known else "popular"} | lister.notes()

    def _list_items(self, item_hashes: U64, names: Texts) -> None:
        memory = self.memory
        memory.make_room(users=0, items=memory.item_ids.count_unknown(item_hashes), entries=0)
        new_rows = np.empty(len(item_hashes), np.int64)
        list_items(memory.model(), self._catalogue.listings(), item_hashes, new_rows)
        self._name_new_items(new_rows, names)

    def items_changed(self, item_hashes: U64 | None) -> None:
        catalogue = self._catalogue
        rows = catalogue.rows() if item_hashes is None else catalogue.ids.find(item_hashes)
        if len(rows):
            self.memory.make_room_for_attributes()
            self._list_items(catalogue.ids.index.hashes[rows], catalogue.names.get(rows))

    def _drop_items(self, rows: I64) -> None:
        reset_items(self.memory.model(), rows)
        self.memory.item_names.erase(rows)

    def forget_item(self, item_hash: int) -> None:
        rows = self.memory.item_ids.find(np.array([item_hash], np.uint64))
        if rows[0] != NONE:
            self.memory.item_ids.release(rows)
            self._drop_items(rows)

    def take_users(self, other: Recommender) -> None:
        """With the ids of the other's items, without which it could not name what users had."""
        assert isinstance(other, Factorization)
        own, theirs = self.memory.item_ids, other.memory.item_ids
        copy_users(other.memory, self.memory)
        self.retune(self.spec)
        rows = theirs.oldest(theirs.size)
        rows = rows[own.find(theirs.index.hashes[rows]) == NONE]
        rows = rows[max(len(rows) - (own.limit - own.size), 0) :]
        self._list_items(theirs.index.hashes[rows], other.memory.item_names.get(rows))

    def start_comparison(self) -> None:
        stock = self.memory.stock.rows()
        stock["compared_from"] = stock["events"]

    def describe_user(self, user_hash: int) -> Json | None:
        return describe(self.memory, user_hash)

    def forget_user(self, user_hash: int) -> None:
        forget(self.memory, user_hash)

    def merge_users(self, into_hash: int, from_hash: int) -> None:
        merge(self.memory, into_hash, from_hash)

    def retune(self, spec: RecommenderSpec) -> None:
        super().retune(spec)
        memory = self.memory
        memory.retune(spec)
        reset_users(memory.model(), memory.user_ids.set_limit(spec.max_users))
        self._drop_items(memory.item_ids.set_limit(spec.max_items))

    def counts(self) -> dict[str, int]:
        users, items = self.memory.user_ids, self.memory.item_ids
        return {
            "users": users.size,
            "items": items.size,
            "evicted_users": users.evicted,
            "evicted_items": items.evicted,
        }

    def summary(self, fields: list[str]) -> Json:
        model = self.memory.model()
        popularity, scale = model.popularity, model.ratings.scale[0]
        leaders = popularity.leaders[TRENDING, :TOP_ITEMS]
        leaders = leaders[leaders["level"] != UNTOUCHED]
        names = self.memory.item_names.get(leaders["row"]).strings()
        interest = np.exp(leaders["level"] - phase(popularity.clock[0], TRENDING))
        return self.counts() | {
            "catalogue_items": self._catalogue.size,
            "ratings": {
                name: scale[name].item() for name in ("count", "mean", "lowest", "highest")
            },
            "top_items": [
                {"item": name, "score": score}
                for name, score in zip(names, interest.tolist(), strict=True)
            ],
        }

    def warm(self, batch: Batch) -> None:
        catalogue, user = Catalogue(), batch.ids["user"].strings()[-1]
        catalogue.upsert(sample_catalogue())
        self.use_catalogue(catalogue)
        self.items_changed(None)
        query = {"user": user, "where": {"price": {"max": 5}}, "fields": "price", "timestamp": 1}
        self.recommend(Query.model_validate(query), 0)
        self.describe_user(hash_text(user))
        self.merge_users(hash_text(""), hash_text(user))
        catalogue.remove(hash_text("i0"))
        self.forget_item(hash_text("i0"))
        self.take_users(self)
