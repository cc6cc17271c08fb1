"""A bandit that sets the price of shipping."""

import math
from typing import Any, ClassVar

from rillet.demo.stream import Event, Stream

PRICES = 0, 3, 6, 9, 12
TOLERATED = {"city": 3, "country": 7, "abroad": 12}
"""On each route, half of the shoppers give up at this price."""
MARGIN = 8


class Shipping(Stream):
    name = "demo-shipping"
    spec: ClassVar[dict[str, Any]] = {"kind": "bandit"}

    def event(self, moment: float, on_sale: bool) -> Event:
        route = self.random.choice([*TOLERATED])
        # Bargain hunters mind the price of shipping more.
        return {"route": route, "tolerated": TOLERATED[route] / (2 if on_sale else 1)}

    def deliver(self, events: list[Event]) -> None:
        actions = [{"id": price, "price": price} for price in PRICES]
        asked = [{"context": {"route": event["route"]}, "actions": actions} for event in events]
        rewards = []
        for event, made in zip(events, self.client.decide_many(self.name, asked), strict=True):
            price = int(made["actions"][0]["id"])
            buys = self.chance(1 / (1 + math.exp(price - event["tolerated"])))
            rewards.append({"event_id": made["event_id"], "reward": buys * (MARGIN + price)})
        self.client.label(self.name, rewards)
