from itertools import repeat
from types import SimpleNamespace

import httpx
import pytest

from rillet import Client
from rillet.client import steps
from rillet.client.session import Unconfirmed
from rillet.errors import Invalid, NotFound, Overloaded, RilletError, Unavailable
from tests.client.helpers import Flaky, events


def test_a_write_whose_reply_was_lost_counts_once(service, new):
    name = new()
    with Client(service.url, transport=Flaky([Flaky.LOSE, Flaky.LOSE])) as client:
        reply = client.learn(name, events(3), predict=True)
    assert reply == {"learned": 3, "events": 3, "duplicate": True, "predictions": [None] * 3}


def test_a_retried_promotion_does_not_swap_back(service, client, new):
    name = new()
    client.add_challenger(name, "other", algorithm="linear", decay=0.5)
    with Client(service.url, transport=Flaky([Flaky.LOSE])) as flaky:
        assert flaky.promote(name, "other")["spec"]["decay"] == 0.5


def test_a_retried_deletion_succeeds(service, client):
    client.create("deleted twice", "classifier", algorithm="linear")
    with Client(service.url, transport=Flaky([Flaky.LOSE])) as flaky:
        flaky.delete("deleted twice")
        with pytest.raises(NotFound):
            flaky.delete("deleted twice")


def test_retry_after_is_honoured(service, new, monkeypatch):
    name, waits = new(), []
    monkeypatch.setattr(steps, "time", SimpleNamespace(sleep=waits.append))
    busy = httpx.Response(429, headers={"Retry-After": "7"}, json={"detail": "busy"})
    with Client(service.url, transport=Flaky([busy, busy])) as client:
        assert client.learn(name, events(1))["events"] == 1
    assert [int(wait) for wait in waits] == [7, 7]
    with (
        Client(service.url, transport=Flaky([busy]), retry_s=5) as client,
        pytest.raises(Overloaded, match="busy"),
    ):
        client.learn(name, events(1))


def test_an_unconfirmed_write_can_be_repeated_with_its_key(service, client, new):
    name = new()
    with (
        Client(service.url, transport=Flaky(repeat(Flaky.LOSE)), retry_s=0.1) as flaky,
        pytest.raises(Unconfirmed) as raised,
    ):
        flaky.learn(name, events(2))
    assert (
        client.learn(name, events(2), idempotency_key=raised.value.idempotency_key)["events"] == 2
    )


def test_a_refusal_is_not_retried(service, new):
    transport = Flaky([])
    with Client(service.url, transport=transport) as client, pytest.raises(Invalid):
        client.learn(new(), {"x": 1})
    assert len(transport.requests) == 1


def test_a_service_that_is_down_is_named_without_its_password():
    def refuse(request):
        raise httpx.ConnectError("refused")

    transport = httpx.MockTransport(refuse)
    with (
        Client("http://me:secret@127.0.0.1:1", transport=transport, retry_s=0) as client,
        pytest.raises(Unavailable, match=r"http://127\.0\.0\.1:1: refused") as raised,
    ):
        client.learn("m", events(1))
    assert not isinstance(raised.value, Unconfirmed)


@pytest.mark.parametrize("status", [200, 404, 502])
def test_a_page_from_something_else_is_an_error(service, status):
    transport = Flaky([httpx.Response(status, html="<h1>Hello</h1>")])
    with (
        Client(service.url, transport=transport, retry_s=0) as client,
        pytest.raises(RilletError, match=r"127\.0\.0\.1"),
    ):
        client.models()


def test_a_stale_answer_says_so(service):
    stale = httpx.Response(200, headers={"Rillet-Stale": "true"}, json={"predictions": [{"a": 1}]})
    with Client(service.url, transport=Flaky([stale])) as client:
        assert client.predict("m", [{}]) == [{"a": 1, "stale": True}]
