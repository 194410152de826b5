import pandas as pd
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from pandas.testing import assert_frame_equal

from risk_pipeline.inputs.remote_storage import delta_options
from risk_pipeline_tests.projects import Project, payments


def test_a_delta_table_on_s3_scores_as_local_files_do_and_a_night_fetches_only_the_new_day(bucket, tmp_path):
    rows, table = payments(20_000), f"{bucket.url}/payments"
    is_new = rows["at"] >= "2024-06-30"
    write_deltalake(
        table, rows[~is_new].sample(frac=1, random_state=0).reset_index(drop=True), storage_options=delta_options()
    )
    local = Project(tmp_path / "local").write(rows[~is_new], "payments.parquet").run()
    lake = Project(tmp_path / "lake", table=table).run()

    local.write(rows[is_new], "payments_new.parquet").rescore()
    write_deltalake(table, rows[is_new].reset_index(drop=True), mode="append", storage_options=delta_options())
    bucket.relay.requests.clear()
    assert lake.rescore() == ["2024-06"]
    fetched = {
        request
        for request in bucket.relay.requests
        if request.startswith("GET") and request.endswith(".snappy.parquet")
    }
    assert len(fetched) == 1
    assert_frame_equal(lake.table("scores"), local.table("scores"), check_exact=True)
    assert lake.snapshot().manifest.main.snapshots == [f"{table} at version 1"]

    DeltaTable(table, storage_options=delta_options()).optimize.compact()
    lake.set(publish={"path": f"{bucket.url}/out", "format": "delta"}).rescore()
    published = DeltaTable(f"{bucket.url}/out/pay_scores", storage_options=delta_options()).scan()
    scores = pa.RecordBatchReader.from_stream(published).read_pandas().set_index("id").sort_index()
    pd.testing.assert_series_equal(
        scores["probability"], local.table("scores")["probability"], check_exact=True, check_dtype=False
    )

    assert lake.stale_months() == []
    bucket.files.rm(f"{bucket.url}/out/pay_scores", recursive=True)
    lake.rescore()
    assert lake.results["published"].figures["dagster/row_count"] == len(rows)
    assert bucket.files.exists(f"{bucket.url}/out/pay_scores/_delta_log")
    assert f"{table} at version 0" in (lake.store / "models" / "1" / "record.json").read_text()
