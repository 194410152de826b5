"""Try a Hive source and a card's Hive SQL against a throwaway Spark Thrift server on loopback.

It needs Java 17 and `pip install 'pyspark==3.5.*' '.[hive]'`, and takes about a minute.
"""

import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyspark
import sqlalchemy as sa
from pyhive import hive

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import Types
from risk_pipeline.features import derive
from risk_pipeline.inputs.pieces import Hints, pieces
from risk_pipeline.scorecard.binning import fit_bins
from risk_pipeline.scorecard.card_fitting import fit_card
from risk_pipeline.scorecard.card_settings import Card
from risk_pipeline.scorecard.deployment import Deployment
from risk_pipeline.scorecard.sql import card_query
from risk_pipeline.workflow.sections.sources import Source

HOST = "127.0.0.1"
TOWNS = ["北京", "O'Brien", "a\\b", "École", "50%"]
DERIVE = {"ratio": "debt / nullif(loans, 0)"}


@contextmanager
def thrift_server(folder):
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    home = Path(pyspark.__file__).parent
    settings = {
        "ui.enabled": "false",
        "driver.host": HOST,
        "sql.shuffle.partitions": 1,
        "sql.session.timeZone": "UTC",
    }
    command = [
        *(home / "bin/spark-submit", "--master", "local[1]"),
        *("--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"),
        *(word for key, value in settings.items() for word in ("--conf", f"spark.{key}={value}")),
        *("--hiveconf", f"hive.server2.thrift.bind.host={HOST}"),
        *("--hiveconf", f"hive.server2.thrift.port={port}"),
    ]
    environment = os.environ | {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": HOST, "LC_ALL": "C.UTF-8"}
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        while server.poll() is None:
            with suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
                break
            time.sleep(1)
        else:
            raise SystemExit((folder / "log").read_text()[-3000:])
        yield port
    finally:
        server.send_signal(signal.SIGKILL)
        server.wait()


def generated(rows=3000):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows) + 2**53,
            "applied": pd.date_range("2024-01-01", periods=rows, freq="30min", unit="us"),
            "debt": random.choice([0.1, 0.7, 1.5, 3, np.nan], rows),
            "loans": random.integers(0, 5, rows),
            "town": random.choice(TOWNS, rows),
        }
    )
    risk = frame["debt"].fillna(2) / (frame["loans"] + 1) + frame["town"].map(TOWNS.index) % 2
    return frame, random.logistic(size=rows) < risk - 2


def try_source(url, frame):
    statements = []
    sa.event.listen(sa.Engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    query = "SELECT *, to_date(applied) AS day FROM input_rows"
    for time_column, changed in (("applied", None), ("applied", "applied"), ("day", "applied")):
        statements.clear()
        found = pieces(Source(url=url, query=query, changed=changed), Path(), time_column)
        rows = pa.concat_tables(piece.read(Hints({"applied": "time"})) for piece in found)
        pd.testing.assert_frame_equal(rows.drop_columns("day").sort_by("id").to_pandas(), frame, check_exact=True)
        assert len(statements) == 2 + len(found), "a summary or a range was refused, and a slower statement stood in"
        print(f"Source by {time_column}, changed={changed}: {len(rows):,} rows in {len(found)} months, all as written.")


def try_card(cursor, frame, y):
    ratio = derive.evaluate(DERIVE["ratio"], "ratio", pa.Table.from_pandas(frame))
    inputs = frame.drop(columns=["id", "applied"]).assign(ratio=ratio.to_pandas())
    sample, settings = Sample.of(inputs, y), Card(force_in=list(inputs))
    card, X = fit_card(sample, fit_bins(sample, settings.bins), settings), Types.fit(inputs).impose(inputs)
    cursor.execute(card_query(card, "hive", Deployment(DERIVE, ["id"], {"high": 0, "low": 600})))
    _, scores, probabilities, *_ = zip(*sorted(cursor.fetchall()), strict=True)
    np.testing.assert_array_equal(scores, card.points(X))
    np.testing.assert_allclose(probabilities, card.probability(X), rtol=1e-12)
    print(f"Card: {len(scores):,} rows, {len(set(scores))} distinct scores, all equal to ours.")


if __name__ == "__main__":
    frame, y = generated()
    with tempfile.TemporaryDirectory() as folder, thrift_server(Path(folder)) as port:
        frame.assign(applied=frame["applied"].dt.tz_localize("UTC")).to_parquet(f"{folder}/rows.parquet")
        cursor = hive.connect(HOST, port).cursor()
        cursor.execute(f"CREATE TABLE input_rows USING parquet LOCATION '{folder}/rows.parquet'")
        try_card(cursor, frame, y)
        try_source(f"hive://{HOST}:{port}/default", frame)
