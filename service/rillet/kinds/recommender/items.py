"""The catalogue, which a model's live recommender and its challengers share."""

from typing import Any

from rillet.engine.entry import Part
from rillet.engine.kind import Applied, Operation, SideState, only_for
from rillet.engine.model import Model
from rillet.errors import Invalid
from rillet.events.batch import Batch
from rillet.events.schema import Schema
from rillet.learners.base import Json, Learner
from rillet.learners.recommend.base import Recommender
from rillet.learners.recommend.catalogue import Catalogue
from rillet.learners.spec import Spec


def recommender_of(model: Model) -> Recommender:
    if not isinstance(model.live.learner, Recommender):
        raise Invalid(only_for(lambda kind: kind.side_state is SharedCatalogue, model.spec))
    return model.live.learner


class SharedCatalogue(Catalogue, SideState):
    key = "catalogue"
    exported = True

    def attach(self, learner: Learner[Any], is_new: bool) -> None:
        assert isinstance(learner, Recommender)
        learner.use_catalogue(self)
        if is_new:
            learner.items_changed(None)

    def counters(self, model: Model) -> Json:
        return recommender_of(model).counts()


def _catalogue(model: Model) -> Catalogue:
    assert isinstance(model.side, Catalogue)
    return model.side


class UpsertItems(Operation):
    name = "items"

    def schema(self, spec: Spec) -> Schema:
        return Catalogue.SCHEMA

    def admit(self, model: Model, part: Part) -> None:
        _catalogue(model).check_room(part.outline(), recommender_of(model).spec.max_items)
        for piece, batch in part.slices():
            Catalogue.check_categories(batch, piece.first_row)

    def apply(self, model: Model, part: Part, batch: Batch) -> Applied:
        _catalogue(model).upsert(batch)
        for variant in model.variants():
            assert isinstance(variant.learner, Recommender)
            variant.learner.items_changed(batch.ids["item"].hashes())
        return Applied([None] * len(part.keys), [])

    def counts(self, model: Model, rows: int) -> Json:
        return {"upserted": rows, "items": _catalogue(model).size}
