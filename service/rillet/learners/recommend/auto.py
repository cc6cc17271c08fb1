"""A recommender that blends item-to-item evidence, factors, trends and catalogue features."""

from rillet.learners.base import Json
from rillet.learners.recommend.blend import SIGNALS, WEIGHT
from rillet.learners.recommend.factorization import Factorization


class AutoRecommender(Factorization):
    algorithm = "auto"
    blends = True

    def summary(self, fields: list[str]) -> Json:
        weights = zip(SIGNALS, self.memory.blend.direct[:, WEIGHT].tolist(), strict=True)
        return super().summary(fields) | {"blend": {n: w for n, w in weights if SIGNALS[n]}}
