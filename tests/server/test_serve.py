import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from loadtest.service import Service
from tests.support import clicks, eventually, ok

MODEL = "/v1/models/m"
QUESTION = {"price": 48, "page": "b"}


def test_a_kill_in_the_middle_changes_nothing_and_a_clean_stop_leaves_no_events(tmp_path):
    events = [event | {"event_id": f"secret-{row}"} for row, event in enumerate(clicks(1000))]
    # Longer than a unix socket's path can be.
    with Service(tmp_path / ("deep" * 30)) as service, service.api() as api:
        for model in MODEL, f"{MODEL}-whole":
            ok(api.put(model, json={"kind": "classifier"}), 201)
        ok(api.post(f"{MODEL}/events", json=events[:500]))
        service.stop(signal.SIGKILL)
        service.start()
        assert ok(api.post(f"{MODEL}/events", json=events[500:]))["events"] == 1000
        ok(api.post(f"{MODEL}-whole/events", json=events))
        answer = ok(api.post(f"{MODEL}-whole/predict", json=QUESTION))
        assert ok(api.post(f"{MODEL}/predict", json=QUESTION)) == answer

        assert service.stop() == 0
        files = [path for path in service.data_dir.rglob("*") if path.is_file()]
        assert not any(b"secret-" in path.read_bytes() for path in files)
        assert stat.S_IMODE(service.data_dir.stat().st_mode) == 0o700
        service.start()
        assert ok(api.post(f"{MODEL}/predict", json=QUESTION)) == answer
        assert "secret-" not in service.log.read_text()


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("crowd"), "--workers", 4) as service:
        yield service


def test_four_workers_count_exactly_and_report_as_one(crowd):
    # A new connection for each request, to reach every worker.
    with crowd.api(limits=httpx.Limits(max_keepalive_connections=0)) as api:
        ok(api.put(MODEL, json={"kind": "classifier"}), 201)

        def work(number):
            ok(api.post(f"{MODEL}/events", json=clicks(50, number)))
            ok(api.post(f"{MODEL}/predict", json=QUESTION))

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(200)))
            replies = set(
                pool.map(lambda _: api.post(f"{MODEL}/predict", json=QUESTION).text, range(20))
            )
        assert len(replies) == 1
        samples = {
            (sample.name, *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(api.get("/metrics").text)
            for sample in family.samples
        }
    assert samples["rillet_events_total", "m"] == 10_000
    assert samples["rillet_requests_total", "learn_events", "200"] == 200
    assert samples["rillet_request_seconds_count", "predict"] == 220
    assert samples["rillet_model_quality", "accuracy", "m", "overall"] > 0.8


def test_events_leave_redis_and_a_killed_redis_comes_back(crowd):
    with crowd.api() as api:
        ok(api.put(f"{MODEL}2", json={"kind": "classifier"}), 201)
        ok(api.post(f"{MODEL}2/events", json=clicks(300)))
        os.kill(crowd.redis_pid(), signal.SIGKILL)
        assert ok(api.post(f"{MODEL}2/events", json=clicks(300)))["events"] == 600
        assert ok(api.get("/readyz"))["redis"]["durable"]
        eventually(lambda: not crowd.redis().keys("*:log"))
        for card in ok(api.get("/v1/models"))["models"]:
            ok(api.delete(f"/v1/models/{card['name']}"), 204)
        assert crowd.redis().keys() == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (lambda crowd: ["--port", "0", "--data-dir", crowd.data_dir], "another Rillet service"),
        (lambda crowd: ["--port", str(crowd.port)], "cannot listen on"),
        (lambda crowd: ["--limit", "max_rows=many"], "max_rows must be a whole number"),
    ],
)
def test_a_start_that_cannot_work_says_why(crowd, tmp_path, options, cause):
    command = [sys.executable, "-m", "rillet", "serve", *options(crowd)]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)
    assert run.returncode != 0
    assert cause in run.stderr
    assert "Traceback" not in run.stderr
