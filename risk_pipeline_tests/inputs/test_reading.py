import gzip
import io
import json
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import kinds, parquet
from risk_pipeline.inputs.pieces import Hints, conform, pieces, read_file, table_name
from risk_pipeline.workflow.sections.sources import Source

HEADER = "id,code,day,amount,city\n"
ROWS = ["1,007,2024-01-31,1234.5,Zürich\n", "2,120,2024-02-01,,北京\n", "3,120,2024-02-02,-7.25,\n"]
CLEAN = HEADER + "".join(ROWS)
TABLE = {
    "id": [1, 2, 3],
    "code": ["007", "120", "120"],
    "day": [datetime(2024, 1, 31), datetime(2024, 2, 1), datetime(2024, 2, 2)],
    "amount": [1234.5, None, -7.25],
    "city": ["Zürich", "北京", None],
}


def set_aside(table):
    return json.loads(table.schema.metadata[b"set_aside"])


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(f"{name}.csv", text)
    return buffer.getvalue()


SPELLINGS = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("7.25", "7,25"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "spaces": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in rows": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "words for gaps": CLEAN.replace(",,", ",NA,").replace(",\n", ",N/A\n"),
    "money": CLEAN.replace("1234.5", '"$1,234.50"').replace("-7.25", "(7.25)"),
    "day first": CLEAN.replace("2024-01-31", "31/1/24")
    .replace("2024-02-0", "0")
    .replace("01,,", "01/02/24,,")
    .replace(",02,", ",02/02/24,"),
    "codes shielded from Excel": CLEAN.replace("007", '="007"').replace("120", '"=""120"""'),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_gives_the_clean_table(read, spelling):
    table = read(SPELLINGS[spelling])
    assert (table.to_pydict(), set_aside(table)) == (TABLE, {})


@pytest.mark.parametrize("pad", ["", ",,,,"])
def test_rows_that_are_no_data_are_counted(read, pad):
    text = f"Payments 2024{pad}\n{pad}\n{HEADER}{ROWS[0]}{pad}\n{HEADER.upper()}{ROWS[1]}{ROWS[2]}"
    table = read(f"{text}Total,,,1227.25,\nTotal amount funded: 1227{pad}\n")
    assert table.to_pydict() == TABLE
    assert set_aside(table) == {
        "title above the header": 1,
        "empty row": 2,
        "repeated header": 1,
        "total or note": 2,
    }


@pytest.mark.parametrize("count", ["(3 rows)", "(3 rows affected)"])
def test_a_sql_clients_rule_and_count_are_set_aside(read, count):
    table = read(f"{HEADER}--,----,---,------,----\n{''.join(ROWS)}{count}\n")
    assert (table.to_pydict(), set_aside(table)) == (TABLE, {"row of units": 1, "total or note": 1})


def test_a_cell_just_inside_the_limit_is_read(column):
    assert column("x" * 1_000_000) == ["x" * 1_000_000]


def test_a_firm_called_total_is_data(read):
    assert read("firm,n,m\nShell,1,2\nTotal Energy,3,4\n")["n"].to_pylist() == [1, 3]
    assert read("firm,land,m\nShell,NL,2\nTotal,FR,4\n")["m"].to_pylist() == [2, 4]


def test_expected_names_find_a_header_under_a_full_title(read):
    assert read("Report,May\nid,bad\n1,0\n", expected=("ID",)).to_pydict() == {"id": [1], "bad": [0]}
    assert read("Report,May\n2023,2024\n1,0\n", header_row=2).column_names == ["2023", "2024"]


def test_names_are_unique_as_the_workflow_compares_them(read):
    assert read(", a ,A,a.1,b\n0,1,2,3,4\n").column_names == ["Unnamed: 0", "a", "A.2", "a.1", "b"]


def test_archives(read):
    assert read(gzip.compress(CLEAN.encode()), "a.csv.gz").to_pydict() == TABLE
    assert read(zipped(a=CLEAN, **{"__MACOSX/._a": "x"}), "a.zip").to_pydict() == TABLE
    assert read(zipped(a="x\n1\n", b=CLEAN), "a.zip", sheet="b.csv").to_pydict() == TABLE
    with pytest.raises(UserError, match=r"2 delimited files.*`sheet`"):
        read(zipped(a=CLEAN, b=CLEAN), "a.zip")


def test_a_legacy_encoding_is_named_and_a_byte_order_mark_wins(read):
    with pytest.raises(UserError, match=r"a.csv, line 2: the text is not UTF-8.*encoding: gbk"):
        read(CLEAN.encode("gbk"))
    for content in (CLEAN.encode("gbk"), CLEAN.encode("utf-8-sig")):
        assert read(content, encoding="gbk").to_pydict() == TABLE


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["9007199254740993", ""], [2**53 + 1, None]),
        (["9007199254740993.0", "1.0"], [2**53 + 1, 1]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["1"] * 2000 + ["01"], ["1"] * 2000 + ["01"]),
        (["0x1F", "0x20"], ["0x1F", "0x20"]),
        (["0", "0.5", "1e3", "nan"], [0, 0.5, 1000, None]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1,234", "12,34,567", "1 234 567 890", "1'234"], [1234, 1234567, 1234567890, 1234]),
        (["14.47%", "5 %", "−3", "€ 2", "4-", "７"], [14.47, 5, -3, 2, -4, 7]),
        (["True", "FALSE", ""], [1, 0, None]),
        (["0", "1", "3+", "3+", "2"], ["0", "1", "3+", "3+", "2"]),
        (["None", "Some", "NA", "null", "-"], ["None", "Some", None, None, None]),
        (["NA", "ZA", "N/A"], ["NA", "ZA", None]),
        (["+", "-"], ["+", "-"]),
        (["1.2.3", "10.0.1"], ["1.2.3", "10.0.1"]),
        (["N/A", ""], [None, None]),
    ],
)
def test_cells(column, cells, values):
    assert column(*cells) == values


