"""Incidents reach a real Alertmanager and a webhook, both on loopback."""

import json
import shutil
import signal
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest
from typer.testing import CliRunner

from loadtest.service import RedisServer, Service, free_port
from rillet.cli import app
from tests.support import eventually, ok

MODEL, KEY = "/v1/models/hosts", 'web "1"\n'


@pytest.fixture
def alertmanager(tmp_path):
    if not shutil.which("prometheus-alertmanager"):
        pytest.skip("needs prometheus-alertmanager")
    address, config = f"127.0.0.1:{free_port()}", tmp_path / "alertmanager.yml"
    config.write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
    options = {"config.file": config, "storage.path": tmp_path / "alerts"}
    options |= {"web.listen-address": address, "cluster.listen-address": ""}
    command = ["prometheus-alertmanager", *(f"--{name}={v}" for name, v in options.items())]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        yield f"http://{address}"
        process.kill()


def alerts(url):
    with suppress(httpx.TransportError):
        return ok(httpx.get(f"{url}/api/v2/alerts", trust_env=False))


@pytest.fixture
def webhook():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = (
                json.loads(self.rfile.read(int(self.headers["content-length"]))),
                server.status,
            )
            (server.taken if status == 200 else server.refused).append(body)
            assert self.headers["idempotency-key"] == body["delivery_id"]
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.status, server.taken, server.refused = 503, [], []
        server.url = f"http://127.0.0.1:{server.server_port}/secret-token"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def test_live_incidents_are_delivered_through_refusals_and_a_crash(tmp_path, alertmanager, webhook):
    levels = 50 + np.random.default_rng(0).normal(size=1000)
    levels[600:630] += 30
    levels[-2:] += 30
    times = time.time() - 300 * np.arange(1000)[::-1]
    events = [{"host": KEY, "timestamp": t, "value": v} for t, v in zip(times, levels, strict=True)]
    with RedisServer(tmp_path / "redis") as redis:
        options = "--redis-url", redis.url, "--alertmanager-url", alertmanager
        service = Service(tmp_path, *options, env={"RILLET_WEBHOOK_URL": webhook.url})
        with service, service.api() as api:
            spec = {"kind": "anomaly", "algorithm": "series", "key_field": "host"}
            ok(api.put(MODEL, json=spec), 201)
            ok(api.post(f"{MODEL}/events", json=events))
            [alert] = eventually(lambda: alerts(alertmanager))
            labels = {"model": "hosts", "key": KEY, "incident": "2", "cause": "high"}
            assert alert["labels"] == {"alertname": "RilletIncident"} | labels
            assert "expected" in alert["annotations"]["summary"]
            eventually(lambda: len(webhook.refused) > 1)
            service.stop(signal.SIGKILL)
            webhook.status = 200
            service.start()
            [opened] = eventually(lambda: webhook.taken)
            assert opened == webhook.refused[0]
            assert (opened["id"], opened["key"], opened["state"]) == (2, KEY, "open")
            ok(api.post(f"{MODEL}/incidents/2/accept"))
            eventually(lambda: alerts(alertmanager) == [] and len(webhook.taken) > 1)
    assert [(body["id"], body["state"]) for body in webhook.taken] == [(2, "open"), (2, "resolved")]
    log = service.log.read_text()
    assert "status 503" in log and "secret-token" not in log


@pytest.mark.parametrize("url", ["localhost:9093", "ftp://secret@127.0.0.1", "http://"])
def test_a_destination_must_be_an_http_url(url):
    refused = CliRunner().invoke(app, ["serve", "--webhook-url", url])
    assert refused.exit_code and "--webhook-url must be" in refused.output
    assert "secret" not in refused.output
