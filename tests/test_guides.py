"""Runs each guide's blocks as written. A `text` block is what the one before it prints."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

GUIDES = sorted((Path(__file__).parent.parent / "docs/guides").glob("*.md"))
PROGRAMS = {"sh": ["bash", "-e", "-c"], "python": [sys.executable, "-c"]}


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_a_guide_reaches_its_result(service, api, tmp_path, guide):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"RILLET_URL": service.url, "PATH": path}
    before = {model["name"] for model in api.get("/v1/models").json()["models"]}
    blocks, printed = re.findall(r"```(\w+)\n(.*?)\n```", guide.read_text(), re.DOTALL), ""
    for language, code in blocks:
        if language == "text":
            assert re.search(".*".join(map(re.escape, code.split("…"))), printed), printed
            continue
        command = [*PROGRAMS[language], code.replace("localhost:8000", service.url)]
        run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        # curl succeeds whatever the status.
        assert '"about:blank"' not in (printed := run.stdout)
    assert blocks[-1][0] == "text"
    for name in {model["name"] for model in api.get("/v1/models").json()["models"]} - before:
        api.delete(f"/v1/models/{name}")
