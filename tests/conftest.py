import os

# As in a worker; it must be set before NumPy loads.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from uuid import uuid4

import pytest

from loadtest.service import RedisServer, Service


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def service(tmp_path_factory, redis_server):
    with Service(tmp_path_factory.mktemp("service"), "--redis-url", redis_server.url) as running:
        yield running


@pytest.fixture(scope="session")
def second_service(tmp_path_factory, redis_server):
    """Shares its Redis with `service`."""
    with Service(tmp_path_factory.mktemp("second"), "--redis-url", redis_server.url) as running:
        yield running


@pytest.fixture(scope="session")
def api(service):
    with service.api() as client:
        yield client


@pytest.fixture(scope="session")
def second_api(second_service):
    with second_service.api() as client:
        yield client


@pytest.fixture
def create(api):
    """Creates a model for one test, and returns its path."""
    paths = []

    def create(kind="classifier", **keys):
        paths.append(f"/v1/models/test-{uuid4().hex[:12]}")
        reply = api.put(paths[-1], json={"kind": kind, **keys})
        assert reply.status_code == 201, reply.text
        return paths[-1]

    yield create
    for path in paths:
        api.delete(path)
