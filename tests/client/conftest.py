from uuid import uuid4

import pytest

from loadtest.service import Service
from rillet import Client


@pytest.fixture
def client(service):
    with Client(service.url) as client:
        yield client


@pytest.fixture
def new(service):
    """Creates a model for one test, and returns its name."""
    with Client(service.url) as client:
        names = []

        def new(kind="classifier", **keys):
            names.append(f"test-{uuid4().hex[:12]}")
            if kind in ("classifier", "regressor"):
                keys.setdefault("algorithm", "linear")
            client.create(names[-1], kind, **keys)
            return names[-1]

        yield new
        for name in names:
            client.delete(name)


@pytest.fixture(scope="session")
def small_service(tmp_path_factory, redis_server):
    """Shares its Redis with `service`, and has low limits and keys."""
    limits = "--limit", "max_body_bytes=20000", "--limit", "max_rows=300"
    keys = {"RILLET_WRITE_KEYS": "writer", "RILLET_READ_KEYS": "reader"}
    folder = tmp_path_factory.mktemp("small")
    with Service(folder, "--redis-url", redis_server.url, *limits, env=keys) as running:
        yield running
