from loadtest.faults.killer import killer_run
from rillet.engine.trials import ENTRY_TRIES


def test_a_request_that_kills_workers_is_skipped_and_its_sender_told(tmp_path):
    assert killer_run(tmp_path, workers=2)["deaths"] == ENTRY_TRIES
