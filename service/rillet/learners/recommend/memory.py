"""Everything that a recommender has learned, and the form in which kernels take it."""

from typing import NamedTuple

import numpy as np

from rillet.learners.blobs import Blobs
from rillet.learners.ids import LIMIT, IdTable, Index
from rillet.learners.recommend.blend import Blend
from rillet.learners.recommend.history import BLOCK, CHAIN, ENTRY, STOCK, Histories
from rillet.learners.recommend.kinship import KIN, KIN_ROWS, Kinship
from rillet.learners.recommend.neighbours import NEIGHBOURS, SETS
from rillet.learners.recommend.popularity import (
    BOARDS,
    CLOCK,
    ITEM,
    LEADER,
    LEADERS,
    UNTOUCHED,
    Popularity,
)
from rillet.learners.recommend.ratings import RATED, RATER, SCALE, Ratings
from rillet.learners.recommend.spec import RecommenderSpec
from rillet.learners.recommend.tables import Records, Table, Viewed
from rillet.learners.state import State

FLOAT = np.dtype("<f4")
MIN_STEP = 16
MAX_STEP_BYTES = 4 << 20
"""Tables grow by a quarter, or by about this much, which bounds both slack and pauses."""


class Model(NamedTuple):
    user_ids: Index
    item_ids: Index
    histories: Histories
    ratings: Ratings
    kinship: Kinship
    popularity: Popularity
    neighbours: Records
    """Has no columns when lists come from the factors alone."""
    blend: Blend
    seed: int


def _grow(tables: tuple[Table, ...], needed: int) -> int:
    """Returns the length that the tables then have."""
    length = len(tables[0])
    if needed > length:
        row_bytes = sum(table.data.shape[1] for table in tables)
        length = needed + max(min(needed // 4, MAX_STEP_BYTES // row_bytes), MIN_STEP)
        for table in tables:
            table.grow(length)
    return length


class Memory(Viewed):
    def __init__(self, spec: RecommenderSpec, blends: bool) -> None:
        self.user_ids = IdTable(spec.max_users)
        self.chains = Table(CHAIN)
        self.raters = Table(RATER)
        self.user_factors = Table(FLOAT, 2, spec.factors)

        self.blocks = Table(ENTRY, BLOCK)
        self.links = Table(np.dtype("<i4"))
        self.stock = Table(STOCK, length=1)

        self.item_ids = IdTable(spec.max_items)
        self.item_names = Blobs()
        self.items = Table(ITEM)
        self.rated = Table(RATED)
        self.item_factors = Table(FLOAT, 2, spec.factors)
        self.neighbours = Table(NEIGHBOURS, SETS if blends else 0)

        self.kin = Table(KIN)
        self.kin_factors = Table(FLOAT, spec.factors)
        self.scale = Table(SCALE, length=1)
        self.clock = Table(CLOCK, length=1)
        self.leaders = Table(LEADER, LEADERS, length=BOARDS)
        self.leaders.rows()["level"] = UNTOUCHED
        self.blend = Blend.seeded(spec.seed)

        self._seed = spec.seed
        self._model: Model | None = None

    def load(self, state: State, prefix: str = "") -> None:
        super().load(state, prefix)
        self._model = None

    @property
    def blends(self) -> bool:
        return bool(self.neighbours.data.shape[1])

    def model(self) -> Model:
        """Holds until the tables next grow, and must be let go before that."""
        if self._model is None:
            by_user = self.raters.rows(), self.user_factors.rows()
            by_item = self.rated.rows(), self.item_factors.rows()
            chains = self.chains.rows(), self.blocks.rows(), self.links.rows()
            self._model = Model(
                self.user_ids.index,
                self.item_ids.index,
                Histories(*chains, self.stock.rows()),
                Ratings(*by_user, *by_item, self.scale.rows()),
                Kinship(self.kin.rows(), self.kin_factors.rows()),
                Popularity(self.items.rows(), self.leaders.rows(), self.clock.rows()),
                self.neighbours.rows(),
                self.blend,
                self._seed,
            )
        return self._model

    def make_room(self, users: int = 1, items: int = 1, entries: int = 1) -> None:
        """For at least so many more of each."""
        self._model = None
        by_user = self.chains, self.raters, self.user_factors
        by_item = self.items, self.rated, self.item_factors, self.neighbours
        for ids, tables, more in (self.user_ids, by_user, users), (self.item_ids, by_item, items):
            length = _grow(tables, min(ids.size + more, int(ids.index.counters[LIMIT])))
            ids.reserve(length - ids.size)
        last_block = int(self.stock.rows()[0]["issued"]) + -(-entries // BLOCK)
        _grow((self.blocks, self.links), last_block + 1)

    def make_room_for_traits(self) -> None:
        self._model = None
        self.kin.grow(KIN_ROWS)
        self.kin_factors.grow(KIN_ROWS)
