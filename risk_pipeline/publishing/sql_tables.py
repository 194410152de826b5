"""Publishing results to SQL tables, all or nothing, and only the parts that changed."""

import hashlib
import re
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from pydantic import BaseModel

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.database import connected, resolved, spooled
from risk_pipeline.progress import tracked
from risk_pipeline.publishing import shapes
from risk_pipeline.publishing.dialects import DIALECTS, Dialect
from risk_pipeline.publishing.digests import DIGEST
from risk_pipeline.publishing.shapes import PART, Shape
from risk_pipeline.workflow.sections.publish import Publish

Parts = Mapping[str, tuple[str, Callable[[], pd.DataFrame]]]  # by name: a digest, and how to load it
LONGEST_NAME = 63  # bytes, in PostgreSQL
DELETED_AT_ONCE = 10_000  # under every database's limit on parameters

_CATALOGUE = sa.Table(
    "risk_pipeline_published",
    sa.MetaData(),
    sa.Column("table_name", sa.String(LONGEST_NAME), primary_key=True),
    sa.Column("state", sa.Text, nullable=False),
    **shapes.MYSQL_OPTIONS,
)


class _State(BaseModel):
    """What a table holds. It lives in the database, and changes in the same transaction as the rows."""

    workflow: str
    shape: Shape = {}
    key: list[str] = []
    indexes: list[str] = []
    parts: dict[str, tuple[str, int]] = {}  # digest and rows


@dataclass(frozen=True)
class Published:
    table: str
    rows: int  # in the table now
    rows_written: int
    written: list[str]  # parts
    deleted: list[str]


@dataclass(frozen=True)
class _Loaded:
    shape: Shape
    count: int
    to_write: int
    rows: Callable[[], pa.Table]


class Publisher:
    def __init__(self, settings: Publish, default_file: Path, workflow_name: str, project: Path = Path()) -> None:
        self.workflow, self.prefix = workflow_name, settings.prefix or f"{workflow_name}_"
        self.place = settings.url or default_file.name  # safe to show
        default = sa.URL.create("sqlite", database=str(default_file))
        self.url = resolved(settings.url, project) if settings.url else default
        if (backend := self.url.get_backend_name()) not in DIALECTS:
            raise UserError(
                f"publish.url: an all-or-nothing publish to {backend} is not supported. "
                "Use SQLite, PostgreSQL, MySQL or MariaDB, or load the store's Parquet files."
            )

    def publish(self, name: str, parts: Parts, key: list[str], indexes: list[str]) -> Published:
        """Make the table hold these parts and no others. `key` is unique, and `indexes` speed up look-ups.

        Of a changed part whose rows have a DIGEST, only the rows that differ are written.
        """
        table = re.sub(r"\W", "_", self.prefix + name).lower()
        if len(table.encode()) > LONGEST_NAME:
            raise UserError(f"The table name {table} is over {LONGEST_NAME} bytes. Set a shorter `publish.prefix`.")
        if self.url.get_backend_name() == "sqlite":
            Path(str(self.url.database)).parent.mkdir(parents=True, exist_ok=True)
        with connected(self.url, f"publish {table} to {self.place}") as connection:
            dialect = DIALECTS[self.url.get_backend_name()](connection)
            dialect.begin()
            published = _Update(dialect, table, self.workflow, parts).run(key, indexes)
            connection.commit()
        return published


