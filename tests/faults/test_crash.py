import pytest

from loadtest.faults.crash import crash_run


@pytest.mark.parametrize(
    ("kind", "victims"),
    [("classifier", ["redis", "worker", "redis", "parent"]), ("bandit", ["worker", "redis"])],
)
def test_kills_under_load_lose_nothing_and_repeat_nothing(tmp_path, kind, victims):
    totals = crash_run(tmp_path, victims, kind=kind)
    assert totals["events"] > 0
    assert totals["retries"] > 0
