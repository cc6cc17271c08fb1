"""What a user of a running service sees while Redis is in trouble, and afterwards."""

import json
import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from uuid import uuid4

import httpx
import pytest

from loadtest.service import RedisServer, Service
from rillet.store.keys import REGISTRY, model_keys
from tests.support import clicks, eventually, ok

LINEAR = {"kind": "classifier", "algorithm": "linear"}
QUESTION = {"price": 48, "page": "b"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("outages"), "--redis-timeout-s", 1.5) as running:
        yield running


@pytest.fixture
def api(service):
    with service.api() as client:
        yield client


@pytest.fixture
def name(api):
    """Of a model that has learned 100 events."""
    name = uuid4().hex
    ok(api.put(f"/v1/models/{name}", json=LINEAR), 201)
    ok(learn(api, name, clicks(100)))
    return name


def learn(api, name, events, key=""):
    return api.post(f"/v1/models/{name}/events", json=events, headers={"Idempotency-Key": key})


def predict(api, name):
    return api.post(f"/v1/models/{name}/predict", json=QUESTION)


def refusal(reply):
    assert reply.status_code == 503, reply.text
    assert "Retry-After" in reply.headers
    return reply.json()["detail"]


def events_after_retrying(api, name, events, key):
    eventually(lambda: learn(api, name, events, key).is_success)
    reply = api.get(f"/v1/models/{name}")
    assert "Rillet-Stale" not in reply.headers
    return ok(reply)["events"]


def test_a_paused_redis_refuses_writes_and_serves_stale_reads(service, api, name):
    answer = ok(predict(api, name))
    os.kill(service.redis_pid(), signal.SIGSTOP)
    try:
        assert "Redis" in refusal(learn(api, name, clicks(10), "paused"))
        stale, listed = predict(api, name), api.get("/v1/models")
        assert ok(stale) == answer
        assert name in [card["name"] for card in ok(listed)["models"]]
        assert stale.headers["Rillet-Stale"] == listed.headers["Rillet-Stale"] == "true"
        refusal(api.get("/readyz"))
        ok(api.get("/healthz"))
    finally:
        os.kill(service.redis_pid(), signal.SIGCONT)
    assert events_after_retrying(api, name, clicks(10), "paused") == 110


def test_reads_that_skip_redis_still_notice_that_it_is_paused(service, api, name):
    answer = ok(predict(api, name))
    os.kill(service.redis_pid(), signal.SIGSTOP)
    try:
        eventually(lambda: "Rillet-Stale" in predict(api, name).headers)
        assert ok(predict(api, name)) == answer
    finally:
        os.kill(service.redis_pid(), signal.SIGCONT)
    eventually(lambda: "Rillet-Stale" not in predict(api, name).headers)


def test_reads_follow_a_service_that_shares_the_private_redis(service, api, name, tmp_path):
    path, url = f"/v1/models/{name}", f"unix://{service.data_dir}/redis.sock"
    with Service(tmp_path, "--redis-url", url) as second, second.api() as other:
        for learned in range(100, 140):
            assert [ok(api.get(path))["events"] for _ in range(2)] == [learned] * 2
            ok(learn(other, name, clicks(1)))
        ok(api.get(path))
        assert other.delete(path).is_success
        assert api.get(path).status_code == 404
        ok(other.put(path, json=LINEAR), 201)
        assert ok(api.get(path))["events"] == 0


def test_a_full_redis_refuses_writes_until_a_checkpoint_frees_it(service, api, name):
    redis, events, learned = service.redis(), clicks(10_000), 100
    redis.config_set("maxmemory", redis.info("memory")["used_memory"] + 3_000_000)
    try:
        for _ in range(1000):
            if not (reply := learn(api, name, events, f"after-{learned}")).is_success:
                break
            learned += len(events)
        assert "full" in refusal(reply)
        assert ok(api.get(f"/v1/models/{name}"))["events"] == learned > 100
        assert events_after_retrying(api, name, events, f"after-{learned}") == learned + len(events)
    finally:
        redis.config_set("maxmemory", 0)


@contextmanager
def full_disk(service):
    """Files cannot grow, for this Redis and for any that the parent starts in its place."""

    def limit_files(size):
        for pid in service.process.pid, service.redis_pid():
            with suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    [commands] = service.data_dir.glob("appendonlydir/*.incr.aof")
    limit_files(commands.stat().st_size + 1000)
    try:
        yield
    finally:
        limit_files(resource.RLIM_INFINITY)


def test_a_full_disk_refuses_writes_until_there_is_room(service, api, name):
    answer, events = ok(predict(api, name)), clicks(1000)
    with full_disk(service):
        assert "Redis" in refusal(learn(api, name, events, "no-room"))
        assert ok(predict(api, name)) == answer
    assert events_after_retrying(api, name, events, "no-room") == 1100


def damaged_copy(service, name):
    """The name of a model with a rotten checkpoint, which no worker has in memory."""
    redis, copy = service.redis(), uuid4().hex
    eventually(lambda: redis.hget(model_keys(name).meta, "folded") == b"1")
    for source, target in zip(model_keys(name), model_keys(copy), strict=True):
        redis.copy(source, target)
    redis.hset(model_keys(copy).chunks, redis.hkeys(model_keys(copy).chunks)[0], "rot")
    redis.sadd(REGISTRY.models, copy)
    return copy


def test_a_damaged_model_is_reported_and_can_be_replaced_or_deleted(service, api, name):
    replaced, deleted = damaged_copy(service, name), damaged_copy(service, name)
    for damaged in replaced, deleted:
        assert "damaged" in refusal(predict(api, damaged))
        assert "damaged" in refusal(learn(api, damaged, clicks(1)))
        assert "damaged" in refusal(api.put(f"/v1/models/{damaged}", json=LINEAR))
        assert f'rillet_model_damaged{{model="{damaged}"}} 1.0' in api.get("/metrics").text
    cards = ok(api.get("/v1/models"))["models"]
    assert {card["name"] for card in cards if "error" in card} == {replaced, deleted}

    backup = api.get(f"/v1/models/{name}/export").content
    assert ok(api.put(f"/v1/models/{replaced}/import", content=backup))["events"] == 100
    assert ok(predict(api, replaced)) == ok(predict(api, name))
    ok(api.delete(f"/v1/models/{deleted}"), 204)
    assert service.redis().keys(f"*{deleted}*") == []
    assert not any("error" in card for card in ok(api.get("/v1/models"))["models"])


def test_sigterm_under_load_answers_what_it_took_then_saves_and_exits(tmp_path):
    name, acknowledged = uuid4().hex, []

    def write(api):
        with suppress(httpx.TransportError):
            while True:
                acknowledged.append(ok(learn(api, name, clicks(10)))["learned"])

    with (
        RedisServer(tmp_path) as server,
        Service(tmp_path, "--redis-url", server.url) as service,
        service.api() as api,
    ):
        ok(api.put(f"/v1/models/{name}", json=LINEAR), 201)
        with ThreadPoolExecutor(4) as pool:
            writers = [pool.submit(write, api) for _ in range(4)]
            eventually(lambda: len(acknowledged) > 100)
            assert service.stop() == 0
        for writer in writers:
            writer.result()
        redis, keys = server.client, model_keys(name)
        assert not redis.exists(keys.log)
        assert json.loads(redis.hget(keys.meta, "card"))["events"] == sum(acknowledged)
