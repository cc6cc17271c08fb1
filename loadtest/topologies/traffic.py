"""Retrying writers and a ledger of what they were promised, to audit every server against."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import NamedTuple

from loadtest.faults.crash import persist
from loadtest.service import Service

WRITERS_PER_MODEL = 2
MARKERS = 500
"""Each request's rows carry one of so many fields, which the model counts exactly."""
LARGE_ROWS = 4000
"""Enough for a payload to go to Redis in a transaction."""
LARGE_EVERY = 40


class Audit(NamedTuple):
    acknowledged: int
    lost: int
    doubled: int
    reads_behind: int
    """Reads that were not marked stale, yet lacked a write acknowledged before them."""

    @property
    def is_clean(self):
        return self.acknowledged and not (self.lost or self.doubled or self.reads_behind)


@contextmanager
def two_services(folder, *options, env=None):
    services = [Service(folder / name, *options, env=env) for name in ("first", "second")]

    def stop(service):
        if service.process:
            service.stop()

    with ThreadPoolExecutor() as pool:
        try:
            yield list(pool.map(Service.start, services))
        finally:
            list(pool.map(stop, services))


def current(api, path):
    def attempt():
        reply = api.get(path)
        assert reply.status_code in (200, 503), reply.text
        return reply.is_success and "Rillet-Stale" not in reply.headers and reply

    return persist(attempt, "a current read")


class Writer:
    def __init__(self, apis, path, seed, pause_s):
        self.apis, self.path, self.seed, self.pause_s = apis, path, seed, pause_s
        self.dice = random.Random(seed)
        self.promised = Counter()
        self.refusals = self.reads_behind = 0
        self.slowest_s = self.latest_begun_at = 0.0
        self.in_flight = threading.Lock()

    def run(self, finished):
        for number in count(1):
            if finished.wait(self.dice.uniform(0, 2 * self.pause_s)):
                return
            marker = f"m{self.dice.randrange(MARKERS)}"
            size = self.dice.randint(1, 20) if number % LARGE_EVERY else LARGE_ROWS
            events = [{marker: self.dice.random(), "y": row % 2} for row in range(size)]
            with self.in_flight:
                begun_at = time.monotonic()
                reply = persist(lambda e=events, n=number: self._post(e, n), "a write")
                self.promised[marker] += size
                self.slowest_s = max(self.slowest_s, time.monotonic() - begun_at)
                self.latest_begun_at = begun_at
                # The read goes to either server, and must reflect the write or own up.
                seen = self.dice.choice(self.apis).get(self.path)
                assert seen.status_code in (200, 503), seen.text
                if seen.is_success and "Rillet-Stale" not in seen.headers:
                    self.reads_behind += seen.json()["events"] < reply["events"]

    def _post(self, events, number):
        headers = {"Idempotency-Key": f"{self.seed}-{number}"}
        reply = self.dice.choice(self.apis).post(
            f"{self.path}/events", json=events, headers=headers
        )
        if reply.is_success:
            return reply.json()
        assert reply.status_code == 503, reply.text
        self.refusals += 1


class Traffic:
    def __init__(self, services, names, pause_s=0.02):
        self.apis = [service.api() for service in services]
        self.paths = [f"/v1/models/{name}" for name in names]
        self.writers = [
            Writer(self.apis, path, seed, pause_s)
            for seed, path in enumerate(self.paths * WRITERS_PER_MODEL)
        ]
        self._finished, self._pool = threading.Event(), ThreadPoolExecutor(len(self.writers))

    def __enter__(self):
        spec = {"kind": "classifier", "algorithm": "linear"}
        for path in self.paths:
            self.apis[0].put(path, json=spec).raise_for_status()
            for api in self.apis:
                current(api, path)
        self._runs = [self._pool.submit(writer.run, self._finished) for writer in self.writers]
        self.await_flow()
        return self

    def __exit__(self, *_):
        self._finished.set()
        self._pool.shutdown()
        for api in self.apis:
            api.close()
        for run in self._runs:
            run.result()

    def await_flow(self):
        """Waits for every writer to complete a new write. Returns the slowest since last asked."""
        since = time.monotonic()

        def is_flowing():
            for run in filter(lambda run: run.done(), self._runs):
                run.result()
            return all(writer.latest_begun_at > since for writer in self.writers)

        persist(is_flowing, "writing")
        slowest_s = max(writer.slowest_s for writer in self.writers)
        for writer in self.writers:
            writer.slowest_s = 0.0
        return slowest_s

    def refusals(self):
        return sum(writer.refusals for writer in self.writers)

    def audit(self):
        """Holds the writers between requests. Every server must have the same models."""
        acknowledged = lost = doubled = 0
        with ExitStack() as stack:
            for writer in self.writers:
                stack.enter_context(writer.in_flight)
            for path in self.paths:
                promised = sum((w.promised for w in self.writers if w.path == path), Counter())
                exports = {current(api, f"{path}/export").content for api in self.apis}
                assert len(exports) == 1, "the servers disagree"
                fields = current(self.apis[0], f"{path}/summary").json()["fields"]
                learned = Counter({field["name"]: field["read_as"]["number"] for field in fields})
                acknowledged += promised.total()
                lost += (promised - learned).total()
                doubled += (learned - promised).total()
        return Audit(acknowledged, lost, doubled, sum(w.reads_behind for w in self.writers))
