import distributed
import pytest


@pytest.fixture(scope="session")
def cluster():
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **addresses) as cluster:
        yield cluster
