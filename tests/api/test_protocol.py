"""The short cut for small requests must be invisible to any HTTP client."""

import json
import socket
import time

import pytest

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
