import asyncio

import pytest

from rillet.engine import commands, saving
from rillet.engine.listing import describe_all, listing
from rillet.engine.maintenance import Schedule
from rillet.errors import Unavailable
from rillet.events.texts import hash_text
from tests.engine.workers import NAME
from tests.support import clicks

pytestmark = pytest.mark.anyio
UNHURRIED = Schedule(checkpoint_small=600, describe=600)


async def test_a_scrape_loads_nothing_and_says_what_is_stale(worker, new_worker):
    await worker.send(clicks(7))
    other = new_worker()
    [(info, _)] = await listing(other, asks_others=False)
    assert (info["events"], info["stale"], other.handles) == (0, True, {})
    await worker.checkpoint()
    [(info, _)] = await listing(other, asks_others=False)
    assert (info["events"], "stale" in info, other.handles) == (7, False, {})


async def test_a_list_is_described_by_the_worker_that_has_the_model(worker, new_worker):
    holder, other = new_worker(schedule=UNHURRIED), new_worker()
    await holder.send(clicks(7))
    asking = asyncio.create_task(describe_all(other))
    await holder.maintain_until(asking.done)
    [info], _ = await asking
    assert (info["events"], "stale" in info, other.handles) == (7, False, {})


async def test_a_busy_model_is_not_waited_for(worker):
    await worker.send(clicks(7))
    async with worker.handles[NAME].follower.lock:
        [info], _ = await describe_all(worker)
    assert info["stale"]


async def test_what_frees_room_is_taken_by_a_full_redis(new_worker, redis):
    worker = new_worker()
    await worker.create(NAME, {"kind": "recommender"})
    await worker.send({"user": "u", "item": "i"})
    await worker.using(NAME, lambda handle: saving.take_snapshot(handle, "s"))
    await worker.command(commands.add_challenger, name="c", spec={})
    redis.config_set("maxmemory", 1)
    with pytest.raises(Unavailable, match="maxmemory"):
        await worker.send({"user": "v", "item": "i"})
    await worker.command(commands.erase, method="forget_user", hashes=[hash_text("u")])
    await worker.command(commands.drop_snapshot, tag="s")
    await worker.command(commands.drop_challenger, name="c")
    await worker.checkpoint()
    left = await new_worker().see(lambda model: (model.snapshots, model.challengers, model.events))
    assert left == ({}, {}, 1)
