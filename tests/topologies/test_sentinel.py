import pytest

from loadtest.service import free_port
from loadtest.topologies.sets import HOST, MASTER, SentinelSet, followers
from loadtest.topologies.traffic import Traffic, two_services
from rillet.errors import Invalid, Unavailable
from rillet.store.durability import check_redis
from tests.support import eventually
from tests.topologies.support import store_at


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with SentinelSet(tmp_path_factory.mktemp("sentinel"), sentinel_password="watch") as running:
        yield running


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [("=watch", "=guess", "refused the sentinel_username"), (MASTER, "other", "master named")],
)
def test_a_mistake_in_the_url_is_named(servers, right, wrong, cause):
    url = servers.url.replace(right, wrong)
    with store_at(url) as store, pytest.raises(Unavailable, match=cause):
        store.check()


def test_the_acl_that_redis_documents_for_sentinel_clients_is_enough(servers):
    questions = "get-master-addr-by-name", "master", "myid", "replicas", "sentinels", "masters"
    allowed = ["auth", "client|getname", "client|id", "client|setname", "command", "hello", "ping"]
    allowed += ["role", *(f"sentinel|{question}" for question in questions)]
    for sentinel in servers.sentinels:
        rules = (f"+{command}" for command in allowed)
        sentinel.execute_command("ACL", "SETUSER", "app", "on", ">word", "-@all", *rules)
    with store_at(servers.url.replace("=watch", "=word&sentinel_username=app")) as store:
        assert store.check()["replicas"] == 2


def test_a_plain_url_of_a_sentinel_is_refused(servers):
    url = f"redis://:watch@127.0.0.1:{servers.ports[0]}"
    with store_at(url) as store, pytest.raises(Invalid, match=r"redis\+sentinel://"):
        store.check()


def test_a_sentinel_with_the_wrong_address_is_outvoted(servers, tmp_path):
    port, config = free_port(), tmp_path / "stray.conf"
    lines = [f"bind {HOST}", f"port {port}", "requirepass watch"]
    config.write_text("\n".join([*lines, f"sentinel monitor {MASTER} {HOST} {free_port()} 2"]))
    stray = servers.launch_sentinel(config)
    try:
        with store_at(f"redis://:watch@{HOST}:{port}") as probe, pytest.raises(Invalid):
            probe.run(probe.connection.persistently(lambda: check_redis(probe.connection)))
        with store_at(servers.url.replace("//", f"//{HOST}:{port},")) as store:
            assert store.check()["replicas"] == 2
    finally:
        stray.kill()


def test_writes_go_on_when_one_of_two_replicas_dies(servers):
    primary, _, replica = servers.servers
    with store_at(servers.url, "spare") as store:
        store.create()
        replica.stop()
        eventually(lambda: followers(primary) == 1 and store.check()["writable"])
        assert store.append(1).header.seq == 1
    servers.launch(replica)
    eventually(lambda: followers(primary) == 2)


def test_failovers_lose_and_double_nothing(servers, tmp_path):
    with (
        two_services(tmp_path, "--redis-url", servers.url) as services,
        Traffic(services, ["clicks"]) as traffic,
    ):
        # The old primary stays up and keeps a replica, so it could go on acknowledging writes.
        old = servers.fail_over("", "handover")
        traffic.await_flow()
        servers.rejoin(old)
        eventually(lambda: followers(servers.primary_of("")) == 2)
        eventually(lambda: servers.sentinels[0].sentinel_master(MASTER)["port"] != old.port)
        servers.fail_over("", "kill")
        traffic.await_flow()
        audit = traffic.audit()
    assert audit.is_clean, audit


def test_a_new_worker_does_not_write_to_a_primary_whose_replicas_are_down(servers):
    primary = servers.primary_of("")
    for server in servers.servers:
        if server is not primary:
            server.stop()
    eventually(lambda: not followers(primary))
    with store_at(servers.url, timeout_s=0.5) as store:
        assert store.run(store.checkpoints.status()) is None
        with pytest.raises(Unavailable, match="must reach 1 of Redis's replicas and can reach 0"):
            store.create()
