import csv
import io
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.pieces import Hints, read_file
from risk_pipeline.publishing.files import csv_bytes, write_table

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =A1", "\t1", "＝A1", "-1+A1"]


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_csv_defuses_text_and_leaves_numbers(dtype):
    frame = pd.DataFrame({"=name": pd.Series([*FORMULAS, "-5", "a=b", None], dtype=dtype), "n": -1.5})
    rows = list(csv.reader(io.StringIO(csv_bytes(frame).decode("utf-8-sig"))))
    assert [row[0] for row in rows] == ["'=name", *(f"'{cell}" for cell in FORMULAS), "-5", "a=b", ""]
    assert {row[1] for row in rows[1:]} == {"-1.5"}


def test_excel_cells_are_text_as_typed(tmp_path):
    texts = [*FORMULAS, "{=A1}", "mailto:a@example.com"]
    write_table(pd.DataFrame({"=name": texts}), tmp_path / "a.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]
    assert [(c.value, c.data_type, c.hyperlink) for c in cells] == [(text, "s", None) for text in ["=name", *texts]]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".xlsx"])
def test_a_table_reads_back_as_it_was(tmp_path, suffix):
    times = pd.to_datetime(["2024-01-31 12:00", "2024-02-01 00:00"])
    columns = {
        "id": [2**53 + 1, 2],
        "code": ["007", "北京"],
        "x": [-0.1, 2.5],
        "at": list(times),
        "utc": list(times.tz_localize("UTC")),
    }
    write_table(pd.DataFrame(columns, index=[5, 5]), path := tmp_path / "new" / f"a{suffix}")
    assert read_file(path, Hints()).to_pydict() == columns


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_disk(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (path := tmp_path / "a.csv").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_disk)
    with pytest.raises(UserError, match="No space left"):
        write_table(pd.DataFrame({"a": [1]}), path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    with pytest.raises(UserError, match=r"End its name in one of \.csv"):
        write_table(pd.DataFrame(), tmp_path / "a.json")


def test_a_workbook_keeps_each_kind_of_value_and_shows_dates_whole(tmp_path):
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["2024-01-31", None]),
            "at": pd.to_datetime([None, "2024-01-31 12:30"]),
            "born": pd.to_datetime(["1899-01-01", "1980-01-01"]),
            "never": pd.to_datetime([None, None]),
            "flag": pd.Series([True, None], dtype=object),
            "count": pd.array([None, 3], "Int64"),
            "ratio": [float("inf"), 0.5],
            "band": pd.Categorical(["高", None]),
        }
    )
    write_table(frame, tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert list(sheet.values)[1:] == [
        (pd.Timestamp("2024-01-31"), None, "1899-01-01", None, True, None, None, "高"),
        (None, pd.Timestamp("2024-01-31 12:30"), "1980-01-01", None, None, 3, 0.5, None),
    ]
    assert sheet["A2"].number_format == "yyyy-mm-dd" and sheet.column_dimensions["B"].width > 19
