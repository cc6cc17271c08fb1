"""Ranking, bandits, windows and remembered impressions, each beside what it is to beat."""

import time

import numpy as np
from msgspec.json import encode

from loadtest.service import scratch_service
from loadtest.speed import shapes
from loadtest.speed.harness import alternating, feed, model
from loadtest.speed.peers import peer_service
from loadtest.speed.wrk import drive

COLUMNS = "work", "Rillet", "beside", "its figure", "ratio"
CANDIDATES, ACTIONS, REWARD_LAG, IMPRESSIONS = 200, 10, 200, 1_800_000


def _row(work, ours, beside, theirs):
    return work, round(ours), beside, round(theirs), f"{ours / theirs:.2f}x"


def rank(plan, service):
    random = np.random.default_rng(0)
    items = [
        {"id": f"i{n}", "brand": f"b{n % 20}", "price": round(random.lognormal(3), 2)}
        for n in range(CANDIDATES)
    ]
    for shape in "narrow", "mixed":
        contexts = shapes.features(shape, 50_000)
        events = shapes.labelled([c | items[n % CANDIDATES] for n, c in enumerate(contexts)])
        with model(service, kind="classifier") as path:
            feed(service, path, shapes.as_table(events))
            ranked = [
                (f"{path}/rank", encode({"context": c, "candidates": items})) for c in contexts[:50]
            ]
            flat = [
                (f"{path}/predict", encode([c | item for item in items])) for c in contexts[:50]
            ]
            ours, theirs = alternating(
                plan, *(_rate(plan, service.url, requests, 4) for requests in (ranked, flat))
            )
        yield _row(f"rankings of 200 a second, {shape}", ours, "the same rows to predict", theirs)


def _rate(plan, url, requests, connections):
    return lambda: drive(url, requests, connections=connections, seconds=plan.seconds).per_s


def decide(plan, service):
    contexts, actions = shapes.features("narrow", 1000), [f"a{n}" for n in range(ACTIONS)]
    bodies = []
    for number in range(20_000 * plan.seconds):
        asked = {"event_id": number, "context": contexts[number % 1000], "actions": actions}
        bodies.append(("decide", encode(asked)))
        if number >= REWARD_LAG:
            bodies.append(
                ("labels", encode({"event_id": number - REWARD_LAG, "reward": number % 3 // 2}))
            )

    def rate(url, path):
        return (
            drive(
                url, [(f"{path}/{route}", body) for route, body in bodies], seconds=plan.seconds
            ).per_s
            / 2
        )

    def ours():
        with model(service, kind="bandit") as path:
            return rate(service.url, path)

    with peer_service("bandit") as url:
        rates = alternating(plan, ours, lambda: rate(url, ""))
        yield _row(
            "decisions among 10 with their rewards, a second",
            next(rates),
            "VW service",
            next(rates),
        )


def windows(plan, service):
    random = np.random.default_rng(0)
    events = [
        event
        | {
            "card": f"c{random.integers(20_000)}",
            "amount": round(random.lognormal(3), 2),
            "at": 1.7e9 + n,
        }
        for n, event in enumerate(shapes.labelled(shapes.features("narrow", 100_000)))
    ]
    three = [{"by": "card", "seconds": s, "of": "amount"} for s in (600, 3600, 86_400)]
    for algorithm, rows, connections in ("auto", 1, 1), ("auto", 1000, 4), ("linear", 1000, 4):
        spec, bodies = (
            {"kind": "classifier", "algorithm": algorithm},
            shapes.bodies(events, rows, shapes.JSON),
        )
        with (
            model(service, **spec) as plain,
            model(service, **spec, windows=three, time_field="at") as windowed,
        ):
            sides = ([(f"{path}/events", body) for body in bodies] for path in (windowed, plain))
            ours, theirs = alternating(
                plan, *(_rate(plan, service.url, side, connections) for side in sides)
            )
        work = f"events a second with three windows, {algorithm}, {rows:,} a request"
        yield _row(work, rows * ours, "with none", rows * theirs)


def impressions(plan, service):
    """An hour's worth at 500 a second, and then a label."""
    bodies = shapes.bodies(shapes.features("mixed", 50_000), 5000, shapes.JSON)
    with service.api() as api, model(service, kind="classifier", default_label=False) as path:
        for number in range(IMPRESSIONS // 5000):
            reply = api.post(f"{path}/predict?remember=true", content=bodies[number % len(bodies)])
        kept = api.get(path).json()["metrics"]["labels"]["pending"]
        yield _row("impressions remembered", kept, "sent", IMPRESSIONS)
        yield _row("MiB in the worker, at its peak", service.worker_mib("VmHWM"), "the bar", 1024)
        started = time.perf_counter()
        label = {"event_id": reply.json()["predictions"][-1]["event_id"], "y": True}
        api.post(f"{path}/labels", json=label).raise_for_status()
        while not api.get(path).json()["events"]:
            time.sleep(0.05)
        yield (
            "ms until a label is learned",
            round(1000 * (time.perf_counter() - started)),
            "",
            "",
            "",
        )


def run(plan):
    for measure in rank, decide, windows, impressions:
        if plan.only in measure.__name__:
            with scratch_service() as service:
                yield from measure(plan, service)
