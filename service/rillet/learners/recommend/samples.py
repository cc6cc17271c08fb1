"""Generated events, for compiling kernels before users arrive and for the contract tests."""

import msgspec
import numpy as np

from rillet.events.batch import Batch
from rillet.events.body import Body
from rillet.events.decode import decode
from rillet.learners.base import Json
from rillet.learners.recommend.catalogue import Catalogue
from rillet.limits import Limits

USERS = 30
ITEMS = 40
TASTES = 4


def shop_events(count: int, seed: int) -> list[Json]:
    """Users who keep to their taste: clicks at first, then ratings too, some of them late."""
    random = np.random.default_rng(seed)
    events = []
    for row in range(count):
        user, item = int(random.integers(USERS)), int(random.integers(ITEMS))
        if random.random() < 0.7:
            item += user % TASTES - item % TASTES
        event: Json = {"user": f"u{user}", "item": f"i{item}"}
        if row > count // 4 and random.random() < 0.5:
            event["rating"] = int(random.integers(1, 4)) + 2 * (user % TASTES == item % TASTES)
        else:
            event["type"] = ("view", "cart", "purchase")[int(random.integers(3))]
        if random.random() < 0.8:
            event["timestamp"] = 1_700_000_000 + 60 * row - int(random.integers(3000))
        events.append(event)
    return events


def sample_catalogue() -> Batch:
    items = [{"item": f"i{n}", "categories": f"c{n % TASTES}", "price": n} for n in range(ITEMS)]
    return decode([Body(msgspec.json.encode(items))], Catalogue.SCHEMA, Limits())[0]
