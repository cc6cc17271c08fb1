"""A River estimator that learns from targets, with its trees kept within a size."""

import math
from collections.abc import Iterator
from typing import Any

from rillet.learners.base import Json
from rillet.learners.river.inputs import INLINE_ROWS, Features, Inputs, dither
from rillet.learners.river.model import RiverModel, build
from rillet.learners.river.params import RiverSpec
from rillet.limits import MIB
from rillet.state.stateful import PART, Count, Stateful, Stored

MAX_BYTES = 64 * MIB
MAX_LEAVES = 4096
"""For one tree. Bounds what leaves gain from fields and classes that appear after them."""
CHECK_EVENTS = 100
NEVER = 2**31 - 1
"""A grace period with which no leaf splits."""
NAIVE_BAYES = "naive_bayes.GaussianNB"
BLUR = 0.3
"""River's Gaussians rule a class out when an input, such as a category, never varies in it."""

# Sizes are worked out from counts: measured ones differ between processes, and so would replicas.
CLASS_LEAF_BYTES, CLASS_INPUT_BYTES = 300, 40
VALUE_LEAF_BYTES, VALUE_INPUT_BYTES = 3000, 2500
GAUSSIAN_BYTES = 500


class Predictor(Stateful):
    stored = Stored({"{inputs,river}": PART, "{events,estimated_bytes}": Count})

    def __init__(self, spec: RiverSpec, limit: float) -> None:
        self._spec = spec
        self.inputs = Inputs(limit)
        self.river = RiverModel()
        self.events = 0
        self.estimated_bytes = 0

    @property
    def _is_forest(self) -> bool:
        return "n_models" in self._spec.params

    def teach(self, features: Features, target: float, classes: int = 0) -> None:
        if self.river.model is None:
            seed = {"seed": self._spec.seed} if self._is_forest else {}
            self.river.model = build(self._spec, **seed)
        if self._spec.estimator == NAIVE_BAYES:
            blur = BLUR * (dither(self.events) - 0.5)
            features = {slot: value + blur for slot, value in features.items()}
        self.river.model.learn_one(features, target)
        if self.events % CHECK_EVENTS == 0:
            if self._spec.estimator == NAIVE_BAYES:
                self._limit_gaussians()
            else:
                self._limit_growth(classes)
        self.events += 1

    def _trees(self) -> Iterator[Any]:
        model = self.river.model
        if self._is_forest:
            yield from model
            yield from (tree for tree in model._background if tree is not None)
        elif hasattr(model, "grace_period"):
            yield model

    def _inputs_per_leaf(self) -> int:
        width = max(self.inputs.width, 1)
        wanted = self._spec.params.get("max_features") or width
        count: int = round(getattr(math, wanted)(width)) if isinstance(wanted, str) else wanted
        return min(max(count, 1), width)

    def _limit_growth(self, classes: int) -> None:
        """A tree that has used its share stops splitting. Its leaves go on learning."""
        trees, watched = list(self._trees()), self._inputs_per_leaf()
        if self._is_forest:
            # River settles this by the first event, which holds just one of each category.
            for holder in self.river.model, *trees:
                holder.max_features = watched
        leaf_bytes = VALUE_LEAF_BYTES + VALUE_INPUT_BYTES * watched
        if classes:
            leaf_bytes = CLASS_LEAF_BYTES + CLASS_INPUT_BYTES * watched * classes
        leaves = [tree.n_active_leaves + tree.n_inactive_leaves for tree in trees]
        for tree, count in zip(trees, leaves, strict=True):
            full = count >= min(MAX_BYTES / len(trees) / leaf_bytes, MAX_LEAVES)
            tree.grace_period = NEVER if full else self._spec.params["grace_period"]
        self.estimated_bytes = sum(leaves) * leaf_bytes

    def _limit_gaussians(self) -> None:
        """Nearly all of a Gaussian's size is a random generator, which only sampling uses."""
        gaussians = [one for row in self.river.model.gaussians.values() for one in row.values()]
        for gaussian in gaussians:
            gaussian._rng = None
        self.estimated_bytes = len(gaussians) * GAUSSIAN_BYTES

    def is_slow(self, rows: int) -> bool:
        return self.river.model is None or rows > INLINE_ROWS

    def array_bytes(self) -> int:
        return super().array_bytes() + self.estimated_bytes

    def summary(self) -> Json:
        trees = [] if self.river.model is None else list(self._trees())
        shapes = [
            {
                "leaves": tree.n_leaves or 0,
                "height": tree.height,
                "full": tree.grace_period == NEVER,
            }
            for tree in trees
        ]
        return {"estimator": self._spec.estimator, "trees": shapes} | self.inputs.summary()
