"""What each number of clusters would cost, and which to suggest.

The suggestion has the best simplified silhouette (Hruschka and others, 2004), which sets the
distance from an event to its own centre against that to the next.
"""

import numpy as np

from rillet.kernels import F64
from rillet.learners.base import Json
from rillet.learners.common.partition import Search

FEWEST_TRIED, MOST_TRIED = 20, 64
"""The largest k that is tried is twice the model's, within these bounds."""


def choices(points: F64, weights: F64, within: float, k: int, seed: int) -> Json:
    """`within` is the sum of squares inside the micro-clusters that the points stand for."""
    search = Search(points, weights, np.random.default_rng(seed))
    labels, spread = np.full(len(points), -1), within / weights.sum()
    costs: list[Json] = []
    for count in range(1, min(max(2 * k, FEWEST_TRIED), MOST_TRIED, len(points)) + 1):
        found = search.best(count, labels, restarts=0, breaths=1)
        labels = found.labels
        if count > 1 and not costs[-1]["cost"]:
            break
        near, far = found.distances + spread, found.runners_up + spread
        silhouette = None
        if count > 1:
            ratios = np.sqrt(np.divide(near, far, out=np.ones(len(far)), where=far > 0))
            silhouette = 1 - float(np.average(ratios, weights=weights))
        costs.append({"k": count, "cost": within + found.cost, "silhouette": silhouette})
    best = max(costs, key=lambda row: row["silhouette"] or 0)
    return {"cost_by_k": costs, "suggested_k": best["k"]}
