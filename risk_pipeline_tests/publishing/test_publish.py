import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

from risk_pipeline.errors import UserError
from risk_pipeline.publishing.dialects import DIALECTS
from risk_pipeline.publishing.publisher import Publisher
from risk_pipeline.publishing.shapes import DIGEST
from risk_pipeline.workflow.sections.publish import Publish


def month(first, score, **more):
    return pd.DataFrame({"id": range(first, first + 3), "score": score, **more})


def parts_of(frames):
    return {name: (frame.to_csv(), frame.copy) for name, frame in frames.items()}


@pytest.fixture
def publish(database, tmp_path):
    def publish(frames, key=("id",), workflow="cards"):
        publisher = Publisher(Publish(url="${TEST_DB}", prefix=database.prefix), tmp_path / "x.db", workflow)
        return publisher.publish("scores", parts_of(frames), list(key), ["score"])

    return publish


def scores(database):
    return [score for (score,) in database.run("SELECT score FROM @scores ORDER BY id")]


def after_each(monkeypatch, database, step, action):
    dialect = DIALECTS[database.kind]
    original = getattr(dialect, step)

    def watched(self, *arguments, **options):
        original(self, *arguments, **options)
        action(self)

    monkeypatch.setattr(dialect, step, watched)


def test_values_arrive_exactly_in_typed_indexed_columns(database, publish):
    names = ["深圳市进出口（集团）𠮷", "O'Neil \\' \"x\", 100% :y ?\n\\.\nz\\", "", None]
    frame = pd.DataFrame(
        {
            "id": ["007", "a", "A", "客户"],
            "score": [2**62 + 1, -5, 0, 1],
            "风险 %: p": [0.1 + 0.2, 1e-300, np.nan, np.inf],
            "name": pd.Categorical(names),
            "trained": [True, False, True, False],
            "at": pd.to_datetime(["2024-03-31 02:30:00.000001", None, None, None]),
        }
    )
    publish({"all": frame})
    table = sa.Table(f"{database.prefix}scores", sa.MetaData(), autoload_with=database.engine)
    with database.engine.connect() as connection:
        rows = {row[0]: tuple(row[1:]) for row in connection.execute(table.select())}
    assert rows["007"][:1] + rows["007"][2:] == (
        2**62 + 1,
        names[0],
        True,
        datetime(2024, 3, 31, 2, 30, 0, 1),
        "all",
    )
    assert [rows[key][2] for key in frame["id"]] == names
    assert [row[2] for row in database.run("SELECT * FROM @scores ORDER BY score")] == [
        1e-300,
        None,
        None,
        0.1 + 0.2,
    ]
    assert {i.columns.keys()[0] for i in table.indexes} == {"score", "_part"}
    assert table.primary_key.columns.keys() == ["id"]


def test_only_changed_parts_are_loaded_and_vanished_ones_go(database, tmp_path):
    publisher = Publisher(Publish(url="${TEST_DB}", prefix=database.prefix), tmp_path / "x.db", "cards")
    parts = parts_of({"01": month(0, 1), "02": month(3, 2), "03": month(6, 3)})
    publisher.publish("scores", parts, ["id"], [])
    parts = {"01": (parts["01"][0], pytest.fail), **parts_of({"02": month(4, 5)})}
    result = publisher.publish("scores", parts, ["id"], [])
    assert (result.written, result.deleted, result.rows, result.rows_written) == (["02"], ["03"], 6, 3)
    assert scores(database) == [1, 1, 1, 5, 5, 5]
    assert publisher.publish("scores", parts, ["id"], []).written == []


def test_of_rows_with_digests_only_those_that_differ_are_written(database, publish):
    def rows(ids, scores):
        frame = pd.DataFrame({"id": ids, "score": scores})
        return frame.assign(**{DIGEST: frame["id"] * 100 + frame["score"]})

    publish({"01": rows([0, 1, 2, 3], 1), "02": rows([4, 5], 1)})
    night = {"01": rows([0, 1, 3, 4], [1, 2, 1, 1]), "02": rows([2, 5], 1)}  # 2 and 4 change places
    assert (publish(night).rows_written, scores(database)) == (3, [1, 2, 1, 1, 1, 1])
    database.run("DELETE FROM @scores WHERE id = 0")
    database.run("INSERT INTO @scores (id, score, _part) VALUES (9, 9, '02')")
    assert (publish(night).rows_written, scores(database)) == (3, [1, 2, 1, 1, 1, 1])
    assert publish(night).written == []


