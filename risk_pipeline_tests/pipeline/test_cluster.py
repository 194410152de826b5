import json
import os
import signal
import threading
import time

import dask
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from risk_pipeline.core.cluster import VARIABLE, WAIT_VARIABLE, client, spread
from risk_pipeline.errors import UserError
from risk_pipeline_tests.projects import Project, payments

BACKTEST = {"schemes": ["backtest"], "min_train_months": 3}
LOOPBACK = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def two_workers():
    """Each in a process of its own."""
    with LocalCluster(n_workers=2, **LOOPBACK) as cluster, Client(cluster, set_as_default=False) as watcher:
        yield watcher


@pytest.fixture
def watcher(two_workers, monkeypatch):
    two_workers.wait_for_workers(2)
    monkeypatch.setenv(VARIABLE, two_workers.scheduler.address)
    yield two_workers
    client().close()


def test_one_boosted_model_is_trained_by_both_workers(original, watcher, tmp_path):
    trained = Project(tmp_path, payments(), models={"xgboost": {"distributed": True}}).run()
    tasks = watcher.run(lambda dask_worker: str(dask_worker.state.log))
    assert ["'fn-" in each for each in tasks.values()] == [True, True]  # XGBoost's name for a worker's share
    later = payments().set_index("id").query("at >= '2024-04-01'")["fraud"]
    ours, local = (
        roc_auc_score(later, each.table("scores")["probability"][later.index]) for each in (trained, original)
    )
    assert ours > local - 0.02 > 0.65, (ours, local)


def test_a_cluster_gives_the_local_results_though_a_worker_is_killed(original, trained, watcher, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(VARIABLE)
        local = trained.set(validation=BACKTEST).run()
    shared = Project(tmp_path / "spread", payments(), validation=BACKTEST)
    pids, killed = watcher.run(os.getpid), []

    def kill_a_busy_worker():
        for _ in range(6000):
            busy = [worker for worker, tasks in watcher.processing().items() if tasks]
            if busy and (shared.store / "features").exists():
                os.kill(pids[busy[0]], signal.SIGKILL)
                killed.append(busy[0])
                return
            time.sleep(0.01)

    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    shared.run()
    killer.join()
    assert killed
    for table in ("features", "scores"):
        assert_frame_equal(shared.table(table), original.table(table), check_exact=True)
    ours, theirs = (json.loads((each.store / "metrics.json").read_text())["validation"] for each in (local, shared))
    assert ours == theirs


def test_work_fails_when_there_is_no_worker_or_the_last_one_leaves(monkeypatch):
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "1s"})
    with impatient, LocalCluster(n_workers=0, processes=False, protocol="tcp", **LOOPBACK) as cluster:
        monkeypatch.setenv(VARIABLE, cluster.scheduler_address)
        monkeypatch.setenv(WAIT_VARIABLE, "1")
        with pytest.raises(UserError, match="has had no worker for 1 s"):
            spread(abs, [-1, -2], "work")
        cluster.scale(1)
        cluster.wait_for_workers(1)
        assert spread(abs, [-1, -2], "work") == [1, 2]
        threading.Timer(0.3, cluster.scale, [0]).start()
        with pytest.raises(UserError, match="has had no worker"):
            spread(time.sleep, [1] * 20, "work")
        cluster.scale(1)
        cluster.wait_for_workers(1)
        threading.Timer(0.3, cluster.sync, [cluster.scheduler.close]).start()
        with pytest.raises(UserError, match="Dask scheduler at"):
            spread(time.sleep, [1] * 20, "work")
