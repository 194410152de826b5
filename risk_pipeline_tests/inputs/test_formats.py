"""Every kind of file gives the same table, and none can ask for more memory than its size warrants."""

import bz2
import gzip
import io
import lzma
import threading
import zipfile
from datetime import UTC, date, datetime
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.pieces import Hints, Piece, pieces, read_ahead
from risk_pipeline.workflow.sections.sources import Source
from risk_pipeline_tests.inputs.feed import Feed

TABLE = {
    "id": [1, 2, 3],
    "code": ["007", "120", "120"],
    "at": [datetime(2024, 1, 31, 9, 30), datetime(2024, 2, 1), None],
    "amount": [1234.5, None, -7.25],
    "surname": ["Null", "Lee", None],
}
WRITERS = {
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "000000_0": lambda frame, path: frame.to_orc(path),
    "a.orc": lambda frame, path: frame.to_orc(path),
    "a.feather": lambda frame, path: frame.to_feather(path),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso", date_unit="s"),
    "a.jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    "a.json": lambda frame, path: frame.to_json(path, orient="records", date_format="iso"),
    "a.dta": lambda frame, path: frame.fillna({"surname": ""}).to_stata(path, write_index=False),
    "a.sav": lambda frame, path: pyreadstat.write_sav(frame, path),
    "a.zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "a.xpt": lambda frame, path: pyreadstat.write_xport(frame, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_typed_files(read, tmp_path, name):
    WRITERS[name](pd.DataFrame(TABLE), tmp_path / name)
    assert read(None, name).to_pydict() == TABLE
    with pytest.raises(UserError, match=f"^{name}[ ,]"):
        read((tmp_path / name).read_bytes()[:150], name)


@pytest.mark.parametrize(
    ("name", "pack"),
    [("a.asc", bytes), ("a.export", bytes), ("a", bytes), ("a.csv.bz2", bz2.compress), ("a.xz", lzma.compress)],
)
def test_delimited_text_under_any_name(read, name, pack):
    assert read(pack(b"id;x\n1;2,5\n"), name).to_pydict() == {"id": [1], "x": [2.5]}


def test_a_file_of_another_kind_is_named_as_that(read):
    with pytest.raises(UserError, match=r"a.png holds zero bytes.* not text"):
        read(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a.png")


def test_json_keeps_offsets_and_flattens_objects(read):
    table = read('{"at": "2024-01-31T09:00:00+08:00", "card": {"bin": "0411"}, "fee": "2.50"}\n', "a.ndjson")
    assert table.to_pylist() == [{"at": datetime(2024, 1, 31, 1, tzinfo=UTC), "card.bin": "0411", "fee": 2.5}]


def test_json_may_mix_types_as_programs_do(read):
    text = '{"x": NaN, "id": 123456789012345678901}\n\n{"x": "N/A", "id": 2}\n{"x": 1.5}\n'
    assert read(text, "a.jsonl").to_pydict() == {"x": [None, None, 1.5], "id": ["123456789012345678901", "2", None]}
    with pytest.raises(UserError, match=r"a.jsonl, line 5 cannot be read"):
        read(text + "{'x': 1}", "a.jsonl")


def test_value_labels_missing_codes_and_dates_of_spss(tmp_path):
    frame = pd.DataFrame({"id": [1, 2, 3], "job": [1, 2, 9], "bad": [0, 1, 0], "age": [30, 98, 99]})
    labels = {"job": {1: "Employed", 2: "Retired", 9: "Refused"}, "bad": {0: "No", 1: "Yes"}, "age": {98: "98 or more"}}
    settings = {"variable_value_labels": labels, "missing_ranges": {"job": [9], "age": [99]}}
    pyreadstat.write_sav(frame.assign(day=date(2024, 1, 31)), tmp_path / "main.sav", **settings)
    made = Feed(tmp_path).night()
    assert [made.column(name) for name in ("job", "bad", "age")] == [
        ["Employed", "Retired", None],
        ["0", "1", "0"],
        [30, 98, None],
    ]
    assert set(made.column("day")) == {datetime(2024, 1, 31)}
    assert made.accept("job", [2, 3]) == made.accept("job", ["Retired", "3"]) == ["Retired", "3"]


def test_months_and_lettered_missing_values_of_stata(read, tmp_path):
    frame = pd.DataFrame({"month": [768, 769], "x": [1.5, "a"]})
    pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_format={"month": "%tm"}, missing_user_values={"x": ["a"]})
    assert read(None, "a.dta").to_pydict() == {"month": [datetime(2024, 1, 1), datetime(2024, 2, 1)], "x": [1.5, None]}


def test_real_statistical_files_read_as_in_pandas(outside_data):
    for name, peer in {
        "accepts.sas7bdat": partial(pd.read_sas, encoding="infer"),
        "loanapp.dta": pd.read_stata,
    }.items():
        ours = pieces(Source(path=f"credit/{name}"), outside_data)[0].read(Hints()).to_pandas()
        numbers = peer(outside_data / "credit" / name).select_dtypes("number")
        np.testing.assert_array_equal(ours[numbers.columns].to_numpy(float), numbers.to_numpy(float))


def open_document(rows):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet", zipfile.ZIP_STORED)
        archive.writestr("META-INF/manifest.xml", '<manifest:manifest xmlns:manifest="m"/>')
        table = f'<table:table table:name="S">{rows}</table:table>'
        body = f"<office:body><office:spreadsheet>{table}</office:spreadsheet></office:body>"
        archive.writestr("content.xml", f"<office:document-content>{body}</office:document-content>")
    return buffer.getvalue()


def row(text, rows=1, columns=1):
    value = f' office:value-type="string"><text:p>{text}</text:p>' if text else ">"
    cell = f'<table:table-cell table:number-columns-repeated="{columns}"{value}</table:table-cell>'
    return f'<table:table-row table:number-rows-repeated="{rows}">{cell}</table:table-row>'


def test_the_empty_rows_that_end_an_open_document_sheet_count_for_nothing(read):
    assert read(open_document(row("x") + row("a", 2) + row("", 1_000_000, 1024)), "a.ods").to_pydict() == {
        "x": ["a"] * 2
    }


def repeated_text(path):
    notes = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["a" * 900_000])
    if path.suffix == ".feather":
        return pyarrow.feather.write_feather(pa.table({"note": notes}), path)
    return pq.write_table(pa.table({"note": notes}), path, store_schema=False, dictionary_pagesize_limit=2**22)


