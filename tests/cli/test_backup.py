"""The procedure in docs/operations.md."""

import asyncio
import re
import shlex
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from loadtest.service import Service
from rillet import AsyncClient, Client
from rillet.store.keys import model_keys
from tests.support import clicks, eventually

NAMES = "clicks", "../a/b", "trees"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("source")) as service, Client(service.url) as client:
        for name, algorithm in zip(NAMES, ("linear", "linear", "river"), strict=True):
            client.create(name, "classifier", algorithm=algorithm)
            client.learn(name, clicks(50))
            client.snapshot(name, "s")
            client.predict(name, {"event_id": "late", "price": 40}, remember=True)
        yield service


@pytest.fixture(scope="module")
def spare(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("spare")) as service:
        yield service


@pytest.fixture
def target(spare):
    with Client(spare.url) as client:
        yield client
        for model in client.models():
            client.delete(model["name"])


def test_the_documented_procedure_works_under_traffic(
    rillet, source, target, tmp_path, monkeypatch
):
    page = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    backup, restore = re.findall(r"^rillet ((?:backup|restore) [^#\n]*)", page, re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    with Client(source.url) as client, ThreadPoolExecutor(1) as pool:
        traffic = pool.submit(lambda: [client.learn("clicks", clicks(10)) for _ in range(200)])
        saved = rillet(*shlex.split(backup), env={"RILLET_URL": source.url})
        assert "Saved 3 models" in saved.stdout
        traffic.result()
        rillet(*shlex.split(restore), env={"RILLET_URL": target.url})
        assert target.predict("trees", clicks(5)) == client.predict("trees", clicks(5))
    for name in NAMES:
        assert target.model(name)["events"] % 10 == 0
        assert target.label(name, {"event_id": "late", "y": True})["learned"] == 1
        assert target.restore(name, "s")["events"] == 50


def test_models_that_exist_are_replaced_only_on_request(rillet, source, target, tmp_path):
    file = tmp_path / "all.zip"
    rillet("backup", file, "--url", source.url)
    target.create("trees", "pca")
    refusal = rillet("restore", file, "--url", target.url, code=5).stderr
    assert "restored 2 of 3 models, but not: 'trees'" in refusal
    assert target.model("trees")["spec"]["kind"] == "pca"
    rillet("restore", file, "--replace", "--url", target.url)
    assert target.model("trees")["events"] == 50


def test_a_damaged_file_restores_only_whole_models(rillet, source, target, tmp_path):
    file = tmp_path / "all.zip"
    rillet("backup", file, "--url", source.url)
    data = bytearray(file.read_bytes())
    with zipfile.ZipFile(file) as archive:
        data[archive.getinfo("3.model").header_offset + 3000] ^= 1
    file.write_bytes(data)
    assert "'trees'" in rillet("restore", file, "--url", target.url, code=3).stderr
    assert {model["name"] for model in target.models()} == set(NAMES[:2])
    file.write_bytes(data[:-30])
    assert "not a whole" in rillet("restore", file, "--url", target.url, code=3).stderr


def test_a_model_that_cannot_be_saved_is_named_and_the_last_backup_kept(
    rillet, spare, target, tmp_path
):
    for name in "sound", "broken":
        target.create(name, "classifier", algorithm="linear")
    target.learn("broken", clicks(50))
    target.snapshot("broken", "s")
    redis, keys = spare.redis(), model_keys("broken")
    eventually(lambda: not redis.hexists(keys.meta, "unfolded_since"))
    redis.delete(keys.chunks)
    file = tmp_path / "all.zip"
    file.write_text("last night's")
    assert "'broken': snapshot 's'" in rillet("backup", file, "--url", spare.url, code=5).stderr
    assert file.read_text() == "last night's"
    partial = rillet("restore", f"{file}.incomplete", "--replace", "--url", spare.url)
    assert "'broken' could not be saved" in partial.stderr


def test_the_async_client_does_the_same(source, target, tmp_path):
    async def move():
        async with AsyncClient(source.url) as old, AsyncClient(target.url) as new:
            await old.backup(tmp_path / "all.zip")
            return await new.restore_backup(tmp_path / "all.zip")

    assert asyncio.run(move()) == {"models": sorted(NAMES), "left_out": []}