class _Update:
    def __init__(self, dialect: Dialect, name: str, workflow: str, parts: Parts) -> None:
        self.dialect, self.connection = dialect, dialect.connection
        self.name, self.workflow, self.parts = name, workflow, parts
        self.exists = sa.inspect(self.connection).has_table(name)
        self.loaded: dict[str, _Loaded] = {}

    def run(self, key: list[str], indexes: list[str]) -> Published:
        old = self._state()
        kept = self._intact(old)
        self._load([part for part in self.parts if part not in kept])
        shape = shapes.widest([old.shape if kept or not self.parts else {}, *self._shapes()])
        shape |= {c: old.shape.get(c, "empty") for c, kind in shape.items() if kind == "empty"}
        if not shape:
            return Published(self.name, 0, 0, [], [])
        if (shape, key, indexes) == (old.shape, old.key, old.indexes):
            self._rewrite(shapes.sql_table(self.name, shape, key), shape, kept)
        else:
            self._load(list(kept))
            shape = shapes.widest(self._shapes()) or shape
            self._replace(shape, key, indexes)
        counts = kept | {part: each.count for part, each in self.loaded.items()}
        parts = {part: (self.parts[part][0], count) for part, count in counts.items()}
        if (new := _State(workflow=self.workflow, shape=shape, key=key, indexes=indexes, parts=parts)) != old:
            self._record(new)
        written = sum(each.to_write for each in self.loaded.values())
        return Published(
            self.name, sum(counts.values()), written, sorted(self.loaded), sorted(old.parts - parts.keys())
        )

    def _state(self) -> _State:
        """Refuses a table that is not ours, even one that has taken the place of ours."""
        _CATALOGUE.create(self.connection, checkfirst=True)
        if not self.exists:
            return _State(workflow=self.workflow)
        text = self.connection.scalar(sa.select(_CATALOGUE.c.state).filter_by(table_name=self.name))
        columns = [column["name"] for column in sa.inspect(self.connection).get_columns(self.name)]
        state = _State.model_validate_json(text) if text and PART in columns else None
        if not state or state.workflow != self.workflow:
            raise UserError(
                f"The table {self.name} was not made by the workflow {self.workflow}, so it is left alone. "
                "Set another `publish.prefix`, or rename that table."
            )
        return state if columns == [*state.shape, PART] else _State(workflow=self.workflow)

    def _intact(self, old: _State) -> dict[str, int]:
        """The row counts of the parts that are up to date. Counting finds rows that someone deleted."""
        if not old.parts:
            return {}
        counting: sa.Select = (
            sa.select(sa.column(PART), sa.func.count()).select_from(sa.table(self.name)).group_by(PART)
        )
        counts = {part: count for part, count in self.connection.execute(counting)}  # noqa: C416
        now = {part: (digest, counts.get(part, 0)) for part, (digest, _) in self.parts.items()}
        return {part: state[1] for part, state in now.items() if old.parts.get(part) == state}

    def _load(self, parts: list[str]) -> None:
        for part in tracked(parts, f"preparing {self.name}"):
            rows = shapes.as_arrow(self.parts[part][1]())
            self.loaded[part] = _Loaded(shapes.shape_of(rows), len(rows), len(rows), spooled(rows))

    def _shapes(self) -> list[Shape]:
        return [self.loaded[part].shape for part in self.parts if part in self.loaded]

    def _write(self, table: sa.Table, shape: Shape, new: bool) -> None:
        for part in tracked([p for p in self.parts if p in self.loaded], f"publishing {self.name}"):
            if self.loaded[part].to_write:
                self.dialect.load(table, shapes.fitted(self.loaded[part].rows(), shape, part), new)

    def _rewrite(self, table: sa.Table, shape: Shape, kept: dict[str, int]) -> None:
        """In place, so that grants, views and indexes that others added stay."""
        patched = [part for part in self.loaded if DIGEST in shape and self._thinned(table, part)]
        self.connection.execute(table.delete().where(table.c[PART].not_in([*kept, *patched])))
        self._write(table, shape, new=False)

    def _thinned(self, table: sa.Table, part: str) -> bool:
        """Whether most of a part's rows stand. If so the others are deleted, and only new ones remain to be written."""
        loaded, in_part = self.loaded[part], table.c[PART] == part
        rows = loaded.rows()
        stored = pa.array(self.connection.scalars(sa.select(table.c[DIGEST]).where(in_part)).all(), pa.int64())
        new = rows.filter(pc.invert(pc.is_in(rows[DIGEST], stored)))
        gone = stored.filter(pc.invert(pc.is_in(stored, rows[DIGEST].combine_chunks())))
        # Rows that someone else put there would upset the count.
        if 2 * len(gone) > len(stored) or gone.null_count or len(stored) - len(gone) + len(new) != len(rows):
            return False
        for first in range(0, len(gone), DELETED_AT_ONCE):
            digests = gone[first : first + DELETED_AT_ONCE].to_pylist()
            self.connection.execute(table.delete().where(in_part, table.c[DIGEST].in_(digests)))
        self.loaded[part] = replace(loaded, rows=spooled(new), to_write=len(new))
        return True

    def _replace(self, shape: Shape, key: list[str], indexes: list[str]) -> None:
        table = shapes.sql_table(f"risk_pipeline_{hashlib.sha256(self.name.encode()).hexdigest()[:16]}", shape, key)
        table.drop(self.connection, checkfirst=True)  # left by a run that died
        table.create(self.connection)
        self._write(table, shape, new=True)
        wanted = [key] * bool(key) + [[column] for column in (*indexes, PART) if [column] != key]
        self.dialect.index(
            table,
            [
                sa.Index(f"ix_{uuid.uuid4().hex[:16]}", *(table.c[c] for c in columns), unique=columns is key)
                for columns in wanted
            ],
        )
        if self.dialect.ddl_commits:  # should we die at the swap, the table is ours and is written again
            self._record(_State(workflow=self.workflow))
        self.dialect.swap(table.name, self.name, self.exists)

    def _record(self, state: _State) -> None:
        self.connection.execute(_CATALOGUE.delete().filter_by(table_name=self.name))
        self.connection.execute(_CATALOGUE.insert().values(table_name=self.name, state=state.model_dump_json()))
