"""Every database gives every row exactly our score."""

import csv
import sqlite3
import uuid
from contextlib import closing, contextmanager

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy
import sqlglot
from sqlglot import exp

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import Scale
from risk_pipeline.core.types import Types
from risk_pipeline.features import derive
from risk_pipeline.inputs.pieces import Hints, read_file
from risk_pipeline.scorecard.binning import fit_bins
from risk_pipeline.scorecard.card_fitting import fit_card
from risk_pipeline.scorecard.card_settings import Card
from risk_pipeline.scorecard.deployment import Deployment
from risk_pipeline.scorecard.expressions import translated
from risk_pipeline.scorecard.sql import DIALECTS, card_query
from risk_pipeline.workflow.sections.sources import Source

SERVERS = ["sqlite", "duckdb", "postgresql", "mysql"]
ODD_NAME = 'it\'s "a" `name`; -- 100% :x \\'
LEVELS = ["O'Brien", "a\\b", "ends\\", "'); DROP TABLE t; --", "École", "ecole", "北京", "50%", "Рубль"]
DERIVE = {"ratio": "DEBT / count", "doubled": "coalesce(Ratio * 2, -1)", "unused": "absent + 1"}
KINDS = {"debt": "integer", "count": "integer", "narrow": "number", "flag": "integer", "town": "text"}
BANDS = {"it's low": 0, "middle": 560, "high": 600}
COLUMN_TYPES = {"int64": "INTEGER", "Int64": "INTEGER", "bool": "BOOLEAN", "str": "TEXT"}
COLUMN_TYPES |= {"float32": "FLOAT4", "float64": "FLOAT8", "datetime64[us]": "DATE"}


@contextmanager
def database(server, frame, request):
    """The name of a table that holds the frame, and a function that runs a query."""
    table, dialect = f"card_{uuid.uuid4().hex}", DIALECTS[server]
    if server in ("sqlite", "duckdb"):
        connection, mark = (sqlite3 if server == "sqlite" else duckdb).connect(":memory:"), "?"
    else:
        url = request.getfixturevalue(f"{server}_url")
        connection, mark = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).raw_connection(), "%s"
    columns = [
        f"{exp.to_identifier(name, quoted=True).sql(dialect)} {COLUMN_TYPES[kind.name]}"
        for name, kind in frame.dtypes.items()
    ]
    plain = frame.apply(lambda column: column.astype("str") if column.dtype.kind == "M" else column)
    rows = [list(row.values()) for row in pa.Table.from_pandas(plain).to_pylist()]
    with closing(connection):
        cursor = connection.cursor()
        cursor.execute(f"CREATE TEMPORARY TABLE {table} ({', '.join(columns)})")
        marks = f"({', '.join([mark] * len(columns))})"
        values = [value for row in rows for value in row]
        cursor.execute(f"INSERT INTO {table} VALUES {', '.join([marks] * len(rows))}", values)

        def run(query):
            cursor.execute(query)
            return pd.DataFrame(list(cursor.fetchall()), columns=[each[0] for each in cursor.description])

        yield table, run


def applications(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "narrow": (random.integers(0, 11, rows) / 10).astype(np.float32),
            "debt": random.integers(0, 9, rows),
            "count": random.integers(0, 5, rows),
            ODD_NAME: random.choice([0, -9.9, 0.7, 1.5, 3, np.nan], rows),
            "town": random.choice(LEVELS, rows),
            "code": random.choice([1.0, 2, 30, np.nan], rows),
            "flag": random.random(rows) < 0.4,
        }
    )
    risk = 2 * frame["narrow"] + frame["debt"] / (frame["count"] + 1) / 2 + frame["flag"] - frame["code"].eq(2)
    risk += frame[ODD_NAME].fillna(2).abs() % 2 + frame["town"].map(LEVELS.index) % 2 * 2
    return frame, random.logistic(size=rows) < risk - 4.5


def with_derived(frame):
    rows = pa.Table.from_pandas(frame)
    for name in ("ratio", "doubled"):
        rows = rows.append_column(name, derive.evaluate(DERIVE[name], name, rows))
    return rows.to_pandas().drop(columns=["id", "debt", "count", "ratio"]).astype({"code": "category"})


@pytest.fixture(scope="module")
def fitted():
    frame, y = applications(4000, seed=0)
    inputs = with_derived(frame)
    sample = Sample.of(inputs, y, special_values={ODD_NAME: [0, -9.9]}, scale=Scale(600, 10, 40))
    edges = {"narrow": {"edges": [0.1, 0.3, 0.7, 0.9]}, ODD_NAME: {"edges": [0.7, 1.5]}}
    settings = Card(bins={"columns": edges}, force_in=sample.columns, two_way=0)
    card = fit_card(sample, fit_bins(sample, settings.bins), settings)
    assert all(np.ptp(points) > 10 for points in card.bin_points.values())
    return card, Types.fit(inputs)


