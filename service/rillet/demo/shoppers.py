"""What the shop's visitors look at, click on and buy."""

import math
import time
from typing import Any, ClassVar

from rillet import Client
from rillet.demo.stream import Event, Stream

GOODS = {
    "kitchen": ["kettle", "skillet", "teapot", "grinder", "whisk", "ladle"],
    "garden": ["trowel", "planter", "hose", "shears", "hammock", "rake"],
    "camping": ["tent", "lantern", "stove", "compass", "flask", "tarp"],
    "office": ["lamp", "notebook", "pen", "stapler", "chair", "shelf"],
    "cycling": ["helmet", "pump", "pannier", "bell", "saddle", "lock"],
}
USED_UP = "notebook", "pen"
COLOURS = ["black", "white", "green", "blue", "red", "yellow"]
AISLES = {
    aisle: [f"{colour}-{good}" for colour in COLOURS for good in goods]
    for aisle, goods in GOODS.items()
}


class Browsing(Stream):
    """Each user (`u0`, `u1`, ...) favours one aisle. The sale makes its slow items popular.

    Customers have also visited on each of the last days, so the model knows of next visits.
    """

    name = "demo-products"
    spec: ClassVar[dict[str, Any]] = {"kind": "recommender"}
    events_per_s = 50
    ACTIVE_USERS = 500
    EVENTS_PER_USER = 12
    EARLIER_DAYS, EARLIER_S, DAY_S = 3, 30, 86_400

    def create(self) -> None:
        super().create()
        items = [
            {
                "item": item,
                "categories": [aisle],
                "title": item.replace("-", " ").capitalize(),
                "price": self.random.randint(3, 80),
                "in_stock": self.chance(0.9),
                "repeatable": item.endswith(USED_UP),
            }
            for aisle in AISLES
            for item in AISLES[aisle]
        ]
        self.client.upsert_items(self.name, items)
        for days in range(self.EARLIER_DAYS, 0, -1):
            self.play(time.time() - days * self.DAY_S, self.EARLIER_S, on_sale=False)
            self.count = 0

    def event(self, moment: float, on_sale: bool) -> Event:
        user = self.count // self.EVENTS_PER_USER + self.random.randrange(self.ACTIVE_USERS)
        aisles = list(AISLES)
        aisle = aisles[user % len(aisles)] if self.chance(0.9) else self.random.choice(aisles)
        items = AISLES[aisle][::-1] if on_sale else AISLES[aisle]
        [item] = self.random.choices(items, [1 / rank for rank in range(1, len(items) + 1)])
        [action] = self.random.choices(["view", "cart", "purchase"], [8, 2, 1])
        return {"user": f"u{user}", "item": item, "type": action, "timestamp": moment}


class Clicks(Stream):
    """Offers are predicted when shown and labelled later. In the sale, other ones get clicked."""

    name = "demo-clicks"
    spec: ClassVar[dict[str, Any]] = {"kind": "classifier", "target": "clicked"}
    events_per_s = 40
    AISLE_APPEAL: ClassVar = dict(zip(GOODS, [2.4, 1.0, -2.2, -1.2, 0.2], strict=True))

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._late_labels: list[Event] = []

    def create(self) -> None:
        super().create()
        self.client.add_challenger(self.name, "cautious", algorithm="linear", learning_rate=0.02)

    def event(self, moment: float, on_sale: bool) -> Event:
        aisle = self.random.choice(list(AISLES))
        device = self.random.choice(["phone", "laptop", "tablet"])
        position, price = self.random.randint(1, 8), self.random.lognormvariate(3.4, 0.5)
        discount = self.random.choice([20, 30, 40, 50] if on_sale else [0, 0, 10, 20])
        appeal = self.AISLE_APPEAL[aisle] * (-1 if on_sale else 1)
        log_odds = 3 + appeal + 0.03 * discount - 0.6 * position - 0.03 * price
        log_odds += 0.8 * (device == "laptop")
        return {
            "aisle": aisle,
            "device": device,
            "position": position,
            "price": round(price, 2),
            "discount": discount,
            "clicked": self.chance(1 / (1 + math.exp(-log_odds))),
        }

    def deliver(self, events: list[Event]) -> None:
        if self._late_labels:
            self.client.label(self.name, self._late_labels)
        outcomes = [event.pop("clicked") for event in events]
        predictions = self.client.predict(self.name, events, remember=True)
        self._late_labels = [
            {"event_id": prediction["event_id"], "clicked": clicked}
            for prediction, clicked in zip(predictions, outcomes, strict=True)
        ]


class Baskets(Stream):
    """Visits of four types. The sale brings a fifth, who fill their baskets in a hurry."""

    name = "demo-baskets"
    spec: ClassVar[dict[str, Any]] = {"kind": "clusterer", "k": 4, "half_life": 2000}
    events_per_s = 20
    FIELDS = "items", "total", "minutes"
    REGULARS = (2, 25, 3), (3, 220, 18), (14, 90, 12), (2, 35, 30)
    BARGAIN_HUNTER = 20, 260, 4

    def event(self, moment: float, on_sale: bool) -> Event:
        hunts = on_sale and self.chance(0.3)
        typical = self.BARGAIN_HUNTER if hunts else self.random.choice(self.REGULARS)
        values = (round(value * self.random.lognormvariate(0, 0.18)) for value in typical)
        return dict(zip(self.FIELDS, values, strict=True))
