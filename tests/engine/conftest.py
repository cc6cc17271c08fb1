import pytest

from loadtest.service import RedisServer
from tests.engine.workers import LINEAR, NAME, Worker


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def quiet_redis(tmp_path_factory):
    """No service maintains the models in this one."""
    with RedisServer(tmp_path_factory.mktemp("quiet"), appendonly="no") as server:
        yield server


@pytest.fixture
def redis(quiet_redis):
    quiet_redis.client.config_set("maxmemory", 0)
    quiet_redis.client.flushall()
    return quiet_redis.client


@pytest.fixture
async def new_worker(quiet_redis, redis):
    workers = []

    def new_worker(**options):
        workers.append(Worker(quiet_redis.url, **options))
        return workers[-1]

    yield new_worker
    for worker in workers:
        await worker.context.connection.close()


@pytest.fixture
async def worker(new_worker):
    """Has created a model."""
    worker = new_worker()
    await worker.create(NAME, LINEAR)
    return worker
