"""Labelled events, singly and in batches."""

import random
from typing import ClassVar

from locust import task

from loadtest.scenarios.base import ModelUser


def event():
    numbers = {f"x{at}": round(random.gauss(0, 1), 4) for at in range(20)}
    return numbers | {"y": numbers["x0"] * numbers["x1"] > 0}


class Ingestion(ModelUser):
    spec: ClassVar = {"kind": "classifier"}

    @task(20)
    def one(self):
        self.teach("events", [event()])

    @task
    def batch(self):
        self.teach("events", [event() for _ in range(100)])
