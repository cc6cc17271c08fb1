"""A recommender that ranks by predicted rating alone. See `ratings` for the model."""

from typing import ClassVar

import numpy as np

from rillet.events.batch import Batch, Sparse
from rillet.events.schema import normal_text
from rillet.events.texts import Texts, hash_text
from rillet.kernels import F64, I64, U64, Bools
from rillet.learners.base import Cost, Extent, Json, Outputs
from rillet.learners.common.ids import NONE
from rillet.learners.recommend.base import Recommender
from rillet.learners.recommend.catalogue import Catalogue
from rillet.learners.recommend.history import ENTRY
from rillet.learners.recommend.learning import (
    TEST,
    Events,
    RecommenderOutputs,
    learn_events,
    predict_ratings,
)
from rillet.learners.recommend.lists import recommendations, similar_items
from rillet.learners.recommend.lookahead import Ahead
from rillet.learners.recommend.memory import Memory
from rillet.learners.recommend.popularity import HORIZONS, TRENDING, UNTOUCHED
from rillet.learners.recommend.query import Query, SimilarQuery
from rillet.learners.recommend.rows import list_items, reset_items, reset_users
from rillet.learners.recommend.samples import shop_events
from rillet.learners.recommend.spec import RecommenderSpec
from rillet.learners.recommend.users import forget, merge
from rillet.learners.recommend.workspace import scratch
from rillet.state.stateful import PART, Stored

TOP_ITEMS = 20
EVENT_S, USER_BYTES, ITEM_BYTES = 1e-5, 90, (200, 1550)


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

    def _read_types(self, batch: Batch) -> tuple[F64, Bools]:
        """Each event's strength, and whether it makes its item seen."""
        types, spec = batch.ids["type"], self.spec
        if not len(types.data) and spec.seen_types is None:
            return np.ones(batch.size), np.ones(batch.size, np.bool_)
        names = list(map(normal_text, types.strings()))
        strengths = np.array([spec.type_weights.get(name, 1.0) for name in names], np.float64)
        if spec.seen_types is None:
            return strengths, np.ones(batch.size, np.bool_)
        seen = np.array(list(map(set(spec.seen_types).__contains__, names)), np.bool_)
        return strengths, seen | ~(types.present() | np.isnan(batch.amounts["rating"]))

    def _name_new_items(self, new_rows: I64, names: Texts) -> None:
        (new,) = (new_rows != NONE).nonzero()
        if len(new):
            self.memory.item_names.put(new_rows[new], names.take(new))

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        memory, size, items = self.memory, batch.size, batch.ids["item"]
        events = Events(
            batch.ids["user"].hashes(),
            items.hashes(),
            batch.amounts["time"],
            batch.amounts["rating"],
            batch.weights(),
            *self._read_types(batch),
        )
        answers = RecommenderOutputs(
            np.empty(size), np.empty(size), np.empty(size), np.empty(size, np.int64)
        )
        listings, work, done = self._catalogue.listings(), scratch.workspace, 0
        ahead = Ahead.room_for(size)
        while (
            done := learn_events(memory.model(), listings, events, answers, done, ahead, TEST, work)
        ) < size:
            memory.make_room()
        self._name_new_items(answers.new_rows, items)
        return {
            "rating": answers.ratings,
            "hit": answers.hits,
            "baseline_hit": answers.baseline_hits,
        }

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

    def recommend(self, query: Query) -> Json:
        return recommendations(self.memory, self._catalogue, query)

    def similar(self, query: SimilarQuery) -> Json:
        return similar_items(self.memory, self._catalogue, query)

    def items_changed(self, item_hashes: U64 | None) -> None:
        memory, catalogue = self.memory, self._catalogue
        if item_hashes is None:
            item_hashes = catalogue.ids.index.hashes[: catalogue.size]
        if not len(item_hashes):
            return
        memory.make_room_for_traits()
        unknown = memory.item_ids.count_unknown(item_hashes)
        memory.make_room(users=0, items=unknown, entries=0)
        new_rows = np.empty(len(item_hashes), np.int64)
        list_items(memory.model(), catalogue.listings(), item_hashes, new_rows)
        self._name_new_items(new_rows, catalogue.names.get(catalogue.ids.find(item_hashes)))

    def forget_user(self, user_hash: int) -> None:
        forget(self.memory, user_hash)

    def merge_users(self, into_hash: int, from_hash: int) -> None:
        merge(self.memory, into_hash, from_hash)

    def retune(self, spec: RecommenderSpec) -> None:
        super().retune(spec)
        memory = self.memory
        reset_users(memory.model(), memory.user_ids.set_limit(spec.max_users))
        evicted = memory.item_ids.set_limit(spec.max_items)
        reset_items(memory.model(), evicted)
        memory.item_names.erase(evicted)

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
        interest = np.exp(leaders["level"] - popularity.clock[0]["ticks"] / HORIZONS[TRENDING])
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
        catalogue = Catalogue()
        names = batch.ids["item"]
        no_numbers, no_tokens = (Sparse.empty(batch.size, kind) for kind in (np.float64, np.uint64))
        roles = {"hidden": np.zeros(batch.size)}, {"item": names}
        catalogue.upsert(Batch(batch.size, [], no_numbers, no_tokens, *roles))
        self.use_catalogue(catalogue)
        self.items_changed(None)
        user = batch.ids["user"].strings()[-1]
        self.recommend(Query(user=user))
        self.merge_users(hash_text(""), hash_text(user))
        self.retune(self.spec)
