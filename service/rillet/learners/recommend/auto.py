"""A recommender that blends item-to-item evidence, factors, trends, repeats and attributes."""

from rillet.learners.base import Json
from rillet.learners.recommend.blend import SIGNALS
from rillet.learners.recommend.factorization import Factorization


class AutoRecommender(Factorization):
    algorithm = "auto"
    blends = True

    def summary(self, fields: list[str]) -> Json:
        blends = (
            {name: w for name, w in zip(SIGNALS, weights, strict=True) if any(SIGNALS[name])}
            for weights in self.memory.blend.direct.tolist()
        )
        return super().summary(fields) | dict(zip(("blend", "visit_blend"), blends, strict=True))
