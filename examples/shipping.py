"""Learns which shipping price earns most on each route: `python examples/shipping.py`."""

import math
import random

from rillet import Client

PRICES = [{"id": f"{price} euros", "price": price} for price in (0, 3, 6, 9, 12)]
TOLERATED = {"city": 2, "country": 8.5, "abroad": 11.5}
MARGIN = 8
dice = random.Random(0)


def earnings(route, price):
    """Stands in for a shopper, who may give up at the checkout."""
    buys = dice.random() < 1 / (1 + math.exp(price - TOLERATED[route]))
    return buys * (MARGIN + price)


with Client() as client:
    client.create("shipping", "bandit")
    for _ in range(1500):
        route = dice.choice(list(TOLERATED))
        decision = client.decide("shipping", {"route": route}, PRICES)
        price = int(decision["actions"][0]["id"].split()[0])
        reward = {"event_id": decision["event_id"], "reward": earnings(route, price)}
        client.label("shipping", reward)

    for route in TOLERATED:
        expected = client.predict("shipping", [{"route": route, "action": one} for one in PRICES])
        best = max(range(len(PRICES)), key=lambda at: expected[at]["expected_reward"])
        print(f"{route}: {PRICES[best]['id']}")
    metrics = client.metrics("shipping")
    fixed = metrics["estimates"]["best_fixed"]
    print(f"Earned {metrics['mean_reward']:.1f} a checkout.")
    print(f"Always {fixed['action']} would have earned {fixed['low']:.1f} to {fixed['high']:.1f}.")
