"""Which models merge, and the merging of whole ones."""

import copy
from collections.abc import Callable
from typing import Any

from rillet.learners.cluster.kmeans import KMeans
from rillet.learners.estimator import Estimator
from rillet.learners.merging import gaussian, linear, vectors
from rillet.learners.merging.fork import Fork, Unmergeable
from rillet.learners.spec import Spec

_MERGES: dict[tuple[str, str], Callable[[Any, Fork[Any]], None]] = {
    ("anomaly", "gaussian"): gaussian.merge,
    ("anomaly", "multivariate"): gaussian.merge,
    ("pca", "auto"): vectors.merge_pca,
    ("clusterer", "kmeans"): vectors.merge_kmeans,
    ("classifier", "linear"): linear.merge,
    ("regressor", "linear"): linear.merge,
}
_ORDERED_KEYS = {"anomaly": ("key_field", "half_life", "target"), "clusterer": ("half_life",)}


def check_mergeable(spec: Spec) -> None:
    if (spec.kind, spec.algorithm) not in _MERGES:
        raise Unmergeable(f"the {spec.kind} algorithm {spec.algorithm} has no merge")
    for key in _ORDERED_KEYS.get(spec.kind, ()):
        if getattr(spec, key):
            raise Unmergeable(f"with {key} the order of events matters")


def branch(base: Estimator) -> Estimator:
    """A copy that can learn, and then be merged."""
    tip = copy.deepcopy(base)
    if isinstance(tip.learner, KMeans):
        vectors.empty_kmeans(tip.learner)
    return tip


def merged(model: Estimator, base: Estimator, tip: Estimator) -> Estimator:
    """A copy of the model that also has what `tip` learned after it branched from `base`."""
    check_mergeable(model.spec)
    operating = set(model.spec.operating)
    fixed, *others = (each.spec.model_dump(exclude=operating) for each in (model, base, tip))
    if others != [fixed, fixed]:
        raise Unmergeable("the model's spec is not the one that the events were learned with")
    model = copy.deepcopy(model)
    columns = model.fields.merge(base.fields, tip.fields)
    fork = Fork(base.learner, tip.learner, columns, model.fields.names)
    _MERGES[model.spec.kind, model.spec.algorithm](model.learner, fork)
    return model