def test_hints_and_settings_decide_what_one_row_cannot(column):
    assert column("120", "1.50", "7.0", kind="text") == ["120", "1.50", "7"]
    assert column("007", kind="integer") == [7]
    assert column("NA", name="country") == ["NA"]
    assert column("NA", "unknown", "N/A", "x", missing=["unknown"]) == ["NA", None, "N/A", "x"]
    assert column("-999", "5", "-999.0", missing=["-999"]) == [None, 5, None]
    for word in ("99", "99.0"):
        assert column("99", "5.0", "99.0", kind="text", missing=[word]) == [None, "5", None]
    assert column("14.47%", percent="fraction") == [0.1447]
    assert column("45322.5", kind="time", date_format="serial") == [datetime(2024, 1, 31, 12)]
    assert column("01022024", kind="time", date_format="%d%m%Y") == [datetime(2024, 2, 1)]


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        *(
            (day, datetime(2024, 1, 31))
            for day in ("2024/1/31", "31.01.2024", "1/31/2024", "31-Jan-24", "2024年1月31日")
        ),
        *((day, datetime(2024, 1, 31)) for day in ("January 31st, 2024", "Wed, 31 Jan 2024", "31JAN2024", "20240131")),
        *((month, datetime(2018, 12, 1)) for month in ("Dec-2018", "Dec-18", "2018-12", "201812")),
        ("1/31/2024 12:05 AM", datetime(2024, 1, 31, 0, 5)),
        ("2024/1/31 1:05:09.25 pm", datetime(2024, 1, 31, 13, 5, 9, 250000)),
        ("2024-01-31T01:00:00.123456000", datetime(2024, 1, 31, 1, 0, 0, 123456)),
        ("2024-01-31T01:00:00+08:00", datetime(2024, 1, 30, 17, tzinfo=UTC)),
        ("31 Jan 2024 01:00 -0330", datetime(2024, 1, 31, 4, 30, tzinfo=UTC)),
    ],
)
def test_times(column, cell, time):
    assert column(cell, "", kind="time") == [time, None]
    assert cell.isdigit() or column(cell) == [time]


def test_times_without_an_offset_take_the_zone_where_others_have_one(column):
    times = column("2024-01-31 08:00", "2024-01-31 00:00Z", zone="Asia/Shanghai")
    assert times == [datetime(2024, 1, 31, tzinfo=UTC)] * 2