@pytest.mark.parametrize("server", SERVERS)
def test_every_row_gets_our_score(server, fitted, request):
    card, types = fitted
    frame, _ = applications(150, seed=1)
    spellings = [" ÉCOLE\t", "o'brien\xa0", "РУБЛЬ", "Ecole ", "écolé", "never seen", "", "  ", None, "Nat"]
    frame.loc[: len(spellings) - 1, "town"] = spellings
    near = [
        np.nextafter(0.7, 0),
        float(np.float32(0.7)),
        float(np.float32(-9.9)),
        np.nextafter(1.5, 0),
        1e300,
    ]
    frame.loc[: len(near) - 1, ODD_NAME] = near
    frame.loc[0, ["code", "narrow"]] = 4, np.nan
    X = types.impose(with_derived(frame))
    with database(server, frame, request) as (table, run):
        got = run(card_query(card, server, Deployment(DERIVE, ["id"], BANDS, known=KINDS), table)).sort_values("id")
    points = card.points(X)
    assert got.filter(like="points_").to_numpy().tolist() == card.column_points(X).tolist()
    assert got["score"].tolist() == points.tolist()
    assert got["probability"].tolist() == pytest.approx(card.probability(X), rel=1e-12)
    assert got["band"].tolist() == np.array(list(BANDS))[np.digitize(points, [560, 600])].tolist()


@pytest.mark.parametrize("missing", [None, ["unknown", "3"]])
@pytest.mark.parametrize("server", ["sqlite", "duckdb"])
def test_a_file_loaded_as_it_is_gets_our_score(server, missing, fitted, tmp_path):
    (card, types), path = fitted, tmp_path / "rows.csv"
    frame = applications(60, seed=3)[0].astype(object)
    frame.loc[:5, ["narrow", "debt"]] = np.array([["", "NA", "N/A", " null", "#DIV/0!", "\\N"]] * 2).T
    frame.loc[6:10, "town"] = ["N/A", "NA", "None", "unknown", "?"]
    frame.to_csv(path, index=False)
    derived = {"ratio": "debt / count", "doubled": "if(narrow > 0.25 and debt < 10, ratio * 2, coalesce(narrow, 9))"}
    query = card_query(card, server, Deployment(derived, ["id"], known=KINDS, missing=missing))
    if server == "duckdb":
        got = duckdb.connect().execute(f"CREATE TABLE input_rows AS FROM '{path}'").execute(query).df()
    else:
        with closing(sqlite3.connect(":memory:")) as connection, path.open(encoding="utf-8") as file:
            header, *rows = csv.reader(file)
            pd.DataFrame(rows, columns=header).to_sql("input_rows", connection)
            got = pd.read_sql(query, connection)
    rows = read_file(path, Hints(), Source(path="rows.csv", missing=missing))
    for name, expression in derived.items():
        rows = rows.append_column(name, derive.evaluate(expression, name, rows))
    assert got.filter(like="points_").to_numpy().tolist() == card.column_points(types.impose(rows.to_pandas())).tolist()


@pytest.mark.parametrize("text", ["1,234.5", "$5", "14%", "7 days"])
@pytest.mark.parametrize("server", SERVERS)
def test_text_that_is_no_plain_number_is_an_error(server, text, fitted, request):
    frame = applications(2, seed=1)[0].assign(narrow=["0.5", text])
    with database(server, frame, request) as (table, run):
        query = card_query(fitted[0], server, Deployment(DERIVE, ["id"], known=KINDS), table)
        with pytest.raises(Exception, match=r"plain number|convert|invalid input"):
            run(query)


def test_gaps_are_filled_and_odd_numbers_are_missing(fitted):
    card, types = fitted
    frame = applications(3, seed=2)[0].assign(narrow=[np.nan, np.inf, 0.0])
    rows = pa.Table.from_pandas(frame).set_column(1, "narrow", pa.array([np.nan, np.inf, 0.0]))
    got = (
        duckdb.connect()
        .register("input_rows", rows)
        .sql(card_query(card, "duckdb", Deployment(DERIVE, fills={"narrow": 0.5})))
        .df()
    )
    assert got["score"].tolist() == card.points(types.impose(with_derived(frame.assign(narrow=[0.5, 0.5, 0])))).tolist()


