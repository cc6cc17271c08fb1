import pytest

from loadtest.faults.disk import disk_run


def test_a_small_disk_takes_more_events_than_it_holds_and_is_named_when_full(tmp_path):
    totals = disk_run(tmp_path, requests=32)
    if totals is None:
        pytest.skip("needs the right to mount")
    assert totals["refusals"] > 0
