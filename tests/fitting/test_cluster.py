"""Every use of Dask, on two worker processes that start with empty compile caches."""

import os
import signal
import threading
import time

import numpy as np
import pytest

import adaptfit as af
from tests.fitting.test_batch import DECAY, START, X, assert_same, decays

distributed = pytest.importorskip("distributed")
dask_array = pytest.importorskip("dask.array")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
        local_directory=folder,
        env={"ADAPTFIT_CACHE": str(folder / "cache")},
    )
    with cluster, distributed.Client(cluster) as connected:
        yield connected


def test_fit_many_through_the_executor(client):
    Y = decays(250_000)
    spread = af.fit_many(DECAY, X, Y, START, executor=client.get_executor())
    assert_same(spread, af.fit_many(DECAY, X, Y, START))


@pytest.mark.parametrize("start", [START, None], ids=["given", "found"])
def test_a_dask_array_is_fitted_chunk_by_chunk(client, start):
    Y = decays(30, 40)
    Y[3, 3], Y[20, 9, 4] = 0, np.nan
    options = {"mask": Y[..., 0] < 190, "fixed": {"c": np.linspace(7, 9, 40)}}
    lying = dask_array.from_array(Y, chunks=(7, 25, 6)).persist()
    spread = af.fit_many(DECAY, X, lying, start, sigma=(lying + 1) ** 0.5, **options)
    assert_same(spread, af.fit_many(DECAY, X, Y, start, sigma=(Y + 1) ** 0.5, **options))


def test_search_evolve_and_simulate(client):
    def search(**where):
        bowl = lambda x: float(np.sum((x - 1) ** 2))  # noqa: E731
        return af.search(bowl, [(-5, 5)] * 2, budget=100, seed=0, **where).x

    def evolve(**where):
        return af.evolve(np.sum, bits=16, population=10, generations=5, seed=0, **where).x

    def simulate(**where):
        return af.simulate(af.NLMS(4), [1, 0.5], 200, runs=40, **where).curve

    for run in (search, evolve, simulate):
        np.testing.assert_array_equal(run(executor=client.get_executor()), run())


def test_a_worker_dies_midway(client):
    Y = decays(600_000)
    victim = next(iter(client.run(os.getpid).values()))
    killed = threading.Event()
    executor = client.get_executor()

    class Saboteur(type(executor)):
        jobs = 0

        def submit(self, *args):
            self.jobs += 1
            if self.jobs == 8:
                time.sleep(0.05)
                os.kill(victim, signal.SIGKILL)
                killed.set()
            return executor.submit(*args)

    spread = af.fit_many(DECAY, X, Y, START, executor=Saboteur(client))
    assert killed.is_set()
    assert_same(spread, af.fit_many(DECAY, X, Y, START))
