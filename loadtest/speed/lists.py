"""Lists under a shop's rules, from 100,000 items, with one worker."""

import json
from pathlib import Path
from statistics import median_low
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa

from loadtest.service import scratch_service
from loadtest.speed import shapes
from loadtest.speed.harness import command_s, feed, in_turns, model, name_of
from loadtest.speed.peer_app import CATALOGUE
from loadtest.speed.peers import peer_service
from loadtest.speed.wrk import drive

COLUMNS = "work", "result"
BRANDS, MAILED = 100, 100_000
RULES = {
    "no rule": lambda user: {},
    "one brand in 100": lambda user: {"where": json.dumps({"brand": f"b{user % BRANDS}"})},
    "a range of 1% of prices": lambda user: {"where": '{"price": {"min": 40, "max": 41}}'},
}


def _list_items(service, path):
    random, count = np.random.default_rng(0), CATALOGUE["items"]
    brands = [f"b{number}" for number in random.integers(BRANDS, size=count)]
    prices = random.uniform(0, 100, count).round(2)
    table = pa.table({"item": np.arange(count), "brand": brands, "price": prices})
    with service.api(headers={"Content-Type": shapes.ARROW}) as api:
        api.post(f"{path}/items", content=shapes.body(table, shapes.ARROW)).raise_for_status()


def _rate(plan, url, prefix, rule):
    queries = (urlencode({"user": user} | rule(user)) for user in range(20_000))
    requests = [(f"{prefix}/recommendations?{query}", None) for query in queries]
    return lambda: drive(url, requests, seconds=plan.seconds).per_s


def _top_ten(plan, service, path):
    with peer_service("implicit") as peer:
        sides = (_rate(plan, service.url, path, rule) for rule in RULES.values())
        runs = in_turns(plan, *sides, _rate(plan, peer, "", RULES["no rule"]))
        *ours, theirs = map(median_low, runs)
    for rule, rate in zip(RULES, ours, strict=True):
        ratio = f"{rate / theirs:.1f}x the unfiltered implicit ALS service"
        yield f"top 10 with a catalogue, {rule}", f"{rate:,.0f} a second, {ratio}"


def _mailing(plan, service, path):
    with TemporaryDirectory() as folder:
        users = Path(folder, "users.txt")
        users.write_text("\n".join(map(str, range(MAILED))))
        command = "recommend", name_of(path), "--users", str(users), "--url", service.url
        seconds = median_low(command_s(*command) for _ in range(plan.rounds))
    yield f"rillet recommend --users, {MAILED:,} users", f"{seconds:.1f} s"


def run(plan):
    for measure, users in (_top_ten, CATALOGUE["users"]), (_mailing, MAILED):
        if plan.only in measure.__name__:
            with scratch_service() as service, model(service, kind="recommender") as path:
                _list_items(service, path)
                feed(service, path, shapes.every_item(CATALOGUE["items"], users))
                feed(service, path, shapes.interactions(**CATALOGUE | {"users": users}))
                yield from measure(plan, service, path)
