import asyncio

import pytest

from rillet.engine import commands, saving
from rillet.errors import Invalid, NotFound, Unavailable
from rillet.events.texts import hash_text
from rillet.store.keys import REGISTRY
from tests.engine.workers import AT_ONCE, KEYS, LINEAR, NAME
from tests.support import clicks

pytestmark = pytest.mark.anyio


async def test_the_sweeper_folds_a_dead_workers_log_and_then_leaves_it_be(
    worker, new_worker, redis, monkeypatch
):
    await worker.send(clicks(10))
    await new_worker().maintain_until(lambda: not redis.exists(KEYS.log))
    assert await new_worker().see() == await worker.see()
    monkeypatch.setattr("rillet.engine.maintenance.MARK_KEPT_S", 0)
    await worker.maintain_until(lambda: not redis.exists(REGISTRY.agenda))
    assert (await worker.store.status()).saved == 1


async def test_the_sweeper_ends_label_waits_of_a_model_that_nobody_has_loaded(new_worker, redis):
    dead, sweeper = new_worker(), new_worker()
    await dead.create(NAME, LINEAR | {"label_wait_s": 0.3, "default_label": False})
    await dead.send([{"price": 1}, {"price": 2}], "remember")
    await dead.checkpoint()
    await sweeper.maintain_until(lambda: redis.hget(KEYS.meta, "folded") == b"2")
    assert await new_worker().events() == 2


async def test_a_forgotten_user_leaves_the_snapshots_and_redis(new_worker, redis, monkeypatch):
    def holds(user):
        traces = user.encode(), hash_text(user).to_bytes(8, "little")
        values = redis.hvals(KEYS.chunks) + redis.hvals(KEYS.log) + redis.hvals(KEYS.meta)
        return any(trace in value for trace in traces for value in values)

    worker = new_worker()
    await worker.create(NAME, {"kind": "recommender"})
    await worker.send([{"user": u, "item": i} for u in ("leaver", "stayer") for i in "abc"])
    await worker.using(NAME, lambda handle: saving.take_snapshot(handle, "s"))
    await worker.command(commands.erase, method="forget_user", hashes=[hash_text("leaver")])
    await worker.maintain_until(lambda: not redis.exists(KEYS.log))
    assert holds("leaver")
    monkeypatch.setattr("rillet.engine.model.SCRUB_AFTER_S", 0)
    await worker.maintain()
    await worker.command(commands.restore, tag="s")
    await worker.maintain_until(lambda: not redis.exists(KEYS.log))
    assert holds("stayer")
    assert not holds("leaver")


async def test_idle_models_are_unloaded_and_come_back(new_worker):
    worker = new_worker(schedule=AT_ONCE._replace(unload_after=0))
    await worker.create(NAME, LINEAR)
    await worker.send(clicks(10))
    state = await worker.see()
    await worker.maintain_until(lambda: not worker.handles)
    assert await worker.see() == state


async def test_past_its_memory_a_worker_keeps_the_models_used_last(new_worker):
    worker = new_worker(max_loaded_bytes=1)
    for name in "abc":
        await worker.create(name, LINEAR)
    for name in "acb":
        await worker.events(name)
    worker.unload_idle(AT_ONCE.unload_after)
    assert [*worker.handles] == ["b"]


async def test_idempotency_keys_and_their_outcomes_expire(new_worker, redis):
    worker = new_worker(key_ttl_s=0.1)
    await worker.create(NAME, LINEAR | {"max_classes": 2})
    await worker.send(clicks(10), key=b"learned")
    with pytest.raises(Invalid):
        await worker.send({"y": "third"}, key=b"refused")
    assert await worker.see(lambda model: model.outcomes.keys.table.size) == 1
    await worker.maintain_until(lambda: redis.hget(KEYS.meta, "folded") == b"3")
    assert await worker.see(lambda model: model.outcomes.keys.table.size) == 0
    assert (await worker.send(clicks(10), key=b"learned")).counts == {"learned": 10, "events": 20}
    assert redis.ttl(KEYS.receipts) > 0


async def test_a_full_redis_is_freed_though_it_refuses_expiry_entries(new_worker, redis):
    worker = new_worker()
    await worker.create(NAME, LINEAR | {"label_wait_s": 1e-3})
    await worker.send({"price": 1}, "remember")
    await asyncio.sleep(0.002)
    redis.config_set("maxmemory", 1)
    with pytest.raises(Unavailable, match="full"):
        await worker.send(clicks(1))
    await worker.maintain_until(lambda: not redis.exists(KEYS.log))


async def test_models_made_and_deleted_under_load_leave_no_key_and_disturb_no_other(
    worker, new_worker, redis, monkeypatch
):
    monkeypatch.setattr("rillet.engine.maintenance.MARK_KEPT_S", 0)
    other = new_worker()
    maintenance = [asyncio.create_task(each.maintenance.run()) for each in (worker, other)]

    async def come_and_go(name):
        await worker.create(name, LINEAR)
        await other.send(clicks(2), key=b"k", name=name)
        late, _, _ = await asyncio.gather(
            other.send(clicks(2), name=name),
            worker.delete(name),
            other.send(clicks(3)),
            return_exceptions=True,
        )
        assert isinstance(late, NotFound) or late.counts["events"] == 4

    for group in range(10):
        await asyncio.gather(*(come_and_go(f"brief-{group}-{index}") for index in range(10)))
    async with asyncio.timeout(60):
        while redis.scard(REGISTRY.models) > 1:
            await asyncio.sleep(0.02)
    for each in worker, other:
        await each.maintenance.stop()
    await asyncio.gather(*maintenance)
    assert redis.keys("*brief*") == []
    assert await worker.events() == 300
    assert await worker.see() == await other.see()
