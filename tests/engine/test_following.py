import asyncio
import json

import pytest

from loadtest.faults.scenario import POISON, poisonable
from rillet.engine import saving
from rillet.engine.listing import listing
from rillet.engine.model import Model
from rillet.errors import Damaged, Invalid, RilletError
from rillet.store.log import Log
from tests.engine.workers import KEYS, LINEAR, NAME
from tests.support import clicks

pytestmark = pytest.mark.anyio
POISONED = {"event_id": POISON, "price": 1, "y": True}


async def test_a_request_that_raises_is_skipped_everywhere_and_its_neighbours_are_learned(
    worker, new_worker, redis, monkeypatch, caplog
):
    monkeypatch.setattr(Model, "learn", poisonable(Model.learn))
    other = new_worker()
    assert await worker.events() == await other.events() == 0
    before, failure, after = await asyncio.gather(
        worker.send(clicks(3)),
        worker.send(POISONED, key=b"k"),
        worker.send(clicks(4)),
        return_exceptions=True,
    )
    assert redis.hget(KEYS.meta, "head") == b"1"
    assert (before.counts["events"], after.counts["events"]) == (3, 7)
    assert type(failure) is RilletError
    assert redis.hget(KEYS.log, "1").endswith(b",1s")
    assert POISON not in caplog.text
    with pytest.raises(RilletError, match="none of it was learned"):
        await other.send(POISONED, key=b"k")
    assert await worker.see() == await other.see() == await new_worker().see()
    assert await other.events() == 7


async def test_a_request_that_fails_only_elsewhere_is_not_skipped(worker, new_worker, monkeypatch):
    await worker.send(POISONED)
    monkeypatch.setattr(Model, "learn", poisonable(Model.learn))
    waiting = asyncio.Event()
    status = type(worker.store).status

    async def noting(checkpoints):
        waiting.set()
        return await status(checkpoints)

    monkeypatch.setattr(type(worker.store), "status", noting)
    reading = asyncio.create_task(new_worker().events())
    await waiting.wait()
    await worker.checkpoint()
    assert await reading == 1


async def test_the_request_of_a_dead_sender_is_skipped_by_another_worker(
    worker, new_worker, monkeypatch
):
    await worker.send(POISONED)
    await worker.send(clicks(2))
    monkeypatch.setattr(Model, "learn", poisonable(Model.learn))
    monkeypatch.setattr("rillet.engine.follower.SENDER_DECIDES_S", 0)
    other = new_worker()
    assert await other.events() == 2
    assert await worker.see() == await other.see()


async def test_requests_that_a_checkpoint_swallowed_get_their_replies(new_worker, monkeypatch):
    slow, quick = new_worker(), new_worker()
    await slow.create(NAME, LINEAR | {"max_classes": 2})
    await slow.events()
    await quick.send(clicks(20))
    append = Log.append

    async def overtaken(log, *args, **options):
        receipt = await append(log, *args, **options)
        await quick.checkpoint()
        await log.trim(0)
        return receipt

    monkeypatch.setattr(Log, "append", overtaken)
    learned, refused, labelled, remembered = await asyncio.gather(
        slow.send(clicks(2), predict=True),
        slow.send({"y": "third"}),
        slow.send({"event_id": "never", "y": True}, "label"),
        slow.send({"event_id": "a", "price": 3}, "remember", predict=True),
        return_exceptions=True,
    )
    assert learned == ({"learned": 2, "events": 22}, [b"null", b"null"])
    assert isinstance(refused, Invalid)
    assert labelled.counts == {"learned": 0, "events": 22, "unknown": ["never"]}
    assert json.loads(remembered.predictions[0])["event_id"] == "a"
    assert await slow.see() == await quick.see()


async def test_another_builds_checkpoint_replaces_the_copy_in_memory(
    worker, new_worker, monkeypatch
):
    other = new_worker()
    await worker.send(clicks(10))
    # As if this machine rounded differently.
    await other.see(lambda model: setattr(model, "deduplicated", 1))
    await worker.checkpoint()
    await other.maintain()
    assert await other.see() != await worker.see()
    monkeypatch.setattr(saving, "build", lambda: "another build")
    await other.maintain()
    assert await other.see() == await worker.see()


async def test_a_lost_tail_is_noticed_though_its_numbers_are_used_again(worker, new_worker, redis):
    await worker.send(clicks(1))
    dumps = {key: redis.dump(key) for key in (KEYS.meta, KEYS.log, KEYS.receipts)}
    await worker.send(clicks(5))
    for key, dump in dumps.items():
        redis.restore(key, 0, dump, replace=True)
    other = new_worker()
    await other.send(clicks(5, seed=1))
    assert await worker.see() == await other.see()
    assert (await worker.store.status()).lost_tails == 1


async def test_an_entry_lost_while_it_is_fetched_is_not_damage(
    worker, new_worker, redis, monkeypatch
):
    other, fetch = new_worker(), Log.payload
    await worker.send(clicks(1))
    await other.events()
    dumps = {key: redis.dump(key) for key in (KEYS.meta, KEYS.log, KEYS.receipts)}
    await worker.send(clicks(10_000))

    async def after_a_failover(log, header):
        while dumps:
            key, dump = dumps.popitem()
            redis.restore(key, 0, dump, replace=True)
        return await fetch(log, header)

    monkeypatch.setattr(Log, "payload", after_a_failover)
    assert await other.events() == 1
    assert not dumps


def flip_a_bit(redis, token):
    payload = bytearray(redis.hget(KEYS.log, token))
    payload[len(payload) // 2] ^= 1
    redis.hset(KEYS.log, token, bytes(payload))


DAMAGE = {
    "changed payload": flip_a_bit,
    "no payload": lambda redis, token: redis.hdel(KEYS.log, token),
    "no header": lambda redis, token: redis.hdel(KEYS.log, "2"),
    "unreadable header": lambda redis, token: redis.hset(KEYS.log, "2", "nonsense"),
    "unreadable exclusion": lambda redis, token: redis.hset(
        KEYS.log, "2", redis.hget(KEYS.log, "2") + b"?"
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_damaged_log_is_reported_until_a_worker_that_is_past_it_saves(
    worker, new_worker, redis, damage
):
    for _ in range(3):
        await worker.send(clicks(10))
    DAMAGE[damage](redis, redis.hget(KEYS.log, "2").split()[0])
    other = new_worker()
    with pytest.raises(Damaged, match="log"):
        await other.events()
    with pytest.raises(Damaged):
        await other.send(clicks(1))
    [(info, status)] = await listing(other, asks_others=False)
    assert "log" in info["error"]
    assert status.head == 3

    await worker.maintain_until(lambda: not redis.exists(KEYS.log))
    assert await other.see() == await worker.see()
    [(info, _)] = await listing(other, asks_others=False)
    assert "error" not in info
