"""Prints a Markdown table of quality figures: `python -m loadtest.quality FOLDER`."""

import argparse
import importlib
from pathlib import Path

from loadtest.service import scratch_service

TASKS = [
    *("late", "clicks", "payments", "visit", "bandit", "classify", "regress", "anomaly"),
    *("timeseries", "paging", "forecast", "cluster", "ratings", "topn", "decompose", "spectral"),
    "graph",
]


def figure(value):
    return "" if value is None else f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.4g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a folder for each task, and peers.csv")
    parser.add_argument("--task", action="append", choices=TASKS, help="default: all")
    parser.add_argument("--algorithm", help="in place of each kind's default")
    arguments = parser.parse_args()
    spec = {"algorithm": arguments.algorithm} if arguments.algorithm else {}
    print(
        "| task | data | measure | Rillet | peer | peer's | notes |\n|---|---|---|--:|---|--:|---|"
    )
    with scratch_service() as service, service.api() as api:
        for task in arguments.task or TASKS:
            module = importlib.import_module(f"loadtest.quality.{task}")
            for row in module.score(api, arguments.folder, spec):
                cells = row.data, row.measure, figure(row.value), row.peer, figure(row.peer_value)
                print("|", " | ".join([task, *cells, row.note]), "|", flush=True)


if __name__ == "__main__":
    main()
