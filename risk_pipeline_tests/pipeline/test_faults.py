import errno
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from risk_pipeline.store.folder import Store
from risk_pipeline_tests.projects import Project, payments

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.parametrize(
    ("script", "said"),
    [("kills.py 8", "no run needed repair"), ("replay.py --short", "equal those of one backfill")],
)
def test_the_short_form_of(script, said):
    done = subprocess.run([sys.executable, *script.split()], cwd=BENCHMARKS, capture_output=True, text=True)
    assert said in done.stdout, done.stderr


def test_the_disk_can_fill_at_any_write(original, tmp_path, monkeypatch):
    rows = payments()
    project = Project(tmp_path, rows.query("at < '2024-05-25'"), publish=True)
    shutil.copytree(original.store / "models", project.store / "models")
    project.rescore()
    project.write(rows)
    replacing, room, failures = Store.replacing, [0], 0

    def until_full(store, target):
        room[0] -= 1
        if room[0] < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replacing(store, target)

    monkeypatch.setattr(Store, "replacing", until_full)
    for allowed in range(40):
        room[0] = allowed
        try:
            project.rescore()
            break
        except OSError:
            failures += 1
        scores = project.table("scores")
        assert_frame_equal(scores, original.table("scores").loc[scores.index], check_exact=True)
    assert failures > 5
    assert_frame_equal(project.table("scores"), original.table("scores"), check_exact=True)
    assert len(project.table("log")) == len(rows)


def test_two_runs_at_once_take_turns(original, tmp_path):
    first = Project(tmp_path, payments())
    second = threading.Thread(target=Project(tmp_path).run)
    with first.running():
        second.start()
        time.sleep(0.5)
        assert not (first.store / "sources").exists()
    first.run()
    second.join()
    assert [path.name for path in (first.store / "models").iterdir()] == ["1"]
    assert_frame_equal(first.table("scores"), original.table("scores"), check_exact=True)
    assert len(first.table("log")) == 6000


def test_a_damaged_month_is_made_again(original, trained):
    (trained.store / "features" / "2024-02.parquet").write_bytes(b"PAR1")
    trained.rescore()
    assert_frame_equal(trained.table("features"), original.table("features"), check_exact=True)


def test_a_backup_of_models_and_log_restores_the_store(original, trained):
    for path in trained.store.iterdir():
        if path.name not in ("models", "log"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    trained.rescore()
    assert_frame_equal(trained.table("scores"), original.table("scores"), check_exact=True)
    assert_frame_equal(pd.read_parquet(trained.store / "log"), pd.read_parquet(original.store / "log"))
