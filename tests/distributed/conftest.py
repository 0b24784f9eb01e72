import logging
from contextlib import ExitStack

import dask
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import balanceflow as bf

# These tables are tiny, and the cluster idles through all the other tests.
THRIFTY = {
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.worker.memory.monitor-interval": "1s",
}


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two worker processes on loopback, which all the tests here share."""
    with (
        dask.config.set(THRIFTY),
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            memory_limit="2GB",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("workers")),
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="session")
def client(cluster):
    with Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def address(cluster, client):
    client.wait_for_workers(2, 30)
    return cluster.scheduler_address


@pytest.fixture
def settings():
    """`settings(block_size="4kB")` holds for the rest of the test."""
    with ExitStack() as stack:
        yield lambda **given: stack.enter_context(
            dask.config.set({f"balanceflow.{k.replace('_', '-')}": v for k, v in given.items()})
        )


@pytest.fixture
def both(address, settings):
    """Runs a recipe in this process and on the cluster, and demands the same of both."""
    settings(block_size="6kB", shard_size="4kB")

    def run(recipe, **options):
        lock = recipe.with_suffix(".lock")
        here = bf.run(recipe, **options)
        locked = lock.read_text()
        lock.unlink()
        there = bf.run(recipe, dask=address, **options)
        pd.testing.assert_frame_equal(there.train, here.train, check_exact=True)
        if here.test is not None:
            pd.testing.assert_frame_equal(there.test, here.test, check_exact=True)
        pd.testing.assert_frame_equal(there.provenance, here.provenance, check_exact=True)
        assert [step.notes for step in there.steps] == [step.notes for step in here.steps]
        assert lock.read_text() == locked
        return there

    return run
