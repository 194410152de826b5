import re
import sqlite3
import traceback
from datetime import date, datetime

import pyarrow as pa
import pytest
import sqlalchemy as sa

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import queries
from risk_pipeline.inputs.database import connected, resolved
from risk_pipeline.inputs.pieces import Hints, pieces, table_name
from risk_pipeline.inputs.query_dialects import ENGINES, Engine, PostgreSQL
from risk_pipeline.workflow.load import parse
from risk_pipeline.workflow.sections.sources import Source

HINTS = Hints({"paidat": "time"})


@pytest.fixture
def payments(database):
    time = "TIMESTAMP" if database.kind == "postgresql" else "DATETIME"
    database.run(
        f"""CREATE TABLE @pay
        (id BIGINT, paid_at {time}, amount DECIMAL(12, 2), firm VARCHAR(40), edited {time})"""
    )
    database.run(
        """INSERT INTO @pay VALUES
        (9007199254740993, '2023-12-31 23:59:59', NULL, '深圳', '2024-03-01 00:00:00'),
        (2, '2024-01-01 00:00:00', 12.10, '007', '2024-03-01 00:00:00'),
        (3, '2024-01-31 23:59:59', 5, '北京 50%', '2024-03-01 00:00:00'),
        (4, NULL, 1, NULL, '2024-03-01 00:00:00')"""
    )
    return lambda query="@pay", **more: Source(url="${TEST_DB}", query=query.replace("@", database.prefix), **more)


def test_a_query_comes_month_by_month_with_every_row(payments, tmp_path):
    source = payments("SELECT id, paid_at, amount, firm FROM @pay WHERE id > 0 OR firm LIKE '%:x' -- all;")
    found = {
        p.name.split(", ")[1]: p.read(HINTS).sort_by("id").to_pydict() for p in pieces(source, tmp_path, "Paid At")
    }
    assert {month: rows["id"] for month, rows in found.items()} == {
        "no time": [4],
        "2023-12": [2**53 + 1],
        "2024-01": [2, 3],
    }
    assert found["2024-01"] == {
        "id": [2, 3],
        "paid_at": [datetime(2024, 1, 1), datetime(2024, 1, 31, 23, 59, 59)],
        "amount": [12.1, 5],
        "firm": ["007", "北京 50%"],
    }
    assert table_name([source]).endswith("_pay")


@pytest.mark.parametrize("changed", [None, "edited"])
def test_a_change_moves_only_its_months_fingerprint(database, payments, tmp_path, changed):
    def fingerprints():
        return {p.name[-7:]: p.fingerprint for p in pieces(payments(changed=changed), tmp_path, "paid_at")}

    stamp = ", edited = '2024-03-02 00:00:00'" if changed else ""
    for edit, months in {
        "UPDATE @pay SET amount = amount WHERE id = 2": [],
        f"UPDATE @pay SET amount = 6{stamp} WHERE id = 3": ["2024-01"],
        "DELETE FROM @pay WHERE id = 2": ["2024-01"],
        "INSERT INTO @pay VALUES (5, '2023-12-01 00:00:00', 1, 'late', '2024-01-01 00:00:00')": ["2023-12"],
    }.items():
        before = fingerprints()
        database.run(edit)
        assert [month for month, after in fingerprints().items() if after != before[month]] == months


def fingerprints(source, project, time="paid_at"):
    return {piece.name[-7:]: piece.fingerprint for piece in pieces(source, project, time)}


@pytest.fixture(params=["own functions", "standard SQL"])
def any_engine(request, database, monkeypatch):
    """The database as itself, and as one of which we know nothing."""
    if request.param == "standard SQL":
        monkeypatch.setitem(ENGINES, database.kind, Engine)


@pytest.mark.parametrize("time", ["paid_at", None])
def test_a_transaction_that_commits_after_a_later_one_is_seen(database, payments, any_engine, tmp_path, time):
    database.run("INSERT INTO @pay VALUES (5, '2024-01-02 00:00:00', 1, 'a', '2024-03-09 10:00:30')")
    database.run("UPDATE @pay SET edited = '2024-02-01 00:00:00' WHERE id = 3")
    before = fingerprints(payments(changed="edited"), tmp_path, time)
    database.run("UPDATE @pay SET amount = 9, edited = '2024-03-09 10:00:00' WHERE id = 3")  # not the latest
    after = fingerprints(payments(changed="edited"), tmp_path, time)
    assert [name for name in after if after[name] != before[name]] == (["2024-01"] if time else list(after))
    assert after == fingerprints(payments(changed="edited"), tmp_path, time)


