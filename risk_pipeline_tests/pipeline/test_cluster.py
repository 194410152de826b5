import json
import os
import signal
import threading
import time

from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

from risk_pipeline.core.cluster import VARIABLE, client
from risk_pipeline_tests.projects import Project, payments

BACKTEST = {"schemes": ["backtest"], "min_train_months": 3}


def test_a_cluster_gives_the_local_results_though_a_worker_is_killed(original, trained, tmp_path, monkeypatch):
    local = trained.set(validation=BACKTEST).run()
    spread = Project(tmp_path / "spread", payments(), validation=BACKTEST)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster, set_as_default=False) as watcher:
        pids, killed = watcher.run(os.getpid), []

        def kill_a_busy_worker():
            for _ in range(6000):
                busy = [worker for worker, tasks in watcher.processing().items() if tasks]
                if busy and (spread.store / "features").exists():
                    os.kill(pids[busy[0]], signal.SIGKILL)
                    killed.append(busy[0])
                    return
                time.sleep(0.01)

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        monkeypatch.setenv(VARIABLE, cluster.scheduler_address)
        spread.run()
        killer.join()
        client().close()
    assert killed
    for table in ("features", "scores"):
        assert_frame_equal(spread.table(table), original.table(table), check_exact=True)
    ours, theirs = (json.loads((each.store / "metrics.json").read_text())["validation"] for each in (local, spread))
    assert ours == theirs
