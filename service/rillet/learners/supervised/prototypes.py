"""Nearest neighbours in bounded memory: groups of like events, each with its mean outcome.

Places are sums of a network's hidden units, so distance follows the fields that matter.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, F64, inner_kernel
from rillet.state.arrays import grown

PROTOTYPES = 128
DIMENSIONS = 16
_NEW_SHARE = 0.1
"""The radius settles where this share of events lies outside it and starts a prototype."""
_RADIUS_RATE = 0.02
_FIRST_RADIUS = 0.1
_LEAST_RADIUS = 1e-6
_BLUR = 2.0
"""Votes fade over this many radii."""
_FULL_VOTE = np.float32(5)
_MEMORY = 30
_SMOOTHING = np.float32(0.03)


class Prototypes(NamedTuple):
    places: F32
    """One column for each prototype, as in `outcomes`."""
    outcomes: F32
    """The mean target, or each class's share."""
    counts: F32
    last_used: F64
    radius: F64
    """Squared, like every distance here."""

    @staticmethod
    def empty() -> "Prototypes":
        places, outcomes = (np.zeros((rows, PROTOTYPES), np.float32) for rows in (DIMENSIONS, 1))
        counts = np.zeros(PROTOTYPES, np.float32)
        return Prototypes(places, outcomes, counts, np.zeros(PROTOTYPES), np.full(1, _FIRST_RADIUS))

    def with_class(self) -> "Prototypes":
        shares = (
            self.outcomes
            if len(self.outcomes) > 1
            else np.vstack([1 - self.outcomes, self.outcomes])
        )
        return self._replace(outcomes=grown(shares, len(shares) + 1))


@inner_kernel(reorders_sums=True)
def vote(
    prototypes: Prototypes, place: F32, is_regression: bool, distances: F32, votes: F32, scores: F32
) -> None:
    places, outcomes, counts = prototypes.places, prototypes.outcomes, prototypes.counts
    for at in range(len(counts)):
        distances[at] = 0
    for first in range(0, len(places), 4):
        a, b, c, d = places[first], places[first + 1], places[first + 2], places[first + 3]
        p, q, r, s = place[first], place[first + 1], place[first + 2], place[first + 3]
        for at in range(len(counts)):
            w, x, y, z = a[at] - p, b[at] - q, c[at] - r, d[at] - s
            distances[at] += w * w + x * x + y * y + z * z
    blur, total = np.float32(_BLUR * prototypes.radius[0]), np.float32(1e-30)
    for at in range(len(counts)):
        nearness = blur / (blur + distances[at])
        nearness *= nearness
        votes[at] = nearness * nearness * min(counts[at], _FULL_VOTE)
        total += votes[at]
    for output in range(len(scores)):
        own, mean = outcomes[output], np.float32(0)
        for at in range(len(counts)):
            mean += votes[at] * own[at]
        mean /= total
        odds = (mean + _SMOOTHING) / (1 - mean + _SMOOTHING)
        scores[output] = mean if is_regression else math.log(odds)


@inner_kernel
def absorb(prototypes: Prototypes, place: F32, distances: F32, target: float, events: int) -> None:
    """Joins the event to the nearest prototype, or puts it in place of the one idle for longest."""
    places, outcomes, counts, last_used, radius = prototypes
    chosen, least = 0, distances[0]
    for at in range(len(counts)):
        if distances[at] < least:
            chosen, least = at, distances[at]
    is_far = least > radius[0]
    radius[0] = max(radius[0] * (1 + _RADIUS_RATE * (is_far - _NEW_SHARE)), _LEAST_RADIUS)
    if is_far or events <= len(counts):
        for at in range(len(counts)):
            if last_used[at] < last_used[chosen]:
                chosen = at
        counts[chosen] = 0
    counts[chosen] = min(counts[chosen] + 1, _MEMORY)
    last_used[chosen], rate = events, 1 / counts[chosen]
    for at in range(len(places)):
        places[at, chosen] += rate * (place[at] - places[at, chosen])
    for output in range(len(outcomes)):
        outcome = target if len(outcomes) == 1 else 1.0 * (output == target)
        outcomes[output, chosen] += rate * (outcome - outcomes[output, chosen])
