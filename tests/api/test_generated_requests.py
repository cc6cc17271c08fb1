import subprocess
import sys
from pathlib import Path

from loadtest.fuzz import fuzz
from loadtest.service import Service
from tests.support import clicks, ok


def test_bad_requests_get_no_500_and_change_no_model(api):
    statuses, faults = fuzz(api, refusals=1500, seed=0)
    assert faults == []
    assert min(statuses[400], statuses[422]) > 100


def test_replies_follow_the_openapi_document(tmp_path):
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "m"\n')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    options = {
        "--checks": f"{checks},response_schema_conformance",
        "--phases": "examples,fuzzing",
        "--max-examples": "10",
        "--seed": "1",
        "--exclude-operation-id": "delete_model",
        "--generation-database": "none",
        "--suppress-health-check": "all",
    }
    with Service(tmp_path) as service, service.api() as api:
        ok(api.put("/v1/models/m", json={"kind": "classifier"}), 201)
        ok(api.post("/v1/models/m/events", json=clicks(50)))
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{service.url}/openapi.json",
        ]
        command += [word for pair in options.items() for word in pair]
        run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300)
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr
