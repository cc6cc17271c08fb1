import shutil
import ssl
import subprocess
import sys

import pytest

from loadtest.service import RedisServer, Service, free_port
from tests.support import ok

ROLES = ["read", "write", "admin"]
KEYS = {f"RILLET_{role.upper()}_KEYS": f"spare-{role}, secret-{role}" for role in ROLES}
OPEN = {("GET", "/healthz"), ("GET", "/readyz")}
WRITES = {
    "events",
    "labels",
    "items",
    "decide",
    "accept",
    "{item}",
    "{key}",
    "{event_id}",
    "{value}",
}


def key(role):
    return {"Authorization": f"Bearer secret-{role}"}


def role_for(method, path):
    last = path.rpartition("/")[2]
    if (last in WRITES and method != "GET") or "/users/" in path:
        return "write"
    reads = last in ("predict", "rank", "recommendations", "similar") or method == "GET"
    return "read" if reads and last not in ("export", "backup") else "admin"


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    with RedisServer(folder, requirepass="secret-redis") as redis:
        url = redis.url.replace("//", "//:secret-redis@")
        with Service(folder, env=KEYS | {"RILLET_REDIS_URL": url}) as service:
            yield service
        assert "secret" not in service.log.read_text()


def test_every_route_needs_its_role(locked):
    with locked.api() as api:
        paths = ok(api.get("/openapi.json"))["paths"]
        routes = {(method.upper(), path) for path in paths for method in paths[path]}
        assert len(routes) > 30
        for method, path in routes - OPEN:
            needed = ROLES.index(role_for(method, path))
            for wrong in {}, key("guess"), {"Authorization": "Basic secret-admin"}:
                refusal = api.request(method, path, headers=wrong)
                assert (refusal.status_code, refusal.headers["WWW-Authenticate"]) == (401, "Bearer")
            for rank, role in enumerate(ROLES):
                status = api.request(method, path, headers=key(role)).status_code
                assert (status == 403) == (rank < needed), (method, path, role, status)
        for _, path in OPEN:
            ok(api.get(path))


def test_remembering_is_a_write_and_streams_need_a_key(locked):
    with locked.api() as api:
        ok(api.put("/v1/models/m", json={"kind": "regressor"}, headers=key("admin")), 201)
        ok(api.post("/v1/models/m/predict", json={}, headers=key("read")))
        remember = "/v1/models/m/predict?remember=true"
        ok(api.post(remember, json={}, headers=key("read")), 403)
        ok(api.post(remember, json={}, headers=key("write")))
        ok(api.get("/v1/models/m/anomalies", headers={"Accept": "text/event-stream"}), 401)
        ok(api.get("/v1/models", headers=key("read") | {"Host": "rillet.example"}))


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "shop.example"},
        {"Host": "127.0.0.1.shop.example"},
        {"Host": "["},
        {"Origin": "https://shop.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_with_no_keys_other_hosts_and_origins_are_refused(api, create, headers):
    model = create()
    ok(api.post(f"{model}/events", json={"y": 1}, headers=headers), 403)
    ok(api.get("/v1/models", headers=headers), 403)
    assert ok(api.get(model))["events"] == 0


def test_with_no_keys_its_own_pages_are_answered(api, service):
    ok(api.get("/v1/models", headers={"Origin": service.url}))
    for host in "localhost:8000", "[::1]:8000":
        ok(api.get("/v1/models", headers={"Host": host, "Origin": f"http://{host}"}))


def test_with_no_keys_it_listens_on_loopback_only(tmp_path):
    command = [sys.executable, "-m", "rillet", "serve", "--host", "0.0.0.0", "--port", "0"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)
    assert run.returncode != 0
    assert "RILLET_ADMIN_KEYS" in run.stderr


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_for_the_server_and_for_redis(tmp_path):
    cert, private = tmp_path / "cert.pem", tmp_path / "key.pem"
    subject = ["-subj", "/CN=rillet", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1", *subject]
    subprocess.run([*make, "-keyout", private, "-out", cert], check=True, capture_output=True)
    tls_port = free_port()
    files = {"tls_cert_file": cert, "tls_key_file": private, "tls_auth_clients": "no"}
    url = f"rediss://127.0.0.1:{tls_port}?ssl_ca_certs={cert}"
    options = "--redis-url", url, "--tls-cert", cert, "--tls-key", private
    with (
        RedisServer(tmp_path, tls_port=tls_port, **files),
        Service(tmp_path, *options) as service,
        service.api(verify=ssl.create_default_context(cafile=cert)) as api,
    ):
        assert service.url.startswith("https://")
        ok(api.put("/v1/models/m", json={"kind": "regressor"}), 201)
        assert ok(api.post("/v1/models/m/events", json={"y": 1}))["events"] == 1
