import pickle

import psutil
import pytest

from topspark.sweep.store import Store

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("no_plots")

GRID = ("--timesteps", "10,30", "--seed", "0,1,2,3,4,5")


@pytest.fixture
def cluster(tmp_path):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    ) as cluster:
        yield cluster


def test_a_cluster_that_loses_a_worker_gives_the_local_results(
    sweep, cluster, tmp_path, monkeypatch
):
    local = sweep(*GRID, "--out", tmp_path / "local").json["runs"]
    put, submit, killed, sent = Store.put, distributed.Client.submit, [], []

    def kill_a_busy_worker_once(self, key, outcome):
        put(self, key, outcome)
        if not killed:
            workers = list(cluster.scheduler.workers.values())
            killed.append(max(workers, key=lambda worker: len(worker.processing)))
            nanny = next(n for n in cluster.workers.values() if n.name == killed[0].name)
            psutil.Process(nanny.pid).kill()

    def weighed(self, function, *arguments, **options):
        sent.append(len(pickle.dumps(arguments)))
        return submit(self, function, *arguments, **options)

    monkeypatch.setattr(Store, "put", kill_a_busy_worker_once)
    monkeypatch.setattr(distributed.Client, "submit", weighed)
    remote = sweep(*GRID, "--scheduler", cluster.scheduler_address).json["runs"]

    assert killed[0].address not in cluster.scheduler.workers
    for name in ("accuracy", "validation_accuracy", "state_sha256", "latency_source"):
        assert [run[name] for run in remote] == [run[name] for run in local]
    assert max(sent) < 200_000  # No task carries the 6 MB of images.
    assert not any(name.startswith("topspark") for name in cluster.scheduler.worker_plugins)


def test_an_address_that_is_none_is_a_mistake(sweep, tmp_path):
    outcome = sweep("--scheduler", "nonsense://127.0.0.1")
    assert outcome.status == 2
    assert "No Dask scheduler" in outcome.err
    assert not (tmp_path / "sweep").exists()
