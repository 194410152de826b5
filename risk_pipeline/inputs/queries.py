"""A SQL query as a source: a piece for each month, read in chunks."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa

from risk_pipeline.core.spooling import spooled
from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.cells import Cells
from risk_pipeline.inputs.conversion import simplified, typed, unique_names
from risk_pipeline.inputs.database import connected, resolved
from risk_pipeline.inputs.kinds import Hints, Piece, check_width, fingerprint
from risk_pipeline.names import fold, suggestion
from risk_pipeline.progress import tracked
from risk_pipeline.workflow.sections.sources import Source

CHUNK_CELLS = 500_000
NO_TIME = "no time"


def _array(values: Sequence[Any]) -> pa.Array:
    try:
        array = pa.array(values, from_pandas=True)
        if not pa.types.is_nested(array.type) and not pa.types.is_binary(array.type):
            return array
    except (pa.ArrowException, OverflowError, TypeError):  # SQLite mixes types in a column
        pass
    texts = (value.hex() if isinstance(value, bytes) else value for value in values)
    return pa.array([None if text is None else str(text) for text in texts], pa.string())


def _joined(chunks: list[pa.Array]) -> pa.ChunkedArray:
    """Each chunk's type comes from its own values, so the widest one decides."""
    types = {chunk.type for chunk in chunks if chunk.null_count < len(chunk)}
    if len(types) < 2:
        common = types.pop() if types else pa.null()
        return pa.chunked_array([c if c.type == common else pa.nulls(len(c), common) for c in chunks], common)
    if types == {pa.int64(), pa.float64()}:
        return pa.chunked_array([chunk.cast(pa.float64(), safe=False) for chunk in chunks])
    return pa.chunked_array([as_text(chunk) for chunk in chunks])


def _content(table: pa.Table) -> tuple[object, ...]:
    """The same for the same rows in any order, since a database promises none."""
    text = pa.table([column.cast(pa.string()) for column in table.columns], table.column_names)
    return str(table.schema), len(table), int(pd.util.hash_pandas_object(text.to_pandas(), index=False).sum())


class _Query:
    def __init__(self, source: Source, project: Path, name: str) -> None:
        self.source, self.name, self.url = source, name, resolved(str(source.url), project)
        self.untyped = self.url.get_backend_name() == "sqlite"
        if self.untyped and not Path(str(self.url.database)).is_file():
            raise UserError(f"There is no database at {source.url}. Paths are relative to the project's folder.")
        sql = str(source.query).strip().rstrip(";")
        sql = sql if re.search(r"\s", sql) else f"SELECT * FROM {sql}"
        self.whole = sa.text(sql.replace(":", r"\:") + "\n")  # a colon is no parameter; a comment ends
        self.rows = self.whole.columns().subquery("source_rows")
        with connected(self.url, f"read {name}") as connection:
            self.names = list(connection.execute(self._select(sa.text("1 = 0"))).keys())
        check_width(len(self.names), name)

    def _select(self, *conditions: Any) -> sa.Select[Any]:
        return sa.select(sa.text("*")).select_from(self.rows).where(*conditions)

    def column(self, wanted: str) -> sa.ColumnClause[Any]:
        for name in self.names:
            if fold(name) == fold(wanted):
                return sa.column(name)
        raise UserError(f"{self.name} has no column '{wanted}'. {suggestion(wanted, self.names)}")

    def parts(self, time_column: str | None) -> dict[str, tuple[sa.Executable, object]]:
        """By month: the statement that reads it, and figures that change when a row does."""
        figures: list[Any] = [sa.func.count()]
        if self.source.changed:
            changed = self.column(self.source.changed)
            figures += [sa.func.max(changed), sa.func.count(changed.distinct())]
        with connected(self.url, f"read {self.name}") as connection:
            if time_column:
                time = self.column(time_column)
                month = sa.func.substring(sa.cast(time, sa.String), *map(sa.literal_column, "17"))
                summary = sa.select(month, sa.func.min(time), *figures).select_from(self.rows).group_by(month)
                months = sorted(connection.execute(summary), key=lambda row: row[0] or "")
                if months and all(row[0] is None or re.fullmatch(r"[12]\d{3}-[01]\d", row[0]) for row in months):
                    return {row[0] or NO_TIME: (self._month(time, *row[:2]), tuple(row[2:])) for row in months}
            if not self.source.changed:
                return {"": (self.whole, None)}
            return {"": (self.whole, tuple(connection.execute(sa.select(*figures).select_from(self.rows)).one()))}

    def _month(self, time: sa.ColumnClause[Any], month: str | None, example: object) -> sa.Executable:
        """A plain range, which can use an index or prune partitions."""
        if month is None:
            return self._select(time.is_(None))
        day = "" if isinstance(example, str) else "-01"
        first, after = (sa.text(f"'{pd.Period(month, 'M') + step}{day}'") for step in (0, 1))
        return self._select(time >= first, time < after)

    def fetch(self, statement: sa.Executable) -> pa.Table:
        names, cells = unique_names(self.names), Cells(self.name, self.source)
        chunks: list[list[pa.Array]] = [[] for _ in names]
        with connected(self.url, f"read {self.name}") as connection:
            result = connection.execute(statement, execution_options={"stream_results": True})
            for rows in result.partitions(max(100, CHUNK_CELLS // len(names))):
                for name, column, values in zip(names, chunks, zip(*rows, strict=True), strict=True):
                    column.append(simplified(name, _array(values), cells))
        return pa.table(list(map(_joined, chunks)), names)

    def read(self, load: Callable[[], pa.Table], name: str, hints: Hints) -> pa.Table:
        return typed(load(), hints, Cells(name, self.source, hints.zone), infer=self.untyped)


def query_pieces(source: Source, project: Path, name: str, time_column: str | None) -> list[Piece]:
    query, found = _Query(source, project, f"the query of {name}"), []
    for month, (statement, state) in tracked(query.parts(time_column).items(), f"looking through {name}"):
        load: Callable[[], pa.Table] = partial(query.fetch, statement)
        if not source.changed:  # only the rows themselves can show a change
            table = load()
            load, state = spooled(table), _content(table)
        piece = f"{query.name}, {month}" if month else query.name
        place = (query.url.host, query.url.database) if not query.untyped else ()
        found.append(Piece(piece, fingerprint(source, place, query.names, state), partial(query.read, load, piece)))
    return found
