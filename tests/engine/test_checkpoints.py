import asyncio
import os

import pytest

from rillet.engine import commands, saving
from rillet.engine.listing import listing
from rillet.engine.manifest import FORMAT, Manifest
from rillet.errors import Damaged, Overloaded, RilletError, Unavailable
from rillet.store.checkpoints import CheckpointStore, LeaseLost
from tests.engine.workers import KEYS, NAME
from tests.support import clicks

pytestmark = pytest.mark.anyio


def stored_chunks(redis):
    return {chunk.decode() for chunk in redis.hkeys(KEYS.chunks)}


def needed_chunks(redis):
    return Manifest.parse(redis.hget(KEYS.meta, "manifest")).chunk_ids()


def before_each(monkeypatch, method, step):
    original = getattr(CheckpointStore, method)

    async def preceded(checkpoints, *args):
        await step(*args)
        return await original(checkpoints, *args)

    monkeypatch.setattr(CheckpointStore, method, preceded)


async def test_a_large_model_goes_on_learning_while_saved_and_then_writes_only_changes(
    worker, new_worker, redis, monkeypatch
):
    await worker.send([{"v": [row, *range(100)]} for row in range(16_000)], "remember")
    await worker.send(clicks(10))
    frozen_state, written, children = await worker.see(), [], []
    fork = os.fork

    def noted_fork():
        children.append(fork())
        return children[-1]

    async def learn_meanwhile(holder, chunks):
        written.append(sum(map(len, chunks.values())))
        await worker.send(clicks(10, len(written)))

    monkeypatch.setattr(os, "fork", noted_fork)
    before_each(monkeypatch, "put_chunks", learn_meanwhile)
    await worker.checkpoint()
    [child] = children
    with pytest.raises(ChildProcessError):
        os.waitpid(child, os.WNOHANG)
    assert await worker.events() == 10 + 10 * len(written) > 50

    other = new_worker()
    await other.events()
    assert await other.see() == await worker.see()
    follower = other.handles[NAME].follower
    await follower.reload()
    monkeypatch.setattr(follower, "catch_up", lambda: asyncio.sleep(0))
    assert await other.see() == frozen_state

    first = sum(written)
    await worker.checkpoint()
    assert 0 < sum(written) - first < first / 20
    assert stored_chunks(redis) == needed_chunks(redis)


async def test_a_failover_that_undoes_a_switch_leaves_the_earlier_checkpoint_whole(
    worker, new_worker, redis, monkeypatch
):
    await worker.send(clicks(10))
    await worker.checkpoint()
    await worker.send(clicks(10, seed=1))
    dumps = {}

    async def replicate(*_):
        dumps[KEYS.meta] = redis.dump(KEYS.meta)

    async def fail_over(*_):
        redis.restore(KEYS.meta, 0, dumps[KEYS.meta], replace=True)

    before_each(monkeypatch, "switch", replicate)
    before_each(monkeypatch, "finish_checkpoint", fail_over)
    with pytest.raises(LeaseLost):
        await worker.checkpoint()
    assert await new_worker().see() == await worker.see()


async def test_a_worker_that_stalls_past_its_lease_cannot_replace_a_newer_checkpoint(
    worker, new_worker, redis, monkeypatch
):
    other, overtaken = new_worker(), []
    await worker.send(clicks(10))

    async def overtake(*_):
        if not overtaken:
            overtaken.append(True)
            await other.send(clicks(10))
            redis.hdel(KEYS.meta, "lease")
            await other.checkpoint()

    before_each(monkeypatch, "switch", overtake)
    with pytest.raises(LeaseLost):
        await worker.checkpoint()
    assert redis.hget(KEYS.meta, "folded") == b"2"
    assert await new_worker().events() == 20


async def test_the_lease_is_renewed_while_it_is_held(worker, redis, monkeypatch):
    monkeypatch.setattr(saving, "RENEW_EVERY_S", 0.01)
    await worker.events()
    async with saving.lease(worker.handles[NAME]), asyncio.timeout(30):
        redis.hset(KEYS.meta, "lease_until", 0)
        while redis.hget(KEYS.meta, "lease_until") == b"0":
            await asyncio.sleep(0.01)
        with pytest.raises(Overloaded):
            async with saving.lease(worker.handles[NAME], wait_s=0):
                pass
    assert not redis.hexists(KEYS.meta, "lease")


async def test_chunks_that_a_checkpoint_failed_to_drop_go_without_another_write(
    worker, redis, monkeypatch
):
    async def fail(*_):
        raise Unavailable("cut short")

    await worker.send(clicks(10))
    await worker.checkpoint()
    await worker.send(clicks(10))
    before_each(monkeypatch, "finish_checkpoint", fail)
    with pytest.raises(Unavailable):
        await worker.checkpoint()
    assert stored_chunks(redis) > needed_chunks(redis)
    monkeypatch.undo()
    await worker.maintain()
    assert stored_chunks(redis) == needed_chunks(redis)


async def test_an_unknown_format_is_refused_and_left_as_it_is(worker, new_worker, redis):
    await worker.send(clicks(10))
    redis.hset(KEYS.meta, "format", FORMAT + 1)
    stored, other = redis.hgetall(KEYS.meta), new_worker()
    for refused in other.events(), other.send(clicks(1)):
        with pytest.raises(Damaged, match=f"format {FORMAT + 1}"):
            await refused
    await worker.maintain()
    assert redis.hgetall(KEYS.meta) == stored
    [(info, _)] = await listing(other, asks_others=False)
    assert "format" in info["error"]


async def test_a_damaged_checkpoint_is_rewritten_by_a_worker_that_holds_the_model(
    worker, new_worker, redis
):
    await worker.send(clicks(10))
    await worker.checkpoint()
    redis.hset(KEYS.chunks, min(needed_chunks(redis)), "rot")
    other = new_worker()
    with pytest.raises(Damaged, match="checksum"):
        await other.events()
    await worker.maintain()
    assert await other.see() == await worker.see()
    assert not (await other.store.status()).damaged


async def test_a_checkpoint_that_cannot_be_opened_is_reported(worker, new_worker, redis):
    await worker.send(clicks(10))
    await worker.checkpoint()
    redis.hset(KEYS.meta, "manifest", Manifest(FORMAT, []).text())
    with pytest.raises(Damaged):
        await new_worker().events()
    [(info, _)] = await listing(new_worker(), asks_others=False)
    assert "cannot be opened" in info["error"]


async def test_restoring_a_damaged_snapshot_fails_and_leaves_the_model(worker, new_worker, redis):
    await worker.send(clicks(10))
    await worker.using(NAME, lambda handle: saving.take_snapshot(handle, "s"))
    redis.delete(KEYS.chunks)
    await worker.send(clicks(10))
    with pytest.raises(RilletError):
        await worker.command(commands.restore, tag="s")
    assert await worker.events() == await new_worker().events() == 20
