"""Sends a request that kills every worker that applies it, while another model takes events."""

import os
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx

from loadtest.faults.crash import persist
from loadtest.service import Service, running_first

VICTIM, BYSTANDER = "/v1/models/victim", "/v1/models/bystander"
KILLER = "killer"
ITEMS = 50_000
"""Enough for the request to count as heavy."""


def install():
    """In a worker: ends it as the system would for lack of memory."""
    from rillet.learners.recommend.catalogue import Catalogue

    upsert = Catalogue.upsert

    def upsert_and_die(catalogue, batch):
        upsert(catalogue, batch)
        if KILLER in batch.ids["item"].strings():
            os.kill(os.getpid(), signal.SIGKILL)

    Catalogue.upsert = upsert_and_die


def _settled(api, path, rows, key):
    def attempt():
        with suppress(httpx.TransportError):
            reply = api.post(path, json=rows, headers={"Idempotency-Key": key})
            return reply.status_code not in (429, 503) and reply
        return None

    return persist(attempt, "a write")


def killer_run(folder, workers=1):
    env = running_first(folder, "from loadtest.faults.killer import install; install()")
    items = [{"item": f"i{number}"} for number in range(ITEMS)]
    with Service(folder, "--workers", workers, env=env) as service, service.api() as api:
        api.put(VICTIM, json={"kind": "recommender"}).raise_for_status()
        api.put(BYSTANDER, json={"kind": "regressor", "algorithm": "linear"}).raise_for_status()
        assert _settled(api, f"{VICTIM}/items", items[:10], "before").is_success
        started, learned = time.monotonic(), 0
        with ThreadPoolExecutor(1) as pool:
            fatal = pool.submit(_settled, api, f"{VICTIM}/items", [*items, {"item": KILLER}], "k")
            while not fatal.done():
                reply = _settled(api, f"{BYSTANDER}/events", {"x": 1, "y": 2}, str(learned))
                learned += reply.json()["learned"]
                time.sleep(0.05)
        seconds, refusal = time.monotonic() - started, fatal.result()
        assert refusal.status_code == 422, refusal.text
        assert "stopped every worker" in refusal.json()["detail"]
        assert _settled(api, f"{VICTIM}/items", {"item": "after"}, "after").json()["items"] == 11
        assert api.get(BYSTANDER).json()["events"] == learned
        assert 'rillet_skipped_requests_total{model="victim"} 1.0' in api.get("/metrics").text
    log = service.log.read_text()
    assert "Skipped a request that stops every worker" in log
    return {
        "deaths": log.count("A worker died"),
        "seconds": round(seconds, 1),
        "other events": learned,
    }


if __name__ == "__main__":
    for count in 1, 3:
        with tempfile.TemporaryDirectory(prefix="rillet-killer-") as scratch:
            print(f"Skipped, with {count} workers: {killer_run(Path(scratch), count)}")
