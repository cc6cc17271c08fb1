"""Bandits: classes as actions, actions told apart by features, and the estimates' coverage."""

from collections import deque
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd

from loadtest.quality.bandit_peers import LinUcb, VowpalWabbit
from loadtest.quality.common import Result, data_sets, peers, scratch_model

GROUP, COVERAGE_RUNS = 10, 100


class World(NamedTuple):
    contexts: list
    offers: list
    """For each decision, its actions."""
    means: np.ndarray
    rewards: np.ndarray
    """These two are by decision and place in the offer."""
    delay: int = 0


def play(api, model, world, group=GROUP):
    """Returns the mean of each choice."""
    earned, waiting = [], deque()
    for start in range(0, len(world.contexts), group):
        rows = range(start, min(start + group, len(world.contexts)))
        asked = [{"context": world.contexts[row], "actions": world.offers[row]} for row in rows]
        made = api.post(f"{model}/decide", json=asked).raise_for_status().json()["decisions"]
        rewards = []
        for row, decision in zip(rows, made, strict=True):
            place = [a["id"] for a in world.offers[row]].index(decision["actions"][0]["id"])
            earned.append(world.means[row, place])
            rewards.append({"event_id": decision["event_id"], "reward": world.rewards[row, place]})
        waiting.append(rewards)
        if len(waiting) * group > world.delay:
            api.post(f"{model}/labels", json=waiting.popleft()).raise_for_status()
    return np.mean(earned)


def play_peer(peer, world):
    earned, waiting = [], deque()
    for row, (context, actions) in enumerate(zip(world.contexts, world.offers, strict=True)):
        place, choice = peer.choose(context, actions)
        earned.append(world.means[row, place])
        waiting.append((choice, world.rewards[row, place]))
        if len(waiting) > world.delay:
            peer.learn(*waiting.popleft())
    return np.mean(earned)


def _records(table):
    return table.astype(object).where(table.notna(), None).to_dict("records")


def classes_as_actions(path):
    """The world, and the same with numbers standardised for the peers."""
    table = pd.read_csv(path).sample(frac=1, random_state=0)
    truths, classes = pd.factorize(table.pop("y"), sort=True)
    right, numbers = np.eye(len(classes))[truths], table.select_dtypes("number")
    offers = [[{"id": str(name)} for name in classes]] * len(table)
    scaled = table.assign(**((numbers - numbers.mean()) / numbers.std().replace(0, 1)))
    return (World(_records(rows), offers, right, right) for rows in (table, scaled))


def featured(seed, is_curved=False, decisions=20_000, actions=500, offered=50, width=8, delay=1000):
    """The log odds are bilinear in the context and the action's features, which suits LinUCB.

    If `is_curved`, one feature is also best at a middling value, as a price is.
    """
    random = np.random.default_rng(seed)
    contexts, features = (
        random.normal(size=(decisions, width)),
        random.normal(size=(actions, width)),
    )
    odds = (contexts @ random.normal(size=(width, width)) + random.normal(size=width)) @ features.T
    odds -= is_curved * width / 2 * ((features[:, 0] - 0.5) ** 2 - 1)
    picks = random.random((decisions, actions)).argsort(axis=1)[:, :offered]
    means = 1 / (1 + np.exp(2.5 - np.take_along_axis(odds, picks, axis=1) * 1.2 / width))
    listed = [
        {"id": f"a{number}"} | {f"f{at}": value for at, value in enumerate(row)}
        for number, row in enumerate(features.round(3).tolist())
    ]
    return World(
        [{f"x{at}": value for at, value in enumerate(row)} for row in contexts.round(3).tolist()],
        [[listed[number] for number in row] for row in picks.tolist()],
        means,
        1.0 * (random.random(means.shape) < means),
        delay,
    )


def segments(seed, decisions=3000):
    random = np.random.default_rng(seed)
    table, kinds = random.uniform(0.1, 0.7, (3, 4)), random.integers(3, size=decisions)
    offers, means = [[{"id": name} for name in "abcd"]] * decisions, table[kinds]
    rewards = 1.0 * (random.random(means.shape) < means)
    return World([{"segment": f"s{kind}"} for kind in kinds], offers, means, rewards)


def coverage(api, spec, runs=COVERAGE_RUNS):
    hits = {"random": [], "best_fixed": []}
    for seed in range(runs):
        world = segments(seed)
        with scratch_model(api, spec | {"seed": seed}) as model:
            play(api, model, world, group=50)
            estimates = api.get(f"{model}/metrics").json()["estimates"]
        fixed = world.means[:, "abcd".index(estimates["best_fixed"]["action"])]
        for name, truth in ("random", world.means.mean()), ("best_fixed", fixed.mean()):
            hits[name].append(estimates[name]["low"] <= truth <= estimates[name]["high"])
    for name, held in hits.items():
        yield Result(f"{runs} simulations", f"coverage of the 90% interval, {name}", np.mean(held))


def _beside(world):
    return {peer.name: play_peer(peer, world) for peer in (VowpalWabbit(), LinUcb())}


def _listed(earned):
    return ", ".join(f"{name} {value:.3f}" for name, value in earned.items())


def many_actions(api, spec):
    for seed, shape in (4, "bilinear"), (5, "curved"):
        world = featured(seed, shape == "curved")
        with scratch_model(api, spec) as model:
            earned = play(api, model, world)
        here = _beside(world)
        best, note = (
            max(here, key=here.get),
            f"{_listed(here)}; the best possible is {world.means.max(axis=1).mean():.3f}",
        )
        yield Result(
            f"50 of 500, 1,000 late, {shape}", "mean reward", earned, best, here[best], note
        )


def score(api, folder, spec):
    spec, ratios = {"kind": "bandit"} | spec, {}
    pendigits = "pendigits", folder / "multiclass" / "pendigits.csv.gz"
    for name, path in [*data_sets(folder / "classify"), pendigits]:
        world, scaled = classes_as_actions(path)
        with scratch_model(api, spec) as model:
            earned = play(api, model, world)
        here = _beside(scaled)
        theirs = peers(folder, "bandit", name) | here
        best = max(theirs, key=theirs.get)
        ratios[name] = (1 - earned) / (1 - theirs[best])
        yield Result(name, "mean reward", earned, best, theirs[best], f"run here: {_listed(here)}")
    worst = max(ratios, key=ratios.get)
    note = f"geometric mean; worst {ratios[worst]:.3f} ({worst})"
    yield Result("all", "(1 - reward) / best peer's", geometric_mean(ratios.values()), note=note)
    yield from many_actions(api, spec)
    yield from coverage(api, spec)
