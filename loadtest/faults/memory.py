"""Sends the costliest requests that the limits allow, and reports each one's working memory.

With `--cap`, which needs root, the workers are in a control group that kills them past that size.
"""

import argparse
import gzip
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pyarrow as pa

from loadtest.service import scratch_service
from rillet.events.arrow_stream import write_arrow_stream
from rillet.events.formats import ARROW, CSV, JSON, JSON_LINES

MODEL = "/v1/models/m"
AUTO, LINEAR = {"kind": "classifier"}, {"kind": "classifier", "algorithm": "linear"}


def _table(rows, columns):
    values = np.random.default_rng(0).integers(10, size=(rows, columns))
    values[:, -1] %= 2
    names = [*(f"x{at}" for at in range(columns - 1)), "y"]
    return pa.table(dict(zip(names, values.astype(np.int8).T, strict=True)))


def _csv(rows, columns):
    table = _table(min(rows, 10_000), columns)
    lines = "".join(",".join(map(str, row.values())) + "\n" for row in table.to_pylist())
    return (",".join(table.column_names) + "\n" + lines * (rows // len(table))).encode()


def _json(rows, columns):
    return [json.dumps(row, separators=(",", ":")) for row in _table(rows, columns).to_pylist()]


def cases(rows):
    """Each is a spec, a route, a content type, a body, and how many are sent at once."""
    words = "".join(
        f"{' '.join(f'w{(n * 7 + k) % 9973}' for k in range(9))},1\n" for n in range(rows)
    )
    items = "".join(f"item-{n},c{n % 50},{n % 90}\n" for n in range(rows // 2))
    lines = _json(rows, 8)
    return {
        "CSV, 3 columns, predict": (AUTO, "predict", CSV, _csv(rows, 3), 1),
        "the same, explained": (AUTO, "predict?explain=true", CSV, _csv(rows, 3), 1),
        "the same, remembered": (AUTO, "predict?remember=true", CSV, _csv(rows, 3), 1),
        "every row skipped": (AUTO, "events?on_error=skip", CSV, b"x,y\n" + b"1,\n" * rows, 1),
        "CSV, 31 columns": (LINEAR, "events", CSV, _csv(rows, 31), 1),
        "the same, gzipped": (LINEAR, "events", CSV, gzip.compress(_csv(rows, 31), 1), 1),
        "the same, with predictions": (LINEAR, "events?predict=true", CSV, _csv(rows, 31), 1),
        "the same, 4 at once": (LINEAR, "events", CSV, _csv(rows, 31), 4),
        "the same, 16 at once": (LINEAR, "events", CSV, _csv(rows, 31), 16),
        "Arrow, 31 columns": (LINEAR, "events", ARROW, write_arrow_stream(_table(rows, 31)), 1),
        "JSON, 8 fields": (LINEAR, "events", JSON, f"[{','.join(lines)}]".encode(), 1),
        "JSON Lines, 8 fields": (LINEAR, "events", JSON_LINES, "\n".join(lines).encode(), 1),
        "text": (LINEAR, "events", CSV, f"text,y\n{words}".encode(), 1),
        "PCA, reconstructed": ({"kind": "pca"}, "predict?reconstruct=true", CSV, _csv(rows, 4), 1),
        "new items": (
            {"kind": "recommender"},
            "items",
            CSV,
            f"item,categories,price\n{items}".encode(),
            1,
        ),
    }


@contextmanager
def memory_cap(mib):
    """Gives a function that puts a process under the cap."""
    if not mib:
        yield lambda pid: None
        return
    root = Path("/sys/fs/cgroup")
    is_v1 = (root / "memory").is_dir()
    group = (root / "memory" if is_v1 else root) / f"rillet-{os.getpid()}"
    group.mkdir()
    try:
        (group / ("memory.limit_in_bytes" if is_v1 else "memory.max")).write_text(str(mib << 20))
        yield lambda pid: (group / "cgroup.procs").write_text(str(pid))
    finally:
        time.sleep(0.5)
        group.rmdir()


def measure(confine, spec, route, content_type, body, at_once):
    headers = {"Content-Type": content_type}
    if body.startswith(b"\x1f\x8b"):
        headers["Content-Encoding"] = "gzip"
    with scratch_service() as service, service.api() as api:
        [worker] = service.worker_pids()
        confine(worker)
        api.put(MODEL, json=spec).raise_for_status()
        api.post(f"{MODEL}/events", content=_csv(1000, 4), headers={"Content-Type": CSV})
        Path(f"/proc/{worker}/clear_refs").write_text("5")
        before = service.worker_mib() - api.get(MODEL).json()["memory_bytes"] / 2**20

        def send(_):
            try:
                return api.post(f"{MODEL}/{route}", content=body, headers=headers).status_code
            except httpx.TransportError:
                return "died"

        started = time.perf_counter()
        with ThreadPoolExecutor(at_once) as pool:
            statuses = list(pool.map(send, range(at_once)))
        seconds = time.perf_counter() - started
        assert service.worker_pids() == [worker], "the worker was killed"
        model_mib = api.get(MODEL).json()["memory_bytes"] / 2**20
        return service.worker_mib("VmHWM") - before - model_mib, model_mib, seconds, statuses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=int, help="MiB for each worker")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    print(
        "| request | rows | body MiB | working MiB | model MiB | s | replies |",
        "|---" * 7 + "|",
        sep="\n",
    )
    with memory_cap(options.cap) as confine:
        for rows in options.rows:
            for name, case in cases(rows).items():
                if options.only in name:
                    working, model, seconds, statuses = measure(confine, *case)
                    replies = ", ".join(
                        f"{statuses.count(s)} x {s}" for s in sorted({*statuses}, key=str)
                    )
                    figures = (
                        f"{len(case[3]) / 2**20:.0f} | {working:.0f} | {model:.0f} | {seconds:.1f}"
                    )
                    print(f"| {name} | {rows:,} | {figures} | {replies} |", flush=True)


if __name__ == "__main__":
    main()
