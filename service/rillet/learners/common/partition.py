"""Weighted k-means over points in memory, and cluster numbers that last from solve to solve.

The search is Lloyd's algorithm from greedy k-means++ starts (Arthur and Vassilvitskii, 2007),
improved by adding centres and then removing the least useful, as in Fritzke's breathing k-means.
"""

from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, I64, kernel
from rillet.learners.common.scaling import sums_by

MAX_LLOYD_STEPS = 30
SETTLED_GAIN = 1e-4
"""Lloyd's algorithm stops at a step that saves under this share of the cost."""
WORTHWHILE_GAIN = 5e-4
"""A rival must save this share of the cost, so that clusters do not flit between equal answers."""
CANDIDATES = 4
"""Points drawn for each new centre, of which the best is kept."""
MAX_SAMPLE = 8192
"""Rows of eigenvectors from which centres are found."""


class Partition(NamedTuple):
    centres: F64
    labels: I64
    distances: F64
    """Squared, from each point to its centre."""
    runners_up: F64
    """Squared, from each point to the next nearest centre."""
    cost: float


@kernel(reorders_sums=True)
def _squared_distance(points: F64, point: int, others: F64, other: int) -> float:
    total = 0.0
    for axis in range(points.shape[1]):
        total += (points[point, axis] - others[other, axis]) ** 2
    return total


@kernel
def _assign(points: F64, weights: F64, centres: F64, labels: I64, best: F64, second: F64) -> float:
    cost = 0.0
    for point in range(len(points)):
        label, nearest, next_nearest = 0, np.inf, np.inf
        for centre in range(len(centres)):
            distance = _squared_distance(points, point, centres, centre)
            next_nearest = min(next_nearest, max(distance, nearest))
            label = centre if distance < nearest else label
            nearest = min(nearest, distance)
        labels[point], best[point], second[point] = label, nearest, next_nearest
        cost += weights[point] * nearest
    return cost


@kernel
def _recentre(points: F64, weights: F64, labels: I64, centres: F64, masses: F64) -> None:
    """A centre with no points stays where it is."""
    for centre in range(len(centres)):
        masses[centre] = 0
    for point in range(len(points)):
        centre = labels[point]
        masses[centre] += weights[point]
        share = weights[point] / masses[centre]
        for axis in range(points.shape[1]):
            centres[centre, axis] += share * (points[point, axis] - centres[centre, axis])


@kernel
def _seed(points: F64, weights: F64, distances: F64, draws: F64, chosen: I64) -> None:
    """Chooses points far from every centre so far, and keeps `distances` up to date."""
    for turn in range(len(chosen)):
        total = 0.0
        for point in range(len(points)):
            total += weights[point] * distances[point]
        lowest = np.inf
        for attempt in range(draws.shape[1]):
            candidate, left = 0, draws[turn, attempt] * total - weights[0] * distances[0]
            while left > 0 and candidate < len(points) - 1:
                candidate += 1
                left -= weights[candidate] * distances[candidate]
            cost = 0.0
            for point in range(len(points)):
                distance = _squared_distance(points, point, points, candidate)
                cost += weights[point] * min(distances[point], distance)
            if attempt == 0 or cost < lowest:
                lowest, chosen[turn] = cost, candidate
        for point in range(len(points)):
            distance = _squared_distance(points, point, points, chosen[turn])
            distances[point] = min(distances[point], distance)


class Search:
    """Weights are positive, and points are small enough to square."""

    def __init__(self, points: F64, weights: F64, random: np.random.Generator) -> None:
        self.points = np.ascontiguousarray(points)
        self.weights = weights
        self.random = random

    def best(self, k: int, labels: I64, restarts: int, breaths: int) -> Partition:
        """Starts from `labels`, where -1 is unknown. Stops breathing after so many failures."""
        k = min(k, len(self.points))
        best = self._settle(self._filled(self._means(labels), k))
        for _ in range(restarts):
            best = _better(best, self._settle(self._filled(self.points[:0], k)))
        while breaths and best.cost > 0:
            inhaled = self._settle(self._filled(best.centres, k + min(breaths, k)))
            rival = _better(best, self._settle(self._thinned(inhaled, k)))
            breaths -= rival is best
            best = rival
        return best

    def _means(self, labels: I64) -> F64:
        known = labels >= 0
        used, groups = np.unique(labels[known], return_inverse=True)
        centres = np.zeros((len(used), self.points.shape[1]))
        _recentre(self.points[known], self.weights[known], groups, centres, np.empty(len(used)))
        return centres

    def _assigned(self, centres: F64) -> Partition:
        count = len(self.points)
        labels, best, second = np.empty(count, np.int64), np.empty(count), np.empty(count)
        cost = _assign(self.points, self.weights, centres, labels, best, second)
        return Partition(centres, labels, best, second, cost)

    def _settle(self, centres: F64) -> Partition:
        _, labels, best, second, cost = self._assigned(centres)
        masses = np.empty(len(centres))
        for _ in range(MAX_LLOYD_STEPS):
            _recentre(self.points, self.weights, labels, centres, masses)
            before, cost = cost, _assign(self.points, self.weights, centres, labels, best, second)
            if before - cost <= SETTLED_GAIN * before:
                break
        return Partition(centres, labels, best, second, cost)

    def _filled(self, centres: F64, k: int) -> F64:
        if not len(centres):
            centres = self.points[[self.random.integers(len(self.points))]]
        if len(centres) == k:
            return centres
        chosen = np.empty(k - len(centres), np.int64)
        draws = self.random.random((len(chosen), CANDIDATES))
        _seed(self.points, self.weights, self._assigned(centres).distances, draws, chosen)
        return np.concatenate([centres, self.points[chosen]])

    def _thinned(self, partition: Partition, k: int) -> F64:
        while True:
            losses = self.weights * (partition.runners_up - partition.distances)
            least_useful = np.bincount(partition.labels, losses, len(partition.centres)).argmin()
            centres = np.delete(partition.centres, least_useful, axis=0)
            if len(centres) == k:
                return centres
            partition = self._assigned(centres)


def _better(holder: Partition, rival: Partition) -> Partition:
    return rival if rival.cost < (1 - WORTHWHILE_GAIN) * holder.cost else holder


def embedded_labels(points: F64, weights: F64, labels: I64, random: np.random.Generator) -> I64:
    """Clusters the rows of k eigenvectors into k, starting from `labels`."""
    k = points.shape[1]
    sample = np.sort(random.permutation(len(points))[:MAX_SAMPLE])
    search = Search(points[sample], weights[sample], random)
    centres = search.best(k, labels[sample], restarts=1, breaths=1).centres
    nearest: I64 = (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
    return nearest


def lasting_numbers(labels: I64, previous: I64, weights: F64, k: int) -> I64:
    """For each new label, the number of the old cluster that it shares most weight with."""
    known = previous >= 0
    pairs = labels[known] * k + previous[known]
    overlaps = sums_by(pairs, weights[known], k * k).reshape(k, k)
    # Labels in use choose first, so that they take the lowest free numbers.
    overlaps[np.bincount(labels, minlength=k) == 0] = -1
    numbers = np.empty(k, np.int64)
    for _ in range(k):
        label, number = divmod(int(overlaps.argmax()), k)
        numbers[label] = number
        overlaps[label] = overlaps[:, number] = -np.inf
    return numbers
