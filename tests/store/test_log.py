import pytest

from loadtest.service import RedisServer
from rillet.errors import Unavailable
from rillet.store.checkpoints import CheckpointStore, LeaseLost, Saved
from rillet.store.connection import Connection
from rillet.store.keys import model_keys
from rillet.store.log import INLINE_BYTES, Claim, Exclusion, Log, Ticket

pytestmark = pytest.mark.anyio
KEYS = model_keys("m")
SAVED = Saved(1, b"", b"{}", 0)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("store"), appendonly="no") as running:
        yield running


class Model:
    def __init__(self, connection, redis):
        self.log, self.checkpoints, self.redis = (
            Log(connection, "m"),
            CheckpointStore(connection, "m"),
            redis,
        )

    async def append(self, counter, payload=b"rows", claims=(), holder=""):
        ticket = Ticket("writer", counter)
        receipt = await self.log.append(self.start.incarnation, ticket, payload, claims, 60, holder)
        return receipt.header

    def after(self, header):
        return self.start._replace(seq=header.seq, token=header.token)

    async def switch(self, holder, position, chunk_ids=()):
        await self.checkpoints.switch(holder, position, SAVED, chunk_ids, "build", None)


@pytest.fixture
async def model(server):
    server.client.flushall()
    connection = Connection(server.url, timeout_s=30)
    model = Model(connection, server.client)
    await model.checkpoints.create(b"{}", SAVED)
    model.start = (await model.checkpoints.checkpoint()).position
    yield model
    await connection.close()


@pytest.mark.parametrize("size", [1, INLINE_BYTES + 1])
async def test_a_repeated_append_leaves_one_entry_and_one_payload(model, size):
    header = await model.append(1, b"x" * size)
    assert await model.append(1, b"x" * size) == header
    assert set(model.redis.hkeys(KEYS.log)) == {b"1", header.token.encode()}
    assert header.matches(await model.log.payload(header))


async def test_a_retry_after_a_failover_does_not_pass_for_the_entry_that_was_lost(model):
    before = model.redis.dump(KEYS.meta)
    await model.append(1)
    lost = await model.append(2)
    model.redis.delete(*KEYS)
    model.redis.restore(KEYS.meta, 0, before)
    await model.append(1, b"other rows")
    assert (await model.append(2)).seq == lost.seq
    assert await model.log.read(model.after(lost)) is None


async def test_keys_are_known_across_a_change_of_generation(model):
    await model.append(1, claims=[Claim(0, b"key", b"body")])
    model.redis.hset(KEYS.receipts, "since", 0)
    claims = [Claim(0, b"key", b"body"), Claim(1, b"key", b"else"), Claim(2, b"new", b"body")]
    header = await model.append(2, claims=claims)
    assert header.exclusions == {0: Exclusion.DUPLICATE, 1: Exclusion.KEY_REUSED}
    assert model.redis.ttl(KEYS.old_receipts) > 0


async def test_only_folded_entries_are_trimmed_and_a_reader_behind_them_is_told(model):
    headers = [await model.append(counter) for counter in range(1, 151)]
    await model.switch(
        await model.checkpoints.lease(model.start.incarnation), model.after(headers[-2])
    )
    await model.log.trim(60)
    assert await model.log.read(model.start)
    await model.log.trim(0)
    assert await model.log.read(model.start) is None
    assert await model.log.read(model.after(headers[-2])) == (150, [(headers[-1], b"rows")])


async def test_a_checkpoint_must_be_leased_newer_whole_and_on_the_history(model):
    first, second = [model.after(await model.append(counter)) for counter in (1, 2)]
    third = model.after(await model.append(3))
    holder = await model.checkpoints.lease(model.start.incarnation)
    await model.switch(holder, second)
    for refused in (
        model.switch(holder, first),
        model.switch("another", third),
        model.switch(holder, third, ["absent"]),
        model.switch(holder, third._replace(token="forked")),
        model.switch(holder, third._replace(epoch=1)),
    ):
        with pytest.raises(LeaseLost):
            await refused
    assert (await model.checkpoints.checkpoint()).position == second


async def test_a_former_holder_can_change_nothing(model):
    former = await model.checkpoints.lease(model.start.incarnation)
    assert await model.checkpoints.lease(model.start.incarnation) is None
    model.redis.hset(KEYS.meta, "lease_until", 0)
    holder = await model.checkpoints.lease(model.start.incarnation)
    await model.checkpoints.put_chunks(holder, {"kept": b"1"})
    for refused in (
        model.checkpoints.put_chunks(former, {"added": b"1"}),
        model.checkpoints.finish_checkpoint(former, ["kept"]),
        model.append(1, holder=former),
    ):
        with pytest.raises(Unavailable):
            await refused
    await model.checkpoints.release(former)
    assert await model.checkpoints.chunk_ids() == {"kept"}
    assert model.redis.hget(KEYS.meta, "lease") == holder.encode()
