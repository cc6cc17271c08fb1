"""The leading part of a wide covariance matrix, in memory that grows with the width only.

Between solves, events are multiplied into fixed probes: the directions found so far and a few
random ones. A solve rebuilds a low-rank matrix from those products by the Nystrom method (Tropp,
Yurtsever, Udell and Cevher, 2017), which is one step of subspace iteration.
"""

import numpy as np

from rillet.kernels import F64, kernel
from rillet.learners.common.scaling import Scaling, ratio
from rillet.learners.common.vectors import Rows
from rillet.state.arrays import grown, roomy
from rillet.state.stateful import Stateful, Stored, require

RANDOM_PROBES = 16
NEGLIGIBLE = 1e-10
"""Directions with under this share of the largest variance are rounding errors."""


@kernel
def _add(
    probes: F64,
    shifts: F64,
    products: F64,
    totals: F64,
    rows: Rows,
    first: int,
    stop: int,
    readings: F64,
) -> None:
    for row in range(first, stop):
        if rows.weights[row] == 0:
            continue
        for probe in range(len(readings)):
            readings[probe] = 0
        for at in range(rows.starts[row], rows.starts[row + 1]):
            slot = rows.slots[at]
            value, along = rows.values[at] - shifts[slot], probes[slot]
            for probe in range(len(readings)):
                readings[probe] += value * along[probe]
        for at in range(rows.starts[row], rows.starts[row + 1]):
            slot = rows.slots[at]
            weighted, sums = rows.weights[row] * (rows.values[at] - shifts[slot]), products[slot]
            totals[slot] += weighted
            for probe in range(len(readings)):
                sums[probe] += weighted * readings[probe]


def _leading(matrix: F64) -> tuple[F64, F64]:
    values, vectors = np.linalg.eigh(matrix)
    kept = np.flatnonzero(values > NEGLIGIBLE * values.max(initial=0))[::-1]
    return values[kept], vectors[:, kept]


class Sketch(Stateful):
    """Everything is in the user's units, so that the scaling can change at each solve."""

    stored = Stored(
        {
            "root": "solved *",
            "root_means": "solved",
            "root_weight": float,
            "shifts": "*",
            "{probes,products}": "room probes",
            "totals": "room",
        }
    )

    def __init__(self) -> None:
        self.root = np.zeros((0, 0))
        """Times its transpose, the scatter of the events up to the last solve."""
        self.root_weight = 0.0
        self.root_means = np.zeros(0)
        """Their mean, less `shifts`."""
        self.shifts = np.zeros(0)
        self.probes = np.zeros((0, 0))
        self.products = np.zeros((0, 0))
        self.totals = np.zeros(0)
        """Like `products`, over the events since the last solve."""

    def loaded(self) -> None:
        require(len(self.shifts) <= len(self.totals), "sketches")

    def add(self, rows: Rows, first: int, stop: int, origins: F64, is_sparse: bool) -> None:
        known, width = len(self.shifts), int(rows.widths[stop - 1])
        if width > known:
            fresh = np.zeros(width - known) if is_sparse else origins[known:width]
            self.shifts = np.concatenate([self.shifts, fresh])
            room = roomy(width)
            self.probes, self.products = grown(self.probes, room), grown(self.products, room)
            self.totals = grown(self.totals, room)
        readings = np.empty(self.probes.shape[1])
        _add(self.probes, self.shifts, self.products, self.totals, rows, first, stop, readings)

    def axes(self, weight: float, factors: F64) -> tuple[F64, F64]:
        """The scaled scatter's leading eigenvalues, and its eigenvectors as columns."""
        width = len(factors)
        probes, totals = self.probes[:width], self.totals[:width]
        root, means = grown(self.root, width), grown(self.root_means, width)
        overall = totals + self.root_weight * means
        # Of the root's columns, a probe that is one of its axes meets only its own.
        rank = root.shape[1]
        axis_probes, explorers = probes[:, :rank], probes[:, rank:]
        centring = np.stack([self.root_weight * means, -overall / weight], axis=1)
        products = centring @ (np.stack([means, overall]) @ probes)
        products += self.products[:width]
        products[:, :rank] += root * np.einsum("sk,sk->k", root, axis_probes)
        products[:, rank:] += root @ (root.T @ explorers)
        values, vectors = _leading(probes.T @ products)
        products *= factors[:, None]
        root = products @ (vectors / np.sqrt(values))
        values, vectors = _leading(root.T @ root)
        return values, root @ (vectors / np.sqrt(values))

    def restart(
        self,
        values: F64,
        axes: F64,
        weight: float,
        means: F64,
        scaling: Scaling,
        random: np.random.Generator,
    ) -> None:
        """Takes the scaled scatter so far, and the mean of the scaled events."""
        factors = scaling.factors[:, None]
        self.root = axes * np.sqrt(values)
        self.root /= factors
        self.root_weight, self.root_means = weight, means / scaling.factors
        self.shifts = scaling.shifts.copy()
        explorers = random.standard_normal((len(axes), RANDOM_PROBES))
        explorers -= axes @ (axes.T @ explorers)
        explorers = ratio(explorers, np.linalg.norm(explorers, axis=0))
        self.probes = np.ascontiguousarray(np.hstack([axes, explorers]))
        self.probes *= factors
        self.products, self.totals = np.zeros(self.probes.shape), np.zeros(len(axes))