def shared_text(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_column(0, 0, ["a" * 32_000] * 5000)


TINY = {
    "rows.ods": lambda path: path.write_bytes(open_document(row("1", 1_000_000, 90))),
    "text.ods": lambda path: path.write_bytes(open_document(row("a" * 100_000, 100_000))),
    "text.xlsx": shared_text,
    "text.parquet": repeated_text,
    "text.feather": repeated_text,
    "rows.parquet": lambda path: pq.write_table(
        pa.table(dict.fromkeys("abcdefgh", pa.nulls(3_000_000, pa.int8()))), path
    ),
    "blank.csv.gz": lambda path: path.write_bytes(gzip.compress(b"a,b,c,d,e,f\n" + b"\n" * 20_000_000)),
    "blank.csv": lambda path: path.write_text(",".join(f"c{n}" for n in range(5000)) + "\r" * 100_000),
}


@pytest.mark.parametrize("name", TINY)
def test_a_tiny_file_that_would_fill_the_memory_is_refused(read, tmp_path, name):
    TINY[name](tmp_path / name)
    with pytest.raises(UserError, match=f"^{name} .*(past the .* cells allowed|expands past)"):
        read(None, name)


@pytest.mark.parametrize("pattern", ["lake", "lake/loans/*.parquet", "lake/loans/part-0.parquet"])
def test_the_files_of_a_lakehouse_table_are_never_read_as_they_lie(tmp_path, pattern):
    (tmp_path / "lake" / "loans" / "_delta_log").mkdir(parents=True)
    pd.DataFrame(TABLE).to_parquet(tmp_path / "lake" / "loans" / "part-0.parquet")
    with pytest.raises(UserError, match=r"reaches into the lakehouse table .*loans"):
        pieces(Source(path=pattern), tmp_path)


def test_small_remote_files_are_fetched_together_and_given_in_order():
    together = threading.Barrier(3, timeout=10)

    def read(number, hints):
        if number:
            together.wait()
        return pa.table({"n": [number]})

    found = [Piece(f"memory://{n}", "", partial(read, n)) for n in range(4)]
    assert [rows()["n"][0].as_py() for _, rows in read_ahead(found, Hints())] == [0, 1, 2, 3]
