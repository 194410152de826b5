"""The handbook from S3 against the same rows in local Parquet files: `python benchmarks/lake.py [FORM...]`.

A FORM is delta (the default), iceberg or files. It needs the S3 server that `.ci/servers` starts. Each project is
trained without the last day, which then arrives for one night. A relay counts the bytes that the server sends.
"""

import os
import sys
import tempfile
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pyarrow as pa
import s3fs
from deltalake import write_deltalake
from harness import CHECKOUT, OUTSIDE, command
from pyiceberg.catalog import load_catalog
from replay import WORKFLOW, new_project

from risk_pipeline.inputs.remote_storage import delta_options

sys.path.insert(0, str(CHECKOUT))
from risk_pipeline_tests.relay import Relay


def appender(form, url, scratch):
    """Where the table is, and the function that adds rows to it."""
    if form == "delta":
        return url, lambda _, rows: write_deltalake(url, rows, mode="append", storage_options=delta_options())
    if form == "iceberg":
        settings = {"uri": f"sqlite:///{scratch}/catalog.db", "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
        catalog = load_catalog("lake", **settings)
        catalog.create_namespace("risk")
        return url, lambda _, rows: catalog.create_table_if_not_exists("risk.pay", rows.schema, url).append(rows)
    return f"{url}/*.parquet", lambda name, rows: rows.to_pandas().to_parquet(f"{url}/{name}.parquet")


def nights(folder, table, append, deliveries, relay):
    """The scores after a run, a night with the last delivery, and a night with nothing new."""
    project = new_project(folder)
    workflow = WORKFLOW.replace("data/raw/*.parquet", table).replace("publish: true", "")
    (project / "workflows" / "pay.yaml").write_text(workflow)
    *history, last = deliveries.items()
    for step, arriving in (("run", history), ("rescore", [last]), ("rescore", [])):
        for name, rows in arriving:
            append(name, rows)
        relay.fetched = 0
        cost = command(project, step, "pay")
        what = "first run" if step == "run" else "one new day" if arriving else "quiet night"
        print(f"  {what:<12} {cost.seconds:5.1f} s, {cost.cpu_seconds:5.1f} s of processor, {relay.fetched:>12,} bytes")
    return pd.read_parquet(project / "data" / "store" / "pay" / "scores")


if __name__ == "__main__":
    server = urlsplit(os.environ["RISK_PIPELINE_TEST_S3"])
    payments = pd.read_parquet(OUTSIDE / "handbook")
    times = payments["TX_DATETIME"] = payments["TX_DATETIME"].dt.as_unit("us")
    names = times.to_numpy().astype("datetime64[M]").astype(str).astype(object)
    names[times >= times.max().normalize()] = "last day"
    deliveries = {name: pa.Table.from_pandas(rows, preserve_index=False) for name, rows in payments.groupby(names)}
    with tempfile.TemporaryDirectory() as scratch, Relay(server.port) as relay:
        os.environ |= {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.port}",
            "AWS_ACCESS_KEY_ID": server.username,
            "AWS_SECRET_ACCESS_KEY": server.password,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        files = s3fs.S3FileSystem(use_listings_cache=False)
        files.makedirs("risk", exist_ok=True)
        print("local files")
        Path(scratch, "raw").mkdir()
        local = nights(Path(scratch, "local"), *appender("files", f"{scratch}/raw", scratch), deliveries, relay)
        for form in sys.argv[1:] or ["delta"]:
            print(f"{form} on S3")
            url = f"s3://risk/{uuid.uuid4().hex[:8]}"
            scores = nights(Path(scratch, form), *appender(form, url, scratch), deliveries, relay)
            pd.testing.assert_frame_equal(scores, local, check_exact=True)
            print(
                f"  The table has {files.du(url):,} bytes. All {len(scores):,} scores equal the local ones.", flush=True
            )
            files.rm(url, recursive=True)
