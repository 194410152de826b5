import json
import shutil
import struct
import zlib
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog import load_catalog
from pyroaring import BitMap64

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.kinds import Hints
from risk_pipeline.inputs.lake_tables import is_lake_table
from risk_pipeline.inputs.remote_files import outside_pieces
from risk_pipeline.inputs.remote_storage import delta_options
from risk_pipeline.workflow.sections.sources import Source


def loans(first, town="北京 50%/a"):
    ids = range(first, first + 3)
    at = pa.array([datetime(2024, 1, 1, id, tzinfo=UTC) for id in ids])
    return pa.table({"id": ids, "town": [town] * 3, "code": ["007"] * 3, "at": at})


def rows(pieces):
    tables = [piece.read(Hints()) for piece in pieces]
    return pa.concat_tables(tables, promote_options="permissive").sort_by("id").to_pylist()


class Delta:
    def __init__(self, folder):
        self.path = f"{folder}/loans"

    def append(self, table):
        options = {"mode": "append", "schema_mode": "merge", "storage_options": delta_options()}
        write_deltalake(self.path, table, partition_by="town", **options)
        return DeltaTable(self.path, storage_options=delta_options()).version()

    def delete(self, condition):
        DeltaTable(self.path, storage_options=delta_options()).delete(condition)


class Iceberg:
    def __init__(self, folder, settings):
        self.catalog = load_catalog("lake", warehouse=folder, **settings)
        self.catalog.create_namespace("risk")
        self.table = self.catalog.create_table("risk.loans", loans(0).schema)
        self.path = self.table.location().removeprefix("file://")

    def append(self, table):
        with self.table.update_schema() as update:
            update.union_by_name(table.schema)
        self.table.append(table)
        return self.table.current_snapshot().snapshot_id

    def delete(self, condition):
        self.table.delete(condition)


@pytest.fixture(params=["delta", "delta on s3", "iceberg", "iceberg on s3", "iceberg on s3 by catalog"])
def lake(request, tmp_path, monkeypatch):
    folder = request.getfixturevalue("bucket").url if "s3" in request.param else str(tmp_path / "my lake")
    if "delta" in request.param:
        return Delta(folder)
    uri = f"sqlite:///{tmp_path}/catalog.db"
    table = Iceberg(folder, {"uri": uri, "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"})
    if "catalog" in request.param:
        monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", uri)
        table.path = "iceberg://lake/risk.loans"
    return table


def test_a_snapshot_is_read_and_only_its_new_files_are_new(lake, tmp_path):
    def pieces(**more):
        return outside_pieces(Source(path=lake.path, **more), tmp_path)

    first = lake.append(loans(0))
    lake.append(loans(3, town=None).cast(loans(0).schema))
    before = pieces()
    assert rows(before) == loans(0).to_pylist() + loans(3, town=None).to_pylist()
    assert before[0].read(Hints())["id"].to_pylist() == [0, 1, 2]
    lake.delete("id = 4")
    latest = lake.append(loans(6))
    known, after = {(piece.name, piece.fingerprint) for piece in before}, pieces()
    assert [row["id"] for row in rows(after)] == [0, 1, 2, 3, 5, 6, 7, 8]
    assert [row["id"] for row in rows(p for p in after if (p.name, p.fingerprint) not in known)] == [3, 5, 6, 7, 8]
    assert {piece.snapshot.split()[-1] for piece in after} == {str(latest)}
    assert rows(pieces(snapshot=first)) == loans(0).to_pylist()
    lake.append(loans(9).append_column("new", [[1.5] * 3]))
    assert [row["new"] for row in rows(pieces())] == [None] * 8 + [1.5] * 3
    with pytest.raises(UserError, match="12345"):
        pieces(snapshot=12345)
    lake.delete("id >= 0")
    assert rows(pieces()) == []


def test_a_pattern_that_reaches_into_a_table_is_refused(bucket, tmp_path):
    Delta(bucket.url).append(loans(0))
    for pattern in ("/loans/**/*.parquet", "/loans/*", "/lo*", ""):
        with pytest.raises(UserError, match=r"lakehouse table s3://\S+/loans\. Name the table's own folder"):
            outside_pieces(Source(path=bucket.url + pattern), tmp_path)


