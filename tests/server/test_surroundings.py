"""The service in the places where it is deployed."""

import os
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest

from loadtest.faults.disk import small_disk
from loadtest.service import Service
from rillet.cache import KERNEL_CACHE
from tests.support import clicks, eventually, ok

MODEL = "/v1/models/m"
LINEAR = {"kind": "classifier", "algorithm": "linear"}


def learned(api):
    try:
        return api.post(f"{MODEL}/events", json=clicks(1)).is_success
    except httpx.TransportError:
        return False


def test_a_read_only_cache_is_read(tmp_path):
    with small_disk(tmp_path / "cache", 256) as cache:
        if cache is None:
            pytest.skip("needs the right to mount")
        with Service(tmp_path) as service, service.api() as api:
            ok(api.put(MODEL, json=LINEAR), 201)
        subprocess.run(["mount", "--bind", KERNEL_CACHE, cache], check=True)
        try:
            subprocess.run(["mount", "-o", "remount,bind,ro", cache], check=True)
            env = dict.fromkeys(("NUMBA_CACHE_DIR", "HOME", "TMPDIR"), str(cache))
            with Service(tmp_path, env=env) as service:
                assert learned(service.api())
        finally:
            subprocess.run(["umount", "--lazy", cache], check=True)


def test_a_worker_is_replaced_after_the_temporary_folder_is_cleaned_and_sighup_does_nothing(
    tmp_path,
):
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    env = {"TMPDIR": str(temporary)}
    with Service(tmp_path / ("deep" * 30), env=env) as service, service.api() as api:
        ok(api.put(MODEL, json=LINEAR), 201)
        [first] = service.worker_pids()
        for pid in service.process.pid, first:
            os.kill(pid, signal.SIGHUP)
        shutil.rmtree(temporary)
        assert learned(api)
        assert service.worker_pids() == [first]
        os.kill(first, signal.SIGKILL)
        eventually(lambda: learned(api))
        assert (
            'rillet_requests_total{route="create_model",status="201"} 1.0'
            in api.get("/metrics").text
        )
        assert service.log.read_text().count("A worker died") == 1


def test_the_port_variable_of_a_kubernetes_service_is_not_taken_for_an_option(tmp_path):
    env = os.environ | {"RILLET_PORT": "tcp://127.0.0.1:80"}
    command = [sys.executable, "-m", "rillet", "serve", "--limit", "nonsense=1"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=env)
    assert "no limit named 'nonsense'" in run.stderr


def test_every_dependency_states_a_floor():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert [name for name in project["dependencies"] if "=" not in name] == []
