"""Linear algebra by way of the Gram matrix, which costs far less than an SVD or Householder QR."""

import numpy as np

from rillet.kernels import F32, F64, Array, inner_kernel

PADDING = 1e-10
"""Of the diagonal. It outweighs the rounding errors that would make the factorisation fail."""
TINY = 1e-100


def _root(products: F64) -> F64:
    np.fill_diagonal(products, products.diagonal() * (1 + PADDING) + TINY)
    return np.linalg.cholesky(products)  # type: ignore[return-value]


def isometric_embedding(points: F64) -> F64:
    """The same distances, in no more dimensions than there are points."""
    return points if points.shape[1] <= len(points) else _root(points @ points.T)


def orthonormal(block: Array) -> Array:
    """A basis for the columns of a tall table, by Cholesky QR (Fukaya and others, 2020)."""
    basis = block.astype(np.float64)
    # The second pass mends what the first leaves when columns are nearly parallel.
    for _ in range(2):
        basis = basis @ np.linalg.inv(_root(basis.T @ basis)).T
    return basis.astype(block.dtype)


@inner_kernel(reorders_sums=True)
def dot(left: F32, right: F32) -> float:
    total = np.float32(0)
    for at in range(len(left)):
        total += left[at] * right[at]
    return float(total)
