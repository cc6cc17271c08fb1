import asyncio
import inspect
import subprocess
import sys
from contextlib import aclosing
from itertools import islice

import httpx
import numpy as np
import pytest

from rillet import AsyncClient, Client
from rillet.errors import Conflict, Forbidden, Invalid, NotFound, Unauthorized
from tests.client.helpers import events, outcome


def test_a_model_from_creation_to_deletion(client):
    name = "a/b <i>?#%2F é"
    assert client.create(name, "classifier", algorithm="linear")["events"] == 0
    assert client.create(name, {"kind": "classifier", "algorithm": "linear"})["name"] == name
    with pytest.raises(Conflict):
        client.create(name, kind="regressor")
    assert client.learn(name, {"x": 1, "y": True}) == {"learned": 1, "events": 1}
    assert client.learn(name, events(200)) == {"learned": 200, "events": 201}
    assert client.learn(name, []) == {"learned": 0, "events": 201}
    one = client.predict(name, {"x": 4})
    assert one["label"] is True
    assert client.predict(name, [{"x": 4}]) == [one]
    assert client.update(name, label_wait_s=5)["spec"]["label_wait_s"] == 5
    assert name in [model["name"] for model in client.models()]
    client.delete(name)
    with pytest.raises(NotFound, match="no model named"):
        client.model(name)


def test_the_async_client_has_the_same_operations(service, client, new):
    name, twin = new(), new()

    async def use():
        async with AsyncClient(service.url) as other:
            await other.learn(name, events(50))
            with pytest.raises(Invalid):
                await other.learn(name, {"x": 1})
            return await asyncio.gather(other.predict(name, {"x": 1}), other.model(name))

    prediction, model = asyncio.run(use())
    client.learn(twin, events(50))
    assert (prediction, model["events"]) == (client.predict(twin, {"x": 1}), 50)
    assert inspect.iscoroutinefunction(AsyncClient.learn)
    assert "idempotency_key" in inspect.signature(client.learn).parameters


@pytest.mark.parametrize("event_id", ["..", ".", "a/b", "a/../b", "50% ?#", "007", "ид", 42, 2**63])
def test_ids_in_paths_are_the_ids_in_bodies(client, new, event_id):
    name = new()
    client.predict(name, {"event_id": event_id, "x": 1}, remember=True)
    client.drop_pending(name, event_id)
    assert client.label(name, {"event_id": event_id, "y": 1})["unknown"] == [str(event_id)]


def test_an_empty_id_names_no_other_route(client, new):
    with pytest.raises(Invalid, match="empty"):
        client.delete_snapshot(new(), "")


def test_late_labels(client, new):
    name = new()
    ids = [each["event_id"] for each in client.predict(name, [{"x": 1}, {"x": 2}], remember=True)]
    labelled = client.label(name, [{"event_id": each, "y": False} for each in ids])
    assert labelled == {"learned": 2, "events": 2, "unknown": []}


def test_recommendations(client, new):
    name = new("recommender")
    client.learn(name, [{"user": u, "item": i} for u in range(9) for i in range(u, u + 3)])
    assert client.upsert_items(name, {"item": 5, "categories": ["toys"]})["upserted"] == 1

    def listed(reply):
        return {each["item"] for each in reply["items"]}

    assert listed(client.recommend(name, np.int64(0), category="toys")) == {"5"}
    assert listed(client.recommend(name, 0, candidate=np.arange(6), exclude={4})) == {"3", "5"}
    assert len(client.similar(name, 3, n=2)["items"]) == 2
    client.merge_users(name, "..", 0)
    assert not listed(client.recommend(name, "..", candidate=[0, 1]))
    client.forget_user(name, "..")
    assert listed(client.recommend(name, "..", candidate=[0, 1])) == {"0", "1"}


def test_rules_lists_for_many_and_the_catalogue(client, new):
    name = new("recommender")
    client.learn(name, [{"user": u, "item": i} for u in range(9) for i in range(u, u + 3)])
    client.upsert_items(name, [{"item": item, "price": item} for item in range(11)])
    rules = {"where": {"price": {"min": 9}}, "exclude": (n for n in [10]), "fields": "price"}
    lists = client.recommend_many(name, np.arange(2100), **rules)["lists"]
    assert [one["user"] for one in lists] == [*map(str, range(2100))]
    assert [item["price"] for item in lists[-1]["items"]] == [9]
    assert client.item(name, 9)["price"] == 9
    client.forget_item(name, 9)
    assert client.items(name, limit=3)["total"] == 10
    assert [entry["item"] for entry in client.user(name, 8)["history"]] == ["10", None, "8"]


