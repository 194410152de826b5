import traceback
from datetime import datetime

import pyarrow as pa
import pytest
import sqlalchemy as sa

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import queries
from risk_pipeline.inputs.database import connected, resolved
from risk_pipeline.inputs.pieces import Hints, pieces, table_name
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
