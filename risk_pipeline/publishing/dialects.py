"""What differs between the databases that we publish to: locking, fast loading and changing a table's columns."""

import hashlib
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import sqlalchemy as sa

from risk_pipeline.errors import UserError

_LOCK = 0x7269736B  # one publisher at a time in a database
_OUR_INDEX = re.compile(r"ix_[0-9a-f]{16}")


class Dialect:
    """For databases in which changing tables is part of a transaction."""

    ddl_commits = False

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.escapes_percent = connection.dialect.paramstyle in ("format", "pyformat")

    def quoted(self, name: str) -> str:
        return self._plain(self.connection.dialect.identifier_preparer.quote(name))

    def _plain(self, sql: str) -> str:
        """SQLAlchemy doubles each % for the driver, which halves it only in a statement with parameters."""
        return sql.replace("%%", "%") if self.escapes_percent else sql

    def run(self, sql: str) -> sa.CursorResult:
        return self.connection.exec_driver_sql(sql, execution_options={"no_parameters": True})

    def begin(self) -> None:
        raise NotImplementedError

    def load(self, table: sa.Table, rows: pa.Table, new: bool) -> None:
        for batch in rows.to_batches(50_000):
            self.connection.execute(table.insert(), batch.to_pylist())

    def emptied(self, table: sa.Table, exists: bool) -> sa.Table:
        """An empty table with these columns, which no reader sees before `put_in_place`."""
        aside = table.to_metadata(sa.MetaData(), name=_aside_name(table.name))
        aside.drop(self.connection, checkfirst=True)  # left by a run that died
        aside.create(self.connection)
        return aside

    def index(self, table: sa.Table, indexes: list[tuple[list[str], bool]]) -> None:
        """Each index is its columns, and whether it is unique."""
        for columns, unique in indexes:
            sa.Index(_index_name(), *(table.c[name] for name in columns), unique=unique).create(self.connection)

    def put_in_place(self, filled: sa.Table, name: str, exists: bool) -> None:
        """The grants, views and indexes that others have added to the table stay."""

    def purge(self, names: list[str]) -> None:
        """Remove the copies of these tables' deleted rows that are within our reach."""

    def _target(self, table: sa.Table, rows: pa.Table) -> str:
        return f"{self.quoted(table.name)} ({', '.join(map(self.quoted, rows.column_names))})"


