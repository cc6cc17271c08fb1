"""Models saved by earlier builds must open, whole. Never regenerate a fixture to pass these."""

import asyncio
import copy
import json
import re
from types import SimpleNamespace
from uuid import uuid4

import numpy as np
import pytest

from rillet.engine.commands import SavedVariant
from rillet.engine.manifest import FORMAT, Manifest, read_state
from rillet.engine.model import Model
from tests.stored.fixture import (
    FOLDER,
    Fixture,
    answers_path,
    checkpoint_answers,
    interview,
    predictions,
    specs,
)
from tests.support import copied_state, ok

PATHS = sorted(FOLDER.glob("format-*/*.msgpack.xz"))
MIGRATED = re.compile(
    # River's inputs and targets went from plain moments to the running scale.
    r".*\.(inputs\.moments|target_moments)"
    # These gained a place for the steady answer, and the trail lost its largest steps.
    r"|.*\.(interval\.tracked|plain_stack\.\w+|referee\.(typical_losses|standings|clocks))"
    r"|.*\.trail\.columns"
    # Remembered events went from byte strings to blocks.
    r"|pending\.((numbers|tokens)\.blobs\.\w+|held\.\w+|weights|@pending)"
    # A detector's one threshold became one for each key, and a series' three forecasters one.
    r"|.*\.(threshold\.[\w.]+|unjudged_scores)"
    r"|.*\.tables\.(courses|spreads|forecasters|bins|noise|envelopes|episodes)"
    # A pickle's bytes differ each time that it is made.
    r"|.*\.pickle"
    # A recommender's records gained fields for visits and repeats, and its blend a second case.
    r"|catalogue\.items\.data"
    r"|.*\.memory\.(blend\.\w+|(blocks|chains|clock|items|leaders|scale|stock)\.data)"
)
"""Keys that an upgrade drops or rewrites."""
NEXT_CLICK_AND_VISIT = [
    f"next_{case}_{measure}" for case in ("click", "visit") for measure in ("hit_rate", "sampled")
]


