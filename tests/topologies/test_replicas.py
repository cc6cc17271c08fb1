"""A primary and a replica at a plain URL."""

import signal

import pytest

from loadtest.service import Service
from loadtest.topologies.sets import HOST, data_server, followers
from loadtest.topologies.traffic import current, two_services
from rillet.errors import Unavailable
from rillet.store.log import INLINE_BYTES
from tests.support import eventually, ok
from tests.topologies.support import store_at


@pytest.fixture
def pair(tmp_path):
    with (
        data_server(tmp_path / "primary") as primary,
        data_server(tmp_path / "replica", replicaof=f"{HOST} {primary.port}") as replica,
    ):
        eventually(lambda: followers(primary))
        yield primary, replica


def test_neither_a_write_nor_its_retry_is_acknowledged_before_the_replica_has_it(pair):
    primary, replica = pair
    with store_at(primary.url) as store, store_at(primary.url, timeout_s=0.6) as retrier:
        retrier.incarnation = store.create().incarnation
        store.connection.timeout_s = 0.6
        replica.process.send_signal(signal.SIGSTOP)
        for sender in store, retrier:
            with pytest.raises(Unavailable, match="must reach 1 of Redis's replicas"):
                sender.append(1, b"x" * 2 * INLINE_BYTES)
        replica.process.send_signal(signal.SIGCONT)
        retrier.connection.timeout_s = 30
        assert retrier.run(retrier.connection.persistently(retrier.checkpoints.status)).head == 1
        eventually(lambda: followers(primary))
        assert retrier.append(1).header.seq == 1
        assert replica.client.hget("rillet:{model}:meta", "head") == b"1"


def test_with_the_replica_down_writes_are_refused_unwritten_and_reads_go_on(pair):
    primary, replica = pair
    with store_at(primary.url) as store:
        store.create().append(1)
        replica.stop()
        eventually(lambda: not store.check()["writable"])
        with pytest.raises(Unavailable, match="--min-replicas"):
            store.append(2)
        assert store.head() == 1
        replica.start()
        eventually(lambda: store.check()["writable"])
        assert store.append(2).header.seq == 2


def test_the_number_can_be_set(pair):
    primary, replica = pair
    with store_at(primary.url, min_replicas=0) as lax, store_at(primary.url, min_replicas=2) as two:
        two.incarnation = lax.create().incarnation
        with pytest.raises(Unavailable, match="must reach 2 of Redis's replicas and can reach 1"):
            two.append(1)
        replica.stop()
        assert lax.append(1).header.seq == 1


def test_a_replica_that_comes_later_is_waited_for(tmp_path):
    with data_server(tmp_path / "primary") as primary, store_at(primary.url) as store:
        store.create().append(1)
        with data_server(tmp_path / "replica", replicaof=f"{HOST} {primary.port}"):
            [node] = store.run(store.connection.topology.primaries())
            eventually(lambda: store.head() and node.is_replicated)
        with pytest.raises(Unavailable, match="must reach 1"):
            store.append(2)


def test_a_lost_tail_is_noticed_and_a_demoted_primary_is_not_read_as_current(pair, tmp_path):
    primary, replica = pair
    path, env = "/v1/models/m", {"RILLET_MIN_REPLICAS": "0"}

    def learn(api, field, count):
        reply = api.post(f"{path}/events", json=[{field: n, "y": n % 2} for n in range(count)])
        return ok(reply)["events"]

    with (
        two_services(tmp_path, "--redis-url", primary.url, env=env) as services,
        services[0].api() as first,
        services[1].api() as second,
    ):
        ok(first.put(path, json={"kind": "classifier", "algorithm": "linear"}), 201)
        learn(first, "kept", 10)
        eventually(lambda: replica.client.hget("rillet:{m}:meta", "head") == b"1")
        replica.client.replicaof("NO", "ONE")
        assert learn(first, "lost", 5) == ok(second.get(path))["events"] == 15

        primary.client.replicaof(HOST, replica.port)
        eventually(lambda: followers(replica))
        for api in first, second:
            assert api.get(path).headers["Rillet-Stale"] == "true"
        assert "is a replica" in ok(first.get("/readyz"), 503)["detail"]

        # The address now leads to a primary that never had the last entry.
        primary.client.replicaof("NO", "ONE")
        assert learn(first, "later", 7) == 17
        assert current(first, f"{path}/export").content == current(second, f"{path}/export").content
        fields = ok(second.get(f"{path}/summary"))["fields"]
        assert {field["name"] for field in fields} == {"kept", "later"}
        assert 'rillet_lost_log_tails_total{model="m"} 2.0' in first.get("/metrics").text
        assert all("lost the end of the model's log" in s.log.read_text() for s in services)


def test_without_wait_the_start_is_refused_and_a_running_worker_writes_nothing(pair, tmp_path):
    primary, _ = pair
    with store_at(primary.url) as store, store_at(primary.url) as later:
        later.incarnation = store.create().incarnation
        primary.client.execute_command("ACL SETUSER default -wait")
        with pytest.raises(Unavailable, match="refuses WAIT"):
            later.append(1)
        assert later.head() == 0
    with pytest.raises(RuntimeError, match="refuses WAIT"):
        Service(tmp_path, "--redis-url", primary.url).start()
    with Service(tmp_path, "--redis-url", primary.url, "--min-replicas", 0) as service:
        assert ok(service.api().get("/readyz"))["redis"]["writable"]
