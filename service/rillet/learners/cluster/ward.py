"""Merges weighted points, always the pair that adds least to the sum of squares (Ward, 1963)."""

import numpy as np

from rillet.kernels import F64, I64, kernel


def squared_distances(points: F64) -> F64:
    products: F64 = points @ points.T
    squares = products.diagonal().copy()
    products *= -2
    products += squares
    products += squares[:, None]
    return np.maximum(products, 0, out=products)


@kernel
def _find_partner(distances: F64, weights: F64, point: int, partners: I64, costs: F64) -> None:
    partner, lowest = point, np.inf
    for other in range(len(weights)):
        cost = distances[point, other] * (weights[other] / (weights[point] + weights[other]))
        if cost < lowest and other != point and weights[other] > 0:
            partner, lowest = other, cost
    partners[point], costs[point] = partner, lowest * weights[point]


@kernel
def _merge(
    distances: F64, weights: F64, merges: int, owners: I64, partners: I64, costs: F64
) -> None:
    size = len(weights)
    for point in range(size):
        _find_partner(distances, weights, point, partners, costs)
    for _ in range(merges):
        kept = np.int64(0)
        for point in range(size):
            if costs[point] < costs[kept]:
                kept = point  # type: ignore[assignment]
        gone = partners[kept]
        share = weights[gone] / (weights[kept] + weights[gone])
        spread = share * (1 - share) * distances[kept, gone]
        for other in range(size):
            mean = (1 - share) * distances[kept, other] + share * distances[gone, other]
            distances[kept, other] = distances[other, kept] = mean - spread
        weights[kept] += weights[gone]
        weights[gone], costs[gone] = 0, np.inf
        for point in range(size):
            if owners[point] == gone:
                owners[point] = kept
            if weights[point] > 0 and (partners[point] == gone or partners[point] == kept):
                _find_partner(distances, weights, point, partners, costs)


def ward_groups(points: F64, weights: F64, count: int) -> I64:
    """For each point, which of `count` groups it falls in."""
    size = len(points)
    owners, partners = np.arange(size), np.empty(size, np.int64)
    _merge(
        squared_distances(points), weights.copy(), size - count, owners, partners, np.empty(size)
    )
    return np.unique(owners, return_inverse=True)[1]