def test_hive_keeps_text_as_text(fitted):
    """No Hive runs here, so its query is read back and compared with one that does."""
    hive, duck = (
        sqlglot.parse_one(card_query(fitted[0], name, Deployment(DERIVE, ["id"])), name) for name in ("hive", "duckdb")
    )
    binned = [next(step for step in tree.ctes if step.alias.startswith("binned")) for tree in (hive, duck)]
    lists = [[[each.name for each in node.expressions] for node in step.find_all(exp.In)] for step in binned]
    assert lists[0] == lists[1]
    assert {level.lower() for level in LEVELS} <= {name for names in lists[0] for name in names}
    assert hive.named_selects == duck.named_selects


NUMBERS = [
    "i / j", "1 / 3 * i", "i // j", "i % j", "x % 2", "i / 3600 % 24", "big * big", "i * 0.7", "-i - -j",
    "coalesce(i / j, 9)", "x / nullif(j, 0)", "ln(x)", "coalesce(ln(x), 9)", "ln(1 + abs(x))", "log(x)",
    "log10(i)", "log2(i)", "sqrt(x)", "exp(x)", "exp(big)", "pow(x, 2)", "pow(x, 0.5)", "x ** -1", "round(x)",
    "round(x / 3, 2)", "cast(x as int)", "cast(i > 0 as int)", "x - floor(x)", "ceil(x)", "sign(x)",
    "greatest(i, x)", "least(i, x, 1)", "i > j", "(i > 0) and not (x > 1)", "x is null", "x is not null",
    "i between 0 and 7", "if(x > 0, 1, 2)", "case when i / j > 1 then 0.7 else 0.1 end * 3",
    "s = 'ab'", "s <> 'AB'", "s in ('ab', 'it''s')", "case s when 'ab' then 1 else 0 end", "s like 'a%'",
    "s not like '_B'", "length(s)", "cast(left(cast(abs(big) as text), 2) as int)",
    "year(d) * 100 + month(d)", "day(d)",
    "extract(month from d)", "date_diff('day', d, date '2024-03-01')", "d > '2024-01-15'",
    "i -- a comment */ x", "cast(d as date) - date '2024-01-01'", "case when j then 1 else 2 end",
    "if(j and not i, 1, 0)", "case i when j then 1 else 0 end",
]  # fmt: skip
TEXTS = [
    "left(s, 1)", "right(s, 2)", "substr(s, 2, 2)", "left(s, length(s) - 1)", "upper(s)", "trim(s)",
    "s || '\\'", "concat(s, '-', i)", "cast(i + 1 as text)", "cast(big // 1000 as text)", "nullif(s, 'ab')",
    "replace(s, 'a', 'x')", "case when x > 0 then 'it''s' else s end",
]  # fmt: skip


@pytest.mark.parametrize("server", SERVERS)
def test_expressions_keep_their_meaning(server, request):
    frame = pd.DataFrame(
        {
            "id": range(7),
            "i": pd.array([7, -7, 0, 1, None, 1000, 8], "Int64"),
            "j": [2, 2, 0, 0, 3, -3, 8],
            "big": [2_000_000_000, 100_000, -2000, 10, 11, 700, 123_456],
            "x": [2.5, -2.5, 0, 3.5, 1000, np.nan, 0.1],
            "s": ["ab", "AB", "it's", "ab ", None, "", "a*c"],
            "d": pd.to_datetime(["2024-01-31", "2023-12-31", "2024-02-29", None, *["2024-01-15"] * 3]),
        }
    )
    wrong = {}
    with database(server, frame, request) as (table, run):
        for expression in NUMBERS + TEXTS:
            tree, untested = translated(expression, DIALECTS[server], exp.column)
            got = run(f"SELECT {tree.sql(DIALECTS[server])} FROM {table} ORDER BY id").iloc[:, 0]
            ours = derive.evaluate(expression, "test", pa.Table.from_pandas(frame)).to_pandas()
            if expression in NUMBERS:
                got, ours = got.astype(float), ours.astype(float)
                slack = 1e-15 * (expression.startswith("log") & (ours % 1 > 0))
                same = ((got - ours).abs() <= slack).equals(ours.notna()) and got.isna().equals(ours.isna())
            else:
                same = got.astype("str").equals(ours.astype("str"))
            if untested or not same:
                wrong[expression] = untested, got.tolist(), ours.tolist()
    assert not wrong, "\n".join(map(str, wrong.items()))


def test_a_function_that_is_not_tested_is_named_in_the_query(fitted):
    query = card_query(fitted[0], "mysql", Deployment({"doubled": "atan(debt)"}))
    assert "CHECK before use: ATAN" in query
    assert "CHECK" not in card_query(fitted[0], "mysql", Deployment(DERIVE))
