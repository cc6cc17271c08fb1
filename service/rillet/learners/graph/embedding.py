"""The lowest eigenvectors of a graph's Laplacian, in a bounded number of sparse products.

This is Chebyshev-filtered subspace iteration (Zhou, Saad, Tiago and Chelikowsky, 2006). Unlike
Lanczos's method it takes a whole block as its start, and finds repeated eigenvalues.
"""

from typing import Any

import numpy as np
import scipy.sparse

from rillet.kernels import F64, I64
from rillet.learners.common.linalg import orthonormal

MAX_DENSE_SIZE = 128
"""Up to so many nodes, a full decomposition is quicker."""
SPARE_VECTORS = 6
DEGREE = 8
"""Sparse products in each round."""
MAX_ROUNDS = 6
SETTLED_FALL = 0.01
"""Rounds stop once no wanted eigenvalue falls by this share of the span of the block's."""
START_NOISE = 0.05
MIN_DAMPED_SPAN = 0.25
"""Of the spectrum. Bounds the filter's gain, so that single precision keeps every vector."""


def normalised(graph: Any, masses: F64) -> Any:
    """Each edge over the geometric mean of its ends' masses."""
    affinity, roots = graph.copy(), np.sqrt(masses)
    affinity.data /= np.repeat(roots, np.diff(graph.indptr)) * roots[graph.indices]
    return affinity


def lowest_modes(
    graph: Any, diagonal: F64, masses: F64, labels: I64, k: int, random: np.random.Generator
) -> F64:
    """Solves (diagonal - graph) v = value * masses * v, starting from the present communities."""
    size, roots = len(masses), np.sqrt(masses)
    affinity = normalised(graph, masses)
    if size <= MAX_DENSE_SIZE:
        return np.linalg.eigh(np.diag(diagonal / masses) - affinity.toarray())[1][:, :k]
    laplacian = (scipy.sparse.diags_array(diagonal / masses) - affinity).tocsr().astype(np.float32)
    highest = float(((diagonal + graph.sum(axis=1)) / masses).max())

    block = START_NOISE * random.standard_normal((size, k + SPARE_VECTORS), np.float32)
    block[np.arange(size), labels] += 1
    values, block = _ritz_pairs(laplacian, block * roots[:, None].astype(np.float32))
    for _ in range(MAX_ROUNDS):
        lowest_damped = min(float(values[-1]), (1 - MIN_DAMPED_SPAN) * highest)
        before = values
        values, block = _ritz_pairs(laplacian, _filtered(laplacian, block, lowest_damped, highest))
        if (before - values)[:k].max() <= SETTLED_FALL * (values[-1] - values[0]):
            break
    return np.array(block[:, :k], np.float64)


def _ritz_pairs(laplacian: Any, block: Any) -> tuple[Any, Any]:
    basis = orthonormal(block)
    values, rotation = np.linalg.eigh(basis.T @ (laplacian @ basis))
    return values, basis @ rotation


def _filtered(laplacian: Any, block: Any, low: float, high: float) -> Any:
    """Damps the eigenvalues from `low` to `high`, and raises those below."""
    middle, reach = (high + low) / 2, (high - low) / 2
    step = laplacian.copy()
    step.setdiag(laplacian.diagonal() - middle)
    step.data *= 2 / reach
    previous, block = block, step @ block / 2
    for _ in range(DEGREE - 1):
        following = step @ block
        following -= previous
        previous, block = block, following
    return block
