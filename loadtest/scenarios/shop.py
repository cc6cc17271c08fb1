"""Shoppers who click through a long-tailed catalogue, and get a new list after each click."""

import random
from typing import ClassVar
from uuid import uuid4

from locust import task

from loadtest.scenarios.base import ModelUser, long_tail

ITEMS = 100_000


class Shop(ModelUser):
    spec: ClassVar = {"kind": "recommender"}

    @task
    def visit(self):
        user, seen, shown = uuid4().hex, set(), []

        def is_fresh(reply):
            listed = [one["item"] for one in reply["items"]]
            return len(set(listed) - seen) == len(listed) <= 10

        for _ in range(random.randint(1, 8)):
            follows_list = shown and random.random() < 0.3
            item = random.choice(shown)["item"] if follows_list else f"sku-{long_tail(ITEMS)}"
            kind = random.choices(["view", "cart", "purchase"], [20, 3, 1])[0]
            self.teach("events", [{"user": user, "item": item, "type": kind}])
            seen.add(item)
            shown = (self.call("recommendations", {"user": user}, is_fresh) or {}).get("items")
