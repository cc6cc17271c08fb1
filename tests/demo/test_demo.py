import os
import signal
import socket
import subprocess
import sys

import pytest

from rillet import Client
from rillet.demo.back_office import Servers
from rillet.demo.shop import SNAPSHOT, STREAMS
from rillet.demo.shoppers import Clicks

DEMO = [sys.executable, "-m", "rillet", "demo"]


@pytest.fixture
def client(service):
    with Client(service.url) as client:
        yield client
        for model in client.models():
            if model["name"].startswith("demo-"):
                client.delete(model["name"])


def test_feeds_a_running_service(service, client):
    command = [*DEMO, "--url", service.url, "--seconds", "1"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"Dashboard: {service.url}/" in output
    for stream in STREAMS:
        [snapshot] = client.snapshots(stream.name)
        assert snapshot["tag"] == SNAPSHOT
        assert client.model(stream.name)["events"] > snapshot["events"] > 1000
    clicks = client.metrics(Clicks.name)
    assert clicks["recent"]["log_loss"] < clicks["recent_baseline"]["log_loss"]
    assert clicks["labels"]["pending"] and client.challengers(Clicks.name)
    products = client.metrics("demo-products")
    assert products["overall"]["next_visit_hit_rate"] > products["baseline"]["next_visit_hit_rate"]
    cheap = client.recommend("demo-products", "u1", where={"price": {"max": 20}}, fields="price")
    assert [item["price"] <= 20 for item in cheap["items"]] == [True] * 10
    assert client.anomalies("demo-payments") and client.anomalies("demo-servers")


def test_the_sale_overloads_the_database_alone(client):
    servers = Servers(client)
    servers.create()
    servers.play(1.7e9, 160, on_sale=False)
    servers.play(1.7e9 + 160, 20, on_sale=True)
    listed = client.incidents(servers.name, state="open")
    assert [(each["key"], each["cause"]) for each in listed] == [("database", "high")]


def test_the_sale_is_found_as_a_drift(client):
    clicks = Clicks(client)
    clicks.create()
    for on_sale in False, True:
        assert not client.metrics(clicks.name)["drifts"]
        for _ in range(10):
            clicks.play(0, 5, on_sale)
    assert "loss" in [drift["kind"] for drift in client.metrics(clicks.name)["drifts"]]


@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)]
)
def test_its_own_service_is_private_and_leaves_nothing(send, number, tmp_path_factory, service):
    scratch = tmp_path_factory.mktemp("demo")
    real = {"RILLET_URL": service.url, "RILLET_REDIS_URL": service.options[-1]}
    with subprocess.Popen(
        [*DEMO, "--port", "0"],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | real | {"TMPDIR": str(scratch)},
        start_new_session=True,
    ) as demo:
        try:
            url = next(line for line in demo.stdout if line.startswith("Dashboard")).split()[-1]
            [pid_file] = scratch.glob("*/redis.pid")
            redis_pid = int(pid_file.read_text())
        finally:
            send(demo.pid, number)
        assert demo.wait(120) == 0
    assert service.url not in url
    assert not list(scratch.iterdir())
    with pytest.raises(ProcessLookupError):
        os.kill(redis_pid, 0)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(url.strip("/").rpartition(":")[2])))


def test_a_port_in_use_is_named(service):
    failed = subprocess.run([*DEMO, "--port", str(service.port)], capture_output=True, text=True)
    assert failed.returncode
    assert f"cannot listen on 127.0.0.1:{service.port}" in failed.stderr
    assert "--url" in failed.stderr
