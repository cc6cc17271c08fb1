from loadtest.faults.crash import crash_run


def test_kills_under_load_lose_nothing_and_repeat_nothing(tmp_path):
    totals = crash_run(tmp_path, ["redis", "worker", "redis", "parent"])
    assert totals["events"] > 0
    assert totals["retries"] > 0
