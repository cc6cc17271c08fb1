"""Clusterers that link nearby micro-clusters with a Gaussian kernel, and cut the weak links.

Each point's bandwidth follows the distance to its neighbours (Zelnik-Manor and Perona, 2004). Of
several multiples of it, the one is kept that leaves the widest gap after the k-th eigenvalue.
"""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
import scipy.linalg
from pydantic import Field

from rillet.kernels import F64, I64
from rillet.learners.cluster.micro import USUAL_GROWTH, MicroClusterer
from rillet.learners.cluster.spec import ClustererSpec
from rillet.learners.cluster.sums import Sums
from rillet.learners.cluster.ward import squared_distances
from rillet.learners.common.partition import embedded_labels
from rillet.learners.common.schedule import NARROW_WIDTH

NEIGHBOUR = 7
"""The neighbour whose distance sets a point's bandwidth."""
SQUARED_BANDWIDTHS = (0.45, 0.16, 0.06)
"""As multiples of the product of two points' distances to that neighbour."""
BACKGROUND = 1e-7
"""Every pair is linked by this share of the mean affinity, so that no eigenvalue is mere noise."""
MAX_EXPONENT = 80.0
"""Keeps affinities clear of subnormal numbers, which are slow."""
MIN_WEIGHT = 1e-3
"""Of the mean. Faded micro-clusters would otherwise make the eigenproblem ill-conditioned."""
HEAVY_WEIGHT = 8
"""Of the mean. A tight cluster can shrink to one heavy micro-cluster, so beyond this weight the
links among a micro-cluster's own events count too."""
MIN_SQUARED_DISTANCE = 1e-14
ORDINARY_SPACING = 4
"""Squared, as a multiple of that between neighbouring micro-clusters."""
YOUNG_GROWTH = 1 / 32
FIXED_CUT_S, PAIR_S = 0.002, 1e-7
"""Roughly what the cuts of one solve take: in any case, and for each pair of points."""
SPARE_VECTORS = 10
MAX_INVERSE_STEPS = 12
SETTLED_CHANGE = 0.02
"""Steps stop once no wanted eigenvalue changes by this share."""
POINTS_PER_VECTOR = 5
"""With no more points than this for each vector iterated, a full decomposition is quicker."""


class AffinitySpec(ClustererSpec):
    bandwidth: float | None = Field(
        None,
        ge=1e-50,
        le=1e50,
        description="The kernel's standard deviation, in the unit of `distance`; chosen if absent.",
    )


AnyAffinitySpec = TypeVar("AnyAffinitySpec", bound=AffinitySpec)


class AffinityClusterer(MicroClusterer[AnyAffinitySpec]):
    min_capacity = 512
    capacity_per_cluster = 4
    min_fading_gap = 64

    def _masses(self, links: F64, weights: F64) -> F64:
        """What clusters are measured by."""
        masses: F64 = links.sum(axis=1) + weights * np.maximum(weights - HEAVY_WEIGHT, 0)
        return masses

    def _polished(self, links: F64, masses: F64, labels: I64) -> I64:
        return labels

    def _partition_s(self, size: int, width: int) -> float:
        return FIXED_CUT_S + PAIR_S * size * size

    def _ordinary_distance(self, points: F64, prototypes: Sums) -> float:
        if len(prototypes.weights) == 1:
            return 0.0
        distances = squared_distances(points)
        np.fill_diagonal(distances, np.inf)
        spacings = distances.min(axis=1)
        spacing = float(np.average(spacings, weights=prototypes.weights))
        # In many dimensions, micro-clusters lie closer to each other than to their own events.
        return max(ORDINARY_SPACING * spacing, super()._ordinary_distance(points, prototypes))

    def _solve_growth(self, events: int) -> float:
        # While points are few, a handful missing can break a thin shape in two.
        is_narrow = len(self.scaling.factors) <= NARROW_WIDTH
        return YOUNG_GROWTH if is_narrow and events < self.min_capacity else USUAL_GROWTH

    def _exponents(self, points: F64) -> Iterator[F64]:
        distances = squared_distances(points)
        if self.spec.bandwidth:
            yield distances * (self.unit / self.spec.bandwidth) ** 2 / 2
            return
        rank = min(NEIGHBOUR, len(points) - 1)
        reach = np.sqrt(np.partition(distances, rank)[:, rank] + MIN_SQUARED_DISTANCE)
        distances /= np.outer(reach, reach)
        for squared_bandwidth in SQUARED_BANDWIDTHS:
            yield distances / squared_bandwidth

    def _partition(self, points: F64, sums: Sums, random: np.random.Generator) -> I64:
        k = self.spec.k
        if len(points) <= k or k == 1:
            return np.arange(len(points)) % k
        weights = np.maximum(sums.weights / sums.weights.mean(), MIN_WEIGHT)
        cuts = []
        for exponents in self._exponents(points):
            links = _links(exponents, weights)
            masses = self._masses(links, weights)
            values, vectors = _lowest_modes(links, masses, k + 1, random)
            rows = vectors[:, :k] / np.sqrt(masses)[:, None]
            labels = embedded_labels(rows, masses, sums.labels, random)
            gap = np.log(max(values[k] / max(values[k - 1], BACKGROUND), 1))
            cuts.append((gap * _evenness(labels, weights, k) ** 2, links, masses, labels))
        _, links, masses, labels = max(cuts, key=lambda cut: cut[0])
        return self._polished(links, masses, labels)


def _links(exponents: F64, weights: F64) -> F64:
    """The kernel, added up over the pairs of events in two micro-clusters."""
    links = np.exp(-np.minimum(exponents, MAX_EXPONENT), dtype=np.float32).astype(np.float64)
    np.fill_diagonal(links, 0)
    links *= len(links) / links.sum()
    links += BACKGROUND / len(links)
    np.fill_diagonal(links, 0)
    links *= weights
    links *= weights[:, None]
    return links


def _lowest_modes(
    links: F64, masses: F64, count: int, random: np.random.Generator
) -> tuple[F64, F64]:
    """The Laplacian's lowest eigenvalues and their vectors, by inverse iteration."""
    scales = masses**-0.5
    shifted = links * -scales
    shifted *= scales[:, None]
    np.fill_diagonal(shifted, links.sum(axis=1) / masses + BACKGROUND)
    if len(masses) <= POINTS_PER_VECTOR * (count + SPARE_VECTORS):
        values, vectors = np.linalg.eigh(shifted)
        return values - BACKGROUND, vectors
    factor = scipy.linalg.cho_factor(shifted.T, lower=True, check_finite=False)
    basis, gains = random.standard_normal((len(masses), count + SPARE_VECTORS)), np.zeros(count)
    for _ in range(MAX_INVERSE_STEPS):
        basis, triangle = np.linalg.qr(scipy.linalg.cho_solve(factor, basis, check_finite=False))
        before, gains = gains, np.abs(triangle.diagonal()[:count])
        if (np.abs(gains - before) < SETTLED_CHANGE * gains).all():
            break
    values, rotation = np.linalg.eigh(basis.T @ (shifted @ basis))
    return values - BACKGROUND, basis @ rotation


def _evenness(labels: I64, weights: F64, k: int) -> float:
    """1 for clusters of one size. A narrow kernel gets a wide gap by cutting off stray points."""
    shares = np.bincount(labels, weights) / weights.sum()
    return float(1 / np.prod(shares**shares) / k)