def test_a_new_column_or_wider_type_changes_the_table(database, publish):
    publish({"01": month(0, 1), "02": month(3, 2)})
    assert publish({"01": month(0, 1), "02": month(3, 2.5, band="高")}).written == ["01", "02"]
    assert database.run("SELECT DISTINCT score, band FROM @scores ORDER BY score") == [(1, None), (2.5, "高")]
    assert publish({"01": month(0, 7, band=None), "02": month(3, 2.5, band="高")}).written == ["01"]
    publish({"01": month(0, 4)})
    assert database.run("SELECT * FROM @scores WHERE id = 0") == [(0, 4, "01")]


def test_grants_views_and_added_indexes_outlive_a_change_of_columns(database, publish):
    publish({"01": month(0, 1, old=1, kept=1)})
    database.run("CREATE INDEX @mine ON @scores (kept, score)")
    database.run("CREATE VIEW @view AS SELECT id, score FROM @scores")
    database.run("CREATE INDEX @doomed ON @scores (old)")
    grantee = {"postgresql": "PUBLIC", "mysql": "reader"}.get(database.kind)
    if database.kind == "postgresql":
        database.run("GRANT SELECT ON @scores TO PUBLIC")
    elif grantee:
        with database.engine.begin() as connection:
            connection.exec_driver_sql(f"GRANT SELECT ON {database.prefix}scores TO reader@'127.0.0.1'")
    for more in ({"old": 1, "50% band": "x"}, {"50% band": 0.5}):
        publish({"01": month(0, 2, kept=1, **more)})
        indexes = sa.inspect(database.engine).get_indexes(f"{database.prefix}scores")
        assert sorted(each["column_names"] for each in indexes) == sorted(
            [["kept", "score"], ["score"], ["_part"], *[["old"]] * ("old" in more)]
        )
        assert database.run("SELECT sum(score) FROM @view") == [(6,)]
    if database.kind == "postgresql":
        assert database.run("SELECT has_table_privilege('public', '@scores', 'SELECT')") == [(True,)]
    elif grantee:
        with sa.create_engine(database.engine.url.set(username=grantee), poolclass=sa.NullPool).connect() as reader:
            assert reader.exec_driver_sql(f"SELECT count(*) FROM {database.prefix}scores").scalar() == 3
    database.run("DROP VIEW @view")


@pytest.mark.parametrize("database", ["sqlite", "postgresql_replicated", "mysql_replicated"], indirect=True)
@pytest.mark.parametrize("key", [["id"], ["id", "line"], []])
def test_tables_have_the_primary_key_that_replication_needs(database, publish, key):
    for score, more in enumerate([{"line": "a"}, {"line": "a"}, {"line": ["a", None, "b"]}, {"line": "a", "band": 1}]):
        publish({"01": month(0, score, **more), "02": month(3, 9, line="c")}, key)
        assert scores(database) == [score] * 3 + [9] * 3
        assert sa.inspect(database.engine).get_pk_constraint(f"{database.prefix}scores")["constrained_columns"]


def test_a_table_of_the_first_release_gains_its_primary_key(database, publish):
    publish({"01": month(0, 1)})
    database.run("DROP TABLE @scores")
    database.run("CREATE TABLE @scores (id BIGINT, score BIGINT, _part VARCHAR(64) NOT NULL)")
    database.run("CREATE UNIQUE INDEX ix_" + database.prefix[1:9] * 2 + " ON @scores (id)")
    database.run("INSERT INTO @scores VALUES (0, 1, '01'), (1, 1, '01'), (2, 1, '01')")
    shape, parts = {"id": "integer", "score": "integer"}, {"01": [month(0, 1).to_csv(), 3]}
    state = json.dumps({"workflow": "cards", "shape": shape, "key": ["id"], "indexes": ["score"], "parts": parts})
    database.run("UPDATE risk_pipeline_published SET state = :state WHERE table_name = '@scores'", {"state": state})
    publish({"01": month(0, 1)})
    inspector, name = sa.inspect(database.engine), f"{database.prefix}scores"
    assert (inspector.get_pk_constraint(name)["constrained_columns"], len(inspector.get_indexes(name))) == (["id"], 2)


