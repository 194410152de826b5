"""What every place that we publish to must do, as a reader with the place's own library sees it."""

import io
import uuid

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import sqlalchemy as sa
from deltalake import DeltaTable

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.remote_storage import delta_options
from risk_pipeline.publishing.publisher import Publisher
from risk_pipeline.store.folder import signature
from risk_pipeline.workflow.load import parse
from risk_pipeline.workflow.sections.publish import Publish

FOLDERS = ["parquet", "parquet on s3", "delta", "delta on s3"]
everywhere = pytest.mark.parametrize("place", ["sqlite", "postgresql", "mysql", *FOLDERS], indirect=True)
in_folders = pytest.mark.parametrize("place", FOLDERS, indirect=True)


class Place:
    def __init__(self, kind, project, url, files):
        self.kind, self.project, self.url, self.files = kind, project, url, files
        self.workflow = f"w{uuid.uuid4().hex[:8]}"
        self.folder = f"{url}/{self.workflow}_scores"

    def publisher(self, workflow=None, **more):
        where = {"path": self.url, "format": self.kind} if self.files else {"url": "${TEST_DB}"}
        return Publisher(Publish(**where, **more), self.project / "x.db", workflow or self.workflow, self.project)

    def publish(self, frames, name="scores", key=("id",)):
        parts = {part: (signature(frame.to_csv()), frame.copy) for part, frame in frames.items()}
        return self.publisher().publish(name, parts, list(key), [])

    def read(self):
        if self.kind == "delta":
            table = DeltaTable(self.folder, storage_options=delta_options())
            rows = pa.RecordBatchReader.from_stream(table.scan()).read_pandas()
        elif self.files:
            rows = pd.read_parquet(self.folder.removeprefix("s3://"), filesystem=self.files)
        else:
            rows = pd.read_sql(
                f"SELECT * FROM {self.workflow}_scores", sa.create_engine(self.url, poolclass=sa.NullPool)
            )
        return rows.sort_values("id", ignore_index=True)

    def drop(self, name="scores"):
        if self.files:
            return self.files.rm(f"{self.url}/{self.workflow}_{name}", recursive=True)
        with sa.create_engine(self.url, poolclass=sa.NullPool).begin() as connection:
            return connection.exec_driver_sql(f"DROP TABLE IF EXISTS {self.workflow}_{name}")

    def traces(self):
        """All that the place's files hold, as far as this machine can see them."""
        files, folder = (self.files, self.url) if self.files else (fsspec.filesystem("file"), str(self.project))
        contents = map(files.cat_file, files.find(folder))
        return b"".join(
            pd.read_parquet(io.BytesIO(data)).to_csv().encode() if data[:4] == b"PAR1" else data for data in contents
        )


@pytest.fixture
def place(request, tmp_path, monkeypatch):
    kind = request.param.split()[0]
    if "s3" in request.param:
        bucket = request.getfixturevalue("bucket")
        return Place(kind, tmp_path, bucket.url, bucket.files)
    if kind in FOLDERS:
        return Place(kind, tmp_path, f"{tmp_path}/my results", fsspec.filesystem("file"))
    url = f"sqlite:///{tmp_path}/test.db" if kind == "sqlite" else request.getfixturevalue(f"{kind}_url")
    monkeypatch.setenv("TEST_DB", url)
    place = Place(kind, tmp_path, url, None)
    request.addfinalizer(lambda: [place.drop(name) for name in ("scores", "card")])
    return place


def month(first, score, **more):
    return pd.DataFrame({"id": [f"client-{n}" for n in range(first, first + 3)], "score": score, **more})


@everywhere
def test_months_are_added_changed_and_removed_and_columns_too(place):
    for frames in (
        {"01": month(0, 1), "02": month(3, 1)},
        {"01": month(0, 1), "02": month(3, 2), "03": month(6, 3)},
        {"02": month(3, 2), "03": month(6, 3)},
        {"02": month(3, 2), "03": month(6, 3.5, **{"风险 band": "高"})},
        {"03": month(6, 4), "04": month(0, 1)[:0]},
    ):
        place.publish(frames)
        expected = pd.concat(frame.assign(_part=part) for part, frame in frames.items()).reset_index(drop=True)
        pd.testing.assert_frame_equal(place.read(), expected, check_like=True)
    assert place.publish(frames).written == []
    assert (place.publish({}).deleted, len(place.read())) == (["03"], 0)


