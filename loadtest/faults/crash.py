"""Kills workers, parents and Redis under retrying writers, and checks what was learned.

Two services share the first one's private Redis, so that each worker can be asked by itself.
"""

import argparse
import os
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count, pairwise
from pathlib import Path
from typing import ClassVar

import httpx

from loadtest.service import Service

MODEL = "/v1/models/crash"
WRITERS = 4
MARKERS = 200
"""Each request's rows carry one of so many fields, which the model counts exactly."""
LARGE_ROWS = 3000
"""Enough for a payload to take its own way into Redis."""
PATIENCE_S = 180
ATTEMPT_S = 1.0
VICTIMS = {"redis": 5, "worker": 4, "parent": 1}
"""How often each is killed."""


def persist(attempt, what):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := attempt()):
        assert time.monotonic() < deadline, f"{what} did not succeed in {PATIENCE_S} s"
        time.sleep(0.05)
    return result


class Ledger:
    """What one writer has been promised."""

    def __init__(self):
        self.rows = Counter()
        self.spans = []
        """The stretch of the model's count that each request took, where the reply told it."""
        self.retries = self.duplicates = 0
        self.in_flight = threading.Lock()


class CrashRun:
    spec: ClassVar = {"kind": "classifier", "algorithm": "linear"}

    def __init__(self, services, seed):
        self.services, self.seed = services, seed
        self.apis = [service.api() for service in services]
        self.ledgers = [Ledger() for _ in range(WRITERS)]
        self.writing, self.finished = threading.Event(), threading.Event()

    def write(self, writer):
        ledger, dice = self.ledgers[writer], random.Random(f"{self.seed}/{writer}")
        for number in count():
            self.writing.wait()
            if self.finished.wait(dice.uniform(0, 0.04)):
                return
            marker = f"m{dice.randrange(MARKERS)}"
            size = LARGE_ROWS if dice.random() < 0.005 else dice.randint(1, 20)
            with ledger.in_flight:
                reply = self.teach(ledger, dice, marker, size, f"{writer}-{number}")
                assert reply["learned"] == size, reply
                ledger.rows[marker] += size
                if reply.get("duplicate"):
                    ledger.duplicates += 1
                elif reply["events"]:
                    ledger.spans.append((reply["events"] - size, reply["events"]))

    def teach(self, ledger, dice, marker, size, key):
        events = [{marker: dice.random(), "y": dice.random() < 0.5} for _ in range(size)]
        return self._deliver(ledger, dice, "events", events, key)

    def _deliver(self, ledger, dice, route, events, key):
        def attempt():
            with suppress(httpx.TransportError):
                reply = dice.choice(self.apis).post(
                    f"{MODEL}/{route}",
                    json=events,
                    headers={"Idempotency-Key": key},
                    timeout=ATTEMPT_S,
                )
                if reply.status_code == 200:
                    return reply.json()
                assert reply.status_code in (429, 503), reply.text
                assert "Retry-After" in reply.headers
            ledger.retries += 1

        return persist(attempt, "a write")

    def current(self, api, path):
        def attempt():
            with suppress(httpx.TransportError):
                reply = api.get(MODEL + path)
                assert reply.status_code in (200, 503), reply.text
                if reply.is_success and "Rillet-Stale" not in reply.headers:
                    return reply

        return persist(attempt, "a current read")

    def kill(self, victim, service):
        if victim == "redis":
            os.kill(self.services[0].redis_pid(), signal.SIGKILL)
        elif victim == "worker":
            [worker] = service.worker_pids()
            os.kill(worker, signal.SIGKILL)
        else:
            service.stop(signal.SIGKILL)
            persist(lambda: _restarted(service), "a restart")

    def check(self):
        """Holds the writers between requests, and compares both workers with the ledgers."""
        for api in self.apis:
            self.current(api, "")
        self.writing.clear()
        with ExitStack() as stack:
            for ledger in self.ledgers:
                stack.enter_context(ledger.in_flight)
            promised = sum((ledger.rows for ledger in self.ledgers), Counter())
            for api in self.apis:
                summary = self.current(api, "/summary").json()
                assert summary["events"] == promised.total(), (summary["events"], promised.total())
                learned = {field["name"]: field["read_as"]["number"] for field in summary["fields"]}
                assert learned == promised, "the count is right, but of other events"
            exports = {self.current(api, "/export").content for api in self.apis}
            assert len(exports) == 1, "the workers disagree"
        self.writing.set()

    def run(self, victims, report):
        dice = random.Random(self.seed)
        self.apis[0].put(MODEL, json=self.spec).raise_for_status()
        with ThreadPoolExecutor(WRITERS) as pool:
            writers = [pool.submit(self.write, writer) for writer in range(WRITERS)]
            try:
                self.check()
                for kills, victim in enumerate(victims, 1):
                    time.sleep(dice.uniform(0.1, 0.6))
                    self.kill(victim, dice.choice(self.services))
                    self.check()
                    assert not any(w.done() for w in writers), [w.exception(0) for w in writers]
                    report(f"{kills}: killed a {victim}; {self.totals()}")
            finally:
                self.finished.set()
                self.writing.set()
        for writer in writers:
            writer.result()
        spans = sorted(span for ledger in self.ledgers for span in ledger.spans)
        assert all(first[1] <= second[0] for first, second in pairwise(spans)), "replies overlap"
        return self.totals()

    def totals(self):
        return {
            "events": sum(Counter(dict(ledger.rows)).total() for ledger in self.ledgers),
            "retries": sum(ledger.retries for ledger in self.ledgers),
            "duplicates": sum(ledger.duplicates for ledger in self.ledgers),
        }