def test_two_changes_on_one_day_are_seen_though_changed_is_a_date(database, payments, tmp_path):
    database.run(f"UPDATE @pay SET edited = '{date.today()}' WHERE id = 3")
    before = fingerprints(payments(changed="edited"), tmp_path)
    database.run("UPDATE @pay SET amount = 9 WHERE id = 3")
    assert fingerprints(payments(changed="edited"), tmp_path)["2024-01"] != before["2024-01"]


@pytest.mark.parametrize("changed", [None, "edited"])
def test_looking_for_changes_fetches_no_row_where_the_database_can_sum(
    database, payments, tmp_path, monkeypatch, changed
):
    fetched = []
    monkeypatch.setattr(queries._Query, "fetch", lambda *_: fetched.append(1) or pa.table({"id": [1]}))
    assert len(pieces(payments(changed=changed), tmp_path, "paid_at")) == 3
    assert bool(fetched) == (database.kind == "sqlite" and not changed)


def all_rows(source, project):
    tables = [piece.read(HINTS) for piece in pieces(source, project, "paid_at")]
    return pa.concat_tables(tables, promote_options="permissive").sort_by("id").to_pydict()


@pytest.mark.parametrize("changed", [None, "id"])
@pytest.mark.parametrize("database", ["mysql"], indirect=True)
def test_mariadbs_bits_are_numbers_and_its_days_that_do_not_exist_are_missing(database, tmp_path, changed):
    database.run("CREATE TABLE @t (id INTEGER, paid_at DATETIME, born DATE, flag BIT(1))")
    database.run(
        """INSERT INTO @t VALUES (1, '2023-12-31', '0000-00-00', 1), (2, '2024-01-00', '1980-01-00', 0),
        (3, '2024-01-15', '1980-01-02', NULL), (4, '0000-00-00', NULL, 1), (5, NULL, NULL, 0)"""
    )
    assert all_rows(Source(url="${TEST_DB}", query=f"{database.prefix}t", changed=changed), tmp_path) == {
        "id": [1, 2, 3, 4, 5],
        "paid_at": [datetime(2023, 12, 31), None, datetime(2024, 1, 15), None, None],
        "born": [None, None, datetime(1980, 1, 2), None, None],
        "flag": [1, 0, None, 1, 0],
    }


@pytest.mark.parametrize("changed", [None, "ends"])
@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_postgresqls_money_is_a_number_and_its_infinity_is_missing(database, tmp_path, changed):
    database.run('CREATE TABLE @t (id INT, paid_at TIMESTAMP, ends DATE, "Fee %" MONEY, ratio NUMERIC, flag BIT)')
    database.run(
        """INSERT INTO @t VALUES (1, '2024-01-01', 'infinity', 1234.5, 'Infinity', '1'),
        (2, '2024-01-02', '2025-01-01', -0.25, 0.5, '0'), (3, '-infinity', '-infinity', NULL, 'NaN', NULL)"""
    )
    assert all_rows(Source(url="${TEST_DB}", query=f"{database.prefix}t", changed=changed), tmp_path) == {
        "id": [1, 2, 3],
        "paid_at": [datetime(2024, 1, 1), datetime(2024, 1, 2), None],
        "ends": [None, datetime(2025, 1, 1), None],
        "Fee %": [1234.5, -0.25, None],
        "ratio": [None, 0.5, None],
        "flag": [1, 0, None],
    }


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_postgresqls_bulk_read_gives_what_its_driver_does(database, tmp_path, monkeypatch):
    columns = {
        "id INT": [1, 2, 3],
        "paid_at TIMESTAMPTZ": ["2024-01-01 00:00:00.000001+05:30", "2024-01-31 12:00+00", "2024-01-02"],
        "note TEXT": ['\ufeff"a",\r\n\\.\n50% 北京', "", None],
        "word VARCHAR(9)": ["NULL", "\\N", "007"],
        "ratio FLOAT8": [0.1 + 0.2, "NaN", "-Infinity"],
        "small REAL": [0.1, None, 1e30],
        "whole NUMERIC": [2**53 + 1, "NaN", -1],
        "long NUMERIC": [10**25 + 1, None, 1],
        "cents NUMERIC(9, 2)": [0.07, None, 5],
        "fee MONEY": ["1234.50", None, "-1"],
        "flag BOOLEAN": [True, False, None],
        "day DATE": ["infinity", "1999-12-31", None],
        "token UUID": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", None, None],
        "nothing INT": [None] * 3,
    }
    database.run(f"CREATE TABLE @t ({', '.join(columns)})")
    names = [column.split()[0] for column in columns]
    rows = [
        dict(zip(names, (v if v is None else str(v) for v in row), strict=True))
        for row in zip(*columns.values(), strict=True)
    ]
    database.run(f"INSERT INTO @t VALUES (:{', :'.join(names)})", rows)
    in_bulk, used = PostgreSQL.in_bulk, []
    for query in (
        "@t",
        "SELECT note, id, paid_at FROM @t WHERE note NOT LIKE '%:x' -- a",
        "SELECT nothing FROM @t",
        "SELECT note, '5%' AS share FROM @t",
    ):
        source = Source(url="${TEST_DB}", query=query.replace("@", database.prefix))
        time = None if query.endswith("FROM @t") else "paid_at"
        monkeypatch.setattr(PostgreSQL, "in_bulk", lambda *given: used.append(in_bulk(*given)) or used[-1])
        quick = [piece.read(HINTS) for piece in pieces(source, tmp_path, time)]
        monkeypatch.setattr(PostgreSQL, "in_bulk", Engine.in_bulk)
        assert quick == [piece.read(HINTS) for piece in pieces(source, tmp_path, time)]
    assert len(used) == 6 and all(table is not None for table in used)