@everywhere
def test_the_signature_shows_a_dropped_table_which_is_written_again(place):
    nothing = place.publisher().signature()
    assert not list(place.project.iterdir())
    place.publish({"01": month(0, 1)})
    place.publish({"all": month(0, 1)}, "card", [])
    whole = place.publisher().signature()
    assert whole == place.publisher().signature() != nothing
    place.drop()
    assert place.publisher().signature() != whole
    place.publish({"01": month(0, 1)})
    assert (place.publisher().signature(), len(place.read())) == (whole, 3)


@everywhere
def test_erased_rows_leave_no_trace_and_the_others_stay_as_they_were(place):
    times = pd.to_datetime(["2024-03-31 02:30:00.000001", None, "2024-01-01 00:00:00.000000"])
    more = {"flag": [True, False, True], "at": times, "utc": times.tz_localize("UTC"), "none": None}
    place.publish({"01": month(0, 1, **more), "02": month(3, 1, **more)})
    place.publish({"01": month(0, 2, **more), "02": month(3, 1, **more)})
    place.publish({"all": month(0, 1)}, "card", [])
    before = place.read()

    def is_erased(rows):
        return np.asarray(pc.is_in(rows["id"], pa.array(["client-0", "client-2"])))

    counts = {f"{place.workflow}_scores": 2, f"{place.workflow}_card": 2}
    assert place.publisher().find(is_erased) == counts
    assert place.publisher().erase(is_erased) == counts
    assert place.publisher().find(is_erased) == place.publisher().erase(is_erased) == {}
    pd.testing.assert_frame_equal(place.read(), before.drop([0, 2]).reset_index(drop=True))
    traces = place.traces()
    assert b"client-0" not in traces and b"client-2" not in traces
    assert b"client-1" in traces or place.kind in ("postgresql", "mysql")


@in_folders
def test_a_folder_that_we_did_not_make_is_left_alone(place):
    place.publish({"01": month(0, 1)})
    with pytest.raises(UserError, match="not made by the workflow other"):
        place.publisher("other", prefix=f"{place.workflow}_").publish("scores", {}, [], [])
    place.kind = {"delta": "parquet", "parquet": "delta"}[place.kind]
    with pytest.raises(UserError, match="left alone"):
        place.publish({"01": month(0, 1)})


@pytest.mark.parametrize("place", ["delta"], indirect=True)
def test_a_delta_table_gets_one_commit_for_a_night_and_is_mended_after_others(place):
    frames = {"01": month(0, 1), "02": month(3, 1), "03": month(6, 1)}
    place.publish(frames)
    frames |= {"02": month(3, 2), "03": month(6, 2)}
    assert (place.publish(frames).written, DeltaTable(place.folder).version()) == (["02", "03"], 1)
    DeltaTable(place.folder).optimize.compact()
    assert place.publish(frames).written == []
    DeltaTable(place.folder).restore(0)
    place.publish(frames)
    place.files.rm(f"{place.folder}/_part=01", recursive=True)
    assert place.publish(frames).written == ["01"]
    assert place.read()["score"].tolist() == [1] * 3 + [2] * 6


@pytest.mark.parametrize(
    ("place", "request_cut"),
    [
        ("parquet on s3", "PUT .*data.parquet"),
        ("delta on s3", "PUT .*03.*parquet"),
        ("delta on s3", "PUT .*_delta_log"),
    ],
    indirect=["place"],
)
def test_a_dropped_connection_leaves_the_old_table_and_needs_no_repair(place, bucket, monkeypatch, request_cut):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    impatient = delta_options() | {"max_retries": "1"}
    monkeypatch.setattr("risk_pipeline.publishing.delta_tables.delta_options", lambda: impatient)
    place.publish({"02": month(0, 1), "03": month(3, 1)})
    bucket.relay.drop(request_cut)
    with pytest.raises(UserError, match=r"Cannot publish \w+ to s3://"):
        place.publish(new := {"02": month(0, 2), "03": month(3, 2)})
    assert place.read()["score"].tolist() == [1] * 6
    bucket.relay.drop(None)
    place.publish(new)
    assert place.read()["score"].tolist() == [2] * 6


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("{format: delta}", "`format` goes with `path`"),
        ("{url: 'mysql://db/x', format: delta}", "`format` goes with `path`"),
        ("{path: 'mysql://db/x'}", "goes under `url`"),
        ("{path: out, url: 'mysql://db/x'}", "not both"),
        ("'s3://key:hunter2@bucket/x'", "password is typed"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(written, message):
    with pytest.raises(UserError, match=message):
        parse(f"recipe: fraud\nlabel: bad\ntable: a.csv\npublish: {written}")