def test_ambiguity_names_the_setting_unless_the_file_settles_it(read, column):
    with pytest.raises(UserError, match=r"a.csv, row 3, column 'x': '01/02/2024'.*day_first: true"):
        column("01/01/2024", "01/02/2024")
    assert column("01/02/2024", day_first=False) == [datetime(2024, 1, 2)]
    assert read("a,b\n01/02/2024,13/02/2024\n")["a"].to_pylist() == [datetime(2024, 2, 1)]
    for cell in ("1.234", "1,234"):
        with pytest.raises(UserError, match="decimal: ','"):
            column(cell, delimiter=";")
    assert column("1.234", "1,234", delimiter=";", decimal=",") == [1234, 1.234]
    assert read("a;b\n1.234;0,5\n")["a"].to_pylist() == [1234]
    assert read("a;b\n1.234;0.5\n")["a"].to_pylist() == [1.234]


def test_a_stray_word_is_reported_by_its_row_in_the_file(read, column):
    with pytest.raises(UserError, match=r"a.csv, row 6, column 'n': 'ten' is not a number"):
        read("A title\nid,n,m\n1,5,0\n\n2,6,0\n3,ten,0\n")
    with pytest.raises(UserError, match=r"row 42, column 'x': 'unknown' is not a number \(nor are 19 more\)"):
        column(*range(40), *["unknown"] * 20)
    with pytest.raises(UserError, match="row 2, column 'x': 'ten' is not a number"):
        column("ten", kind="number")
    with pytest.raises(UserError, match="row 4, column 'x': '2024-02-30' is not a date"):
        column("2024-02-28", "2024-02-29", "2024-02-30")
    with pytest.raises(UserError, match="row 3, column 'x': '1/13/2024' is not a date"):
        column("13/1/2024", "1/13/2024", "14/1/2024")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN[:-15], "line 4 has 3 cells where the header has 5. The file seems cut off"),
        ("a.csv", CLEAN + "4", "cut off"),
        ("a.csv", CLEAN + '4,1,2024-01-01,1,"Par', "never closes"),
        ("a.csv", CLEAN.replace("Zürich", '"Zürich'), "row 2 opens a quote"),
        ("a.csv", CLEAN.replace("北京", "北京,中国"), "line 3 has 6 cells"),
        ("a.csv", CLEAN + "\0" * 50, "zero bytes"),
        ("a.csv", "", "is empty"),
        ("a.csv", "1,2,3\n4,5,6\n", "values, not names"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cannot be unpacked"),
        ("a.zip", zipped(a=CLEAN)[:-30], "cannot be unpacked"),
        ("a.xlsx", zipped(a=CLEAN)[:-30], "not a whole, unlocked workbook"),
        ("a.parquet", b"PAR1" + bytes(100), "not a whole Parquet file"),
        ("a.jsonl", '{"a": 1}\n{"a": ', "cannot be read as JSON Lines"),
        ("a.csv", ",".join(f"c{n}" for n in range(10_001)), "10,001 columns"),
        ("a.csv", "a,b\n1," + "x" * 1_000_001, "1,000,000 bytes"),
        ("a.csv", "a,b\n" + "1,y\n" * 200 + "1," + "x" * 1_000_001, "row 202, column 'b': the cell is over"),
    ],
    ids=range(16),
)
def test_broken_and_oversized_files_are_refused(read, name, content, message):
    with pytest.raises(UserError, match=message):
        read(content, name)


def test_an_archive_that_expands_too_far_is_refused(read, monkeypatch):
    monkeypatch.setattr(kinds, "SMALL_BYTES", 1000)
    text = "a\n" * 500_000
    for name, content in (
        ("a.gz", gzip.compress(text.encode())),
        ("a.zip", zipped(a=text)),
        ("a.xlsx", zipped(a=text)),
    ):
        with pytest.raises(UserError, match="expands past"):
            read(content, name)


FRAGMENTS = [
    *',;\t\n\r"-:./% ',
    "1",
    "07",
    "2024",
    "31",
    "1e",
    "a",
    "NA",
    "Jan",
    "Total",
    "é",
    "²",
    "12:30",
    "Z",
    "inf",
]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join),
    st.sampled_from([None, "number", "time", "text"]),
    st.booleans(),
)
def test_any_text_gives_a_table_or_a_clear_error(tmp_path_factory, text, kind, as_cell):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_text(f'a,b\n"{text}",1\n' if as_cell else text, newline="")
    try:
        table = read_file(path, Hints({"a": kind} if kind else {}))
    except UserError as error:
        assert "fuzz.csv" in str(error)
    else:
        assert {str(type).split("[")[0] for type in table.schema.types} <= {
            "int64",
            "double",
            "string",
            "timestamp",
            "null",
        }


