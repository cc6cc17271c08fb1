"""Click prediction: each view is predicted and remembered, and most are labelled later."""

import random
from collections import deque
from typing import ClassVar

from locust import task

from loadtest.scenarios.base import ModelUser, long_tail

VIEWS_BEFORE_LABEL = 5


class Clicks(ModelUser):
    spec: ClassVar = {"kind": "classifier"}

    def on_start(self):
        self.waiting = deque()

    @task
    def view(self):
        view = {"ad": f"ad-{long_tail(5000)}", "position": random.randint(1, 5)}
        answer = self.call("predict?remember=true", view, lambda reply: "event_id" in reply)
        if answer and random.random() < 0.8:
            clicked = random.random() < 0.2 / view["position"]
            self.waiting.append({"event_id": answer["event_id"], "y": clicked})
        if len(self.waiting) > VIEWS_BEFORE_LABEL:
            self.teach("labels", [self.waiting.popleft()])
