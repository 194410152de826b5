import gzip
import io
import os
import sys
import traceback

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import parquet
from risk_pipeline.inputs.kinds import Hints
from risk_pipeline.inputs.remote_files import outside_pieces
from risk_pipeline.workflow.sections.sources import Source


@pytest.fixture
def listed(bucket, tmp_path):
    return lambda pattern, **more: outside_pieces(Source(path=f"{bucket.url}/{pattern}", **more), tmp_path)


def put(bucket, files):
    bucket.files.pipe({f"{bucket.url}/{name}": data for name, data in files.items()})


def ids(pieces):
    return [id for piece in pieces for id in piece.read(Hints())["id"].to_pylist()]


def test_globs_and_folders_find_the_data_files_in_their_order(bucket, listed):
    workbook = io.BytesIO()
    pd.DataFrame({"id": [4]}).to_excel(workbook, index=False)
    put(
        bucket,
        {
            "pay/day_10.csv": b"id;x\n2;1\n",
            "pay/day_2.csv": b"id,x\n1,1\n",
            "pay/later/北京 a+b.csv.gz": gzip.compress(b"id,x\n3,1\n"),
            "pay/later/z.xlsx": workbook.getvalue(),
            "pay/zone=eu/part-0.parquet": pd.DataFrame({"id": [5]}).to_parquet(),
            "pay/_SUCCESS": b"",
            "pay/_temporary/0/day_3.csv": b"id,x\n9,1\n",
            "pay/README.md": b"notes",
            "payroll.csv": b"id,x\n8,1\n",
        },
    )
    for pattern, expected in {
        "pay": [1, 2, 4, 3, 5],
        "pay/": [1, 2, 4, 3, 5],
        "pay/day_*.csv": [1, 2],
        "pay/**/*.csv": [1, 2],
        "pay/zone=*": [5],
        "pay/day_2.csv": [1],
    }.items():
        assert ids(listed(pattern)) == expected, pattern
    assert listed("pay/zone=*")[0].read(Hints())["zone"].to_pylist() == ["eu"]


def test_a_listing_of_over_a_thousand_keys_is_whole_and_sees_one_change(bucket, listed):
    put(bucket, {f"pay/{n}.csv": f"id,x\n{n},1\n".encode() for n in range(1100)})
    before = {piece.name: piece.fingerprint for piece in listed("pay/*.csv")}
    assert list(before) == [f"{bucket.url}/pay/{n}.csv" for n in range(1100)]
    assert any("continuation-token" in request for request in bucket.relay.requests)
    put(bucket, {"pay/999.csv": b"id,x\n999,2\n"})  # of the same size, and perhaps in the same second
    bucket.relay.requests.clear()
    assert ids([piece for piece in listed("pay") if piece.fingerprint != before[piece.name]]) == [999]
    assert len(bucket.relay.requests) < 40


def test_a_large_parquet_file_comes_in_parts(bucket, listed, monkeypatch):
    monkeypatch.setattr(parquet, "LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(parquet, "PIECE_CELLS", 40)
    put(bucket, {"a.parquet": pd.DataFrame({"id": range(100)}).to_parquet(row_group_size=20)})
    assert (len(found := listed("a.parquet")), ids(found)) == (3, list(range(100)))


def test_a_dropped_connection_gives_every_row_or_an_error(bucket, listed, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 2)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    put(bucket, {"a.csv": pd.DataFrame({"id": np.arange(50_000), "x": 1}).to_csv(index=False).encode()})
    [piece] = listed("*.csv")
    bucket.relay.drop("GET .*a.csv", times=1, after=100_000)
    assert (piece.read(Hints())["id"].equals(pa.chunked_array([range(50_000)])), bucket.relay.dropped) == (True, 1)
    bucket.relay.drop("GET .*a.csv", after=10_000)
    with pytest.raises(UserError, match=r"Cannot read s3://\S+a.csv: .* Check the URL, the connection"):
        piece.read(Hints())
    bucket.relay.drop("list-type")
    with pytest.raises(UserError, match="Cannot read"):
        listed("*.csv")


def test_mistakes_are_named_and_secrets_are_not(bucket, listed, tmp_path, monkeypatch):
    put(bucket, {"a.csv": b"id,x\n1,1\n"})
    with pytest.raises(UserError, match=r"No file matches s3://\S+/b\*.csv"):
        listed("b*.csv")
    with pytest.raises(UserError, match="has no `snapshot`"):
        listed("a.csv", snapshot=1)
    with pytest.raises(UserError, match="Protocol not known: s4"):
        outside_pieces(Source(path="s4://risk/a.csv"), tmp_path)
    with pytest.raises(UserError, match="environment variable BUCKET"):
        outside_pieces(Source(path="s3://${BUCKET}/a.csv"), tmp_path)
    monkeypatch.setenv("BUCKET", bucket.url.removeprefix("s3://"))
    assert ids(outside_pieces(Source(path="s3://${BUCKET}/a.csv"), tmp_path)) == [1]
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-" + os.environ["AWS_SECRET_ACCESS_KEY"])
    for pattern in ("a.csv", "*.csv"):
        with pytest.raises(UserError, match="credentials in the environment") as failure:
            listed(pattern)
        assert "wrong-" not in "".join(traceback.format_exception(failure.value))


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(UserError, match=r"pip install 'risk-pipeline\[gcs\]'"):
        outside_pieces(Source(path="gs://risk/a.csv"), tmp_path)