class BanditRun(CrashRun):
    """Each event is a decision, which is asked for twice, and its reward."""

    spec: ClassVar = {"kind": "bandit", "default_reward": None}

    def teach(self, ledger, dice, marker, size, key):
        asked = [{"context": {marker: dice.random()}, "actions": [1, 2, 3]} for _ in range(size)]
        made, again = (self._deliver(ledger, dice, "decide", asked, key) for _ in range(2))
        assert made["decisions"] == again["decisions"], "a retry was given another choice"
        rewards = [
            {"event_id": one["event_id"], "reward": dice.random() * one["actions"][0]["id"]}
            for one in made["decisions"]
        ]
        # Labels that are logged together report one total, which so tells of no span.
        return self._deliver(ledger, dice, "labels", rewards, f"{key}-rewards") | {"events": None}


RUNS = {"classifier": CrashRun, "bandit": BanditRun}


def _restarted(service):
    try:
        return service.start()
    except RuntimeError as error:
        # The orphaned worker may hold the port for a moment longer.
        if "cannot listen" not in str(error).splitlines()[-1]:
            raise


def crash_run(folder, victims, seed=0, report=print, kind="classifier"):
    with ExitStack() as stack:
        # A killed parent cannot remove its temporary folder.
        env = {"TMPDIR": str(folder)}
        first = stack.enter_context(Service(folder / "first", env=env))
        shared = f"unix://{first.data_dir}/redis.sock"
        second = stack.enter_context(Service(folder / "second", "--redis-url", shared, env=env))
        run = RUNS[kind]([first, second], seed)
        for api in run.apis:
            stack.callback(api.close)
        return run.run(victims, report)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--victims", nargs="+", choices=VICTIMS, default=[*VICTIMS])
    parser.add_argument("--kind", choices=RUNS, default="classifier")
    options = parser.parse_args()
    weights = [VICTIMS[victim] for victim in options.victims]
    victims = random.Random(options.seed).choices(options.victims, weights, k=options.kills)
    with tempfile.TemporaryDirectory(prefix="rillet-crash-") as folder:
        totals = crash_run(Path(folder), victims, options.seed, kind=options.kind)
    print(f"Nothing lost or learned twice. Kills: {dict(Counter(victims))}; {totals}")


if __name__ == "__main__":
    main()
