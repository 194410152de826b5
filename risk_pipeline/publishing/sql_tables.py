"""Publishing to SQL tables, all or nothing, and only the parts that changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.database import MYSQL, connected
from risk_pipeline.inputs.times import WALL
from risk_pipeline.progress import tracked
from risk_pipeline.publishing.destination import Change, Destination, Found, Published, TableState, Wanted
from risk_pipeline.publishing.dialects import DIALECTS, Dialect
from risk_pipeline.publishing.shapes import ARROW_TYPES, DIGEST, PART, Shape

ROW = "_row"  # the primary key of a table whose own key is absent or has missing values. Replication needs one
LONGEST_NAME = 63  # bytes, in PostgreSQL
DELETED_AT_ONCE = 10_000  # under every database's limit on parameters

_MICROSECONDS = mysql.DATETIME(fsp=6)
_TYPES: dict[str, sa.types.TypeEngine[Any]] = {
    "empty": sa.Text(),
    "boolean": sa.Boolean(),
    "integer": sa.BigInteger(),
    "number": sa.Double(),
    "time": sa.DateTime().with_variant(_MICROSECONDS, *MYSQL),
    "instant": sa.DateTime(timezone=True).with_variant(_MICROSECONDS, *MYSQL),
    "text": sa.Text(),
}
_WHOLE_KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")  # which is then SQLite's own row id
_MYSQL_OPTIONS: dict[str, Any] = {
    f"{dialect}_{option}": value
    for dialect in MYSQL
    for option, value in {"engine": "InnoDB", "charset": "utf8mb4", "collate": "utf8mb4_bin"}.items()
}
_CATALOGUE = sa.Table(
    "risk_pipeline_published",
    sa.MetaData(),
    sa.Column("table_name", sa.String(LONGEST_NAME), primary_key=True),
    sa.Column("state", sa.Text, nullable=False),
    **_MYSQL_OPTIONS,
)


class SqlTables(Destination):
    def __init__(self, workflow: str, url: sa.URL, shown: str) -> None:
        super().__init__(workflow)
        self.url, self.shown, backend = url, shown, url.get_backend_name()
        self.file = Path(str(url.database)) if backend == "sqlite" else None
        if backend not in DIALECTS:
            raise UserError(
                f"publish.url: an all-or-nothing publish to {backend} is not supported. "
                "Use SQLite, PostgreSQL, MySQL or MariaDB, or publish Parquet files and load those."
            )

    def write(self, name: str, wanted: Wanted) -> Published:
        if len(name.encode()) > LONGEST_NAME:
            raise UserError(f"The table name {name} is over {LONGEST_NAME} bytes. Set a shorter `publish.prefix`.")
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
        with self._locked(f"publish {name} to") as dialect:
            connection, found = dialect.connection, Found(TableState(workflow=self.workflow), {})
            _CATALOGUE.create(connection, checkfirst=True)
            if exists := sa.inspect(connection).has_table(name):
                if name not in (ours := self._tables(connection, name)):
                    raise self.not_ours(name)
                found = ours[name]
            if (change := Change(name, found, wanted)).is_needed:
                _refill(dialect, change, exists) if change.is_reshaped else _rewrite(dialect, change)
                _record(connection, name, change.state)
        return change.published

    def tables(self) -> dict[str, Found]:
        if self.file and not self.file.exists():
            return {}
        with connected(self.url, f"look at the published tables in {self.shown}") as connection:
            return self._tables(connection) if sa.inspect(connection).has_table(_CATALOGUE.name) else {}

    def read(self, name: str, part: str, shape: Shape) -> pa.Table:
        batches = []
        with connected(self.url, f"read {name} in {self.shown}") as connection:
            statement = sa.select(sa.text("*")).select_from(sa.table(name)).where(sa.column(PART) == part)
            result = connection.execute(statement, execution_options={"stream_results": True})
            for rows in result.partitions(50_000):
                columns = zip(result.keys(), zip(*rows, strict=True), strict=True)
                batches.append(
                    pa.table({c: _array(cells, shape.get(c)) for c, cells in columns if c not in (PART, ROW)})
                )
        return pa.concat_tables(batches, promote_options="permissive")

    def purge(self, names: list[str]) -> None:
        if names:
            with self._locked("erase from") as dialect:
                dialect.purge(names)

    @contextmanager
    def _locked(self, doing: str) -> Iterator[Dialect]:
        with connected(self.url, f"{doing} {self.shown}") as connection:
            dialect = DIALECTS[self.url.get_backend_name()](connection)
            dialect.begin()
            yield dialect
            connection.commit()

    def _tables(self, connection: sa.Connection, only: str | None = None) -> dict[str, Found]:
        """A table that has taken the place of ours is not ours. Counting finds the rows that someone deleted."""
        inspector, found = sa.inspect(connection), {}
        listing = _CATALOGUE.select().filter_by(table_name=only) if only else _CATALOGUE.select()
        for name, text in connection.execute(listing).all():
            state = TableState.model_validate_json(text)
            if state.workflow != self.workflow or not inspector.has_table(name):
                continue
            if PART in (columns := {column["name"] for column in inspector.get_columns(name)}):
                counting: sa.Select = sa.select(sa.column(PART), sa.func.count()).select_from(sa.table(name))
                counts = {part: count for part, count in connection.execute(counting.group_by(PART))}  # noqa: C416
                found[name] = Found(state if columns >= set(state.shape) else state.distrusted(), counts)
        return found


def _array(cells: tuple[Any, ...], kind: str | None) -> pa.Array:
    """SQLite returns times as text. It and MySQL return flags as numbers, and instants without their zone."""
    array = pa.array(cells)
    if kind == "instant" and pa.types.is_string(array.type):
        array = array.cast(WALL)
    return array.cast(ARROW_TYPES[kind]) if kind else array


def _table(name: str, state: TableState) -> sa.Table:
    """In MySQL, text compares exactly, and a key's text is bounded so that an index can hold it whole."""
    bounded = sa.Text().with_variant(sa.String(min(255, 750 // max(1, len(state.key)))), *MYSQL)
    key_types: dict[str, sa.types.TypeEngine[Any]] = {"empty": bounded, "text": bounded, "integer": _WHOLE_KEY}
    columns = [
        sa.Column(column, (_TYPES | key_types if column in state.key else _TYPES)[kind], autoincrement=False)
        for column, kind in state.shape.items()
    ]
    columns.append(sa.Column(PART, sa.String(64), nullable=False))
    if not state.has_whole_key:
        columns.append(sa.Column(ROW, _WHOLE_KEY, autoincrement=True))
    primary_key = sa.PrimaryKeyConstraint(*(state.key if state.has_whole_key else [ROW]))
    return sa.Table(name, sa.MetaData(), *columns, primary_key, **_MYSQL_OPTIONS)


def _load(dialect: Dialect, table: sa.Table, change: Change) -> None:
    for part in tracked(change.parts_to_write(), f"publishing {change.name}"):
        dialect.load(table, change.rows(part), new=change.is_reshaped)


def _rewrite(dialect: Dialect, change: Change) -> None:
    table = _table(change.name, change.state)
    patched = [part for part in change.parts_to_write() if _thinned(dialect.connection, table, change, part)]
    dialect.connection.execute(table.delete().where(table.c[PART].not_in([*change.kept, *patched])))
    _load(dialect, table, change)


def _thinned(connection: sa.Connection, table: sa.Table, change: Change, part: str) -> bool:
    """Whether most of a part's rows stand. If so the others are deleted, and only new ones remain to be written."""
    if DIGEST not in change.shape:
        return False
    rows, in_part = change.rows(part), table.c[PART] == part
    stored = pa.array(connection.scalars(sa.select(table.c[DIGEST]).where(in_part)).all(), pa.int64())
    new = rows.filter(pc.invert(pc.is_in(rows[DIGEST], stored)))
    gone = stored.filter(pc.invert(pc.is_in(stored, rows[DIGEST].combine_chunks())))
    # Rows that someone else put there would upset the count.
    if 2 * len(gone) > len(stored) or gone.null_count or len(stored) - len(gone) + len(new) != len(rows):
        return False
    for first in range(0, len(gone), DELETED_AT_ONCE):
        digests = gone[first : first + DELETED_AT_ONCE].to_pylist()
        connection.execute(table.delete().where(in_part, table.c[DIGEST].in_(digests)))
    change.write_only(part, new)
    return True


def _refill(dialect: Dialect, change: Change, exists: bool) -> None:
    """For a new table, or new columns."""
    state = change.state
    table = dialect.emptied(_table(change.name, state), exists)
    _load(dialect, table, change)
    unique = [(state.key, True)] if state.key and not state.has_whole_key else []
    dialect.index(table, unique + [([column], False) for column in (*state.indexes, PART) if [column] != state.key])
    if dialect.ddl_commits:  # should we die at the swap, the table is ours and is written again
        _record(dialect.connection, change.name, state.distrusted().model_copy(update={"shape": {}}))
    dialect.put_in_place(table, change.name, exists)


def _record(connection: sa.Connection, name: str, state: TableState) -> None:
    connection.execute(_CATALOGUE.delete().filter_by(table_name=name))
    connection.execute(_CATALOGUE.insert().values(table_name=name, state=state.model_dump_json()))
