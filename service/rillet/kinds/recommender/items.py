"""What a model's live recommender and its challengers share: the catalogue, users and the clock."""

import time
from collections.abc import Sequence
from typing import Any

from rillet.engine.entry import Part
from rillet.engine.kind import Applied, Operation, SideState, only_for
from rillet.engine.model import Model, Stamp
from rillet.errors import Invalid
from rillet.events.batch import Batch
from rillet.events.schema import AS_SENT, Schema
from rillet.learners.base import Cost, Json, Learner, Outputs
from rillet.learners.recommend.base import Recommender
from rillet.learners.recommend.catalogue import Catalogue
from rillet.learners.spec import Spec
from rillet.state.stateful import FRESH, Stored

CLOCK_STEP_S = 300
"""Between events the clock moves in such steps, so that a list's pages and workers agree."""
LISTING_BYTES = 600
FORGET_ITEM = "forget_item"


def recommender_of(model: Model, challenger: str | None = None) -> Recommender:
    learner = model.variant(challenger).learner
    if not isinstance(learner, Recommender):
        raise Invalid(only_for(lambda kind: kind.side_state is SharedCatalogue, model.spec))
    return learner


class SharedCatalogue(Catalogue, SideState):
    key = "catalogue"
    exported = True

    stored = Stored(
        {"{stream_time,logged_at}": Stamp},
        name="clock",
        upgrades=[lambda state: state | {"stream_time": FRESH, "logged_at": FRESH}],
    )

    def __init__(self) -> None:
        super().__init__()
        self.stream_time = self.logged_at = 0.0
        """The latest credible event time, and when its event was logged."""

    def attach(self, learner: Learner[Any], is_new: bool) -> None:
        assert isinstance(learner, Recommender)
        learner.use_catalogue(self)
        if is_new:
            learner.items_changed(None)

    def hand_over(self, model: Model, learner: Learner[Any]) -> None:
        assert isinstance(learner, Recommender)
        learner.take_users(recommender_of(model))
        for each in learner, *(variant.learner for variant in model.variants()):
            assert isinstance(each, Recommender)
            each.start_comparison()

    def learned(self, model: Model, batch: Batch, outputs: Outputs) -> None:
        stream_time, last = recommender_of(model).stream_time(), batch.amounts["time"].item(-1)
        # An event with no time is as new as the stream.
        if stream_time != self.stream_time or not last < stream_time:
            self.stream_time, self.logged_at = float(stream_time), model.clock

    def time_of_list(self, learner: Recommender, timestamp: int | None) -> int:
        """On the stream's clock, which stays at 0 while events have no times."""
        stream_time = learner.stream_time()
        if timestamp is not None and stream_time:
            return timestamp
        since = (time.time() if timestamp is None else timestamp) - self.logged_at
        return stream_time + int(
            max(since, 0) // CLOCK_STEP_S * CLOCK_STEP_S if self.logged_at else 0
        )

    def erase(self, method: str, hashes: Sequence[int]) -> None:
        if method == FORGET_ITEM:
            self.remove(*hashes)

    def counters(self, model: Model) -> Json:
        return recommender_of(model).counts()


def catalogue_of(model: Model) -> SharedCatalogue:
    recommender_of(model)
    assert isinstance(model.side, SharedCatalogue)
    return model.side


class UpsertItems(Operation):
    name = "items"

    def schema(self, spec: Spec) -> Schema:
        return Catalogue.SCHEMA

    def cost(self, model: Model, outline: Batch, values: int) -> Cost:
        text = len(outline.ids[AS_SENT].data) if AS_SENT in outline.ids else 0
        own = Cost(0, text + LISTING_BYTES * outline.size)
        return Cost.total([super().cost(model, outline, values), own])

    def admit(self, model: Model, part: Part) -> None:
        catalogue_of(model).check_room(part.outline(), recommender_of(model).spec.max_items)
        for piece, batch in part.slices():
            Catalogue.check_categories(batch, piece.first_row)

    def apply(self, model: Model, part: Part, batch: Batch) -> Applied:
        catalogue_of(model).upsert(batch)
        for variant in model.variants():
            assert isinstance(variant.learner, Recommender)
            variant.learner.items_changed(batch.ids["item"].hashes())
        return Applied([None] * len(part.keys), [])

    def counts(self, model: Model, rows: int) -> Json:
        return {"upserted": rows, "items": catalogue_of(model).size}