def test_a_range_that_the_database_misreads_loses_no_row(payments, tmp_path, monkeypatch):
    monkeypatch.setattr(Engine, "bound", lambda *_: sa.literal_column("NULL"))
    assert all_rows(payments(), tmp_path)["id"] == [2, 3, 4, 2**53 + 1]


def test_rows_that_are_counted_but_not_returned_are_an_error_unless_deleted(database, payments, tmp_path, monkeypatch):
    january = pieces(payments(changed="edited"), tmp_path, "paid_at")[-1]
    with monkeypatch.context() as patch:
        fetch = queries._Query._fetch
        patch.setattr(queries._Query, "_fetch", lambda *arguments: fetch(*arguments)[:1])
        with pytest.raises(UserError, match="2024-01 returned 1 rows, but the database counts 2"):
            january.read(HINTS)
    database.run("DELETE FROM @pay WHERE id = 2")
    assert january.read(HINTS)["id"].to_pylist() == [3]


@pytest.mark.parametrize("changed", [None, "edited"])
@pytest.mark.parametrize("lacking", [("substring",), ("substring", "substr", "checksum")])
@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_an_engine_that_lacks_a_function_gives_every_row(payments, tmp_path, lacking, changed):
    def forbid(connection, _):
        connection.set_authorizer(
            lambda _, __, name, *___: sqlite3.SQLITE_DENY if name in lacking else sqlite3.SQLITE_OK
        )

    sa.event.listen(sa.NullPool, "connect", forbid)
    try:
        assert all_rows(payments(changed=changed), tmp_path)["id"] == [2, 3, 4, 2**53 + 1]
    finally:
        sa.event.remove(sa.NullPool, "connect", forbid)


class Warehouse:
    """Stands in for the server behind Hive's or MaxCompute's real dialect, and keeps the statements that it gets."""

    def __init__(self, type_code, time):
        self.type_code, self.time, self.statements = type_code, time, []

    def execute(self, sql, parameters=None):
        self.statements.append(" ".join(sql.split()))
        if "GROUP BY" in sql:
            names, self.rows = (
                re.findall(r" AS `?([a-z]+_[a-z_]+)`?(?=,| \nFROM)", sql),
                [("2024-12", 1, 7, self.time, 1)],
            )
        else:
            names, self.rows = ["id", "paid_at"], [] if "1 = 0" in sql else [(1, self.time)]
        self.description = [(name, self.type_code, *[None] * 5) for name in names]

    def fetchmany(self, _=None):
        rows, self.rows = self.rows, []
        return rows

    def fetchone(self):
        return self.rows.pop() if self.rows else None

    def cursor(self):
        return self

    def close(self):
        pass

    fetchall, rollback = fetchmany, close


