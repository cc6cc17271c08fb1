"""Clusterers."""

import math

import numpy as np

from rillet.engine.kind import Kind
from rillet.events.batch import Batch
from rillet.kernels import F64, LARGEST
from rillet.learners.base import Outputs
from rillet.metrics.scorer import LossScorer, where_ready

_LARGEST_ROOT = math.sqrt(LARGEST) / 2


class ClusterScorer(LossScorer):
    measure = loss = "cost"

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        ready = (outputs["cluster"] >= 0) & ~np.isnan(outputs["baseline_distance"])
        distances = where_ready(ready, outputs["distance"], outputs["baseline_distance"])
        costs: F64 = np.minimum(distances, _LARGEST_ROOT) ** 2
        return costs


CLUSTERER = Kind(
    {
        "kmeans": "rillet.learners.cluster.kmeans:KMeans",
        "kernel": "rillet.learners.cluster.kernel_kmeans:KernelKMeans",
        "spectral": "rillet.learners.cluster.spectral:Spectral",
        "river": "rillet.learners.river.cluster:RiverClusterer",
    },
    ClusterScorer,
)
