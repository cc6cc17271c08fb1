"""Everything that a recommender has learned, and the form in which kernels take it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rillet.learners.common.blobs import Blobs
from rillet.learners.common.ids import IdTable, Index
from rillet.learners.recommend.blend import PRIORS, Blend
from rillet.learners.recommend.cold_start import PRIOR, PRIOR_ROWS, Priors
from rillet.learners.recommend.event_types import Names, type_table
from rillet.learners.recommend.history import BLOCK, CHAIN, ENTRY, MAX_LENGTH, STOCK, Histories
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
from rillet.learners.recommend.upgrades import add_visits
from rillet.state.records import RecordArray, Table
from rillet.state.stateful import FIXED, PART, At, Stateful, Stored, require, within

FLOAT = np.dtype("<f4")
MIN_STEP = 16
MAX_STEP_BYTES = 4 << 20
"""Tables grow by a quarter, or by about this much, which bounds both slack and pauses."""


class ModelArrays(NamedTuple):
    user_ids: Index
    item_ids: Index
    histories: Histories
    ratings: Ratings
    priors: Priors
    popularity: Popularity
    neighbours: RecordArray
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


class Memory(Stateful):
    stored = Stored(
        {
            "{user_ids,chains,raters,user_factors,blocks,links,stock}": PART,
            "{item_ids,item_names,items,rated,item_factors,neighbours}": PART,
            "{scale,clock,leaders}": PART,
            "kin": At("priors", PART),
            "kin_factors": At("prior_factors", PART),
            "blend.{direct,covariance,inputs,outputs}": FIXED,
            "type_names": Names,
        },
        name="memory",
        upgrades=[partial(add_visits, priors=PRIORS)],
    )

    def __init__(self, spec: RecommenderSpec, blends: bool) -> None:
        self.user_ids = IdTable(spec.max_users)
        self.chains = Table(CHAIN)
        self.raters = Table(RATER)
        self.user_factors = Table(FLOAT, 2, spec.factors)

        self.blocks = Table(ENTRY, BLOCK)
        self.links = Table(np.dtype("<i4"))
        self.stock = Table(STOCK, length=1)
        self.type_names: list[str] = []

        self.item_ids = IdTable(spec.max_items)
        self.item_names = Blobs()
        self.items = Table(ITEM)
        self.rated = Table(RATED)
        self.item_factors = Table(FLOAT, 2, spec.factors)
        self.neighbours = Table(NEIGHBOURS, SETS if blends else 0)

        self.priors = Table(PRIOR)
        self.prior_factors = Table(FLOAT, spec.factors)
        self.scale = Table(SCALE, length=1)
        self.clock = Table(CLOCK, length=1)
        self.leaders = Table(LEADER, LEADERS, length=BOARDS)
        self.leaders.rows()["level"] = UNTOUCHED
        self.blend = Blend.seeded(spec.seed)

        self._spec = spec
        self._model: ModelArrays | None = None

    def loaded(self) -> None:
        self._model = None
        groups = (
            (self.user_ids.used, self.chains, self.raters, self.user_factors),
            (self.item_ids.used, self.items, self.rated, self.item_factors, self.neighbours),
            (0, self.blocks, self.links),
            (0, self.priors, self.prior_factors),
        )
        for used, first, *others in groups:
            require(len(first) >= used and {*map(len, others)} == {len(first)}, "tables")
        fixed = [*map(len, (self.stock, self.scale, self.clock, self.leaders))]
        require(fixed == [1, 1, 1, BOARDS] and len(self.priors) in (0, PRIOR_ROWS), "tables")
        chains, stock = self.chains.rows(), self.stock.rows()
        blocks = chains["block"], self.links.rows(), stock["issued"], stock["free"]
        require(all(within(rows, 0, max(len(self.blocks), 1)) for rows in blocks), "histories")
        is_short = within(chains["length"], 0, MAX_LENGTH + 1)
        require(is_short and (chains["visit_length"] <= chains["length"]).all(), "histories")
        require(within(self.leaders.rows()["row"], 0, max(len(self.items), 1)), "popular items")

    @property
    def blends(self) -> bool:
        return bool(self.neighbours.data.shape[1])

    def model(self) -> ModelArrays:
        """Holds until the tables next grow, and must be let go before that."""
        if self._model is None:
            by_user = self.raters.rows(), self.user_factors.rows()
            by_item = self.rated.rows(), self.item_factors.rows()
            chains = self.chains.rows(), self.blocks.rows(), self.links.rows()
            self._model = ModelArrays(
                self.user_ids.index,
                self.item_ids.index,
                Histories(*chains, self.stock.rows(), type_table(self.type_names, self._spec)),
                Ratings(*by_user, *by_item, self.scale.rows()),
                Priors(self.priors.rows(), self.prior_factors.rows()),
                Popularity(self.items.rows(), self.leaders.rows(), self.clock.rows()),
                self.neighbours.rows(),
                self.blend,
                self._spec.seed,
            )
        return self._model

    def retune(self, spec: RecommenderSpec) -> None:
        """Also follows a change to `type_names`."""
        self._spec, self._model = spec, None

    def make_room(self, users: int = 1, items: int = 1, entries: int = 1) -> None:
        """For at least so many more of each."""
        self._model = None
        by_user = self.chains, self.raters, self.user_factors
        by_item = self.items, self.rated, self.item_factors, self.neighbours
        for ids, tables, more in (self.user_ids, by_user, users), (self.item_ids, by_item, items):
            length = _grow(tables, min(ids.size + more, ids.limit))
            ids.reserve(length - ids.size)
        last_block = int(self.stock.rows()[0]["issued"]) + -(-entries // BLOCK)
        _grow((self.blocks, self.links), last_block + 1)

    def make_room_for_attributes(self) -> None:
        self._model = None
        self.priors.grow(PRIOR_ROWS)
        self.prior_factors.grow(PRIOR_ROWS)
