"""Fills a small disk under a service, with its own log and with another program's file."""

import argparse
import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from loadtest.faults.crash import persist
from loadtest.service import Service

MODEL = "/v1/models/disk"
DISK_MIB = 24
ROWS = 5000


@contextmanager
def small_disk(folder, mib):
    """Gives None without the right to mount one."""
    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={mib}m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        yield None
        return
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def _table(seed):
    values = np.random.default_rng(seed).random((ROWS, 20))
    header = ",".join([*(f"x{at}" for at in range(19)), "y"])
    return "\n".join([header, *(",".join(map(repr, row)) for row in values.tolist())])


def disk_run(folder, requests):
    """Each request logs 0.8 MB. Returns counts, or None without the right to mount."""
    refusals, table = [], _table(0)

    def deliver(key):
        headers = {"Content-Type": "text/csv", "Idempotency-Key": key}
        reply = api.post(f"{MODEL}/events", content=table, headers=headers)
        if not reply.is_success:
            assert reply.status_code == 503, reply.text
            refusals.append(reply.json()["detail"])
        return reply.is_success

    with small_disk(folder / "data", DISK_MIB) as disk:
        if disk is None:
            return None
        with Service(folder) as service, service.api() as api:
            api.put(MODEL, json={"kind": "regressor", "algorithm": "linear"}).raise_for_status()
            for number in range(requests):
                persist(lambda key=str(number): deliver(key), "a write")
            assert "Redis is down" not in service.log.read_text(), "its own log filled the disk"

            with suppress(OSError), (disk / "ballast").open("wb", buffering=0) as ballast:
                while True:
                    ballast.write(os.urandom(4096))
            assert not deliver("last")
            ready = api.get("/readyz")
            assert ready.status_code == 503 or not ready.json()["redis"]["writable"]
            (disk / "ballast").unlink()
            assert all("disk" in detail for detail in refusals), set(refusals)
            persist(lambda: deliver("last"), "a write")
            assert api.get(MODEL).json()["events"] == (requests + 1) * ROWS
    return {"events": (requests + 1) * ROWS, "refusals": len(refusals)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rillet-disk-") as folder:
        totals = disk_run(Path(folder), options.requests)
    if totals is None:
        raise SystemExit("This run mounts a tmpfs, which needs root.")
    print(f"Nothing lost or learned twice on a disk of {DISK_MIB} MiB: {totals}")


if __name__ == "__main__":
    main()
