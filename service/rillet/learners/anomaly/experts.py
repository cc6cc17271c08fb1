"""Four views of how far an event's numbers are from normal, joined into one score."""

import math
from typing import NamedTuple

from rillet.kernels import F64, I32, U64, tight_kernel
from rillet.learners.anomaly.centres import distances_to_mass, learn_centres, square_distances
from rillet.learners.anomaly.correlation import (
    Workspace,
    attribute,
    enlist,
    factorise,
    learn_pairs,
    solve,
)
from rillet.learners.anomaly.slots import capped
from rillet.learners.anomaly.spreads import CENTRE, inverse_scale, learn_spread, scale, sigma

# The distance of each field from its centre, of the event from the nearest small and larger share
# of the mass, and from the correlations of its fields.
FIELDS, NEAR, WIDE, CORRELATED = range(4)
EXPERTS = 4
CLOSEST = EXPERTS
"""The distance to the nearest centre is tracked beside the experts."""
USUAL, REACH = range(2)
"""For each distance: its usual value, and how far above that its upper quantile lies."""
UPPER_SHARE, UPPER_SIGMAS = 0.05, 1.645
MIN_REACH, FIRST_REACH = 0.01, 1.0
NORM_MEMORY, NORM_RECENCY = 1000, 3
REACH_GAIN = 3.0
STRONGEST_SHARE = 0.3
"""The strongest view's own part in the score; the rest is the mean of all."""
FIELD_KNEE = 2.0
"""Sigmas past which one field adds ever less, so that several odd fields outweigh it."""
UNCOVERED_RATIO = 1.7
CORRELATION_CLIP = 4.0
YOUNG_EVENTS, PAIR_STRIDE, FACTOR_STRIDE = 256, 4, 128
"""Past its first events, a baseline learns correlations from every few, and uses them later."""
YOUNG_FACTOR_STRIDE = 4


class Experts(NamedTuple):
    """By baseline."""

    spreads: F64
    positions: F64
    masses: F64
    pairs: F64
    factors: F64
    patterns: U64
    """Which fields each factor is for."""
    norms: F64


class Scratch(NamedTuple):
    """Of the event at hand."""

    values: F64
    inverse_scales: F64
    centre_distances: F64
    distances: F64
    """By expert."""
    work: Workspace


@tight_kernel
def score_numbers(
    experts: Experts, key: int, slots: I32, values: F64, scratch: Scratch
) -> tuple[float, int]:
    """The score in sigmas, and the nearest centre. Leaves each entry's blame in `work.parts`."""
    work, distances = scratch.work, scratch.distances
    softened, scored = 0.0, 0
    product = 1.0
    for at in range(len(slots)):
        field = experts.spreads[key, slots[at]]
        value = scratch.values[at] = capped(values[at])
        inverse = scratch.inverse_scales[at] = inverse_scale(field, value)
        deviation = (value - field[CENTRE]) * inverse
        to_sigmas = scale(field) / sigma(field) if sigma(field) else 1.0
        work.deviations[at] = deviation * to_sigmas if inverse else math.nan
        scored += inverse > 0
        product *= 1 + (deviation / FIELD_KNEE) ** 2
        if product > 1e100:
            softened, product = softened + math.log(product), 1.0
    distances[FIELDS] = (softened + math.log(product)) * FIELD_KNEE**2
    positions, to_centres = experts.positions[key], scratch.centre_distances
    square_distances(positions, slots, scratch.values, scratch.inverse_scales, to_centres)
    nearest, distances[CLOSEST], distances[NEAR], distances[WIDE] = distances_to_mass(
        experts.masses[key], to_centres
    )
    count, pattern = enlist(slots, work)
    factor = experts.factors[key]
    if pattern != experts.patterns[key]:
        factor = work.factor
        factorise(experts.pairs[key], slots, count, work, factor)
    distances[CORRELATED] = solve(factor, len(slots), count, work)

    for view in range(len(distances)):
        distances[view] = math.sqrt(distances[view] / max(scored, 1))
    mean, highest, strongest = 0.0, -math.inf, FIELDS
    for view in range(EXPERTS):
        norm = experts.norms[key, view]
        sigmas = UPPER_SIGMAS * (distances[view] - norm[USUAL]) / (norm[REACH] or FIRST_REACH)
        mean += sigmas / EXPERTS
        if sigmas > highest:
            highest, strongest = sigmas, view
    if strongest == CORRELATED:
        attribute(factor, count, work)
    else:
        for at in range(len(slots)):
            normal = experts.spreads[key, slots[at], CENTRE]
            if strongest != FIELDS and slots[at] < len(positions):
                normal = positions[slots[at], nearest]
            work.parts[at] = ((scratch.values[at] - normal) * scratch.inverse_scales[at]) ** 2
    joined = mean + STRONGEST_SHARE * (highest - mean)
    # A soft floor at zero keeps the order of ordinary events.
    return (joined + math.sqrt(joined * joined + 1)) / 2 if scored else 0.0, nearest


@tight_kernel
def learn_norms(norms: F64, distances: F64, seen: int, weight: float) -> None:
    rate = weight * max(NORM_RECENCY / max(seen, NORM_RECENCY), 1 / NORM_MEMORY)
    for view in range(len(distances)):
        norm = norms[view]
        reach = norm[REACH] or FIRST_REACH
        excess = distances[view] - norm[USUAL]
        norm[USUAL] += rate * min(max(excess, -reach), reach)
        step = min(REACH_GAIN * rate, 1.0) * ((excess > reach) - UPPER_SHARE)
        norm[REACH] = max(reach * (1 + step), MIN_REACH)


@tight_kernel
def learn_numbers(
    experts: Experts,
    key: int,
    slots: I32,
    scratch: Scratch,
    nearest: int,
    seen: int,
    weight: float,
    decay: float,
) -> None:
    """Learns the event that `score_numbers` has just scored."""
    work, positions = scratch.work, experts.positions[key]
    for at in range(len(slots)):
        is_fresh = learn_spread(experts.spreads[key, slots[at]], scratch.values[at], weight, decay)
        if is_fresh and slots[at] < len(positions):
            for centre in range(positions.shape[1]):
                positions[slots[at], centre] = scratch.values[at]
    covered = UNCOVERED_RATIO * experts.norms[key, CLOSEST, USUAL]
    is_uncovered = scratch.distances[CLOSEST] > covered
    masses = experts.masses[key]
    learn_centres(positions, masses, slots, scratch.values, nearest, is_uncovered, weight, decay)

    is_young = seen < YOUNG_EVENTS
    if is_young or seen % PAIR_STRIDE == 0:
        count, pattern = enlist(slots, work)
        for at in range(len(slots)):
            deviation = 0.0 if math.isnan(work.deviations[at]) else work.deviations[at]
            work.deviations[at] = min(max(deviation, -CORRELATION_CLIP), CORRELATION_CLIP)
        pairs, fading = experts.pairs[key], decay if is_young else decay**PAIR_STRIDE
        learn_pairs(pairs, slots, work.deviations, weight, fading, len(work.members))
        if seen % (YOUNG_FACTOR_STRIDE if is_young else FACTOR_STRIDE) == 0:
            factorise(pairs, slots, count, work, experts.factors[key])
            experts.patterns[key] = pattern