def within_rounding(expected):
    if isinstance(expected, dict):
        return {key: within_rounding(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [within_rounding(value) for value in expected]
    return pytest.approx(expected, rel=1e-3, abs=1e-4) if isinstance(expected, float) else expected


def assert_like(listed, old):
    """Blended scores deliberately differ, since more candidates share them."""
    assert (listed["strategy"], len(listed["items"])) == (old["strategy"], len(old["items"]))
    if old["strategy"] == "factorization":
        assert listed["items"] == within_rounding(old["items"])
    assert {e["item"] for e in listed["items"]} == {e["item"] for e in old["items"]}


def as_saved(answers, path):
    """Anomaly models' answers have since gained expected values."""
    if isinstance(answers, list):
        return [as_saved(answer, path) for answer in answers]
    if not (isinstance(answers, dict) and path.match("format-1/anomaly-*")):
        return answers
    added = {"value", "expected", "low", "high"}
    kept = {key: as_saved(value, path) for key, value in answers.items() if key not in added}
    if "ready" in kept and path.match("anomaly-series.*"):
        kept["score"] = _Near(kept["score"])
    return kept


class _Near(float):
    """The one baseline that took the place of a series' blend is within a quarter of a sigma."""

    def __eq__(self, approximate):
        return abs(self - approximate.expected) < 0.25

    __hash__ = None


def test_every_algorithm_has_a_fixture():
    assert {path.name for path in PATHS} == {f"{name}.msgpack.xz" for name in specs()}


def test_every_format_has_a_fixture():
    assert {path.parent.name for path in PATHS} == {f"format-{n + 1}" for n in range(FORMAT)}


@pytest.fixture(params=PATHS, ids=lambda path: f"{path.parent.name}/{path.name}")
def path(request):
    return request.param


@pytest.fixture
def fixture(path):
    return Fixture.read(path)


@pytest.fixture
def name(api):
    name = uuid4().hex
    yield name
    api.delete(f"/v1/models/{name}")


def stored_state(fixture, manifest):
    async def chunks(ids):
        return [fixture.hashes["chunks"][chunk_id.encode()] for chunk_id in ids]

    return asyncio.run(read_state(SimpleNamespace(chunks=chunks), Manifest.parse(manifest)))


def assert_spec_kept(stored, opened):
    for step, kept in zip(stored.get("steps", ()), opened.get("steps", ()), strict=True):
        assert_spec_kept(step, kept)
    assert all(opened[key] == value for key, value in stored.items() if key != "steps")


def assert_kept(stored, opened):
    for key, value in stored.items():
        if key.endswith("spec"):
            assert_spec_kept(value, opened[key])
        elif not MIGRATED.fullmatch(key) and value is not None:
            np.testing.assert_equal(opened[key], value, key, strict=isinstance(value, np.ndarray))


def test_every_stored_value_is_kept_or_migrated(fixture):
    stored = stored_state(fixture, fixture.hashes["meta"][b"manifest"])
    model = Model.open(copy.deepcopy(stored))
    assert_kept(stored, copied_state(model))
    stored = stored_state(fixture, model.snapshots["early"]["manifest"])
    assert_kept(stored, copied_state(SavedVariant.open(copy.deepcopy(stored))))


def test_a_checkpoint_answers_as_it_did(api, redis_server, path, fixture, name):
    fixture.put(redis_server.client, name, with_log=False)
    answers = checkpoint_answers(api, f"/v1/models/{name}", fixture.questions)
    expected = json.loads(answers_path(path).read_text())
    if "list" in expected:
        added = {key: answers["overall"].pop(key) for key in NEXT_CLICK_AND_VISIT}
        assert not any(added.values())
        for key in "list", "catalogue":
            assert_like(answers.pop(key), expected.pop(key))
    assert as_saved(answers, path) == within_rounding(expected)


def test_a_stored_recommender_keeps_its_users_and_filters_on_hashes(api, redis_server, name):
    model = f"/v1/models/{name}"
    fixture = Fixture.read(FOLDER / "format-1/recommender-auto.msgpack.xz")
    fixture.put(redis_server.client, name, with_log=False)
    user, path = fixture.questions[0]["user"], FOLDER / "format-1/recommender-auto.checkpoint.json"
    led = {item for e in json.loads(path.read_text())["list"]["items"] for item in e["because"]}
    history = {e["item"]: e["seen"] for e in ok(api.get(f"{model}/users/{user}"))["history"]}
    assert all(history[item] for item in led)

    def asked(**query):
        reply = ok(api.post(f"{model}/recommendations", json=query))
        return [entry["item"] for entry in reply["items"]], reply.get("resend", {}).get("fields")

    assert asked(where={"categories": "tea"}) == (["new"], None)
    assert asked(where={"price": {"max": 100}}) == (["new"], ["price"])
    assert asked(where={"price": {"min": 100}}) == ([], ["price"])
    assert ok(api.get(f"{model}/items/new"))["resend"]
    ok(api.post(f"{model}/items", json={"item": "new", "categories": ["tea"], "price": 4}))
    assert asked(where={"price": {"max": 100}}) == (["new"], None)
    assert "resend" not in ok(api.get(f"{model}/items/new"))


def test_an_export_answers_as_it_did(api, path, fixture, name):
    if not fixture.export:
        pytest.skip("River-backed models could not be imported when this one was saved")
    ok(api.put(f"/v1/models/{name}/import", content=fixture.export), 201)
    imported = predictions(api, f"/v1/models/{name}", fixture.questions)
    assert as_saved(imported, path) == within_rounding(fixture.answers["live"])


def test_its_log_is_replayed_and_it_goes_on_learning(api, redis_server, path, fixture, name):
    """Today's rules learn the log, so only counts have to be what they were."""
    fixture.put(redis_server.client, name)
    answers = interview(api, f"/v1/models/{name}", fixture.questions, fixture.more_events)
    answers = as_saved(answers, path)
    for count in "events", "labelled", "events after more":
        assert answers.get(count) == fixture.answers.get(count)
    assert [*map(set, answers["live"])] == [*map(set, fixture.answers["live"])]
    assert answers["restored"] == within_rounding(fixture.answers["restored"])


def test_a_stored_regressor_keeps_its_objective(api, redis_server, name):
    model = f"/v1/models/{name}"
    Fixture.read(FOLDER / "format-1/regressor-auto.msgpack.xz").put(redis_server.client, name)
    assert ok(api.put(model, json={"kind": "regressor"}))["spec"]["objective"] == "median"
    assert api.put(model, json={"kind": "regressor", "objective": "mean"}).status_code == 409
