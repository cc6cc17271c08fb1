"""Latency, growth, memory and start-up, with one worker."""

import threading
import time
from contextlib import contextmanager
from itertools import count
from statistics import median

import numpy as np
import psutil
import pyarrow as pa

from loadtest.service import scratch_service
from loadtest.speed import shapes
from loadtest.speed.harness import alternating, command_s, feed, model, name_of
from loadtest.speed.peers import peer_event, peer_service
from loadtest.speed.wrk import drive

COLUMNS = "measure", "result"
SETTLE_S = 8
"""Long enough for a small model's log to be folded and trimmed."""


def _p99_at_half_rate(url, requests, connections=64):
    half = drive(url, requests, seconds=2).per_s / 2
    pause_ms = 1000 * connections / half
    # A connection also waits for each reply, so that pause gives less than the rate.
    trial = drive(url, requests, connections=connections, seconds=2, pause_ms=pause_ms).per_s
    pause_ms -= 1000 * connections * (1 / trial - 1 / half)
    # Long enough to take in two checkpoints.
    timing = drive(url, requests, connections=connections, seconds=10, pause_ms=pause_ms)
    return timing.p99_ms, timing.per_s


def latency(plan):
    events = shapes.labelled(shapes.features("narrow", 10_000))
    with scratch_service() as service, model(service, kind="classifier") as path:
        ours = [(f"{path}/events?predict=true", body) for body in shapes.bodies(events, 1)]
        theirs = [("/narrow/learn", body) for body in shapes.bodies([*map(peer_event, events)], 1)]
        with peer_service("narrow") as peer:
            sides = (
                lambda: _p99_at_half_rate(service.url, ours),
                lambda: _p99_at_half_rate(peer, theirs),
            )
            figures = alternating(plan, *sides)
    for name, (p99_ms, rate) in zip(("Rillet", "River service"), figures, strict=True):
        yield (
            f"p99 of single learns at half the top rate, {name}",
            f"{p99_ms:.1f} ms at {rate:,.0f}/s",
        )


def _microseconds_an_event(service, path, table):
    started = time.perf_counter()
    feed(service, path, table, rows=10_000)
    return (time.perf_counter() - started) / len(table) * 1e6


def _categories(rows, distinct, told_by, seed):
    random = np.random.default_rng(seed)
    codes = {f"c{at}": random.integers(distinct, size=rows) for at in range(10)}
    codes["small"] = random.integers(100, size=rows)
    return pa.table(codes | {"y": codes[told_by] % 2})


def _category_cost(plan, service, distinct, told_by):
    first, *others = (
        _categories(300_000, distinct, told_by, seed) for seed in range(plan.rounds + 1)
    )
    features = dict.fromkeys(first.drop_columns("y").column_names, "category")
    with model(service, kind="classifier", features=features) as path:
        feed(service, path, first)
        return median(_microseconds_an_event(service, path, table) for table in others)


def growth(plan):
    """A label that a large field tells is also harder to learn, in the larger model."""
    with scratch_service() as service:
        for size, told_by in ("small", "small"), ("large", "c0"):
            costs = (_category_cost(plan, service, n, told_by) for n in (10_000, 100_000))
            yield f"classifier, 10 times the categories, label by a {size} field", _compared(*costs)


def _compared(small_us, large_us):
    return f"{small_us:.1f} to {large_us:.1f} µs an event ({large_us / small_us:.2f}x)"


@contextmanager
def _watching(service, path):
    """Yields a list that fills with the times of small reads, made one after another."""
    waits, done = [], threading.Event()

    def watch():
        with service.api() as api:
            while not done.wait(0.002):
                started = time.perf_counter()
                api.get(f"{path}/recommendations?user=1").raise_for_status()
                waits.append(time.perf_counter() - started)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield waits
    finally:
        done.set()
        watcher.join()


def _fill_shop(service, path, users, items, rounds):
    feed(service, path, shapes.every_item(items, users))
    for seed in range(10):
        feed(service, path, shapes.interactions(users, users, items, seed))
    tables = (shapes.interactions(200_000, users, items, 10 + seed) for seed in range(rounds))
    return median(_microseconds_an_event(service, path, table) for table in tables)


