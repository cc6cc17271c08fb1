"""Micro-clusters that cover a stream's normal modes, and an event's distance to their mass.

The distance to a share of the mass (Chazal, Cohen-Steiner and Merigot, 2011) stays large for a
small cluster of anomalies, where the distance to the nearest centre would not.
"""

import math

from rillet.kernels import F64, I32, inner_kernel

NEAR_SHARE, WIDE_SHARE = 0.02, 0.15
SPARE_SHARE = 0.15
"""A centre with less than this part of the average mass can be moved to an uncovered event."""
MIN_SPARES = 4
"""Several, so that a new mode can gather mass before its centre is moved again."""
MIN_PULL = 0.01
STRAY_RATIO = 9.0
"""A light centre this much nearer than the mass, in squares, was made by the same anomaly."""


@inner_kernel
def square_distances(
    positions: F64, slots: I32, values: F64, inverse_scales: F64, distances: F64
) -> None:
    """`positions` is by slot and centre, in the fields' own units."""
    for centre in range(len(distances)):
        distances[centre] = 0.0
    for at in range(len(slots)):
        if slots[at] < len(positions):
            coordinates, value, inverse = positions[slots[at]], values[at], inverse_scales[at]
            for centre in range(len(distances)):
                distances[centre] += ((value - coordinates[centre]) * inverse) ** 2


@inner_kernel
def _least(values: F64) -> int:
    least, lowest = 0, values[0]
    for at in range(1, len(values)):
        if values[at] < lowest:
            least, lowest = at, values[at]
    return least


@inner_kernel
def distances_to_mass(masses: F64, distances: F64) -> tuple[int, int, float, float, float]:
    """The nearest centre, the one that stands for normal, and the first's squared distance; then
    the mean squared distances to the nearest NEAR_SHARE and WIDE_SHARE of the mass.

    Overwrites `distances`.
    """
    total = 0.0
    for centre in range(len(masses)):
        total += masses[centre]
        if not masses[centre]:
            distances[centre] = math.inf
    if not total:
        return 0, 0, 0.0, 0.0, 0.0
    nearest = normal = centre = _least(distances)
    closest = distances[nearest]
    near = wide = covered = 0.0
    while covered < WIDE_SHARE and distances[centre] < math.inf:
        share = masses[centre] / total
        near += distances[centre] * max(min(share, NEAR_SHARE - covered), 0.0)
        wide += distances[centre] * min(share, WIDE_SHARE - covered)
        if covered < NEAR_SHARE <= covered + share and distances[centre] > STRAY_RATIO * closest:
            normal = centre
        covered += share
        distances[centre] = math.inf
        centre = _least(distances)
    return nearest, normal, closest, near / NEAR_SHARE, wide / WIDE_SHARE


@inner_kernel
def _merge_closest(
    positions: F64, masses: F64, slots: I32, inverse_scales: F64, spare_mass: float
) -> None:
    """Frees a centre by joining the two established ones whose union costs least (Ward, 1963)."""
    least, kept, freed = math.inf, 0, 0
    for first in range(len(masses)):
        for second in range(first):
            if min(masses[first], masses[second]) <= spare_mass:
                continue
            cost = 0.0
            for at in range(len(slots)):
                if slots[at] < len(positions):
                    gap = positions[slots[at], first] - positions[slots[at], second]
                    cost += (gap * inverse_scales[at]) ** 2
            cost *= masses[first] * masses[second] / (masses[first] + masses[second])
            if cost < least:
                least, kept, freed = cost, first, second
    if kept != freed:
        masses[kept] += masses[freed]
        pull = masses[freed] / masses[kept]
        for slot in range(len(positions)):
            positions[slot, kept] += pull * (positions[slot, freed] - positions[slot, kept])
        masses[freed] = 0.0


@inner_kernel
def learn_centres(
    positions: F64,
    masses: F64,
    slots: I32,
    values: F64,
    inverse_scales: F64,
    nearest: int,
    is_uncovered: bool,
    weight: float,
    decay: float,
) -> None:
    total = 0.0
    for centre in range(len(masses)):
        masses[centre] *= decay
        total += masses[centre]
    if is_uncovered or not masses[_least(masses)]:
        spare_mass, spares = max(SPARE_SHARE * total / len(masses), weight), 0
        for centre in range(len(masses)):
            spares += masses[centre] <= spare_mass
        if spares < MIN_SPARES:
            _merge_closest(positions, masses, slots, inverse_scales, spare_mass)
        lightest = _least(masses)
        for slot in range(len(positions)):
            positions[slot, lightest] = positions[slot, nearest]
        nearest = lightest
        masses[nearest] = 0.0
    masses[nearest] += weight
    pull = max(weight / masses[nearest], MIN_PULL * min(weight, 1.0))
    for at in range(len(slots)):
        if slots[at] < len(positions):
            position = positions[slots[at], nearest]
            positions[slots[at], nearest] = (1 - pull) * position + pull * values[at]