def test_rows_or_tables_that_someone_removed_come_back(database, publish):
    for removal in ("SELECT 1", "DELETE FROM @scores WHERE id = 1", "DROP TABLE @scores"):
        database.run(removal)
        publish({"01": month(0, 1)})
        assert scores(database) == [1, 1, 1]


def test_a_table_that_we_did_not_make_is_never_replaced(database, publish):
    publish({"01": month(0, 1)})
    with pytest.raises(UserError, match="not made by the workflow loans"):
        publish({"01": month(0, 2)}, workflow="loans")
    database.run("DROP TABLE @scores")
    database.run("CREATE TABLE @scores AS SELECT 1 AS id, 9 AS score")
    with pytest.raises(UserError, match="left alone"):
        publish({"01": month(0, 2)})
    assert scores(database) == [9]


@pytest.mark.parametrize("more", [{}, {"band": "low"}], ids=["in place", "new column"])
def test_a_reader_sees_the_old_rows_until_the_new_are_whole(database, publish, monkeypatch, more):
    publish({"01": month(0, 1), "02": month(3, 1)})
    seen, waits = [], bool(more) and database.kind == "postgresql"  # there a reader waits for new columns
    with ThreadPoolExecutor(2) as pool:

        def read(_):
            seen.append(pool.submit(scores, database))
            wait(seen, timeout=0.2 if waits else 60)

        after_each(monkeypatch, database, "load", read)
        publish({"01": month(0, 2, **more), "02": month(3, 2, **more)})
    assert ([each.result() for each in seen], scores(database)) == ([[2 if waits else 1] * 6] * 2, [2] * 6)


def test_a_reader_with_an_older_snapshot_sees_no_empty_table(database, publish):
    if database.kind != "postgresql":
        pytest.skip("only PostgreSQL hides a refilled table's rows from older snapshots")
    publish({"01": month(0, 1)})
    with database.engine.execution_options(isolation_level="REPEATABLE READ").connect() as reader:
        reader.exec_driver_sql("SELECT 1")
        publish({"01": month(0, 2, band="low")})
        assert reader.exec_driver_sql(f"SELECT count(*) FROM {database.prefix}scores").scalar() == 3


def drop_connection(database, dialect):
    if database.kind == "postgresql":
        database.run(f"SELECT pg_terminate_backend({dialect.run('SELECT pg_backend_pid()').scalar()}, 5000)")
    elif database.kind == "mysql":
        database.run(f"KILL {dialect.run('SELECT CONNECTION_ID()').scalar()}")
    else:
        dialect.connection.connection.close()


@pytest.mark.parametrize(("step", "more"), [("load", {}), ("load", {"band": "x"}), ("put_in_place", {"band": "x"})])
def test_a_dropped_connection_leaves_a_whole_table_and_needs_no_repair(database, publish, monkeypatch, step, more):
    old, new = (
        {"01": month(0, score, **extra), "02": month(3, score, **extra)} for score, extra in ((1, {}), (2, more))
    )
    publish(old)
    with monkeypatch.context() as patch:
        after_each(patch, database, step, lambda dialect: drop_connection(database, dialect))
        with pytest.raises(UserError, match=r"Cannot publish \w+ to \${TEST_DB}"):
            publish(new)
    assert scores(database) == [2 if (database.kind, step) == ("mysql", "put_in_place") else 1] * 6
    for frames, score in ((old, 1), (new, 2)):
        publish(frames)
        assert scores(database) == [score] * 6


def test_a_repeated_key_publishes_nothing(database, publish):
    publish({"01": month(0, 1)})
    with pytest.raises(UserError, match=r"(?i)unique|duplicate"):
        publish({"01": month(0, 2), "02": month(2, 2)})
    assert scores(database) == [1, 1, 1]


def test_two_at_once_take_turns(database, publish):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda score: publish({"01": month(0, score), "02": month(3, score)}), (1, 2)))
    assert scores(database) in ([1] * 6, [2] * 6)


def test_the_default_is_a_sqlite_file(tmp_path):
    file = tmp_path / "store" / "results.db"
    Publisher(Publish.model_validate(True), file, "my-cards").publish("scores", parts_of({"all": month(0, 1)}), [], [])
    assert sqlite3.connect(file).execute("SELECT sum(score) FROM my_cards_scores").fetchone() == (3,)


def test_databases_without_transactions_are_refused(tmp_path):
    with pytest.raises(UserError, match="publish to odps is not supported"):
        Publisher(Publish(url="odps://project"), tmp_path / "x.db", "cards")