def million_users(plan):
    with scratch_service() as service, service.api() as api:
        with model(service, kind="recommender") as path:
            small_us = _fill_shop(service, path, 100_000, 10_000, plan.rounds)
        with model(service, kind="recommender") as path:
            large_us = _fill_shop(service, path, 1_000_000, 100_000, plan.rounds)
            yield "recommender, 10 times the users and items", _compared(small_us, large_us)
            card, meta = api.get(path).json(), f"rillet:{{{name_of(path)}}}:meta"
            size = f"{card['metrics']['users']:,} users, {card['events']:,} events"
            held = f"{card['memory_bytes'] / 2**20:.0f} MiB model, {service.worker_mib():.0f} MiB"
            yield (
                f"recommender of {size}",
                f"{held} worker, {service.worker_mib('VmHWM'):.0f} MiB peak",
            )
            redis = service.redis()
            folded = redis.hget(meta, "folded")
            with _watching(service, path) as waits:
                for user in count():
                    api.post(f"{path}/events", json={"user": user, "item": 1}).raise_for_status()
                    if redis.hget(meta, "folded") != folded and not redis.hexists(meta, "lease"):
                        break
                    time.sleep(0.005)
            yield (
                "its longest read across a checkpoint, under writes",
                f"{max(waits) * 1000:.0f} ms",
            )


def many_models(plan, models=1000):
    events = shapes.labelled(shapes.features("narrow", 200))
    with scratch_service() as service, service.api() as api:
        worker = psutil.Process(service.worker_pids()[0])
        for number in range(models + 1):
            api.put(f"/v1/models/m{number}", json={"kind": "classifier"}).raise_for_status()
            api.post(f"/v1/models/m{number}/events", json=events).raise_for_status()
            if number == 0:
                before = service.worker_mib()
        time.sleep(2 * SETTLE_S)
        busy = sum(worker.cpu_times()[:2])
        time.sleep(20)
        idle = (sum(worker.cpu_times()[:2]) - busy) / 20
        connections = service.redis().info("clients")["connected_clients"]
        grown = service.worker_mib() - before
    yield (
        "1,000 small models",
        f"{grown:.0f} MiB more, {idle:.1%} CPU idle, {connections} connections",
    )


def _redis_mib(service):
    time.sleep(SETTLE_S)
    return service.redis().info("memory")["used_memory"] / 2**20


def endless_ids(plan, rows=300_000):
    spec = {"kind": "recommender", "max_users": 50_000, "max_items": 5000}
    with scratch_service() as service, model(service, **spec) as path:
        for lap in range(10):
            users = np.arange(lap * rows, (lap + 1) * rows) // 3
            items = users // 20 + np.random.default_rng(lap).integers(500, size=rows)
            feed(service, path, pa.table({"user": users, "item": items}), rows=10_000)
            if lap in (0, 9):
                memory = (
                    f"{_redis_mib(service):.0f} MiB in Redis, {service.worker_mib():.0f} MiB worker"
                )
                yield f"ever-new ids past the caps, {(lap + 1) * rows:,} events", memory


def discarded_events(plan):
    table = shapes.as_table(shapes.labelled(shapes.features("narrow", 300_000)))
    with scratch_service() as service, model(service, kind="classifier") as path:
        feed(service, path, table, rows=1000)
        time.sleep(12)
        redis = service.redis()
        kib = sum(redis.memory_usage(key, samples=0) for key in redis.scan_iter()) / 1024
        entries = sum(map(redis.hlen, redis.keys("*:log")))
    yield "Redis 12 s after 300,000 events", f"{kib:.0f} KiB, {entries} log entries"


def start_up(plan):
    with scratch_service(env={"RILLET_PRECOMPILE": "true"}) as service:

        def restart():
            service.stop()
            started = time.perf_counter()
            service.start()
            return time.perf_counter() - started

        start_s, help_s = alternating(plan, restart, lambda: command_s("--help"))
    yield "start with kernels compiled; rillet --help", f"{start_s:.1f} s; {help_s:.2f} s"


def run(plan):
    measures = latency, growth, million_users, many_models, endless_ids, discarded_events, start_up
    for measure in measures:
        if plan.only in measure.__name__:
            yield from measure(plan)
