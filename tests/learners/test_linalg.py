import numpy as np
from scipy.spatial.distance import pdist

from rillet.learners.common.linalg import isometric_embedding, orthonormal


def test_narrowing_keeps_distances_among_repeated_and_empty_points():
    points = np.random.default_rng(0).normal(size=(20, 300))
    points[5], points[6], points[7] = points[4], 0, (points[0] + points[1]) / 2
    narrow = isometric_embedding(points)
    assert narrow.shape == (20, 20)
    np.testing.assert_allclose(pdist(narrow), pdist(points), atol=1e-3)


def test_nearly_parallel_columns_get_an_orthonormal_basis():
    random = np.random.default_rng(0)
    block = random.normal(size=(500, 1)) + 1e-7 * random.normal(size=(500, 12))
    block *= np.logspace(0, 8, 12)
    basis = orthonormal(block)
    np.testing.assert_allclose(basis.T @ basis, np.eye(12), atol=1e-4)
    np.testing.assert_allclose(basis @ (basis.T @ block), block, atol=1e-6 * np.abs(block).max())
