"""Agents that report readings from many hosts, with a rare spike that must be flagged."""

import random
from typing import ClassVar

from locust import task

from loadtest.scenarios.base import ModelUser

HOSTS = 200
SPIKE = 100_000


def reading():
    host = random.randrange(HOSTS)
    latency = SPIKE if random.random() < 0.0005 else random.gauss(100 + host, 5)
    return {"host": f"web-{host}", "latency": latency, "cpu": random.gauss(40, 4)}


class Monitoring(ModelUser):
    spec: ClassVar = {"kind": "anomaly", "key_field": "host"}

    @task
    def report(self):
        readings = [reading() for _ in range(20)]

        def flags_spikes(reply):
            pairs = zip(readings, reply["predictions"], strict=True)
            return all(
                answer["is_anomaly"]
                for one, answer in pairs
                if one["latency"] == SPIKE and answer["ready"]
            )

        self.teach("events?predict=true", readings, flags_spikes)
