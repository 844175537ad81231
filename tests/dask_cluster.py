"""A Dask cluster on loopback. Use it with `from tests.dask_cluster import client  # noqa: F401`."""

import pytest


@pytest.fixture(scope="module")
def client():
    """A client of two worker processes, which restart when they die."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # Without this the scheduler still serves its health routes on every interface.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected
