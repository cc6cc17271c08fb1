"""The short cut for small requests must be invisible to any HTTP client."""

import json
import resource
import socket
import time
from contextlib import ExitStack

import pytest

from loadtest.service import Service
from tests.support import ok

BODY = b'{"x": 1, "y": 2}'


@pytest.fixture
def connection(service):
    with socket.create_connection(("127.0.0.1", service.port), timeout=30) as opened:
        yield opened


def post(model, *headers, body=BODY, version="1.1"):
    lines = [f"POST {model}/events HTTP/{version}", "Host: localhost", *headers]
    if "Transfer-Encoding: chunked" not in headers:
        lines.append(f"Content-Length: {len(body)}")
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


def replies(connection):
    stream = connection.makefile("rb")
    while status := stream.readline():
        headers = dict(line.lower().split(b":", 1) for line in iter(stream.readline, b"\r\n"))
        if b" 100 " not in status:
            yield json.loads(stream.read(int(headers[b"content-length"])))


def test_pipelined_requests_of_every_sort_are_answered_in_order(connection, create):
    model = create("regressor")
    requests = [
        post(model),
        post(model, body=BODY + b" " * 20_000),
        post(model, "Transfer-Encoding: chunked", body=b"10\r\n" + BODY + b"\r\n0\r\n\r\n"),
        f"GET {model} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode(),
        post(model, "Expect: 100-continue"),
        post(model, "Connection: close"),
    ]
    connection.sendall(b"".join(requests))
    assert [reply["events"] for reply in replies(connection)] == [1, 2, 3, 3, 4, 5]


def test_a_request_in_pieces_then_an_old_client(connection, create):
    model, answers = create("regressor"), replies(connection)
    request = post(model)
    for start in range(0, len(request), 7):
        connection.sendall(request[start : start + 7])
        time.sleep(0.002)
    assert next(answers)["events"] == 1
    connection.sendall(post(model, version="1.0"))
    assert [reply["events"] for reply in answers] == [2]


def test_a_body_cut_short_teaches_nothing(connection, api, create):
    model = create("regressor")
    connection.sendall(post(model, body=BODY + b"  ")[:-1])
    connection.shutdown(socket.SHUT_WR)
    assert list(replies(connection)) == []
    assert api.get(model).json()["events"] == 0


H2C = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAAAAIAAAAB"


def test_an_offer_to_upgrade_is_ignored_and_the_body_is_learned(connection, create):
    model, answers = create("regressor"), replies(connection)
    lines = post(model, *H2C, "Content-Type: application/x-ndjson", body=(BODY + b"\n") * 3000)
    chunked = post(model, *H2C, "Transfer-Encoding: chunked", body=b"10\r\n%s\r\n0\r\n\r\n" % BODY)
    connection.sendall(post(model, *H2C) + lines + chunked)
    assert [next(answers)["events"] for _ in range(3)] == [1, 3001, 3002]
    connection.sendall(post(model, *H2C).removesuffix(BODY))
    time.sleep(0.05)
    connection.sendall(BODY)
    assert next(answers)["events"] == 3003


@pytest.mark.parametrize(
    "start",
    [
        b"GET /healthz HTTP/1.1\r\nX-Long: ",
        b"GET /healthz?",
        b"POST /v1/models/m/events HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX-Long: ",
    ],
    ids=["header", "url", "trailer"],
)
def test_headers_without_end_are_refused(connection, start):
    connection.sendall(start + b"a" * 2_000_000)
    assert next(replies(connection))["status"] == 431


def test_silent_connections_are_closed_and_hold_nobody_up(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
        service = stack.enter_context(Service(tmp_path))
        resource.setrlimit(resource.RLIMIT_NOFILE, (2048, limits[1]))
        address = "127.0.0.1", service.port
        silent = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(1030)]
        silent[0].sendall(b"GET /healthz HTTP/1.1\r\nHost: local")
        ok(stack.enter_context(service.api()).get("/healthz"))
        assert {connection.recv(1) for connection in silent} == {b""}
