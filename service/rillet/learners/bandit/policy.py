"""From estimates of reward to a choice, by Maillard sampling (Bian and Jun, 2022).

An action's chance falls with its gap to the best, in standard deviations, as under Thompson
sampling. Here it has a closed form, so the chance that is logged is the one that was used.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.events.texts import mix
from rillet.kernels import F64, I64, inner_kernel, kernel
from rillet.learners.base import Outputs

_TEMPERATURE, _FAIR_TRIAL = 0.5, 0.25
"""A new action has at least `exp(-1 / (2 * _FAIR_TRIAL))` of the best one's chance."""
_FIRST_EXPLORED, _LEAST_EXPLORED = 0.15, 0.003
"""The share of choices made at random, which falls with the root of the rewards learned."""


class Estimates(NamedTuple):
    score: F64
    deviation: F64
    novelty: F64

    @classmethod
    def of(cls, outputs: Outputs) -> "Estimates":
        return cls(*(outputs[name] for name in cls._fields))


class Floor(NamedTuple):
    explored: float
    min_probability: float

    @classmethod
    def after(cls, events: float, min_probability: float) -> "Floor":
        explored = max(_FIRST_EXPLORED / math.sqrt(events + 1), _LEAST_EXPLORED)
        return cls(explored, float(min_probability))


@inner_kernel
def _weigh(estimates: Estimates, start: int, floor: Floor, chances: F64) -> None:
    """Sets the chances of the actions from `start` on, but for those that are marked with 0."""
    scores, deviations, novelties = estimates
    best, left, total = -1, 0, 0.0
    for at in range(len(chances)):
        if chances[at]:
            left += 1
            best = start + at if best < 0 or scores[start + at] > scores[best] else best
    for at in range(len(chances)):
        if chances[at]:
            gap = scores[best] - scores[start + at]
            variance = _TEMPERATURE * (deviations[start + at] ** 2 + deviations[best] ** 2)
            variance += _FAIR_TRIAL * novelties[start + at] * gap * gap
            chances[at] = max(math.exp(-gap * gap / (2 * variance)), 1e-300) if variance else 1.0
            total += chances[at]
    least = min(max(floor.explored / left, floor.min_probability), 1 / left)
    for at in range(len(chances)):
        if chances[at]:
            chances[at] = least + max(1 - left * least, 0.0) * chances[at] / total


@kernel(holds_gil=True)
def _first_chances(estimates: Estimates, starts: I64, floor: Floor, chances: F64) -> None:
    for decision in range(len(starts) - 1):
        _weigh(estimates, starts[decision], floor, chances[starts[decision] : starts[decision + 1]])


def first_chances(estimates: Estimates, starts: I64, floor: Floor) -> F64:
    """Of each action to be chosen first. Decision i has the rows `starts[i]:starts[i + 1]`."""
    chances = np.ones(starts[-1])
    _first_chances(estimates, starts, floor, chances)
    return chances


@kernel(holds_gil=True)
def _draw(
    estimates: Estimates,
    starts: I64,
    counts: I64,
    floor: Floor,
    first_draw: np.uint64,
    chances: F64,
    chosen: I64,
    given: F64,
) -> None:
    made = 0
    for decision in range(len(counts)):
        start = starts[decision]
        own = chances[start : starts[decision + 1]]
        for place in range(counts[decision]):
            if place:
                _weigh(estimates, start, floor, own)
            left, pick = mix(mix(first_draw + np.uint64(made))) / 2.0**64, 0
            for at in range(len(own)):
                if own[at] and left >= 0:
                    left, pick = left - own[at], at
            chosen[made], given[made], own[pick] = start + pick, own[pick], 0
            made += 1


def draw(
    estimates: Estimates, starts: I64, counts: I64, floor: Floor, chances: F64, first_draw: int
) -> tuple[I64, F64]:
    """So many rows of each decision, with each one's chance given the choices before it."""
    total = int(counts.sum())
    chosen, given = np.empty(total, np.int64), np.empty(total)
    _draw(estimates, starts, counts, floor, np.uint64(first_draw), chances.copy(), chosen, given)
    return chosen, given
