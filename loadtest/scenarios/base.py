"""A simulated user of one model, with a ledger of what the service has acknowledged."""

import logging
import os
import random
import time
from collections import Counter
from typing import ClassVar
from uuid import uuid4

import requests
from locust import FastHttpUser, events
from locust.runners import MasterRunner

KEY = os.environ.get("RILLET_API_KEY")
HEADERS = {"Authorization": f"Bearer {KEY}"} if KEY else {}
RUN = uuid4().hex[:8]
"""Each Locust process has models of its own, so that it can check their counts."""
RETRIED = 0, 429, 502, 503
ATTEMPTS = 30
DRAIN_S = 60
acknowledged = Counter()


def long_tail(distinct):
    return int(distinct ** random.random()) - 1


class ModelUser(FastHttpUser):
    abstract = True
    default_headers = HEADERS
    spec: ClassVar[dict] = {}

    @classmethod
    def path(cls):
        return f"/v1/models/loadtest-{cls.__name__.lower()}-{RUN}"

    def call(self, route, body, check):
        """Posts, with retries as an application would. Returns the reply if it passes `check`."""
        headers = HEADERS | {"Idempotency-Key": uuid4().hex}
        name = f"{type(self).__name__} {route}"
        for _ in range(ATTEMPTS):
            url = f"{self.path()}/{route}"
            with self.client.post(
                url, json=body, headers=headers, name=name, catch_response=True
            ) as reply:
                if reply.status_code == 200 and check(reply.json()):
                    return reply.json()
                reply.failure(f"{reply.status_code}: {(reply.text or '')[:200]}")
                if reply.status_code not in RETRIED:
                    break
            time.sleep(1)
        return None

    def teach(self, route, rows, check=lambda reply: True):
        def is_right(reply):
            return reply["learned"] == len(rows) and ("duplicate" in reply or check(reply))

        reply = self.call(route, rows, is_right)
        acknowledged[self.path()] += reply["learned"] if reply else 0


def _scenarios(environment):
    return [] if isinstance(environment.runner, MasterRunner) else environment.user_classes


@events.test_start.add_listener
def create_models(environment):
    # A request cut off at the end would be learned but not counted.
    environment.stop_timeout = DRAIN_S
    for user in _scenarios(environment):
        url = environment.host + user.path()
        requests.put(url, json=user.spec, headers=HEADERS, timeout=DRAIN_S).raise_for_status()


@events.test_stop.add_listener
def check_counts(environment):
    for user in _scenarios(environment):
        url, expected = environment.host + user.path(), acknowledged.pop(user.path(), 0)
        held = requests.get(url, headers=HEADERS, timeout=DRAIN_S).json()["events"]
        requests.delete(url, headers=HEADERS, timeout=DRAIN_S)
        logging.info("%s: %d events acknowledged, %d in the model", user.__name__, expected, held)
        if held != expected:
            environment.process_exit_code = 1