class SQLite(Dialect):
    def begin(self) -> None:
        self.run("PRAGMA busy_timeout = 600000")
        self.run("PRAGMA secure_delete = ON")  # erased people leave no trace in free pages
        self.run("PRAGMA legacy_alter_table = ON")  # users' views outlive a swap
        if not self.run("PRAGMA page_count").scalar():
            self.run("PRAGMA journal_mode = WAL")  # readers never wait; a user's own file keeps its mode
        self.run("BEGIN IMMEDIATE")

    def load(self, table: sa.Table, rows: pa.Table, new: bool) -> None:
        statement = f"INSERT INTO {self._target(table, rows)} VALUES ({', '.join('?' * rows.num_columns)})"
        for batch in rows.to_batches(50_000):
            columns = [_naive(c).cast(pa.string()) if pa.types.is_temporal(c.type) else c for c in batch]
            self.connection.exec_driver_sql(statement, list(zip(*(c.to_pylist() for c in columns), strict=True)))

    def put_in_place(self, filled: sa.Table, name: str, exists: bool) -> None:
        listing = "SELECT name, sql FROM sqlite_master WHERE tbl_name = ? AND type IN ('index', 'trigger')"
        added = self.connection.exec_driver_sql(listing, (name,)).all()
        self.run(f"DROP TABLE IF EXISTS {self.quoted(name)}")
        self.run(f"ALTER TABLE {filled.name} RENAME TO {self.quoted(name)}")
        for index, sql in added:
            if sql and not _OUR_INDEX.fullmatch(index):
                with _unless_its_column_went("no such column"):
                    self.run(sql)

    def purge(self, names: list[str]) -> None:
        self.connection.commit()
        if self.run("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
            raise UserError("A reader keeps old rows in the SQLite file's log. Close it, and run again.")


class PostgreSQL(Dialect):
    def begin(self) -> None:
        self.run(f"SELECT pg_advisory_xact_lock({_LOCK})")
        self.run("SET LOCAL lock_timeout = '60s'")  # new readers queue behind a change of columns that waits
        self.run("SET LOCAL client_encoding = 'UTF8'")
        self.run("SET LOCAL timezone = 'UTC'")  # instants are sent without their zone

    def load(self, table: sa.Table, rows: pa.Table, new: bool) -> None:
        if self.connection.dialect.driver != "psycopg":
            return super().load(table, rows, new)
        # Frozen rows show to a reader whose snapshot is older than the emptying; others would not.
        statement = f"COPY {self._target(table, rows)} FROM STDIN (FORMAT csv, FREEZE {new})"
        with self.connection.connection.cursor() as cursor, cursor.copy(statement) as copy:  # type: ignore[attr-defined]
            for batch in rows.to_batches(10_000):
                text = pa.BufferOutputStream()
                naive = pa.record_batch(list(map(_naive, batch)), batch.column_names)
                pyarrow.csv.write_csv(naive, text, pyarrow.csv.WriteOptions(include_header=False))
                copy.write(memoryview(text.getvalue()))
        return None

    def emptied(self, table: sa.Table, exists: bool) -> sa.Table:
        """The table itself, since grants, views, policies and publications belong to it and not to its name."""
        name, dialect = self.quoted(table.name), self.connection.dialect
        self.run(f"TRUNCATE {name}" if exists else f"CREATE TABLE {name} ()")
        inspector = sa.inspect(self.connection)
        for index in inspector.get_indexes(table.name):
            if _OUR_INDEX.fullmatch(str(index["name"])):
                self.run(f"DROP INDEX {index['name']}")
        if constraint := inspector.get_pk_constraint(table.name)["name"]:
            self.run(f"ALTER TABLE {name} DROP CONSTRAINT {self.quoted(constraint)}")
        old = {column["name"]: column["type"].compile(dialect) for column in inspector.get_columns(table.name)}
        changes = [f"DROP {self.quoted(column)}" for column in old if column not in table.c]
        for column in table.c:
            if column.name not in old:
                changes.append(f"ADD {self._plain(str(sa.schema.CreateColumn(column).compile(dialect=dialect)))}")
                continue
            if old[column.name] != (wanted := column.type.compile(dialect)):
                changes.append(f"ALTER {self.quoted(column.name)} TYPE {wanted} USING NULL")
            changes.append(f"ALTER {self.quoted(column.name)} {'DROP' if column.nullable else 'SET'} NOT NULL")
        self.run(f"ALTER TABLE {name} {', '.join(changes)}")
        return table

    def put_in_place(self, filled: sa.Table, name: str, exists: bool) -> None:
        key = ", ".join(self.quoted(column.name) for column in filled.primary_key)
        self.run(f"ALTER TABLE {self.quoted(name)} ADD PRIMARY KEY ({key})")  # quicker than keeping it while loading


class MySQL(Dialect):
    """Changing a table commits, so the new one is built aside and swapped in by one RENAME."""

    ddl_commits = True
    STATEMENT_BYTES = 1_000_000  # well under any max_allowed_packet

    def begin(self) -> None:
        if not self.run(f"SELECT GET_LOCK(MD5(CONCAT({_LOCK}, DATABASE())), 3600)").scalar():
            raise UserError("Another run has been publishing to this database for an hour. Run again later.")
        # Without backslash escapes, a doubled quote is all that text needs.
        self.run("SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', lock_wait_timeout = 60")
        self.run("SET sql_mode = CONCAT(@@sql_mode, ',NO_BACKSLASH_ESCAPES')")
        self.connection.commit()  # so that the snapshot begins after the lock

    def load(self, table: sa.Table, rows: pa.Table, new: bool) -> None:
        """Long INSERT statements, spelled by Arrow. LOAD DATA LOCAL is often off, and ignores errors."""
        for batch in rows.to_batches(max(1, self.STATEMENT_BYTES * len(rows) // max(1, rows.nbytes))):
            values = pc.binary_join_element_wise(*map(_literals, batch), ",")
            self.run(f"INSERT INTO {self._target(table, rows)} VALUES ({'),('.join(values.to_pylist())})")

    def index(self, table: sa.Table, indexes: list[tuple[list[str], bool]]) -> None:
        clauses = []
        for names, unique in indexes:
            columns = [f"{self.quoted(name)}{'(64)' * isinstance(table.c[name].type, sa.Text)}" for name in names]
            clauses.append(f"ADD {'UNIQUE ' * unique}INDEX {_index_name()} ({', '.join(columns)})")
        self.run(f"ALTER TABLE {table.name} {', '.join(clauses)}")  # one pass over the rows for all

    def put_in_place(self, filled: sa.Table, name: str, exists: bool) -> None:
        """Grants and views go by name here."""
        if exists:
            definition = self.run(f"SHOW CREATE TABLE {self.quoted(name)}").one()[1]
            for clause, index in re.findall(r"^  ((?:[A-Z]+ )?(?<!PRIMARY )KEY `(.+?)` .*?),?$", definition, re.M):
                if not _OUR_INDEX.fullmatch(index):
                    with _unless_its_column_went("doesn't exist in table"):
                        self.run(f"ALTER TABLE {filled.name} ADD {clause}")
        self.run(f"DROP TABLE IF EXISTS {filled.name}_old")
        aside = f"{self.quoted(name)} TO {filled.name}_old, " if exists else ""
        self.run(f"RENAME TABLE {aside}{filled.name} TO {self.quoted(name)}")
        self.run(f"DROP TABLE IF EXISTS {filled.name}_old")

    def purge(self, names: list[str]) -> None:
        for name in map(_aside_name, names):
            self.run(f"DROP TABLE IF EXISTS {name}, {name}_old")


def _aside_name(name: str) -> str:
    return f"risk_pipeline_{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def _index_name() -> str:
    return f"ix_{uuid.uuid4().hex[:16]}"


@contextmanager
def _unless_its_column_went(words: str) -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        if words not in str(error.orig):
            raise


def _naive(column: pa.Array) -> pa.Array:
    return column.cast(pa.timestamp("us")) if pa.types.is_timestamp(column.type) else column


def _literals(column: pa.Array) -> pa.Array:
    text = _naive(column).cast(pa.string())
    if pa.types.is_string(column.type) or pa.types.is_temporal(column.type):
        text = pc.binary_join_element_wise("'", pc.replace_substring(text, "'", "''"), "'", "")
    return text.fill_null("NULL")


DIALECTS: dict[str, type[Dialect]] = {
    "sqlite": SQLite,
    "postgresql": PostgreSQL,
    "mysql": MySQL,
    "mariadb": MySQL,
}
