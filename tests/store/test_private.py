import shutil

import pytest
from redis import Redis

from rillet.errors import Unavailable
from rillet.store.private import private_redis


def killed_redis_files(folder):
    """A copy of the files as they are while Redis runs, with its log of commands."""
    with private_redis(folder / "running") as url, Redis.from_url(url) as redis:
        redis.set("acknowledged", "yes")
        shutil.copytree(folder / "running" / "appendonlydir", folder / "data" / "appendonlydir")
    [commands] = folder.glob("data/appendonlydir/*.incr.aof")
    return commands


@pytest.mark.parametrize(
    "tail",
    [b"*3\r\n$3\r\nSET\r\n$4\r\nto", b"*1\r\n$5\r\nMULTI\r\n", b"*3\r\n$3" + bytes(3_000_000)],
    ids=["command", "transaction", "zeros"],
)
def test_it_starts_on_a_torn_file_with_all_that_was_acknowledged(tmp_path, tail):
    commands = killed_redis_files(tmp_path)
    commands.write_bytes(commands.read_bytes() + tail)
    unfinished = tmp_path / "data" / "temp-rewriteaof-123.aof"
    unfinished.write_text("events")
    with private_redis(tmp_path / "data") as url, Redis.from_url(url) as redis:
        assert redis.get("acknowledged") == b"yes"
    assert not unfinished.exists()


def test_damage_before_the_end_stops_the_start_and_the_file_is_left(tmp_path):
    commands = killed_redis_files(tmp_path)
    damaged = b"?" + commands.read_bytes()
    commands.write_bytes(damaged)
    with pytest.raises(Unavailable, match="redis-check-aof"), private_redis(tmp_path / "data"):
        pass
    assert commands.read_bytes() == damaged