@pytest.mark.parametrize(
    ("driver", "type_code", "time", "bound"),
    [
        ("pyhive.hive", "DATE_TYPE", "2024-12-31", "CAST('2025-01-01' AS DATE)"),
        ("pyhive.hive", "TIMESTAMP_TYPE", datetime(2024, 12, 31), "CAST('2025-01-01 00:00:00' AS TIMESTAMP)"),
        ("pyhive.hive", "STRING_TYPE", "2024-12-31", "'2025-01-01'"),
        ("odps.dbapi", "datetime", datetime(2024, 12, 31), "CAST('2025-01-01 00:00:00' AS DATETIME)"),
        ("odps.dbapi", "date", date(2024, 12, 31), "CAST('2025-01-01' AS DATE)"),
    ],
)
def test_hive_and_maxcompute_get_bounds_of_the_columns_type(tmp_path, monkeypatch, driver, type_code, time, bound):
    server = Warehouse(type_code, time)
    monkeypatch.setattr(pytest.importorskip(driver), "connect", lambda *_, **__: server)
    monkeypatch.setenv("KEY", "unused")
    url = "hive://127.0.0.1/risk" if "hive" in driver else "odps://me:${KEY}@risk/?endpoint=http://127.0.0.1/api"
    assert all_rows(Source(url=url, query="pay", changed="id"), tmp_path)["paid_at"] == [datetime(2024, 12, 31)]
    _, summary, month = (statement.replace("`", "") for statement in server.statements)
    assert summary.endswith("GROUP BY substr(CAST(paid_at AS STRING), 1, 7)") and "md5(CAST(id AS STRING))" in summary
    assert f"paid_at < {bound} AND" in month


def test_chunks_of_different_types_join(database, tmp_path, monkeypatch):
    monkeypatch.setattr(queries, "CHUNK_CELLS", 1)
    values = [None] * 100 + [1] * 100 + [2.5] * 10
    database.run("CREATE TABLE @t (id INTEGER, x NUMERIC(5, 1))")
    database.run("INSERT INTO @t VALUES (:id, :x)", [{"id": id, "x": x} for id, x in enumerate(values)])
    [piece] = pieces(Source(url="${TEST_DB}", query=f"SELECT * FROM {database.prefix}t ORDER BY id"), tmp_path)
    assert piece.read(Hints())["x"].to_pylist() == values


def test_times_in_other_spellings_and_empty_results_come_as_one_piece(payments, tmp_path):
    [piece] = pieces(payments("SELECT 20240131 AS paid_at FROM @pay"), tmp_path, "paid_at")
    assert piece.read(HINTS)["paid_at"].to_pylist() == [datetime(2024, 1, 31)] * 4
    [piece] = pieces(payments("SELECT id, paid_at FROM @pay WHERE id < 0"), tmp_path, "paid_at")
    assert piece.read(HINTS).schema == pa.schema({"id": pa.null(), "paid_at": pa.null()})


def test_mistakes_are_named_and_a_source_never_writes(database, payments, tmp_path):
    with pytest.raises(UserError, match=r"no column 'editd'. Did you mean 'edited'"):
        pieces(payments(changed="editd"), tmp_path)
    with pytest.raises(UserError, match="Cannot read the query"):
        pieces(payments("DELETE FROM @pay"), tmp_path)
    assert database.run("SELECT count(*) FROM @pay") == [(4,)]


@pytest.mark.parametrize("key", ["table: {query: t, url: '%s'}", "table: a.csv\npublish: '%s'", "table: '%s'"])
@pytest.mark.parametrize(
    "url",
    ["mysql://me:hunter2@db/x", "mysql://me:${A}hunter2@db/x", "hive://db?password=hunter2", "me:hunter2://"],
)
def test_a_typed_password_is_refused_and_not_repeated(key, url):
    with pytest.raises(UserError, match=r"URL|database") as refusal:
        parse(f"recipe: fraud\nlabel: bad\n{key % url}")
    assert "hunter2" not in str(refusal.value)


def test_a_wrong_password_stays_out_of_the_error(postgresql_url, tmp_path, monkeypatch):
    server = sa.make_url(postgresql_url)
    monkeypatch.setenv("PASSWORD", secret := "hun@ter/2:%#")
    url = f"postgresql://{server.username}:${{PASSWORD}}@{server.host}:{server.port}/{server.database}"
    assert resolved(url, tmp_path).password == secret
    with pytest.raises(UserError, match="authentication failed") as failure:
        pieces(Source(url=url, query="t"), tmp_path)
    assert "ter/2" not in "".join(traceback.format_exception(failure.value))


def test_a_driver_that_echoes_the_password_is_silenced(postgresql_url):
    url = sa.make_url(postgresql_url)
    with pytest.raises(UserError, match=r"login \*\*\* refused") as failure, connected(url, "read"):
        raise RuntimeError(f"login {url.password} refused")
    assert url.password not in str(failure.value.__context__)


def test_a_missing_variable_driver_or_file_is_named(tmp_path):
    for url, message in {
        "postgresql://me:${NOT_SET_HERE}@db/x": "environment variable NOT_SET_HERE",
        "nosuchdialect://": "driver for nosuchdialect is missing",
        "sqlite:///absent.db": "no database at sqlite:///absent.db",
    }.items():
        with pytest.raises(UserError, match=message):
            pieces(Source(url=url, query="t"), tmp_path)
    assert not list(tmp_path.iterdir())
