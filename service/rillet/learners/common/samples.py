"""Generated events, for compiling kernels before users arrive and for the contract tests."""

import numpy as np

from rillet.learners.base import Json


def table_events(count: int, seed: int) -> list[Json]:
    """Three groups of positive numbers, with categories, text, gaps and a field that comes late."""
    random = np.random.default_rng(seed)
    events = []
    for row in range(count):
        group = int(random.integers(3))
        width, height, depth = np.abs(random.normal([3 * group, 9 - 2 * group, 5], 1)).tolist()
        event = {
            "width": width,
            "height": 100 * height,
            "city": ("oslo", "lima", "pune", "kobe")[group + int(random.random() < 0.2)],
            "note": ("all is well", "running late", "")[int(random.integers(3))],
        }
        if random.random() < 0.9:
            event["depth"] = depth
        if row > count // 3:
            event["age"] = group + random.random()
        events.append(event)
    return events
