"""What learners that solve now and then share in planning that work."""

import math

NARROW_WIDTH = 64
"""Slots that add little to the cost of a solve."""
QUICK_S = 0.01
"""Longer work is announced, so that it runs in a thread."""


def solves_are_slow(events: int, due: int, growth: float, solve_s: float) -> bool:
    """Whether the solves from the one that is `due` until `events` take long, all together."""
    if events < due:
        return False
    later_solves = min(events - due, math.log(events / due) / growth)
    return (1 + later_solves) * solve_s > QUICK_S
