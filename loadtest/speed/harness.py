"""What the benchmark's sections share."""

import subprocess
import sys
import time
from contextlib import contextmanager
from statistics import median_low
from typing import NamedTuple
from uuid import uuid4

from loadtest.speed import shapes


class Plan(NamedTuple):
    rounds: int
    seconds: int
    only: str
    """Runs just the rows whose names hold this text."""


@contextmanager
def model(service, **spec):
    path = f"/v1/models/bench-{uuid4().hex[:8]}"
    with service.api() as api:
        api.put(path, json=spec).raise_for_status()
        try:
            yield path
        finally:
            api.delete(path)


def feed(service, path, table, rows=50_000):
    with service.api(headers={"Content-Type": shapes.ARROW}) as api:
        for start in range(0, len(table), rows):
            content = shapes.body(table[start : start + rows], shapes.ARROW)
            api.post(f"{path}/events", content=content).raise_for_status()


def in_turns(plan, *sides):
    """Each side's figures, the sides taking turns."""
    return zip(*([side() for side in sides] for _ in range(plan.rounds)), strict=True)


def alternating(plan, *sides):
    """Each side's median figure."""
    return map(median_low, in_turns(plan, *sides))


def command_s(*words):
    """How long a `rillet` command takes."""
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "rillet", *words], check=True, capture_output=True)
    return time.perf_counter() - started


def name_of(path):
    return path.rpartition("/")[2]
