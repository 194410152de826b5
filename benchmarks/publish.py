"""Publishing scores against pandas' to_sql: `python benchmarks/publish.py [ROWS]`.

It uses SQLite, and the servers that `.ci/servers` starts if their variables are set. Both sides end with the
same typed table, a unique id and two more indexes, which pandas builds after the rows. pandas gets its fastest
settings: for PostgreSQL a `method` that feeds COPY, and elsewhere the driver's executemany, which beats "multi".
"""

import csv
import io
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import sqlalchemy as sa

from risk_pipeline.publishing.publisher import Publisher
from risk_pipeline.workflow.sections.publish import Publish


def generated(rows):
    random = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", "2024-12-31", rows).floor("s")
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "paid_at": times,
            "probability": random.beta(1, 30, rows),
            "score": random.integers(400, 900, rows),
            "band": random.choice(["very low", "low", "medium", "high", "very high"], rows),
            "model_version": 3,
            "trained_on": random.random(rows) < 0.5,
            "month": times.to_numpy().astype("datetime64[M]").astype(str),
        }
    )


def by_copy(table, connection, keys, rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    with connection.connection.cursor().copy(f"COPY {table.name} FROM STDIN (FORMAT csv)") as copy:
        copy.write(text.getvalue())


def with_pandas(engine, frame, method):
    with engine.begin() as connection:
        options = {"index": False, "chunksize": 50_000, "method": method, "dtype": {"month": sa.String(64)}}
        frame.to_sql("benchmark_pandas", connection, **options)
        for kind, column in (("UNIQUE", "id"), ("", "score"), ("", "month")):
            connection.exec_driver_sql(f"CREATE {kind} INDEX benchmark_{column} ON benchmark_pandas ({column})")


def timed(engine, work, keep=False):
    start = time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    with engine.begin() as connection:
        for table in () if keep else ("benchmark_pandas", "benchmark_scores"):
            connection.exec_driver_sql(f"DROP TABLE IF EXISTS {table}")
    return seconds


def compare(variable, frame):
    engine = sa.create_engine(os.environ[variable])
    parts = {month: ("first", rows.drop(columns="month").copy) for month, rows in frame.groupby("month")}
    publisher = Publisher(Publish(url=f"${{{variable}}}"), Path(), "benchmark")
    publish = partial(publisher.publish, "scores", parts, ["id"], ["score"])
    ours = timed(engine, publish, keep=True)
    parts["2024-12"] = ("second", parts["2024-12"][1])
    print(f"{engine.name:<11} ours {ours:5.1f} s; with one month changed {timed(engine, publish):.1f} s")
    name, method = ("COPY", by_copy) if engine.name == "postgresql" else ("executemany", None)
    seconds = timed(engine, partial(with_pandas, engine, frame, method))
    print(f"{'':<11} to_sql by {name} {seconds:5.1f} s, {seconds / ours:.1f} times ours", flush=True)


if __name__ == "__main__":
    scores = generated(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BENCHMARK_SQLITE"] = f"sqlite:///{folder}/scores.db"
        for variable in ("RISK_PIPELINE_TEST_POSTGRESQL", "RISK_PIPELINE_TEST_MYSQL", "BENCHMARK_SQLITE"):
            if variable in os.environ:
                compare(variable, scores)
