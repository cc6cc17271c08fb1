"""k-means in one pass: a weighted solve over micro-clusters, as in CluStream (Aggarwal, 2003)."""

import numpy as np

from rillet.kernels import F64, I64
from rillet.learners.base import Json
from rillet.learners.cluster.choice import choices
from rillet.learners.cluster.micro import MicroClusterer
from rillet.learners.cluster.spec import ClustererSpec
from rillet.learners.cluster.sums import Sums
from rillet.learners.common.linalg import isometric_embedding
from rillet.learners.common.partition import Search

RESTARTS = 3
BREATHS = 2
"""Each solve starts from the last one's answer, so a little search each time adds up."""
RESTARTS_AFTER_CHANGE = 16
"""When the stream has changed, the search that went into earlier solves counts for little."""
MAX_RESTARTED_CENTRES = 160
"""With many clusters a fresh start seldom beats breathing, and costs more."""
FIXED_SEARCH_S, TERM_S = 0.002, 2e-8
"""Roughly what a search takes: in any case, and for each point, dimension and cluster."""


class KMeans(MicroClusterer[ClustererSpec]):
    algorithm = "kmeans"
    spec_type = ClustererSpec
    examples = ({"k": 3}, {"k": 4, "scale": False, "half_life": 200})

    merge = "rillet.learners.merging.vectors:merge_kmeans"
    ordered_keys = ("half_life",)

    min_capacity = 256
    capacity_per_cluster = 12
    min_fading_gap = 16

    def _partition_s(self, size: int, width: int) -> float:
        return FIXED_SEARCH_S + TERM_S * size * width * self.spec.k

    def _partition(self, points: F64, sums: Sums, random: np.random.Generator) -> I64:
        has_changed = self.levels["surprise"].item() > self.levels["tolerance"].item()
        restarts = RESTARTS_AFTER_CHANGE if has_changed else RESTARTS
        restarts = min(restarts, MAX_RESTARTED_CENTRES // self.spec.k)
        search = Search(points, sums.weights, random)
        return search.best(self.spec.k, sums.labels, restarts, BREATHS).labels

    def _prototypes(self, sums: Sums) -> Sums:
        return self._clusters(sums)

    def _choices(self, sums: Sums) -> Json:
        points = isometric_embedding(self._points(sums)) * self.unit
        within = self._cost(sums) * self.unit**2
        return choices(points, sums.weights, within, self.spec.k, self.spec.seed)
