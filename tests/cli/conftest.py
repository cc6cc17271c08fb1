import io
import json
from uuid import uuid4

import pytest
from typer import testing

from rillet.cli import app


@pytest.fixture
def rillet(service, monkeypatch):
    """Runs a command in this process, and checks its exit code."""
    monkeypatch.setenv("RILLET_URL", service.url)

    # A real standard input can be peeked at.
    plain = testing.make_input_stream
    monkeypatch.setattr(testing, "make_input_stream", lambda *a: io.BufferedReader(plain(*a)))

    def run(*words, code=0, input=None, env=None):
        result = testing.CliRunner().invoke(
            app, [*map(str, words)], input, env, catch_exceptions=False
        )
        assert result.exit_code == code, result.output
        return result

    run.json = lambda *words, **keys: json.loads(run(*words, "--json", **keys).stdout)
    return run


@pytest.fixture
def name(api):
    name = f"test-{uuid4().hex[:12]}"
    yield name
    api.delete(f"/v1/models/{name}")


@pytest.fixture
def model(rillet, name):
    rillet("create", name, "classifier", "--set", "algorithm=linear")
    return name


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "events.csv"
    rows = (f"{i:03};{i % 17},5;{int(i % 17 > 8)}" for i in range(200))
    path.write_text("\n".join(["event_id;x;y", *rows]))
    return path
