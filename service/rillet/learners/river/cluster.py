"""River's DBSTREAM as a clusterer.

Hahsler and Bolaños, "Clustering Data Streams Based on Shared Density between Micro-Clusters", 2016.
"""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from rillet.events.batch import Batch
from rillet.kernels import F64
from rillet.learners.base import Cost, Extent, Json, Outputs
from rillet.learners.cluster.base import NOT_READY, Clusterer
from rillet.learners.cluster.spec import AnyClustererSpec
from rillet.learners.river.inputs import INLINE_ROWS, MAX_DEVIATIONS, Features, Inputs
from rillet.learners.river.model import RiverModel, build
from rillet.learners.river.params import RiverSpec
from rillet.state.stateful import PART, Count, Stored

FIELDS_AT_UNIT_RADIUS = 4
COORDINATE_BYTES = 100


class RiverClustererSpec(RiverSpec, AnyClustererSpec):
    estimator: Literal["cluster.DBSTREAM"] = "cluster.DBSTREAM"
    scale: bool = Field(True, description="Gives every number field the same variance.")


class RiverClusterer(Clusterer[RiverClustererSpec]):
    algorithm = "river"
    spec_type = RiverClustererSpec
    is_pickled = True
    sample_rows = 60

    stored = Stored({"{inputs,river}": PART, "mean": list[float], "events": Count})

    def __init__(self, spec: RiverClustererSpec) -> None:
        super().__init__(spec)
        self.inputs = Inputs(MAX_DEVIATIONS if spec.scale else math.inf, spec.scale)
        self.river = RiverModel()
        self.mean: list[float] = []
        self.events = 0

    def _widen(self, width: int) -> None:
        model = self.river.model
        self.mean = self.mean + [0.0] * (width - len(self.mean))
        for micro_cluster in model.micro_clusters.values():
            micro_cluster.center = dict.fromkeys(range(width), 0.0) | micro_cluster.center
        if self.spec.scale:
            # Distances grow with the number of fields, and the radius has to keep up.
            fields = len(np.unique(self.inputs.slots.by_slot.columns[:width]))
            radius = self.spec.params["clustering_threshold"]
            model.clustering_threshold = radius * math.sqrt(max(fields / FIELDS_AT_UNIT_RADIUS, 1))

    def _teach(self, features: Features) -> None:
        if self.river.model is None:
            self.river.model = build(self.spec)
        if len(features) > len(self.mean):
            self._widen(len(features))
        self.river.model.learn_one(features)
        self.events += 1
        self.mean = [
            mean + (features[at] - mean) / self.events for at, mean in enumerate(self.mean)
        ]

    def _answer(self, features: Features) -> tuple[int, float, float]:
        model = self.river.model
        if model is None or not model.n_clusters:
            return NOT_READY, 0.0, 0.0
        cluster = model.predict_one(features)
        point = list(features.values())[: len(self.mean)]
        distance = math.dist(point, list(model.centers[cluster].values()))
        return cluster, distance, math.dist(point, self.mean)

    def _run(self, batch: Batch, weights: F64 | None) -> Outputs:
        clusters, (distances, baselines) = np.empty(batch.size, np.int64), np.empty((2, batch.size))
        for row, (asked, taught, repeats) in enumerate(self.inputs.examples(batch, weights)):
            clusters[row], distances[row], baselines[row] = self._answer(asked)
            for _ in range(repeats if taught else 0):
                self._teach(taught)
        return {"cluster": clusters, "distance": distances, "baseline_distance": baselines}

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        return self._run(batch, batch.weights())

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        return self._run(batch, None)

    def summary(self, fields: list[str]) -> Json:
        found = {} if self.river.model is None else self.river.model.clusters
        clusters = [{"cluster": label, "weight": found[label].weight} for label in found]
        return {"estimator": self.spec.estimator, "clusters": clusters} | self.inputs.summary()

    def cost(self, extent: Extent) -> Cost:
        return self.inputs.cost(extent, 10)

    def is_slow(self, rows: int) -> bool:
        return self.river.model is None or rows > INLINE_ROWS

    def array_bytes(self) -> int:
        centres = 0 if self.river.model is None else len(self.river.model.micro_clusters)
        return super().array_bytes() + centres * len(self.mean) * COORDINATE_BYTES
