import gzip
import re
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from loadtest.service import Service
from tests.support import clicks, eventually, ok

MODEL = "/v1/models/m"
LIMITS = {
    "max_body_bytes": 1_000_000,
    "max_rows": 3000,
    "max_fields": 50,
    "max_answer_values": 2500,
    "max_models": 2,
    "max_queued_requests": 4,
    "max_queued_bytes": 1_000_000,
    "max_import_bytes": 1000,
}
HEADROOM_BYTES = 200 << 20


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    options = [word for name, value in LIMITS.items() for word in ("--limit", f"{name}={value}")]
    with Service(tmp_path_factory.mktemp("limited"), *options) as service, service.api() as api:
        ok(api.put(MODEL, json={"kind": "classifier", "algorithm": "linear"}), 201)
        yield service


@pytest.fixture
def capped(limited):
    """A client of a worker that cannot allocate much more than it has."""
    [worker] = limited.worker_pids()
    status = Path(f"/proc/{worker}/status").read_text()
    used = int(status.split("VmData:")[1].split()[0]) * 1024
    resource.prlimit(worker, resource.RLIMIT_DATA, (used + HEADROOM_BYTES, resource.RLIM_INFINITY))
    with limited.api() as api:
        events = ok(api.get(MODEL))["events"]
        yield api
        assert ok(api.get(MODEL))["events"] == events
    resource.prlimit(worker, resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
    assert limited.worker_pids() == [worker]


def start_body(service, length, sent=b""):
    connection = socket.create_connection(("127.0.0.1", service.port), timeout=30)
    head = f"POST {MODEL}/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(head.encode() + sent)
    return connection


def test_a_large_body_is_refused_before_it_is_sent(limited):
    with start_body(limited, 10**12) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_size_counts_after_decompression_and_without_a_length(capped):
    packed = gzip.compress(b" " * 10**6) * 800
    reply = capped.post(f"{MODEL}/events", content=packed, headers={"Content-Encoding": "gzip"})
    assert "1000000 bytes" in ok(reply, 413)["detail"]
    ok(capped.post(f"{MODEL}/events", content=(b" " * 100_000 for _ in range(11))), 413)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("[" + '{"y": 1},' * 3000 + '{"y": 1}]', "3,?000"),
        ("{" + "".join(f'"f{n}": 1,' for n in range(60)) + '"y": 1}', "50"),
        ('{"y": 1, "a":' + '{"a":' * 20 + "1" + "}" * 21, "nest"),
        ('{"y": 1, "a":' + "[" * 100_000 + "]" * 100_000 + "}", "nest"),
        ('{"y": 1, "event_id": "' + "x" * 600 + '"}', "512"),
    ],
    ids=["rows", "fields", "depth", "extreme depth", "id"],
)
def test_events_past_a_limit_are_refused(capped, body, cause):
    reply = capped.post(f"{MODEL}/events", content=body)
    assert reply.status_code in (400, 413, 422)
    assert re.search(cause, reply.json()["detail"])


def test_models_specs_and_imports_are_bounded(capped):
    ok(capped.put(f"{MODEL}2", json={"kind": "regressor", "algorithm": "linear"}), 201)
    assert "limit of 2" in ok(capped.put(f"{MODEL}3", json={"kind": "regressor"}), 422)["detail"]
    ok(capped.put(f"{MODEL}2", json={"kind": "regressor", "algorithm": "linear"}))
    ok(capped.delete(f"{MODEL}2"), 204)
    ok(capped.put(f"{MODEL}2", json={"kind": "pca", "k": 10**8}), 422)
    ok(capped.put(f"{MODEL}2", content='{"kind":' + "[" * 500 + "]" * 500 + "}"), 400)
    ok(capped.put(f"{MODEL}/import", content=b"x" * 1001), 413)


def test_a_reply_that_would_be_too_large_is_refused(capped):
    reply = capped.post(f"{MODEL}/events?predict=true", json=clicks(2000))
    assert "at most 1,250 events" in ok(reply, 413)["detail"]
    ok(capped.put(f"{MODEL}2", json={"kind": "pca"}), 201)
    ok(capped.post(f"{MODEL}2/events", json=[{"v": [n] * 25} for n in range(9)]))
    assert (
        len(ok(capped.post(f"{MODEL}2/predict?reconstruct=true", json=[{}] * 50))["predictions"])
        == 50
    )
    ok(capped.post(f"{MODEL}2/predict?reconstruct=true", json=[{}] * 51), 413)
    ok(capped.delete(f"{MODEL}2"), 204)


def test_a_slow_client_holds_up_only_large_bodies(limited):
    large = b"[" + b" " * 500_000 + b"]"

    def is_held_up():
        # If the two bodies race, the slow one can be the one that is refused.
        with start_body(limited, 999_000, b" " * 900_000):
            for _ in range(5):
                ok(api.post(f"{MODEL}/predict", json={"price": 1}))
            refused = api.post(f"{MODEL}/events", content=large).status_code == 429
            ok(api.post(f"{MODEL}/predict", json={"price": 1}))
            return refused

    with limited.api() as api:
        eventually(is_held_up)
        eventually(lambda: api.post(f"{MODEL}/events", content=large).status_code == 200)


def test_a_full_queue_gets_429_and_other_models_go_on(limited):
    heavy = "/v1/models/heavy"
    with limited.api() as api, ThreadPoolExecutor(12) as pool:
        spec = {"kind": "classifier", "algorithm": "river", "estimator": "forest.ARFClassifier"}
        ok(api.put(heavy, json=spec), 201)
        first = pool.submit(api.post, f"{heavy}/events", json=clicks(3000))
        eventually(lambda: limited.redis().exists("rillet:{heavy}:log"))
        ok(api.post(f"{MODEL}/predict", json={"price": 1}))
        assert not first.done()
        replies = [pool.submit(api.get, heavy) for _ in range(8)]
        refused = [r.result() for r in replies if r.result().status_code != 200]
        assert {(r.status_code, r.headers["Retry-After"]) for r in refused} == {(429, "1")}
        assert ok(first.result())["events"] == 3000
        ok(api.delete(heavy), 204)
