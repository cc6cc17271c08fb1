"""Recommenders."""

from rillet.engine.kind import Kind
from rillet.kinds.recommender.items import FORGET_ITEM, SharedCatalogue, UpsertItems
from rillet.kinds.recommender.scores import RecommendationScorer

RECOMMENDER = Kind(
    {
        "auto": "rillet.learners.recommend.auto:AutoRecommender",
        "factorization": "rillet.learners.recommend.factorization:Factorization",
    },
    RecommendationScorer,
    SharedCatalogue,
    operations=(UpsertItems(),),
    erasures={
        "forget_user": lambda of, user: of.learner.forget_user(user),
        FORGET_ITEM: lambda of, item: of.learner.forget_item(item),
        "merge_users": lambda of, into, source: of.learner.merge_users(into, source),
    },
    routes="rillet.kinds.recommender.routes",
)
