"""Improves a partition of a weighted graph by moving one node at a time (Hartigan's method).

It raises the sum over clusters of the weight inside over the nodes' degrees. That lowers both
the normalised cut and the cost of weighted kernel k-means (Dhillon, Guan and Kulis, 2004).
"""

from typing import Any

import numpy as np

from rillet.kernels import F64, I64, kernel
from rillet.learners.common.scaling import sums_by

MAX_SWEEPS = 8
MIN_GAIN = 1e-12
MIN_REMAINDER = 1e-6
"""A node stays if the rest of its cluster has under this share of its mass."""


@kernel
def _sweep(
    starts: I64,
    neighbours: I64,
    weights: F64,
    masses: F64,
    labels: I64,
    cluster_masses: F64,
    cluster_worths: F64,
    links: F64,
) -> int:
    moved = 0
    for node in range(len(labels)):
        home, mass = labels[node], masses[node]
        remainder = cluster_masses[home] - mass
        if remainder < MIN_REMAINDER * mass:
            continue
        for cluster in range(len(links)):
            links[cluster] = 0
        for at in range(starts[node], starts[node + 1]):
            links[labels[neighbours[at]]] += weights[at]
        cluster_masses[home] = remainder
        cluster_worths[home] -= 2 * links[home]
        best, highest = home, -np.inf
        for cluster in range(len(links)):
            if links[cluster] > 0 or cluster == home:
                worth, held = cluster_worths[cluster], cluster_masses[cluster]
                gain = (worth + 2 * links[cluster]) / (held + mass) - worth / held
                gain += MIN_GAIN * (cluster == home)
                if gain > highest:
                    best, highest = cluster, gain
        cluster_masses[best] += mass
        cluster_worths[best] += 2 * links[best]
        labels[node] = best
        moved += best != home
    return moved


def weight_inside(graph: Any, labels: I64) -> F64:
    """For each node of a symmetric CSR matrix, its weight to its own cluster."""
    nodes = np.repeat(np.arange(len(labels)), np.diff(graph.indptr))
    inside = graph.data * (labels[nodes] == labels[graph.indices])
    return sums_by(nodes, inside, len(labels))


def improved(graph: Any, masses: F64, labels: I64) -> I64:
    """`graph` is a symmetric CSR matrix with nothing on its diagonal; `masses`, its row sums."""
    labels = labels.copy()
    totals = sums_by(labels, masses), sums_by(labels, weight_inside(graph, labels))
    edges = graph.indptr.astype(np.int64), graph.indices.astype(np.int64), graph.data
    links = np.empty(labels.max() + 1)
    for _ in range(MAX_SWEEPS):
        if not _sweep(*edges, masses, labels, *totals, links):
            break
    return labels
