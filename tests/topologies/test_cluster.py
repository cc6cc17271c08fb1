from concurrent.futures import ThreadPoolExecutor

import pytest
from redis.crc import key_slot

from loadtest.topologies.sets import ClusterSet, cluster, followers
from loadtest.topologies.traffic import Traffic, two_services
from rillet.errors import Invalid, Unavailable
from rillet.store.keys import REGISTRY, model_keys
from rillet.store.log import INLINE_BYTES
from tests.support import eventually, ok
from tests.topologies.support import store_at

CLICKS = model_keys("clicks").meta


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with ClusterSet(tmp_path_factory.mktemp("cluster"), replicas=1) as running:
        yield running


@pytest.fixture(scope="module")
def services(tmp_path_factory, servers):
    with two_services(tmp_path_factory.mktemp("services"), "--redis-url", servers.url) as running:
        yield running


def test_the_wrong_kind_of_url_is_refused(servers, redis_server):
    with store_at(servers.servers[0].url) as store, pytest.raises(Invalid, match=r"redis\+cluster"):
        store.check()
    url = redis_server.url.replace("redis:", "redis+cluster:")
    with store_at(url) as store, pytest.raises(Unavailable, match="working Redis Cluster"):
        store.check()


def test_readiness_covers_every_primary(servers, services):
    with services[0].api() as api:
        report = ok(api.get("/readyz"))["redis"]
        assert (report["primaries"], report["replicas"], report["writable"]) == (3, 1, True)
        for primary in servers.primaries():
            primary.client.config_set("maxmemory-policy", "allkeys-lru")
            assert "allkeys-lru" in ok(api.get("/readyz"), 503)["detail"]
            primary.client.config_set("maxmemory-policy", "noeviction")


def test_resharding_fails_no_write(servers, services):
    with Traffic(services, ["moving"], pause_s=0.005) as traffic:
        for key in model_keys("moving").meta, REGISTRY.models:
            target = servers.move_slot(key)
            traffic.await_flow()
            assert target.client.exists(key)
        audit = traffic.audit()
    assert audit.is_clean, audit
    assert traffic.refusals() == 0


def test_a_large_append_waits_out_a_slot_that_is_half_moved(servers):
    keys, payload = model_keys("large"), b"x" * 2 * INLINE_BYTES
    with store_at(servers.url, "large", timeout_s=30) as store, ThreadPoolExecutor() as pool:
        store.create().append(1, payload)
        source = servers.primary_of(keys.meta)
        move = pool.submit(servers.move_slot, keys.meta)
        eventually(lambda: cluster(source, "COUNTKEYSINSLOT", key_slot(keys.meta.encode())) < 3)
        header = store.append(2, payload).header
        assert (header.seq, store.run(store.log.payload(header))) == (2, payload)
        # Each entry has a header and a payload, and a refused attempt must leave neither.
        assert move.result().client.hlen(keys.log) == 4


def test_after_a_failover_writes_wait_for_a_replica_and_nothing_is_lost(servers, services):
    with Traffic(services, ["clicks"]) as traffic:
        old = servers.fail_over(CLICKS, "kill")
        with store_at(servers.url, "clicks") as new_worker:
            status = new_worker.run(
                new_worker.connection.persistently(new_worker.checkpoints.status)
            )
            new_worker.incarnation = status.incarnation
            with pytest.raises(Unavailable, match="must reach 1 of Redis's replicas"):
                new_worker.append(1)
        servers.rejoin(old)
        eventually(lambda: followers(servers.primary_of(CLICKS)))
        traffic.await_flow()
        audit = traffic.audit()
    assert audit.is_clean, audit
