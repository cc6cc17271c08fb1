"""A merging backfill of one CSV file: 10 million rows of 20 numbers, a category and a label."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

from loadtest.service import scratch_service
from loadtest.speed import shapes
from loadtest.speed.harness import alternating, model

COLUMNS = "model", "1 process", "2 processes", "speed-up", "largest process"
ROWS, DISTINCT_ROWS, NUMBERS = 10_000_000, 500_000, 20
SPECS = {
    "multivariate": {"kind": "anomaly", "algorithm": "multivariate"},
    "pca": {"kind": "pca"},
    "kmeans": {"kind": "clusterer"},
    "linear": {"kind": "classifier", "algorithm": "linear"},
}


def write_history(path, rows):
    random = np.random.default_rng(0)
    group = random.integers(8, size=DISTINCT_ROWS)
    numbers = random.normal(size=(8, NUMBERS))[group] + random.normal(size=(len(group), NUMBERS))
    columns = {f"x{at}": column for at, column in enumerate(numbers.round(4).T)}
    label = numbers[:, :3].sum(axis=1) > random.normal(size=len(group))
    table = pa.table(columns | {"group": np.array([*"abcdefgh"])[group], "y": label.astype(int)})
    header, _, body = shapes.body(table, shapes.CSV).partition(b"\n")
    with path.open("wb") as file:
        file.writelines([header + b"\n", *[body] * (rows // DISTINCT_ROWS)])


def _timed(service, spec, path, processes):
    """Seconds for the whole command, and the most memory in MiB that one of its processes had."""
    with model(service, **spec) as route:
        name = route.rpartition("/")[2]
        words = ["backfill", name, path, "--processes", str(processes), "--url", service.url]
        started, peak = time.perf_counter(), 0
        command = psutil.Popen([sys.executable, "-m", "rillet", *words], stdout=subprocess.DEVNULL)
        while command.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, *(p.memory_info().rss for p in [command, *command.children()]))
                command.wait(0.5)
        if command.wait():
            raise RuntimeError("the backfill failed")
        return time.perf_counter() - started, peak >> 20


def run(plan, rows=ROWS):
    with tempfile.TemporaryDirectory() as folder, scratch_service() as service:
        path = Path(folder) / "history.csv"
        write_history(path, rows)
        for name, spec in SPECS.items():
            if plan.only in name:
                sides = (partial(_timed, service, spec, path, count) for count in (1, 2))
                (one_s, _), (two_s, peak) = alternating(plan, *sides)
                yield (
                    name,
                    f"{one_s:.1f} s",
                    f"{two_s:.1f} s",
                    f"{one_s / two_s:.2f}x",
                    f"{peak} MiB",
                )
