"""Ledgers' numbers, short dates, odd headers and open quotes give the right value, or a message with the cause."""

import json
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.pieces import Hints, read_file


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([" $1,234.50 ", " $-   ", " $(7.25)", "$ -", "($3.00)"], [1234.5, 0, -7.25, 0, -3]),
        (["1.234,50 €", " - € ", "-7,25 €"], [1234.5, 0, -7.25]),
        (["005733.02", "000012.50-", "000001.00+"], [5733.02, -12.5, 1]),
        (["+000120", "-000003"], [120, -3]),
        (["USD 12.50", "3 USD", "$4"], [12.5, 3, 4]),
        (["- 5", "( 6.5 )", "+ 7"], [-5, -6.5, 7]),
        (["(1.5%)", "2%"], [-1.5, 2]),
    ],
)
def test_ledger_spellings(column, cells, values):
    assert column(*cells) == values


def test_padded_whole_numbers_are_codes_unless_the_name_or_a_setting_says_otherwise(column):
    assert column("00202", "00043") == ["00202", "00043"]
    assert column("00202", "00043", name="loan_amount") == column("00202", "00043", numbers="x") == [202, 43]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"{n * 7.31:,.2f} {'CR' if n % 2 else 'DR'}" for n in range(50)], "seems to hold amounts such as '0.00 DR'"),
        ([f"{n / 10}k" for n in range(50)], "seems to hold amounts"),
        ([*range(50), *["unknown", "refused", "tbc", "pending"] * 3], "'unknown' is not a number"),
        (["$5", "€5"], "is in €, where other values are in"),
    ],
)
def test_amounts_never_become_text_in_silence(column, tmp_path, cells, message):
    with pytest.raises(UserError, match=message):
        column(*cells)
    table = read_file(tmp_path / "a.csv", Hints(lenient=True))
    assert table["x"].to_pylist() == list(map(str, cells)) and "x" in json.loads(table.schema.metadata[b"doubts"])


@pytest.mark.parametrize("form", ["{} months", "10.0.{}.25", "C5363{}", "chrome {}.0"])
def test_text_with_figures_in_it_is_text(column, form):
    cells = [form.format(n) for n in range(50)]
    assert column(*cells) == cells


@pytest.mark.parametrize(
    ("cells", "settings", "days"),
    [
        (["24/01/15", "24/02/03"], {"date_format": "%y/%m/%d"}, ["2024-01-15", "2024-02-03"]),
        (["24/01/15"], {"day_first": True}, ["2015-01-24"]),
        (["98/01/15", "01/02/03"], {}, ["1998-01-15", "2001-02-03"]),
        (["01/01/24", "31/01/24"], {}, ["2024-01-01", "2024-01-31"]),
        (["14-03-58", "21-11-04"], {"name": "birth_date"}, ["1958-03-14", "2004-11-21"]),
        (["14-03-58", "21-11-85"], {}, ["1958-03-14", "1985-11-21"]),
        (["14-03-66"], {"name": "maturity"}, ["2066-03-14"]),
        (["14-03-66"], {"century": 1900}, ["1966-03-14"]),
        (["5-Mar", "Apr-95", "Jan-65"], {}, ["2005-03-01", "1995-04-01", "1965-01-01"]),
        (["18-Dec"], {"date_format": "%y-%b"}, ["2018-12-01"]),
        (["930705"], {"date_format": "%y%m%d", "kind": "time"}, ["1993-07-05"]),
        (["9999-12-31 00:00", "31 Jan 2024"], {}, ["9999-12-31", "2024-01-31"]),
    ],
)
def test_short_dates(column, cells, settings, days):
    assert column(*cells, **settings) == list(map(datetime.fromisoformat, days))


@pytest.mark.parametrize(
    ("cells", "remedy"),
    [
        (pd.date_range("2024-01-01", "2024-06-30").strftime("%y/%m/%d"), "date_format: '%y/%m/%d'"),
        (["24.1.15"], "date_format: '%y/%m/%d'"),
        (["05-Mar", "17-Mar"], "a day without its year"),
        (["Mar 5", "Apr 17"], "a day without its year"),
        (["Mar-01", "Mar-30", "Apr-02"], "a day without its year"),
        (["14-03-66", "15-03-24"], "century: 1900"),
    ],
)
def test_short_dates_that_read_in_two_ways_are_refused(column, cells, remedy):
    with pytest.raises(UserError, match=f"a.csv, row 2, column 'x'.*{remedy}"):
        column(*cells)


