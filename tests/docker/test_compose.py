"""The Compose file's topology, run as plain processes from the same configuration files."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest
import yaml

from loadtest.service import RedisServer, free_port
from loadtest.topologies.traffic import two_services
from tests.support import eventually, ok

DOCKER = Path(__file__).parents[2] / "docker"
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
VARIABLES = {
    "RILLET_REDIS_PASSWORD": "storage",
    "RILLET_ADMIN_KEYS": "admin",
    "RILLET_METRICS_KEY": "scraper",
}
LINEAR = {"kind": "classifier", "algorithm": "linear"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def compose_config():
    for program in ["docker", "compose"], ["docker-compose"]:
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([*program, "version"], check=True, capture_output=True)
            break
    else:
        pytest.skip("Docker Compose is not installed")
    command = [*program, "--profile", "loadtest", "config", "--format", "json"]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("RILLET_")}
    return lambda variables: subprocess.run(
        command, cwd=DOCKER, env=inherited | variables, capture_output=True, text=True
    )


def test_compose_accepts_the_file_and_publishes_on_loopback_only(compose_config):
    result = compose_config(VARIABLES)
    assert result.returncode == 0, result.stderr
    services = json.loads(result.stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert "ports" not in services["redis"]
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    assert all(Path(mount["source"]).is_file() for mount in mounts if mount["type"] == "bind")


@pytest.mark.parametrize("missing", VARIABLES)
def test_compose_refuses_to_start_without_a_secret(compose_config, missing):
    result = compose_config({name: value for name, value in VARIABLES.items() if name != missing})
    assert result.returncode and missing in result.stderr


def compose_services():
    text = (DOCKER / "compose.yaml").read_text()
    filled = re.sub(r"\$\{(\w+)[^}]*\}", lambda found: VARIABLES.get(found[1], ""), text)
    return yaml.safe_load(filled)["services"]


def start_proxy(folder, servers):
    port, config = free_port(), folder / "nginx.conf"
    text = (DOCKER / "nginx.conf").read_text()
    assert "listen 8080;" in text
    config.write_text(text.replace("listen 8080;", f"listen 127.0.0.1:{port};"))
    (folder / "servers.conf").write_text("".join(f"server 127.0.0.1:{s.port};" for s in servers))
    return subprocess.Popen([NGINX, "-e", "stderr", "-p", folder, "-c", config]), port


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    if not NGINX:
        pytest.skip("nginx is not installed")
    folder, described = tmp_path_factory.mktemp("compose"), compose_services()
    password = described["redis"]["command"][-1]
    with ExitStack() as running:
        redis = RedisServer(folder / "redis", requirepass=password)
        # Only the file is to make it durable.
        redis.config |= {"appendonly": "no", "include": DOCKER / "redis.conf"}
        running.enter_context(redis)
        env = described["rillet-1"]["environment"]
        env = {
            k: (v or "").replace("redis:6379", f"127.0.0.1:{redis.port}") for k, v in env.items()
        }
        servers = running.enter_context(two_services(folder, env=env))
        nginx, port = start_proxy(folder, servers)
        running.callback(nginx.wait)
        running.callback(nginx.terminate)
        url = f"http://127.0.0.1:{port}"
        proxy = httpx.Client(base_url=url, headers=bearer("admin"), timeout=300, trust_env=False)
        running.enter_context(proxy)

        def is_up():
            with suppress(httpx.TransportError):
                return proxy.get("/healthz").is_success

        eventually(is_up)
        yield proxy, servers


def create(proxy, name, spec=LINEAR):
    path = f"/v1/models/{quote(name, safe='')}"
    assert ok(proxy.put(path, json=spec), 201)["name"] == name
    return path


def requests_served(server):
    """Of those for models, scraped with Prometheus's key."""
    with server.api(headers=bearer(VARIABLES["RILLET_METRICS_KEY"])) as api:
        lines = api.get("/metrics").raise_for_status().text.splitlines()
    counts = [line for line in lines if line.startswith("rillet_requests_total")]
    return sum(float(line.split()[-1]) for line in counts if "prometheus" not in line)


def test_redis_is_durable_and_keys_are_needed(stack):
    proxy, _ = stack
    assert ok(proxy.get("/readyz"))["redis"]["durable"]
    ok(proxy.get("/v1/models", headers=bearer("guess")), 401)
    ok(proxy.put("/v1/models/m", json=LINEAR, headers=bearer("scraper")), 403)


def test_prometheus_and_the_proxy_name_every_server():
    servers = [f"{name}:8000" for name in compose_services() if name.startswith("rillet")]
    [job] = yaml.safe_load((DOCKER / "prometheus.yml").read_text())["scrape_configs"]
    assert job["static_configs"] == [{"targets": servers}]
    assert re.findall(r"^server (\S+)", (DOCKER / "servers.conf").read_text(), re.M) == servers


def test_each_model_stays_on_one_server_and_both_get_some(stack):
    proxy, servers = stack
    used = set()
    for number in range(40):
        before = [*map(requests_served, servers)]
        path = create(proxy, f"shop/{number}")
        ok(proxy.post(f"{path}/events?predict=true", json={"x": 1, "y": True}))
        ok(proxy.post(f"{path}/predict", json={"x": 1}))
        ok(proxy.delete(f"{path}?why=done"), 204)
        gains = [requests_served(s) - count for s, count in zip(servers, before, strict=True)]
        assert sorted(gains) == [0, 4]
        used.add(gains.index(4))
        if len(used) == len(servers):
            return
    pytest.fail("one server got every model")


@pytest.mark.parametrize("name", ["a/b", "a//b/../c", "50% é?", "x%2Fy"])
def test_names_pass_through_undecoded(stack, name):
    proxy, _ = stack
    path = create(proxy, name)
    assert ok(proxy.post(f"{path}/events", json={"x": 1, "y": True}))["events"] == 1
    assert ok(proxy.get(path))["name"] == name


def test_a_large_body_passes(stack):
    proxy, _ = stack
    body = json.dumps([{"x": 1, "y": True}] * 100).encode() + b" " * 20_000_000
    headers = {"Content-Type": "application/json"}
    reply = proxy.post(f"{create(proxy, 'large')}/events", content=body, headers=headers)
    assert ok(reply)["learned"] == 100


def test_a_live_stream_is_not_held_back(stack):
    proxy, _ = stack
    path = create(proxy, "live", {"kind": "anomaly", "algorithm": "gaussian"})
    ok(proxy.post(f"{path}/events", json=[{"x": n % 7} for n in range(500)]))
    with proxy.stream("GET", f"{path}/anomalies", headers={"Accept": "text/event-stream"}) as live:
        ok(proxy.post(f"{path}/events", json={"x": 1e6}))
        flagged = next(line for line in live.iter_lines() if line.startswith("data: "))
    assert json.loads(flagged.removeprefix("data: "))["score"] > 0


def test_the_other_server_takes_over(stack):
    proxy, servers = stack
    paths = [create(proxy, f"spare-{number}") for number in range(8)]
    for path in paths:
        ok(proxy.post(f"{path}/events", json={"x": 1, "y": True}))
    servers[0].stop(signal.SIGTERM)
    for path in paths:
        assert ok(proxy.post(f"{path}/events", json={"x": 1, "y": True}))["events"] == 2
