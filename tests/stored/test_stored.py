"""Models saved by earlier builds must open, whole. Never regenerate a fixture to pass these."""

import pytest

from rillet.engine.manifest import FORMAT
from rillet.store.keys import model_keys
from tests.stored.fixture import FOLDER, Fixture, interview, predictions, specs
from tests.support import ok

PATHS = sorted(FOLDER.glob("format-*/*.msgpack.xz"))


def within_rounding(expected):
    if isinstance(expected, dict):
        return {key: within_rounding(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [within_rounding(value) for value in expected]
    return pytest.approx(expected, rel=1e-3, abs=1e-4) if isinstance(expected, float) else expected


def test_every_algorithm_has_a_fixture():
    assert {path.name for path in PATHS} == {f"{name}.msgpack.xz" for name in specs()}


def test_every_format_has_a_fixture():
    assert {path.parent.name for path in PATHS} == {f"format-{n + 1}" for n in range(FORMAT)}


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_model_answers_as_it_did(api, redis_server, path):
    fixture, name = Fixture.read(path), f"{path.parent.name}-{path.name}"
    model = f"/v1/models/{name}"
    transaction = redis_server.client.pipeline()
    for part, fields in fixture.hashes.items():
        transaction.hset(getattr(model_keys(name), part), mapping=fields)
    transaction.execute()
    answers = interview(api, model, fixture.questions, fixture.more_events)
    ok(api.delete(model), 204)
    assert answers == within_rounding(fixture.answers)
    if fixture.export:
        ok(api.put(f"{model}/import", content=fixture.export), 201)
        imported = predictions(api, model, fixture.questions)
        ok(api.delete(model), 204)
        assert imported == within_rounding(fixture.answers["live"])
