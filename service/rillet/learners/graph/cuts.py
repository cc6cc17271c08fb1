"""Communities by normalised cut and by ratio cut: eigenvectors, then k-means on their rows.

The Laplacian is regularised (Qin and Rohe, 2013). Otherwise its lowest eigenvectors would mark the
small fringes that most real graphs have, and not their communities.
"""

from typing import Any

import numpy as np

from rillet.kernels import F64, I64
from rillet.learners.common.local_moves import improved, weight_inside
from rillet.learners.common.partition import embedded_labels
from rillet.learners.common.scaling import ratio
from rillet.learners.graph.base import GraphLearner
from rillet.learners.graph.embedding import lowest_modes

SEPARABLE = 0.8
"""With this share of the weight inside communities, the plain Laplacian is tried too. It is the
better one for meshes and neighbour graphs, where regularising draws the vectors to dense spots."""
INTACT = 0.9
"""Its answer stands if it has this share of the modularity, which cutting off fringes has not."""
HUB_DEGREE = 4
"""In mean degrees. Ratio cut takes a larger hub as several nodes, and converges sooner."""
MIN_PULL = 1e-4
"""Of a node on its centre, where a typical node's is 1."""


class NormalizedCut(GraphLearner):
    algorithm = "ncut"

    def _diagonal(self, degrees: F64) -> F64:
        padded: F64 = degrees + degrees.mean()
        return padded

    def _masses(self, diagonal: F64) -> F64:
        return diagonal

    def _communities(self, graph: Any, nodes: I64, random: np.random.Generator) -> I64:
        labels = self._cut(graph, nodes, random)
        return self._numbers(nodes, labels)[labels]

    def _cut(self, graph: Any, nodes: I64, random: np.random.Generator) -> I64:
        if len(nodes) <= self.spec.k:
            return np.arange(len(nodes))
        degrees = graph.sum(axis=1)
        present = self.graph.nodes.labels[nodes].astype(np.int64)
        labels = improved(graph, degrees, self._regularised_cut(graph, degrees, present, random))
        inside, by_chance = _shares_inside(graph, degrees, labels)
        if inside > SEPARABLE:
            plain = self._plain_cut(graph, degrees, labels, random)
            plain_inside, plain_by_chance = _shares_inside(graph, degrees, plain)
            if plain_inside - plain_by_chance >= INTACT * (inside - by_chance):
                return plain
        return labels

    def _regularised_cut(
        self, graph: Any, degrees: F64, labels: I64, random: np.random.Generator
    ) -> I64:
        diagonal = self._diagonal(degrees)
        vectors = lowest_modes(graph, diagonal, self._masses(diagonal), labels, self.spec.k, random)
        # Nodes that the vectors hardly reach point anywhere, and must not draw a centre to them.
        lengths = np.linalg.norm(vectors, axis=1)
        pulls = (lengths / lengths.mean()).clip(MIN_PULL, 1)
        return embedded_labels(ratio(vectors, lengths[:, None]), pulls, labels, random)

    def _plain_cut(self, graph: Any, degrees: F64, labels: I64, random: np.random.Generator) -> I64:
        masses = self._masses(degrees)
        vectors = lowest_modes(graph, degrees, masses, labels, self.spec.k, random)
        return embedded_labels(vectors / np.sqrt(masses)[:, None], masses, labels, random)


class RatioCut(NormalizedCut):
    algorithm = "ratiocut"
    examples = ({"k": 2, "max_nodes": 40, "max_edges": 100},)

    def _diagonal(self, degrees: F64) -> F64:
        return np.maximum(degrees, degrees.mean())  # type: ignore[no-any-return]

    def _masses(self, diagonal: F64) -> F64:
        return np.maximum(diagonal / HUB_DEGREE, diagonal.mean())  # type: ignore[no-any-return]


def _shares_inside(graph: Any, degrees: F64, labels: I64) -> tuple[float, float]:
    """Of the weight, and of that in a random graph of these degrees. Modularity is the gap."""
    volumes = np.bincount(labels, degrees) / degrees.sum()
    return weight_inside(graph, labels).sum() / degrees.sum(), float(volumes @ volumes)
