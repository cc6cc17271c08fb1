"""River's half-space trees as an anomaly detector.

Tan, Ting and Liu, "Fast Anomaly Detection for Streaming Data", 2011.
"""

import heapq
import math
from typing import Literal

from rillet.events.batch import Batch
from rillet.kernels import F64, I64
from rillet.learners.anomaly.base import Detector
from rillet.learners.anomaly.findings import MAX_REASONS, Baselines, Findings
from rillet.learners.anomaly.spec import AnomalySpec
from rillet.learners.base import Cost, Extent, Json
from rillet.learners.river.inputs import INLINE_ROWS, Features, Inputs
from rillet.learners.river.model import RiverModel, build
from rillet.learners.river.params import RiverSpec
from rillet.state.stateful import PART, Stored

NUMBER_RANGE = 4.0
"""The trees divide up the space within so many standard deviations of the mean."""
FIRST_WINDOW = 50
"""Trees give no score until their window has filled, so the first ones have a short window."""
NODE_BYTES = 200


class RiverDetectorSpec(RiverSpec, AnomalySpec):
    estimator: Literal["anomaly.HalfSpaceTrees"] = "anomaly.HalfSpaceTrees"
    key_field: None = None
    half_life: None = None


class RiverDetector(Detector[RiverDetectorSpec]):
    """Trees are laid out once, so new inputs get new trees, which take over after one window."""

    algorithm = "river"
    spec_type = RiverDetectorSpec
    examples = ({"params": {"n_trees": 3, "height": 5, "window_size": 100}, "target": "fault"},)
    is_pickled = True
    sample_rows = 60
    warm_up = 2 * FIRST_WINDOW

    stored = Stored({"{inputs,trees,next_trees}": PART})

    def __init__(self, spec: RiverDetectorSpec) -> None:
        super().__init__(spec)
        self.inputs = Inputs()
        self.trees = RiverModel()
        self.next_trees = RiverModel()

    def _new_trees(self) -> object:
        window = self.spec.params["window_size"]
        if self.trees.model is None:
            window = min(window, FIRST_WINDOW)
        is_number = self.inputs.slots.by_slot.is_number[: self.inputs.width].tolist()
        ranges = [(-NUMBER_RANGE, NUMBER_RANGE) if number else (0.0, 1.0) for number in is_number]
        limits = dict(enumerate(ranges))
        return build(self.spec, window_size=window, limits=limits, seed=self.spec.seed)

    def _teach(self, features: Features) -> None:
        trees = self.trees.model
        if trees is not None:
            trees.learn_one(features)
        outdated = (
            trees is None
            or len(trees.limits) < len(features)
            or trees.window_size < self.spec.params["window_size"]
        )
        if outdated and self.next_trees.model is None:
            self.next_trees.model = self._new_trees()
        if (successor := self.next_trees.model) is not None:
            successor.learn_one(features)
            if not successor.counter:
                self.trees, self.next_trees = self.next_trees, RiverModel()

    def _explain(self, features: Features, unscaled: F64, findings: Findings, row: int) -> None:
        """The trees name no cause, so the reasons are the numbers furthest from their means."""
        columns, is_number, _ = self.inputs.slots.by_slot
        squares = {slot: value**2 for slot, value in features.items() if value and is_number[slot]}
        furthest = heapq.nlargest(MAX_REASONS, squares, key=squares.__getitem__)
        if total := sum(squares.values()):
            findings.columns[row, : len(furthest)] = columns[furthest]
            findings.shares[row, : len(furthest)] = [squares[slot] / total for slot in furthest]
            findings.values[row, : len(furthest)] = unscaled[furthest, 0]
            findings.expected[row, : len(furthest)] = unscaled[furthest, 1]
            # To the trees, a value far outside their range is no stranger than one at its edge.
            findings.scores[row] += math.log(max(math.sqrt(squares[furthest[0]]) / NUMBER_RANGE, 1))

    def measure(self, batch: Batch, baselines: Baselines, findings: Findings, learn: bool) -> None:
        examples = self.inputs.explained(batch, baselines.weights if learn else None)
        for row, ((asked, taught, repeats), unscaled) in enumerate(examples):
            if self.trees.model is not None:
                findings.scores[row] = max(self.trees.model.score_one(asked), 0)
                self._explain(asked, unscaled, findings, row)
            for _ in range(repeats if taught else 0):
                self._teach(taught)

    def erase(self, rows: I64) -> None:
        """There are no keys, and so nothing to wipe."""

    def describe(self, fields: list[str]) -> Json:
        return {"estimator": self.spec.estimator} | self.inputs.summary()

    def cost(self, extent: Extent) -> Cost:
        return self.inputs.cost(extent, 1 + self.spec.params["n_trees"] / 4)

    def is_slow(self, rows: int) -> bool:
        return self.trees.model is None or rows > INLINE_ROWS

    def array_bytes(self) -> int:
        nodes: int = self.spec.params["n_trees"] * 2 ** (self.spec.params["height"] + 1)
        return super().array_bytes() + nodes * NODE_BYTES