def test_challengers_snapshots_and_export(client, new):
    name, copy = new(), new()
    client.add_challenger(name, "slow", algorithm="linear", decay=0.5)
    client.learn(name, events(40))
    assert [each["name"] for each in client.challengers(name)] == ["slow"]
    assert client.challenger(name, "slow")["events"] == 40
    assert client.promote(name, "slow")["spec"]["decay"] == 0.5
    client.delete_challenger(name, "slow")
    client.snapshot(name, "v1")
    assert client.import_model(copy, client.export_model(name))["events"] == 40
    client.learn(name, events(5))
    assert client.restore(name, "v1")["events"] == 40
    assert outcome(client, name) == outcome(client, copy)
    client.delete_snapshot(name, "v1")
    assert client.snapshots(name) == client.challengers(name) == []


def test_health(client):
    assert (client.health()["status"], client.ready()["status"]) == ("ok", "ready")
    assert "rillet_" in client.prometheus()


class CutStreams(httpx.HTTPTransport):
    """Ends each live feed partway through its second event."""

    def handle_request(self, request):
        response = super().handle_request(request)
        if "last-event-id" not in request.headers or not response.is_success:
            return response

        def cut():
            received = b""
            for piece in response.iter_raw():
                received += piece
                if b"data:" in received:
                    break
            response.close()
            yield received[: received.index(b"\n\n", received.index(b"data:")) + 20]
            raise httpx.ReadError("connection reset")

        return httpx.Response(200, content=cut())


def test_following_anomalies_resumes_without_gaps_or_repeats(service, client, new):
    name = new("anomaly", algorithm="gaussian", key_field="host")
    usual = [{"host": "a", "x": i % 7} for i in range(500)]
    client.learn(name, [*usual, {"host": "a", "x": 1e3}])
    last = client.anomalies(name)[-1]["id"]
    with Client(service.url, transport=CutStreams()) as flaky:
        feed = flaky.follow_anomalies(name)
        for power in range(4, 7):
            client.learn(name, [*usual, {"host": "a", "x": 10**power, "event_id": "a\u2028b"}])
        expected = client.anomalies(name, after=last)
        assert len(expected) >= 3
        assert list(islice(feed, len(expected))) == expected

    async def first():
        async with (
            AsyncClient(service.url) as other,
            aclosing(other.follow_anomalies(name, after=last)) as feed,
        ):
            return await anext(feed)

    assert asyncio.run(first()) == expected[0]
    client.forget_key(name, "a")
    assert client.anomalies(name) == []
    with pytest.raises(NotFound):
        next(client.follow_anomalies("no such model", after=0))


def test_the_address_and_key_come_from_the_environment(small_service, new, monkeypatch):
    name = new()
    monkeypatch.setenv("RILLET_URL", small_service.url)
    with Client() as anonymous, pytest.raises(Unauthorized):
        anonymous.model(name)
    monkeypatch.setenv("RILLET_API_KEY", "reader")
    with Client() as reader:
        assert reader.model(name)["events"] == 0
        with pytest.raises(Forbidden):
            reader.learn(name, events(1))


def test_a_proxy_from_the_environment_is_not_used_for_this_machine(
    service, small_service, monkeypatch
):
    # This one would refuse the request for want of a key.
    monkeypatch.setenv("http_proxy", small_service.url)
    monkeypatch.setenv("no_proxy", "")
    with Client(service.url) as client:
        assert isinstance(client.models(), list)


def test_an_address_without_a_scheme_is_refused():
    with pytest.raises(Invalid, match="http://"):
        Client("localhost:8000")


def test_imports_stay_light():
    code = """if True:
        import sys, rillet.cli
        assert not {"httpx", "numpy", "pyarrow", "pydantic"} & set(sys.modules)
        from rillet import Client
        assert not {"numpy", "pyarrow"} & set(sys.modules)
        import rillet.client.upload
        assert not {"numba", "river"} & set(sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
