"""Four views of how far an event's numbers are from normal, joined into one score."""

import math
from typing import NamedTuple

from rillet.kernels import F64, I32, U64, inner_kernel
from rillet.learners.anomaly.centres import distances_to_mass, learn_centres, square_distances
from rillet.learners.anomaly.correlation import (
    Workspace,
    attribute,
    enlist,
    factorise,
    learn_pairs,
    solve,
)
from rillet.learners.anomaly.spreads import (
    CENTRE,
    inverse_scale,
    is_flag,
    learn_scatter,
    learn_spread,
    resting_scale,
    scale,
    sharpness,
    sigma,
)
from rillet.learners.anomaly.watched import capped
from rillet.learners.common.running import tracked_quantile

# The distance of each field from its centre, of the event from the nearest small and larger share
# of the mass, and from the correlations of its fields.
FIELDS, NEAR, WIDE, CORRELATED = range(4)
EXPERTS = 4
CLOSEST = EXPERTS
"""The distance to the nearest centre is tracked beside the experts."""
USUAL, REACH, CALM = range(3)
"""For each distance: its usual value, how far from that nearly all lie, and the events since one
lay further."""
NORM_STATISTICS = 3
LONG_CALM, CALM_STEP = 100, -0.02
LEAST_SIGMAS = -2.0
"""The gap between two modes is very central, which must not excuse it."""
BEYOND_SHARE, REACH_SIGMAS = 0.05, 1.8
MIN_REACH, FIRST_REACH = 0.01, 1.0
LONE_REACH = 0.5
"""Centres cover one field so closely that its ordinary tails would look far from them."""
NORM_MEMORY, NORM_RECENCY = 300, 3
REACH_GAIN = 3.0
STRONGEST_SHARE = 0.3
"""The strongest view's own part in the score; the rest is the mean of all."""
FIELD_KNEE = 2.0
"""Sigmas past which one field adds ever less, so that several odd fields outweigh it."""
NARROW_FIELDS, WIDE_DISCOUNT = 20, 0.8
"""Among twice as many fields, it is the rule for some that mostly rest at one value to leave it."""
MAX_PRODUCT = 1e100
"""Logarithms are summed as a product, which is much faster, until it nears overflow."""
UNCOVERED_RATIO, LIGHT_COVER = 1.7, 2.5
"""A light centre covers more, or a small mode would scatter its mass over spare centres."""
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


class Lesson(NamedTuple):
    """How much an event teaches."""

    weight: float
    """About normal values."""
    mass: float
    """About modes. Scattered strange events count in full, as that is how a small mode shows."""
    norm_weight: float
    """About usual distances."""
    decay: float
    """How much of the past then remains."""


class Scratch(NamedTuple):
    """Of the event at hand."""

    values: F64
    inverse_scales: F64
    metric: F64
    """Inverse scales for distances to centres."""
    centre_distances: F64
    distances: F64
    """By expert."""
    work: Workspace


