import pytest

from loadtest.service import RedisServer, Service
from tests.support import ok


def test_a_redis_that_evicts_is_refused(tmp_path):
    with (
        RedisServer(tmp_path, maxmemory_policy="volatile-lru") as redis,
        pytest.raises(RuntimeError, match="maxmemory-policy is volatile-lru"),
    ):
        Service(tmp_path, "--redis-url", redis.url).start()


def test_durability_is_reported_even_where_config_is_forbidden(tmp_path):
    with RedisServer(tmp_path, appendfsync="everysec") as redis:
        redis.client.execute_command("ACL SETUSER managed on >word ~* +@all -config")
        url = redis.url.replace("//", "//managed:word@")
        with Service(tmp_path, "--redis-url", url) as service, service.api() as api:
            assert "may lose acknowledged events" in service.log.read_text()
            report = ok(api.get("/readyz"))["redis"]
            assert (report["appendfsync"], report["durable"]) == ("unknown", False)
            redis.client.execute_command("ACL SETUSER managed +config")
            assert ok(api.get("/readyz"))["redis"]["appendfsync"] == "everysec"
            redis.client.config_set("maxmemory-policy", "allkeys-lru")
            assert "allkeys-lru" in ok(api.get("/readyz"), 503)["detail"]


def test_the_advice_on_durability_keeps_a_dump_and_the_documented_acl_is_enough(tmp_path):
    with RedisServer(tmp_path, appendonly="no") as redis:
        redis.client.execute_command("ACL SETUSER app on >word ~rillet:* +@all -@dangerous")
        url = redis.url.replace("//", "//app:word@")
        with pytest.raises(RuntimeError, match=r"\+info"):
            Service(tmp_path, "--redis-url", url).start()
        redis.client.execute_command("ACL SETUSER app +info")
        with Service(tmp_path, "--redis-url", url) as service, service.api() as api:
            assert "on the running server, CONFIG SET appendonly yes" in service.log.read_text()
            ok(api.put("/v1/models/m", json={"kind": "regressor", "algorithm": "linear"}), 201)
            ok(api.post("/v1/models/m/events", json={"x": 1, "y": 2}))
            ok(api.put("/v1/models/m/snapshots/first"), 201)
            ok(api.delete("/v1/models/m"), 204)
