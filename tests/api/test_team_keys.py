import asyncio
import json
import logging
from urllib.parse import quote

import pytest

from loadtest.service import RedisServer, Service
from rillet import Client
from rillet.api import audit
from rillet.api.guard import ANONYMOUS
from rillet.errors import Forbidden, Invalid
from rillet.grants import grants_of
from rillet.settings import Keys
from tests.support import ok

KEYS = {
    "RILLET_ADMIN_KEYS": "secret-root, secret-shop:shop-*, secret:with:colons:*",
    "RILLET_WRITE_KEYS": "secret-mixed:shop-*, secret-mixed : ads",
    "RILLET_READ_KEYS": "secret-mixed:*, secret-board:shop-*",
}
OWN, OTHERS = ["shop-a", "shop-é/1"], ["Shop-a", "ads", "ads-2", "my-shop-a"]
PIPELINE = {"kind": "pipeline", "steps": [{"kind": "pca", "k": 1}, {"kind": "regressor"}]}


def key(name):
    return {"Authorization": f"Bearer secret-{name}"}


def path_of(name):
    return f"/v1/models/{quote(name, safe='')}"


def lines(service, message):
    logged = [json.loads(line) for line in service.log.read_text().splitlines()]
    return [line for line in logged if line["message"] == message]


@pytest.fixture(scope="module")
def teams(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teams")
    with RedisServer(folder) as redis, Service(folder, "--redis-url", redis.url, env=KEYS) as own:
        with own.api(headers=key("root")) as api:
            for name in OWN + OTHERS:
                spec = PIPELINE if name == "ads-2" else {"kind": "regressor", "algorithm": "linear"}
                ok(api.put(path_of(name), json=spec), 201)
        yield own
    assert "secret" not in own.log.read_text()


def test_no_route_serves_another_teams_model_or_says_whether_it_exists(teams):
    with teams.api(headers=key("shop")) as api:
        paths = ok(api.get("/openapi.json"))["paths"]
        assert {path for path in paths if "{name}" not in path} == {
            *("/v1/models", "/metrics", "/healthz", "/readyz")
        }
        routes = [(method, path) for path in paths if "{name}" in path for method in paths[path]]
        assert len(routes) > 30
        for method, path in routes:
            replies = [
                api.request(method, path.replace("{name}", name), headers=headers)
                for name in ("ads-2", "missing", "%61ds", "my-shop-a")
                for headers in ({}, {"Accept": "text/event-stream", "Connection": "close"})
            ]
            assert {(r.status_code, r.text) for r in replies} == {(403, replies[0].text)}, path
            own = api.request(method, path.replace("{name}", "%73hop-missing"))
            assert own.status_code not in (401, 403), path


def test_lists_and_scrapes_hold_only_the_keys_models(teams):
    with teams.api() as api:
        for name, seen in ("board", OWN), ("shop", OWN), ("mixed", OWN + OTHERS):
            listed = ok(api.get("/v1/models", headers=key(name)))["models"]
            assert {model["name"] for model in listed} == set(seen)
            scraped = api.get("/metrics", headers=key(name)).text
            assert {model for model in OWN + OTHERS if f'model="{model}"' in scraped} == set(seen)
            assert ("rillet_requests" in scraped) == (name == "mixed")


def test_a_key_has_the_highest_role_that_matches_the_model(teams):
    with teams.api(headers=key("mixed")) as api:
        for name, status in ("shop-é/1", 200), ("ads", 200), ("ads-2", 403), ("Shop-a", 403):
            ok(api.post(f"{path_of(name)}/events", json={"x": 1, "y": 2}), status)
            ok(api.post(f"{path_of(name)}/predict?remember=true", json={"x": 1}), status)
            ok(api.post(f"{path_of(name)}/predict", json={"x": 1}))
            ok(api.delete(path_of(name)), 403)


def test_a_team_backs_up_and_restores_only_its_own(teams, tmp_path):
    with Client(teams.url, "secret-root") as root, Client(teams.url, "secret-shop") as shop:
        assert shop.backup(tmp_path / "own.zip")["models"] == OWN
        root.backup(tmp_path / "all.zip")
        with pytest.raises(Forbidden, match="restored 2 of 6 models"):
            shop.restore_backup(tmp_path / "all.zip", replace=True)


def test_a_key_with_a_colon_is_listed_with_a_star(teams):
    with teams.api() as api:
        ok(api.get(path_of("ads"), headers={"Authorization": "Bearer secret:with:colons"}))
        refusal = ok(api.get(path_of("shop-a"), headers=key("shop:shop-*")), 401)
        assert "KEY:*" in refusal["detail"]


@pytest.mark.parametrize("entries", [(":shop-*",), ("secret:",), ("secret:shop-*", "ads-*")])
def test_an_entry_that_would_open_more_than_was_meant_is_refused(entries):
    with pytest.raises(Invalid, match=rf"RILLET_WRITE_KEYS\[{len(entries)}\]") as refusal:
        [*grants_of(Keys(write=entries))]
    assert "secret" not in str(refusal.value)


def test_admin_requests_and_refusals_are_logged(teams):
    with teams.api(headers=key("shop")) as api:
        before = len(lines(teams, "Admin request"))
        ok(api.put("/v1/models/shop-new", json={"kind": "regressor", "algorithm": "linear"}), 201)
        ok(api.post("/v1/models/shop-new/events", json={"y": 1}))
        ok(api.get("/v1/models/shop-new"))
        ok(api.delete("/v1/models/shop-new"), 204)
        for _ in range(30):
            ok(api.delete("/v1/models/shop-a/users/ann", headers=key("board")), 403)
            ok(api.post("/v1/models/shop-a/events", headers=key("guess")), 401)

    def told(line):
        return [line[part] for part in ("key", "client", "method", "path", "status")]

    assert [*map(told, lines(teams, "Admin request")[before:])] == [
        ["RILLET_ADMIN_KEYS[2]", "127.0.0.1", "PUT", "/v1/models/shop-new", 201],
        ["RILLET_ADMIN_KEYS[2]", "127.0.0.1", "DELETE", "/v1/models/shop-new", 204],
    ]
    refusals = [*map(told, lines(teams, "Request refused"))]
    board = ["RILLET_READ_KEYS[2]", "127.0.0.1", "DELETE", "/v1/models/shop-a/users", 403]
    assert board in refusals
    assert any(refusal[0] is None and refusal[-1] == 401 for refusal in refusals)
    assert len(refusals) < 10


def test_refusals_past_the_rate_are_counted(monkeypatch, caplog):
    monkeypatch.setattr(audit, "WINDOW_S", 0.01)

    async def two_windows():
        log = audit.Audit()
        for _ in range(2):
            for host in range(50):
                log.refusal(ANONYMOUS, (f"host-{host}", 1), "GET", b"/metrics", 401)
            await asyncio.sleep(0.03)

    with caplog.at_level(logging.WARNING):
        asyncio.run(two_windows())
    assert [getattr(record, "count", 1) for record in caplog.records] == ([1] * 20 + [30]) * 2
