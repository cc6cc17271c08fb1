"""Starts a service, runs scenarios against it headless, and writes an HTML report for each."""

import argparse
import subprocess
import sys
from pathlib import Path

from loadtest.service import scratch_service

SCENARIOS = ["ingestion", "shop", "monitoring", "clicks", "offers", "mix"]


def run_scenario(url, scenario, users, seconds, report):
    options = {"--host": url, "--users": users, "--spawn-rate": users, "--run-time": seconds}
    options |= {"--locustfile": Path(__file__).with_name(f"{scenario}.py"), "--html": report}
    words = [str(word) for pair in options.items() for word in pair]
    return subprocess.run([sys.executable, "-m", "locust", "--headless", "--only-summary", *words])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="default: all")
    parser.add_argument("--users", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=20, help="for each scenario")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--reports", type=Path, default=Path("reports"))
    given = parser.parse_args()
    given.reports.mkdir(parents=True, exist_ok=True)
    with scratch_service("--workers", given.workers) as service:
        runs = {
            name: run_scenario(
                service.url, name, given.users, given.seconds, given.reports / f"{name}.html"
            )
            for name in given.scenario or SCENARIOS
        }
    if failed := [name for name, run in runs.items() if run.returncode]:
        sys.exit(f"failed: {', '.join(failed)}")
    print(f"Every check passed. The reports are in {given.reports}")


if __name__ == "__main__":
    main()
