"""Shoppers who click through a long-tailed catalogue, and get a new list after each click.

Some start from a filtered home page, while the shop changes its prices and sends mailings.
"""

import random
from typing import ClassVar
from uuid import uuid4

from locust import task

from loadtest.scenarios.base import ModelUser, long_tail

ITEMS, BRANDS = 100_000, 20
CUSTOMERS = 10_000


class Shop(ModelUser):
    spec: ClassVar = {"kind": "recommender"}

    @task(2)
    def change_prices(self):
        numbers = {long_tail(ITEMS) for _ in range(20)}
        items = [
            {"item": f"sku-{n}", "brand": f"b{n % BRANDS}", "price": random.randint(1, 100)}
            for n in numbers
        ]
        self.call("items", items, lambda reply: reply["upserted"] == len(items))

    @task(5)
    def home_page(self):
        user, brand = f"c{long_tail(CUSTOMERS)}", f"b{random.randrange(BRANDS)}"
        where = {"brand": brand, "price": {"max": 50}}

        def meets_it(reply):
            return all(one["brand"] == brand and one["price"] <= 50 for one in reply["items"])

        query = {"user": user, "where": where, "fields": [*where]}
        for one in (self.call("recommendations", query, meets_it) or {}).get("items", [])[:2]:
            self.teach("events", [{"user": user, "item": one["item"], "type": "purchase"}])

    @task
    def mailing(self):
        users = [f"c{number}" for number in random.sample(range(CUSTOMERS), 100)]

        def is_whole(reply):
            return [one["user"] for one in reply["lists"]] == users

        self.call("recommendations", {"users": users}, is_whole)

    @task(20)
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
