"""Fails primaries over, and reshards a cluster, under retrying writers on two servers."""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

from loadtest.topologies.sets import DETECTION_MS, FAULTS, ClusterSet, SentinelSet
from loadtest.topologies.traffic import Traffic, two_services
from rillet.store.keys import REGISTRY, model_keys

SETS = {"sentinel": SentinelSet, "cluster": ClusterSet}
MODELS = "clicks", "fraud", "prices"
KEYS = *(model_keys(name).meta for name in MODELS), REGISTRY.models


def exercise(servers, traffic, failovers):
    """The slowest write, with its retries, during each disturbance."""
    waits = defaultdict(list)
    for fault, key in islice(zip(cycle(FAULTS), cycle(KEYS)), failovers):
        traffic.await_flow()
        old = servers.fail_over(key, fault)
        waits[fault].append(traffic.await_flow())
        servers.rejoin(old)
        servers.settle()
        print(f"  {fault}: {waits[fault][-1]:.1f} s; {traffic.audit()}", flush=True)
    if isinstance(servers, ClusterSet):
        for key in KEYS:
            traffic.await_flow()
            servers.move_slot(key)
            waits["slot moved"].append(traffic.await_flow())
    return waits


def run(name, folder, failovers, options):
    print(f"{name}: two replicas a primary; a node is down after {DETECTION_MS} ms of silence")
    with (
        SETS[name](folder) as servers,
        two_services(folder, "--redis-url", servers.url, *options) as services,
        Traffic(services, MODELS) as traffic,
    ):
        waits = exercise(servers, traffic, failovers)
        audit = traffic.audit()
    print(f"{name}: {audit.acknowledged} acknowledged, {audit.lost} lost, {audit.doubled} doubled")
    print(f"  {audit.reads_behind} reads lacked an acknowledged write without being marked stale")
    for fault, seconds in waits.items():
        median, worst = statistics.median(seconds), max(seconds)
        print(f"  {len(seconds)} x {fault}: recovered in {median:.1f} s, at worst {worst:.1f} s")
    return audit.is_clean


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--failovers", type=int, default=20, help="for each topology")
    parser.add_argument("--topology", action="append", choices=SETS, help="default: both")
    parser.add_argument("--min-replicas", help="for the servers; default: their own")
    given = parser.parse_args()
    options = ["--min-replicas", given.min_replicas] if given.min_replicas else []
    kept_promises = []
    for name in given.topology or SETS:
        with tempfile.TemporaryDirectory(prefix="rillet-topology-") as folder:
            kept_promises.append(run(name, Path(folder), given.failovers, options))
    sys.exit(0 if all(kept_promises) else 1)


if __name__ == "__main__":
    main()
