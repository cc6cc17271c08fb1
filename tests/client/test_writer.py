import math
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import httpx
import pytest

from rillet import Client
from rillet.client.writer import Undelivered
from rillet.errors import Invalid, Overloaded
from tests.client.helpers import Flaky, events, outcome


def test_threads_share_a_writer_through_lost_replies(service, client, new):
    name = new()
    transport = Flaky([Flaky.LOSE, None, None, Flaky.LOSE])
    with Client(service.url, transport=transport) as flaky:
        writer = flaky.writer(name, batch_rows=100, max_buffered=150)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(writer.add, events(2000)))
    assert writer.learned == client.model(name)["events"] == 2000
    assert len(transport.requests) < 200


def test_events_keep_their_order_and_their_values_at_the_time(client, new):
    name, reference = new(), new()
    reused = {}
    with client.writer(name, batch_rows=7) as writer:
        for event in events(50):
            reused.update(event)
            writer.add(reused)
    client.learn(reference, events(50))
    assert outcome(client, name) == outcome(client, reference)
    with pytest.raises(RuntimeError, match="closed"):
        writer.add(reused)


def test_a_lone_event_goes_after_the_delay(client, new):
    reported = threading.Event()
    with client.writer(new(), max_delay_s=0.01, on_failure=lambda _: reported.set()) as writer:
        writer.add({"x": "no target"})
        assert reported.wait(30)


def test_bad_events_come_back_and_the_others_are_learned(small_service, new):
    name = new()
    bad = [{"x": math.inf, "y": True}, {"x": "a" * 30_000, "y": True}]
    with Client(small_service.url, "writer") as client:
        writer = client.writer(name, max_delay_s=60)
        for event in *events(400), *bad, *events(10):
            writer.add(event)
        with pytest.raises(Undelivered) as raised:
            writer.flush()
        assert client.model(name)["events"] == 410
    assert [failure.events for failure in raised.value.failures] == [[each] for each in bad]
    assert isinstance(raised.value.failures[0].error, Invalid)


@pytest.mark.parametrize("on_failure", [None, lambda failure: 1 / 0])
def test_events_that_cannot_be_delivered_come_back(service, on_failure):
    transport = Flaky(repeat(httpx.Response(429, json={"detail": "busy"})))
    client = Client(service.url, transport=transport, retry_s=0)
    writer = client.writer("m", max_delay_s=60, on_failure=on_failure)
    for event in events(3):
        writer.add(event)
    with pytest.raises(Undelivered, match=r"3 events.*busy") as raised:
        client.close()
    [failure] = raised.value.failures
    assert isinstance(failure.error, Overloaded)
    assert failure.events == events(3)


def test_a_writer_that_is_never_closed_is_flushed_at_exit(service, client, new):
    name = new()
    code = (
        "from rillet import Client\n"
        f"Client({service.url!r}).writer({name!r}, max_delay_s=60).add(dict(x=1, y=1))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert client.model(name)["events"] == 1
