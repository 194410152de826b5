"""Kills runs at random moments while a reader watches, and checks that nothing is ever half-written or lost.

    python benchmarks/kills.py [KILLS]      # 200 by default

The inputs flip between two editions, so every run has work to do. After each kill, and all through each run, every
month of the store and the published table must be wholly of one edition or the other.
"""

import os
import signal
import sqlite3
import sys
import tempfile
import time
from contextlib import chdir, closing, redirect_stdout
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from harness import command
from replay import deliver, new_project

from risk_pipeline.samples.terminals import generate

ROWS = 12_000
# Runs are forked from a server that has done the imports, so that kills land in the work and not before it.
PRELOAD = [
    "risk_pipeline.assets.launch",
    "risk_pipeline.publishing.sql_tables",
    "xgboost",
    "numba",
    "matplotlib.figure",
]


def run(project: Path, line: str) -> None:
    from risk_pipeline.cli import main

    with chdir(project), Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        main(line.split())


def snapshot(project: Path) -> dict[str, int]:
    """A checksum of each month's features and probabilities, and of the published ones."""
    store, sums = project / "data/store/pay", {}
    for table, columns in (("features", None), ("scores", ["TRANSACTION_ID", "probability"])):
        for path in sorted((store / table).iterdir()):
            with path.open("rb") as file:
                month = pd.read_parquet(file, columns=columns)
            sums[f"{table}/{path.name}"] = int(pd.util.hash_pandas_object(month).sum())
    assert pd.read_parquet(store / "scores")["TRANSACTION_ID"].nunique() == ROWS
    with closing(sqlite3.connect(store / "results.sqlite", timeout=60)) as database:
        published = pd.read_sql("select TRANSACTION_ID, probability from pay_scores order by 1", database)
    return sums | {"published": int(pd.util.hash_pandas_object(published).sum())}


def kill_often(kills: int, folder: Path) -> int:
    """Returns the number of looks that the reader took."""
    rows, project = next(iter(generate(ROWS).values())), new_project(folder / "project")
    editions, wholes = [rows, rows.assign(TX_AMOUNT=(rows["TX_AMOUNT"] + (rows.index % 10 == 0)).round(2))], []
    for edition in editions:
        deliver(project, edition)
        command(project, "rescore" if wholes else "run", "pay")
        wholes.append(snapshot(project))
    log = {path: path.read_bytes() for path in (project / "data/store/pay/log").iterdir()}
    context, random = get_context("forkserver"), np.random.default_rng(0)
    context.set_forkserver_preload(PRELOAD)
    done = looks = turn = 0
    longest = 3.0
    while done < kills:
        deliver(project, editions[turn % 2])
        # Some runs train too. They are pinned, so that the scores stay those of the two editions.
        workflow = project / "workflows/pay.yaml"
        workflow.write_text(workflow.read_text().replace("model_version: 1\n", "") + "model_version: 1\n")
        line = "run pay" if random.random() < 0.25 else "rescore pay"
        process, turn = context.Process(target=run, args=(project, line)), turn + 1
        process.start()
        deadline = time.monotonic() + random.uniform(0, longest * (2 if line == "run pay" else 1))
        while time.monotonic() < deadline - 0.3 and process.is_alive():
            looks += check(project, wholes)
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL), "a run after a kill needed repair"
        done += process.exitcode != 0
        longest *= 1.02 if process.exitcode else 0.9  # so that kills reach the end of a run, on any machine
        looks += check(project, wholes)
    deliver(project, editions[0])
    command(project, "run", "pay")
    assert snapshot(project) == wholes[0]
    assert all(path.read_bytes() == data for path, data in log.items())
    command(project, "models", "pay")
    return looks


def check(project: Path, wholes: list[dict[str, int]]) -> int:
    found = snapshot(project)
    assert found.keys() == wholes[0].keys()
    for name, checksum in found.items():
        assert checksum in (wholes[0][name], wholes[1][name]), f"{name} is neither the old one nor the new"
    return 1


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    with tempfile.TemporaryDirectory() as scratch:
        looked = kill_often(count, Path(scratch))
    print(f"{count} kills, {looked} looks by a reader: every table was whole, and no run needed repair")
