import shutil

import pytest
from redis import Redis

from rillet.errors import Unavailable
from rillet.store.private import private_redis


def killed_redis_files(folder):
    """A copy of the files as they are while Redis runs, with its log of commands."""
    with private_redis(folder / "running") as url, Redis.from_url(url) as redis:
        redis.set("early", "x" * 100)
        redis.set("acknowledged", "yes")
        shutil.copytree(folder / "running" / "appendonlydir", folder / "data" / "appendonlydir")
    [commands] = folder.glob("data/appendonlydir/*.incr.aof")
    return commands


@pytest.mark.parametrize(
    "tail",
    [
        b"*3\r\n$3\r\nSET\r\n$4\r\nto",
        b"*1\r\n$5\r\nMULTI\r\n",
        b"*3\r\n$3" + bytes(3_000_000),
        b"*3\r\n$3\r\nSET\r\n$4\r\nto" + bytes(4096),
    ],
    ids=["command", "transaction", "zeros", "zeros in a value"],
)
def test_it_starts_on_a_torn_file_with_all_that_was_acknowledged(tmp_path, caplog, tail):
    commands = killed_redis_files(tmp_path)
    commands.write_bytes(commands.read_bytes() + tail)
    unfinished = tmp_path / "data" / "temp-rewriteaof-123.aof"
    unfinished.write_text("events")
    with private_redis(tmp_path / "data") as url, Redis.from_url(url) as redis:
        assert redis.get("acknowledged") == b"yes"
    assert not unfinished.exists()
    [saved] = tmp_path.glob("data/cut-*.aof")
    assert saved.read_bytes() == tail
    assert str(saved) in caplog.text


def files(folder):
    return {path: path.read_bytes() for path in folder.glob("appendonlydir/*")}


@pytest.mark.parametrize(
    "spoil",
    [lambda data: b"?" + data, lambda data: data.replace(b"$100", b"$900")],
    ids=["a stray byte", "a flipped bit in a length"],
)
def test_damage_before_the_end_stops_the_start_and_the_file_is_left(tmp_path, spoil):
    commands = killed_redis_files(tmp_path)
    commands.write_bytes(spoil(commands.read_bytes()))
    before = files(tmp_path / "data")
    with pytest.raises(Unavailable, match="redis-check-aof"), private_redis(tmp_path / "data"):
        pass
    assert files(tmp_path / "data") == before


@pytest.mark.parametrize("lost", ["*.manifest", "*.rdb", "*.incr.aof", "*"])
def test_a_copy_that_lacks_a_file_does_not_start_and_is_left(tmp_path, lost):
    data = killed_redis_files(tmp_path).parents[1]
    shutil.copy(tmp_path / "running" / "written-by", data)
    for path in data.glob(f"appendonlydir/{lost}"):
        path.unlink()
    before = files(data)
    with pytest.raises(Unavailable, match="left as they are"), private_redis(data):
        pass
    assert files(data) == before


def test_a_dump_is_loaded_in_a_new_directory_and_refused_in_one_that_would_ignore_it(tmp_path):
    with private_redis(tmp_path / "old") as url, Redis.from_url(url) as redis:
        redis.set("acknowledged", "yes")
        redis.save()
    with private_redis(tmp_path / "used"):
        (tmp_path / "new").mkdir()
    for folder in "new", "used":
        shutil.copy(tmp_path / "old" / "dump.rdb", tmp_path / folder)
    for folder in "new", "new", "old":
        with private_redis(tmp_path / folder) as url, Redis.from_url(url) as redis:
            assert redis.get("acknowledged") == b"yes"
    with pytest.raises(Unavailable, match="new data directory"), private_redis(tmp_path / "used"):
        pass