@inner_kernel
def score_numbers(
    experts: Experts, key: int, slots: I32, values: F64, scratch: Scratch
) -> tuple[float, int]:
    """The score in sigmas, and the nearest centre. Leaves each entry's part in `work.parts`."""
    work, distances = scratch.work, scratch.distances
    softened, sharpened, scored = 0.0, 0.0, 0
    product, wideness = 1.0, min(max(len(slots) / NARROW_FIELDS - 1, 0.0), 1.0)
    for at in range(len(slots)):
        field = experts.spreads[key, slots[at]]
        value = scratch.values[at] = capped(values[at])
        inverse, sharp = inverse_scale(field, value), sharpness(field)
        to_sigmas = 1.0 if is_flag(field) else scale(field) / sigma(field)
        resting = wideness * resting_scale(field) if wideness else 0.0
        if resting * inverse > 1:
            inverse, sharp, to_sigmas = 1 / resting, 1.0, min(resting / sigma(field), 1.0)
        scratch.inverse_scales[at], scratch.metric[at] = inverse, inverse * sharp
        deviation = (value - field[CENTRE]) * inverse
        work.deviations[at] = deviation * to_sigmas if inverse else math.nan
        scored, sharpened = scored + (inverse > 0), sharpened + sharp * (inverse > 0)
        product *= 1 + (deviation / FIELD_KNEE) ** 2
        if product > MAX_PRODUCT:
            softened, product = softened + math.log(product), 1.0
    distances[FIELDS] = (softened + math.log(product)) * FIELD_KNEE**2
    positions, to_centres = experts.positions[key], scratch.centre_distances
    square_distances(positions, slots, scratch.values, scratch.metric, to_centres)
    nearest, usual, distances[CLOSEST], distances[NEAR], distances[WIDE] = distances_to_mass(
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
        reach = norm[REACH] or FIRST_REACH
        if view in (NEAR, WIDE):
            reach = max(reach, LONE_REACH * sharpened / max(scored, 1) ** 3)
        sigmas = REACH_SIGMAS * (distances[view] - norm[USUAL]) / reach
        # Among many fields, how they go together says more than each does by itself.
        weight = 1 - wideness * WIDE_DISCOUNT * (view == FIELDS)
        mean += weight * max(sigmas, LEAST_SIGMAS) / (EXPERTS - wideness * WIDE_DISCOUNT)
        if sigmas > highest:
            highest, strongest = sigmas, view
    for at in range(len(slots)):
        normal = experts.spreads[key, slots[at], CENTRE]
        if strongest in (NEAR, WIDE) and slots[at] < len(positions):
            normal = positions[slots[at], usual]
        work.expected[at] = normal
        if strongest != CORRELATED:
            work.parts[at] = ((scratch.values[at] - normal) * scratch.inverse_scales[at]) ** 2
    if strongest == CORRELATED:
        attribute(factor, count, work)
    joined = mean + STRONGEST_SHARE * (highest - mean)
    # A soft floor at zero keeps the order of ordinary events.
    return (joined + math.sqrt(joined * joined + 1)) / 2 if scored else 0.0, nearest


@inner_kernel
def learn_norms(norms: F64, distances: F64, seen: int, weight: float) -> None:
    rate = weight * max(NORM_RECENCY / max(seen, NORM_RECENCY), 1 / NORM_MEMORY)
    for view in range(len(distances)):
        norm = norms[view]
        reach = norm[REACH] or FIRST_REACH
        excess = distances[view] - norm[USUAL]
        norm[USUAL] += rate * min(excess, reach)
        is_beyond = abs(excess) > reach
        tracked = tracked_quantile(reach, is_beyond, BEYOND_SHARE, min(REACH_GAIN * rate, 1.0))
        norm[CALM] = 0 if is_beyond else norm[CALM] + 1
        norm[REACH] = max(reach * (1 + CALM_STEP) if norm[CALM] > LONG_CALM else tracked, MIN_REACH)


@inner_kernel
def learn_numbers(
    experts: Experts,
    key: int,
    slots: I32,
    scratch: Scratch,
    nearest: int,
    seen: int,
    lesson: Lesson,
) -> None:
    """Learns the event that `score_numbers` has just scored."""
    work, positions = scratch.work, experts.positions[key]
    weight, decay = lesson.weight, lesson.decay
    for at in range(len(slots)):
        field, value = experts.spreads[key, slots[at]], scratch.values[at]
        is_fresh = learn_spread(field, value, weight, decay)
        if slots[at] >= len(positions):
            continue
        if not is_fresh:
            learn_scatter(field, value - positions[slots[at], nearest], weight)
        else:
            for centre in range(positions.shape[1]):
                positions[slots[at], centre] = value
    covered = UNCOVERED_RATIO * experts.norms[key, CLOSEST, USUAL]
    masses = experts.masses[key]
    if masses[nearest] < masses.mean():
        covered *= LIGHT_COVER
    is_uncovered = scratch.distances[CLOSEST] > covered
    learn_centres(
        positions,
        masses,
        slots,
        scratch.values,
        scratch.metric,
        nearest,
        is_uncovered,
        lesson.mass,
        decay,
    )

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