ROWS = [["a", 30.8, "u", 1], ["b", 58.6, "u", 0], ["a", 24.5, "y", 1], ["b", 27.8, "y", 0]]
NAMES = ["sex", "age", "kind", "bad"]
TABLE = dict(zip(NAMES, map(list, zip(*ROWS, strict=True)), strict=True))


def lines(*rows, between=","):
    return "".join(between.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("rows", [ROWS, [row[::2] for row in ROWS]])
def test_a_file_without_a_header_is_refused_as_that(read, rows):
    with pytest.raises(UserError, match=r"row 1: .* no header.*names: \[id"):
        read(lines(*rows))


def test_names_can_be_given(read):
    for text in (lines(*ROWS), lines(["Applicants"], *ROWS), lines(NAMES, *ROWS)):
        assert read(text, "a.data", names=NAMES).to_pydict() == TABLE
    assert read(lines("wxyz", *ROWS), names=NAMES, header_row=1).to_pydict() == TABLE
    with pytest.raises(UserError, match="has 4 columns, and `names` lists 2"):
        read(lines(*ROWS), names=NAMES[:2])


@pytest.mark.parametrize("upper", [["X1", "X2", "X3", "Y"], ["", "X1", "X2", "Y"], ["Who", "Who", "Loan", "Loan"]])
def test_a_row_that_numbers_or_groups_the_columns_is_a_title(read, upper):
    assert read(lines(upper, NAMES, *ROWS)).to_pydict() == TABLE


def test_of_two_rows_of_names_the_workflow_chooses(read):
    text = lines(NAMES, ["Sex of client", "Age in years", "Kind of loan", "Defaulted"], *ROWS)
    with pytest.raises(UserError, match=r"two header rows, 1 and 2.*header_row"):
        read(text)
    for table in (read(text, header_row=1), read(text, expected=("bad",))):
        assert (table.to_pydict(), json.loads(table.schema.metadata[b"set_aside"])) == (TABLE, {"second header row": 1})


def test_a_name_that_is_merged_over_two_rows_counts(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["sex", "Client", None, None], [None, *NAMES[1:]], *ROWS):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(None, "a.xlsx").to_pydict() == TABLE


def test_spaces_may_part_the_cells(read):
    aligned = "".join(" " + "".join(f"{cell:>7}" for cell in row) + " \r\n" for row in [NAMES, *ROWS])
    for text in (lines(NAMES, *ROWS, between=" "), aligned):
        assert read(text, "a.txt").to_pydict() == TABLE
    assert read(lines(*ROWS, between=" "), "german.data", names=NAMES).to_pydict() == TABLE
    assert read('n city\n1 "New York"\n2 Rome\n')["city"].to_pylist() == ["New York", "Rome"]
    assert read("Full name\nAnn Lee\nBo Chen\n").to_pydict() == {"Full name": ["Ann Lee", "Bo Chen"]}


@pytest.mark.parametrize("at", range(3))
@pytest.mark.parametrize(
    ("second", "gap"), [('"Other Shop', 50), ('"Other Shop', 1), ('Screen 12"', 50), ('"A, B"', 7)]
)
def test_an_open_quote_never_swallows_rows(read, at, second, gap):
    rows = [[n, 2 * n] for n in range(100)]
    for n, row in enumerate(rows):
        row.insert(at, {10: '"Big Shop', 10 + gap: second}.get(n, f"Shop {n}"))
    with pytest.raises(UserError, match=r"(row|line) 12 opens a quote"):
        read(lines(["a", "b", "c"], *rows))


def test_quoted_cells_may_hold_lines_and_commas(read):
    frame = pd.DataFrame({"id": np.arange(3), "n": 5, "address": ["Flat 1\nMain St, Town, UK", "a\n\nb", 'say "x"\n']})
    assert read(frame.to_csv(index=False))["address"].to_pylist() == frame["address"].str.strip().tolist()
