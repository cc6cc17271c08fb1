import pytest
from redis import Redis

from rillet.store.aof_watch import AofWatch
from rillet.store.private import private_redis
from tests.support import eventually


@pytest.fixture
def redis(tmp_path):
    with private_redis(tmp_path) as url, Redis.from_url(url) as redis:
        yield redis


def is_rewriting(redis):
    return redis.info("persistence")["aof_rewrite_in_progress"]


def test_reads_leave_the_version_and_every_acknowledged_write_changes_it(tmp_path, redis):
    watch = AofWatch(tmp_path)
    seen = {watch.version()}
    redis.get("key")
    assert seen == {watch.version()} != {None}
    for turn in range(300):
        if turn % 50 == 0 and not is_rewriting(redis):
            redis.bgrewriteaof()
        before = watch.version()
        redis.set("key", turn % 10)
        after = watch.version()
        assert after is None or after not in seen | {before}
        seen.add(after)
    assert len(seen) > 250


def test_a_write_to_the_file_that_a_rewrite_starts_is_noticed(tmp_path, redis):
    watch = AofWatch(tmp_path)
    redis.set("key", 1)
    redis.config_set("rdb-key-save-delay", 300_000)
    before = watch.version()
    redis.bgrewriteaof()
    redis.set("key", 2)
    during = watch.version()
    redis.set("key", 3)
    assert len({before, during, watch.version(), None}) == 4
    redis.config_set("rdb-key-save-delay", 0)
    eventually(lambda: not is_rewriting(redis))
    assert watch.version() is not None


def test_missing_files_give_no_version(tmp_path):
    assert AofWatch(tmp_path).version() is None
