import asyncio

import pytest

from rillet.engine import admission, trials
from rillet.engine.model import Model
from rillet.errors import Incompatible, Invalid, NotFound, Unavailable
from rillet.learners.base import Cost
from rillet.store import marks
from tests.engine.workers import KEYS, NAME
from tests.support import clicks

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def every_entry_is_heavy(monkeypatch):
    monkeypatch.setattr(admission, "HEAVY", Cost(0, 0))
    monkeypatch.setattr(marks, "MARK_MS", 200)


@pytest.fixture
def out_of_memory(monkeypatch):
    """Batches of 7 rows fail while the first item is true, and each adds an item."""
    learn, state = Model.learn, [True]

    def failing(model, batch, *args):
        if state[0] and batch.size == 7:
            state.append(batch.size)
            raise MemoryError
        return learn(model, batch, *args)

    monkeypatch.setattr(Model, "learn", failing)
    return state


async def outlast(attempt):
    async with asyncio.timeout(60):
        while True:
            try:
                return await attempt()
            except Unavailable as error:
                if isinstance(error, Incompatible):
                    raise
                await asyncio.sleep(0.25)


async def test_the_entries_around_a_fatal_one_are_kept(worker, new_worker, out_of_memory):
    await worker.send(clicks(3))
    with pytest.raises(Invalid, match="stopped every worker"):
        await outlast(lambda: worker.send(clicks(7), key=b"k"))
    assert len(out_of_memory) - 1 == trials.ENTRY_TRIES
    await worker.send(clicks(5))
    assert await new_worker().events() == 8
    assert await new_worker().see() == await worker.see()


async def test_an_acknowledged_entry_is_never_skipped(
    worker, new_worker, out_of_memory, redis, monkeypatch
):
    out_of_memory[0] = False
    await worker.send(clicks(7))
    out_of_memory[0], smaller = True, new_worker()
    with pytest.raises(Incompatible, match="workers in a row stopped while loading"):
        await outlast(smaller.events)
    assert len(out_of_memory) - 1 == trials.LOAD_TRIES
    out_of_memory[0] = False
    monkeypatch.setattr(trials, "FIRST_PAUSE_S", 0)
    assert await smaller.events() == 7
    assert not redis.hexists(KEYS.meta, "marks")


async def test_two_deaths_do_not_cost_the_entry(worker, new_worker, out_of_memory):
    with pytest.raises(Unavailable, match="same Idempotency-Key"):
        await worker.send(clicks(7), key=b"k")
    out_of_memory[0] = False
    outcome = await new_worker().send(clicks(7), key=b"k")
    assert outcome.counts == {"learned": 7, "events": 7, "duplicate": True}


@pytest.mark.parametrize("from_elsewhere", [False, True])
async def test_deleting_a_model_ends_its_work(worker, new_worker, monkeypatch, from_elsewhere):
    started = asyncio.Event()
    loop = asyncio.get_running_loop()

    def endless(model, batch, *args):
        loop.call_soon_threadsafe(started.set)
        while True:
            list(model.slices(batch))

    monkeypatch.setattr(Model, "learn", endless)
    sending = asyncio.create_task(worker.send(clicks(7)))
    await started.wait()
    await (new_worker() if from_elsewhere else worker).delete(NAME)
    with pytest.raises(NotFound):
        await asyncio.wait_for(sending, 60)


async def test_workers_that_die_together_count_once(worker, new_worker):
    incarnation = (await worker.store.status()).incarnation
    store = marks.Marks(worker.context.connection, NAME)
    for holder in range(3 * trials.LOAD_TRIES):
        await store.begin_load(marks.Attempt(incarnation, "load", str(holder)), 99, 0, 0)
    await asyncio.sleep(0.3)
    assert await new_worker().events() == 0
