"""What differs between the databases that we publish to: locking, fast loading and swapping."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import sqlalchemy as sa

from risk_pipeline.errors import UserError

_LOCK = 0x7269736B  # one publisher at a time in a database


class Dialect:
    """For databases in which changing tables is part of a transaction."""

    ddl_commits = False

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.quoted = connection.dialect.identifier_preparer.quote

    def run(self, sql: str) -> sa.CursorResult:
        return self.connection.exec_driver_sql(sql, execution_options={"no_parameters": True})

    def begin(self) -> None:
        raise NotImplementedError

    def load(self, table: sa.Table, rows: pa.Table, new: bool) -> None:
        for batch in rows.to_batches(50_000):
            self.connection.execute(table.insert(), batch.to_pylist())

    def index(self, table: sa.Table, indexes: list[sa.Index]) -> None:
        for index in indexes:
            index.create(self.connection)

    def swap(self, new: str, name: str, exists: bool) -> None:
        self.run(f"DROP TABLE IF EXISTS {self.quoted(name)}")
        self.run(f"ALTER TABLE {new} RENAME TO {self.quoted(name)}")


class SQLite(Dialect):
    def begin(self) -> None:
        self.run("PRAGMA busy_timeout = 600000")
        self.run("PRAGMA secure_delete = ON")  # erased people leave no trace in free pages
        self.run("PRAGMA legacy_alter_table = ON")  # users' views outlive a swap
        if not self.run("PRAGMA page_count").scalar():
            self.run("PRAGMA journal_mode = WAL")  # readers never wait; a user's own file keeps its mode
        self.run("BEGIN IMMEDIATE")

    def load(self, table: sa.Table, rows: pa.Table, new: bool) -> None:
        statement = f"INSERT INTO {self.quoted(table.name)} VALUES ({', '.join('?' * rows.num_columns)})"
        for batch in rows.to_batches(50_000):
            columns = [_naive(c).cast(pa.string()) if pa.types.is_temporal(c.type) else c for c in batch]
            self.connection.exec_driver_sql(statement, list(zip(*(c.to_pylist() for c in columns), strict=True)))


class PostgreSQL(Dialect):
    def begin(self) -> None:
        self.run(f"SELECT pg_advisory_xact_lock({_LOCK})")
        self.run("SET LOCAL lock_timeout = '60s'")  # new readers queue behind a swap that waits
        self.run("SET LOCAL client_encoding = 'UTF8'")

    def load(self, table: sa.Table, rows: pa.Table, new: bool) -> None:
        if self.connection.dialect.driver != "psycopg":
            return super().load(table, rows, new)
        # Frozen rows show to a reader whose snapshot is older than the swap; others would not.
        statement = f"COPY {self.quoted(table.name)} FROM STDIN (FORMAT csv, FREEZE {new})"
        with self.connection.connection.cursor() as cursor, cursor.copy(statement) as copy:  # type: ignore[attr-defined]
            for batch in rows.to_batches(10_000):
                text = pa.BufferOutputStream()
                pyarrow.csv.write_csv(batch, text, pyarrow.csv.WriteOptions(include_header=False))
                copy.write(memoryview(text.getvalue()))
        return None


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
            self.run(f"INSERT INTO {self.quoted(table.name)} VALUES ({'),('.join(values.to_pylist())})")

    def index(self, table: sa.Table, indexes: list[sa.Index]) -> None:
        clauses = []
        for index in indexes:
            columns = [f"{self.quoted(c.name)}{'(64)' * isinstance(c.type, sa.Text)}" for c in index.columns]
            clauses.append(f"ADD {'UNIQUE ' * bool(index.unique)}INDEX {index.name} ({', '.join(columns)})")
        statement = f"ALTER TABLE {table.name} {', '.join(clauses)}"  # one pass over the rows for all
        self.connection.exec_driver_sql(statement, ())  # quoted names come with % doubled

    def swap(self, new: str, name: str, exists: bool) -> None:
        self.run(f"DROP TABLE IF EXISTS {new}_old")
        aside = f"{self.quoted(name)} TO {new}_old, " if exists else ""
        self.run(f"RENAME TABLE {aside}{new} TO {self.quoted(name)}")
        self.run(f"DROP TABLE IF EXISTS {new}_old")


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