def test_excel(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("支付")
    for row in (
        ["Payments"],
        [],
        list(TABLE),
        *zip(*TABLE.values(), strict=True),
        ["Total", None, None, 1227.25],
    ):
        sheet.append([None, *row])
    book.save(tmp_path / "a.xlsx")
    assert read(None, "a.xlsx").to_pydict() == TABLE
    book.create_sheet("Other").append(["p", "q"])
    book.save(tmp_path / "a.xlsx")
    assert (
        read(None, "a.xlsx", sheet="支付").to_pydict() == read(None, "a.xlsx", expected=("city",)).to_pydict() == TABLE
    )
    with pytest.raises(UserError, match="several sheets"):
        read(None, "a.xlsx")
    with pytest.raises(UserError, match="Did you mean 'Other'"):
        read(None, "a.xlsx", sheet="Othr")


def test_a_stray_cell_in_a_far_corner_is_refused(read, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["CZ1000000"] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(UserError, match="reaching row 1,000,000 and column 104"):
        read(None, "a.xlsx")


def test_a_long_file_reads_as_its_rows_do(read):
    text = SPELLINGS["decimal commas"].replace("Zürich", " Zürich").replace(";\n", ";N/A\n")
    header, rows = text.split("\n", 1)
    assert read(f"{header}\n{rows * 4000}").to_pydict() == {name: cells * 4000 for name, cells in TABLE.items()}


def test_parquet_types_narrow_to_ours(read, tmp_path):
    cases = [
        (pa.array([1, None], pa.uint8()), pa.array([1, None])),
        (pa.array([2**64 - 1, 1], pa.uint64()), pa.array([str(2**64 - 1), "1"])),
        (pa.array([True, False]), pa.array([1, 0])),
        (pa.array([1.5, float("nan")], pa.float32()), pa.array([1.5, None], pa.float32())),
        (pa.array([Decimal("12.10"), None]), pa.array([12.1, None])),
        (pa.array([" 007 ", " "]).dictionary_encode(), pa.array(["007", None])),
        (pa.array([date(2024, 1, 31), None]), pa.array([datetime(2024, 1, 31), None])),
        (
            pa.array([1001, None], pa.timestamp("ns", "Asia/Shanghai")),
            pa.array([1, None], pa.timestamp("us", "UTC")),
        ),
        (pa.array([float("nan"), None]), pa.nulls(2)),
    ]
    pq.write_table(pa.table({f"c{n}": given for n, (given, _) in enumerate(cases)}), tmp_path / "a.parquet")
    assert [column.combine_chunks() for column in read(None, "a.parquet").columns] == [wanted for _, wanted in cases]
    pq.write_table(pa.table({"tags": [[1]]}), tmp_path / "a.parquet")
    with pytest.raises(UserError, match="column 'tags' holds list"):
        read(None, "a.parquet")


def test_a_hive_folder_gives_its_keys_as_columns(tmp_path):
    rows = pa.table({"n": [1, 2, 3], "month": [2, 10, 10], "city": ["北 京", "a/b", None]})
    pq.write_to_dataset(rows, tmp_path / "t", partition_cols=["month", "city"])
    (tmp_path / "t" / "_SUCCESS").touch()
    (tmp_path / "t" / "LICENSE").touch()
    read = [piece.read(Hints()).to_pylist()[0] for piece in pieces(Source(path="t"), tmp_path)]
    assert (read[0], sorted(read, key=lambda row: row["n"])) == (rows.to_pylist()[0], rows.to_pylist())


def test_a_large_parquet_file_comes_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(parquet, "PIECE_CELLS", 4)
    pq.write_table(pa.table({"n": range(7)}), tmp_path / "a.parquet", row_group_size=2)
    found = pieces(Source(path="a.parquet"), tmp_path)
    assert [piece.read(Hints())["n"].to_pylist() for piece in found] == [[0, 1, 2, 3], [4, 5, 6]]


def test_pieces_are_in_natural_order_and_fingerprints_follow_changes(tmp_path):
    for name in ("d10.csv", "d2.csv", "~$d1.csv"):
        (tmp_path / name).write_text(CLEAN)
    before = pieces(Source(path="*.csv"), tmp_path)
    (tmp_path / "d2.csv").write_text(CLEAN + ROWS[0])
    after = pieces(Source(path="*.csv"), tmp_path)
    assert [(a.name, a.fingerprint == b.fingerprint) for a, b in zip(before, after, strict=True)] == [
        ("d2.csv", False),
        ("d10.csv", True),
    ]
    assert pieces(Source(path="*.csv", decimal=","), tmp_path)[1].fingerprint != after[1].fingerprint
    with pytest.raises(UserError, match=r"No file matches d10.cvs. Did you mean 'd10.csv'"):
        pieces(Source(path="d10.cvs"), tmp_path)


def test_a_file_to_score_is_spelled_like_the_source(tmp_path):
    (tmp_path / "new.csv").write_bytes("day,city\n01/02/2024,北京\n".encode("gbk"))
    like = Source(path="old.xlsx", sheet="x", encoding="gbk", day_first=True)
    assert read_file(tmp_path / "new.csv", Hints(), like).to_pylist() == [{"day": datetime(2024, 2, 1), "city": "北京"}]


def test_samples(tmp_path):
    [piece] = pieces(Source(sample="payments", rows=500), tmp_path)
    assert 400 <= len(piece.read(Hints())) <= 600
    with pytest.raises(UserError, match="Did you mean 'payments'"):
        pieces(Source(sample="paymnts"), tmp_path)


@pytest.mark.parametrize(
    ("path", "name"),
    [("raw/*_identity.parquet", "identity"), ("raw/firms/*.csv.gz", "firms"), ("t/day=*/*", "t")],
)
def test_table_names(path, name):
    assert table_name([Source(path=path)]) == name


def test_conform_loses_nothing():
    table = pa.table({"a": [7.0, 1.5], "b": ["1,234.5", "N/A"], "c": [None, None], "d": [1.0, 2.5], "e": [1.0, None]})
    result = conform(
        table,
        {"a": "text", "b": "number", "c": "time", "d": "integer", "e": "integer", "absent": "text"},
        "f",
    )
    assert result.to_pydict() == table.to_pydict() | {"a": ["7", "1.5"], "b": [1234.5, None]}
    assert list(map(str, result.schema.types)) == ["string", "double", "timestamp[us]", "double", "int64"]
    with pytest.raises(UserError, match="f, row 2, column 'x': 'ten' is not a number"):
        conform(pa.table({"x": ["1", "ten"]}), {"x": "number"}, "f")
    with pytest.raises(UserError, match="row 2, column 'x': 9007199254740993 would lose digits"):
        conform(pa.table({"x": [1, 2**53 + 1]}), {"x": "number"}, "f")


def test_real_files_as_people_saved_them(outside_data):
    def read(path, **settings):
        return pieces(Source(path=path, **settings), outside_data)[0].read(Hints())

    loans = read("lending_club/loans_as_downloaded.csv").to_pylist()[0]
    assert (loans["int_rate"], loans["issue_d"].year, loans["earliest_cr_line"].year) == (14.47, 2018, 1995)
    korean, english = (read(f"customs/{folder}declarations_valid.csv") for folder in ("korean/", ""))
    assert korean["신고번호"] == english["Declaration ID"]
    assert read("bank/*gbk.csv", encoding="gbk") == read("bank/bank.xlsx", sheet="客户信用记录")


@pytest.mark.parametrize("units", [",,yyyy-mm-dd,EUR,", ",,,(thousands),name", "-,,,-,", "[-],,,万元,"])
def test_a_row_of_units_is_set_aside_under_each_header(read, units):
    table = read(f"{HEADER}{units}\n{ROWS[0]}{HEADER}{units}\n{ROWS[1]}{ROWS[2]}")
    assert table.to_pydict() == TABLE
    assert set_aside(table) == {"row of units": 2, "repeated header": 1}


def test_a_first_row_of_gaps_or_stray_words_is_no_row_of_units(read):
    rest = "Bo,1\nCy,2\nDi,3\n"
    for gap in ("-", "(blank)", "N/A"):
        assert read(f"name,amount\nAl,{gap}\n{rest}")["amount"].to_pylist() == [None, 1, 2, 3]
    with pytest.raises(UserError, match="row 2, column 'amount': 'unknown'"):
        read(f"name,amount\nAl,unknown\n{rest}")
