from collections import Counter

import pytest

from loadtest.faults.simulate import simulator
from loadtest.faults.world import Faults
from rillet.engine.follower import Follower
from rillet.store.aof_watch import AofWatch
from rillet.store.log import Log


@pytest.fixture
def run_seed(tmp_path):
    with simulator(tmp_path) as run_seed:
        yield run_seed


def test_every_worker_agrees_with_the_replay(run_seed):
    happened = sum((run_seed(seed, steps=4) for seed in range(36)), Counter())
    assert happened.keys() >= {
        *dict(Faults.CHANCES),
        "lose_tail",
        "recreate",
        "poison",
        "snapshot",
        "fatal entry",
        "read with no round trip",
    }


def test_a_seed_repeats_exactly(run_seed):
    assert run_seed(7, steps=6) == run_seed(7, steps=6)


def drop_idempotency_keys(monkeypatch):
    append = Log.append

    def without_claims(log, incarnation, ticket, payload, claims, *rest, **options):
        return append(log, incarnation, ticket, payload, [], *rest, **options)

    monkeypatch.setattr(Log, "append", without_claims)


def skip_the_history_check(monkeypatch):
    async def trusting(follower, receipt):
        await follower._advance(receipt.header, b"")

    monkeypatch.setattr(Follower, "reach", trusting)


def overlook_writes(monkeypatch):
    monkeypatch.setattr(AofWatch, "version", lambda watch: "unchanged")


@pytest.mark.parametrize(
    ("sabotage", "finding"),
    [
        (drop_idempotency_keys, "learned twice"),
        (skip_the_history_check, "differs|wrong"),
        (overlook_writes, "a read was"),
    ],
)
def test_a_broken_engine_is_caught_and_the_seed_is_named(run_seed, monkeypatch, sabotage, finding):
    sabotage(monkeypatch)
    with pytest.raises(AssertionError, match=finding) as failure:
        for seed in range(200):
            run_seed(seed)
    assert f"--first {seed} " in failure.value.__notes__[0]
