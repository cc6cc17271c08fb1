"""A bandit picks an offer for each visit, and hears a little later what it earned."""

import random
from collections import deque
from typing import ClassVar

from locust import task

from loadtest.scenarios.base import ModelUser, long_tail

OFFERS = [{"id": f"{percent}% off", "discount": percent} for percent in range(0, 50, 5)]
VISITS_BEFORE_REWARD = 5


class Offers(ModelUser):
    spec: ClassVar = {"kind": "bandit", "default_reward": None}

    def on_start(self):
        self.waiting = deque()

    @task
    def visit(self):
        context = {"city": f"city-{long_tail(200)}", "basket": random.lognormvariate(3, 1)}
        asked = {"context": context, "actions": OFFERS}
        if made := self.call("decide", asked, lambda reply: len(reply["actions"]) == 1):
            discount = int(made["actions"][0]["id"].partition("%")[0])
            reward = (100 - discount) * (random.random() < 0.1 + discount / 200)
            self.waiting.append({"event_id": made["event_id"], "reward": reward})
        if len(self.waiting) > VISITS_BEFORE_REWARD:
            self.teach("labels", [self.waiting.popleft()])