def test_an_iceberg_folder_that_leaves_its_snapshot_open_is_refused(tmp_path):
    lake = Iceberg(str(tmp_path), {"uri": f"sqlite:///{tmp_path}/catalog.db"})
    lake.append(loans(0))
    current = tmp_path / lake.table.metadata_location
    assert is_lake_table(current.parents[1]) and not is_lake_table(tmp_path)
    shutil.copy(current, current.with_name(current.name[:6] + "failed.metadata.json"))
    with pytest.raises(UserError, match="Name the table by its catalog"):
        outside_pieces(Source(path=lake.path), tmp_path)
    with pytest.raises(UserError, match="no table of a known catalog"):
        outside_pieces(Source(path="iceberg://other/risk.loans"), tmp_path)


def test_an_iceberg_folder_that_was_made_again_never_gives_the_dropped_table(tmp_path):
    lake = Iceberg(str(tmp_path), {"uri": f"sqlite:///{tmp_path}/catalog.db"})
    for first in (0, 3):
        lake.catalog.create_table_if_not_exists("risk.loans", loans(0).schema).append(loans(first))  # leaves a file
    assert len(rows(outside_pieces(Source(path=lake.path), tmp_path))) == 6
    lake.catalog.drop_table("risk.loans")
    (table := lake.catalog.create_table("risk.loans", loans(0).schema)).append(loans(6))
    with pytest.raises(UserError, match="Name the table by its catalog"):
        outside_pieces(Source(path=lake.path), tmp_path)
    for first in (9, 12):
        table.append(loans(first))
    assert [row["id"] for row in rows(outside_pieces(Source(path=lake.path), tmp_path))] == list(range(6, 15))


def test_deletion_vectors_and_renamed_columns_as_the_protocol_spells_them(tmp_path):
    """Spark and Databricks write these by default, and the Python library does not, so the log is written here."""
    folder, features = tmp_path / "loans", ["deletionVectors", "columnMapping"]
    (folder / "_delta_log").mkdir(parents=True)
    pq.write_table(pa.table({"col-1": range(10), "col-9": ["dropped"] * 10}), folder / "a b.parquet")
    fields = [
        {
            "name": name,
            "type": kind,
            "nullable": True,
            "metadata": {"delta.columnMapping.id": n, "delta.columnMapping.physicalName": f"col-{n}"},
        }
        for n, (name, kind) in enumerate({"id": "long", "day": "date"}.items(), 1)
    ]
    table = {
        "id": "00000000-0000-0000-0000-000000000001",
        "format": {"provider": "parquet", "options": {}},
        "partitionColumns": ["day"],
        "configuration": {
            "delta.columnMapping.mode": "name",
            "delta.columnMapping.maxColumnId": "9",
            "delta.enableDeletionVectors": "true",
        },
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
    }
    file = {
        "path": "a%20b.parquet",
        "partitionValues": {"col-2": "2024-01-31"},
        "size": (folder / "a b.parquet").stat().st_size,
        "modificationTime": 0,
        "dataChange": True,
        "stats": '{"numRecords": 10}',
    }
    bitmap = struct.pack("<I", 1681511377) + BitMap64([1, 4]).serialize()
    (tmp_path / "v.bin").write_bytes(
        b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    )
    vector = {
        "storageType": "p",
        "pathOrInlineDv": (tmp_path / "v.bin").as_uri(),
        "offset": 1,
        "sizeInBytes": len(bitmap),
        "cardinality": 2,
    }

    def commit(version, *actions):
        (folder / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))
        return outside_pieces(Source(path="loans"), tmp_path)

    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}
    [whole] = commit(0, {"protocol": protocol}, {"metaData": table}, {"add": file})
    [thinned] = commit(
        1, {"remove": {"path": file["path"], "dataChange": True}}, {"add": file | {"deletionVector": vector}}
    )
    assert whole.fingerprint != thinned.fingerprint
    assert rows([thinned]) == [{"id": id, "day": datetime(2024, 1, 31)} for id in (0, 2, 3, 5, 6, 7, 8, 9)]
    features.append("fromTheFuture")
    with pytest.raises(UserError, match="fromTheFuture"):
        commit(2, {"protocol": protocol})
