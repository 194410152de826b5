"""A SQL query as a source: a piece for each month, which is fetched only when it has changed."""

import hashlib
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa

from risk_pipeline.core.keys import row_hashes
from risk_pipeline.core.spooling import spooled
from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.cells import Cells
from risk_pipeline.inputs.conversion import simplified, typed, unique_names
from risk_pipeline.inputs.database import connected, resolved
from risk_pipeline.inputs.kinds import Hints, Piece, check_width, fingerprint
from risk_pipeline.inputs.query_dialects import ENGINES, ROWS, Engine, Expression
from risk_pipeline.names import fold, suggestion
from risk_pipeline.progress import tracked
from risk_pipeline.workflow.sections.sources import Source

CHUNK_CELLS = 500_000
NO_TIME = "no time"
MONTH = re.compile(r"(1[7-9]|2[01])\d\d-(0[1-9]|1[0-2])")
MOST_ODD_MONTHS = 20  # more mean that the times are spelled in another way


def _array(values: Sequence[Any]) -> pa.Array:
    try:
        array = pa.array(values, from_pandas=True)
        if not pa.types.is_nested(array.type) and not pa.types.is_binary(array.type):
            return array
    except (pa.ArrowException, OverflowError, TypeError):  # SQLite mixes types in a column
        if any(isinstance(value, Decimal) and not value.is_finite() for value in values):
            return _array([None if isinstance(each, Decimal) and not each.is_finite() else each for each in values])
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
    return str(table.schema), len(table), int(row_hashes(table).sum())


def _is_a_recent_day(changed: object) -> bool:
    """A date without a time of day stays the same when a row changes twice on that day."""
    day = re.fullmatch(r"(\d{4}-\d\d-\d\d)( 00:00:00(\.0+)?([-+][\d:]+)?)?", str(changed))
    return bool(day and day[1] >= str(date.today() - timedelta(2)))  # whatever the database's time zone


@dataclass(frozen=True)
class _Part:
    """A month of the query's rows, or all of them."""

    rows: int | None = None  # as the database counted them
    state: object = None  # changes when a row does; None where only the rows themselves can show that
    belongs: Expression | None = None  # exactly which rows
    within: tuple[Expression, ...] = ()  # a plain range around them, which can use an index or prune partitions


class _Query:
    def __init__(self, source: Source, project: Path, name: str) -> None:
        self.source, self.name, self.url = source, name, resolved(str(source.url), project)
        self.untyped = self.url.get_backend_name() == "sqlite"
        if self.untyped and not Path(str(self.url.database)).is_file():
            raise UserError(f"There is no database at {source.url}. Paths are relative to the project's folder.")
        self.engine = ENGINES.get(self.url.get_backend_name(), Engine)()
        sql = str(source.query).strip().rstrip(";")
        sql = sql if re.search(r"\s", sql) else f"SELECT * FROM {sql}"
        self.whole = sa.text(sql.replace(":", r"\:") + "\n")  # a colon is no parameter; a comment ends
        self.rows = self.whole.columns().subquery(ROWS)
        with connected(self.url, f"read {name}") as connection:
            result = connection.execute(sa.select(sa.text("*")).select_from(self.rows).where(sa.text("1 = 0")))
            self.names, self.type_codes = list(result.keys()), [column[1] for column in result.cursor.description]
        check_width(len(self.names), name)
        self.columns: list[Expression] = [sa.column(name) for name in self.names]

    def position(self, wanted: str) -> int:
        for position, name in enumerate(self.names):
            if fold(name) == fold(wanted):
                return position
        raise UserError(f"{self.name} has no column '{wanted}'. {suggestion(wanted, self.names)}")

    def parts(self, time_column: str | None) -> dict[str, _Part]:
        """By month, where the database can tell the months apart. Otherwise one part without a name."""
        changed = self.columns[self.position(self.source.changed)] if self.source.changed else None
        if time_column:
            position = self.position(time_column)
            time, type_code = self.columns[position], self.type_codes[position]
            month = self.engine.month(time)
            groups = self._summary([month], time, changed)
            months = {name: groups.pop(name) for name in sorted(filter(None, groups)) if MONTH.fullmatch(name)}
            if months and len(groups) <= MOST_ODD_MONTHS:
                found = {}
                if groups:  # no time, or one such as 0000-00-00 or infinity
                    belongs = sa.or_(*(month == name for name in groups))
                    states = [groups[name][0].state for name in sorted(groups, key=str)]
                    rows = sum(part.rows or 0 for part, _ in groups.values())
                    found[NO_TIME] = _Part(rows, None if None in states else states, belongs)
                for name, (part, example) in months.items():
                    starts = ((pd.Period(name, "M") + step).start_time.date() for step in (0, 1))
                    first, after = (self.engine.bound(day, type_code, example) for day in starts)
                    found[name] = replace(part, belongs=month == name, within=(time >= first, time < after))
                return found
        return {"": self._summary([], None, changed).get(None, (_Part(), None))[0]}

    def _summary(
        self, by: list[Expression], time: Expression | None, changed: Expression | None
    ) -> dict[Any, tuple[_Part, object]]:
        """For each group of rows: its count, its state and its earliest time. Empty where the database cannot say.

        The latest `changed` alone would miss a transaction that sets it early and commits late, so all values count.
        """
        watched = self.engine.row_as_text(self.columns) if changed is None else changed
        checksum = None if watched is None else self.engine.checksum(watched)
        plans: list[tuple[Expression | None, list[Expression]]] = [] if checksum is None else [(checksum, by)]
        if changed is not None:  # a line for each value, in place of their sum
            plans.append((sa.func.max(changed), [*by, changed]))
        for figure, grouping in [*plans, *[(None, by)] * bool(by)]:
            wanted = {
                "month_of_rows": by[0] if by else None,
                "rows_counted": sa.func.count(),
                "rows_checksum": figure,
                "earliest_time": None if time is None else sa.func.min(time),
                "latest_change": None if changed is None else sa.func.max(changed),
            }
            columns = [expression.label(name) for name, expression in wanted.items() if expression is not None]
            with suppress(UserError), connected(self.url, f"read {self.name}") as connection:  # it lacks a function
                self.engine.prepare(connection)
                lines = connection.execute(sa.select(*columns).select_from(self.rows).group_by(*grouping))
                return _summed(lines.mappings())
        return {}

    def fetch(self, part: _Part, name: str) -> pa.Table:
        """A range that the database misreads must not lose rows, so what comes is compared with the count."""
        if part.belongs is None:
            return self._fetch()
        if part.within and len(rows := self._fetch(*part.within, part.belongs)) >= (part.rows or 0):
            return rows
        if len(rows := self._fetch(part.belongs)) < (part.rows or 0):
            with connected(self.url, f"read {self.name}") as connection:  # unless rows were deleted meanwhile
                counted = connection.scalar(sa.select(sa.func.count()).select_from(self.rows).where(part.belongs))
            if counted == part.rows:
                raise UserError(
                    f"{name} returned {len(rows):,} rows, but the database counts {counted:,}. "
                    "Check for a limit on the rows that the user may fetch, and that the query's rows are not random."
                )
        return rows

    def _fetch(self, *conditions: Expression) -> pa.Table:
        columns = list(map(self.engine.selected, self.columns, self.type_codes))
        is_plain = all(map(operator.is_, columns, self.columns)) or len(set(self.names)) < len(self.names)
        statement = sa.select(*([sa.text("*")] if is_plain else columns)).select_from(self.rows).where(*conditions)
        names, cells = unique_names(self.names), Cells(self.name, self.source)
        chunks: list[list[pa.Array]] = [[] for _ in names]
        with connected(self.url, f"read {self.name}") as connection:
            # MariaDB drops the ORDER BY of a query that is wrapped.
            plainest = self.whole if is_plain and not conditions else statement
            if (table := self.engine.in_bulk(connection, plainest, self.type_codes)) is not None:
                return pa.table([simplified(*each, cells) for each in zip(names, table.columns, strict=True)], names)
            result = connection.execute(plainest, execution_options={"stream_results": True})
            for rows in result.partitions(max(100, CHUNK_CELLS // len(names))):
                by_column = map(self.engine.cells, zip(*rows, strict=True), self.type_codes)
                for name, column, values in zip(names, chunks, by_column, strict=True):
                    column.append(simplified(name, _array(values), cells))
        return pa.table(list(map(_joined, chunks)), names)

    def read(self, load: Callable[[], pa.Table], name: str, hints: Hints) -> pa.Table:
        return typed(load(), hints, Cells(name, self.source, hints.zone), infer=self.untyped)


def _summed(lines: Iterable[sa.RowMapping]) -> dict[Any, tuple[_Part, object]]:
    groups: dict[Any, tuple[_Part, object]] = {}
    for line in lines:
        part, example = groups.get(line.get("month_of_rows"), (_Part(0, 0), line.get("earliest_time")))
        state = None
        if isinstance(part.state, int) and "rows_checksum" in line and not _is_a_recent_day(line.get("latest_change")):
            facts = repr((line["rows_counted"], line["rows_checksum"])).encode()
            state = part.state + int.from_bytes(hashlib.blake2s(facts, digest_size=8).digest())
        groups[line.get("month_of_rows")] = _Part((part.rows or 0) + line["rows_counted"], state), example
    return groups


def query_pieces(source: Source, project: Path, name: str, time_column: str | None) -> list[Piece]:
    query, found = _Query(source, project, f"the query of {name}"), []
    place = (query.url.host, query.url.database) if not query.untyped else ()
    columns = query.names, list(map(str, query.type_codes))
    for month, part in tracked(query.parts(time_column).items(), f"looking through {name}"):
        piece, state = f"{query.name}, {month}" if month else query.name, part.state
        load: Callable[[], pa.Table] = partial(query.fetch, part, piece)
        if state is None:
            table = load()
            load, state = spooled(table), _content(table)
        found.append(Piece(piece, fingerprint(source, place, columns, state), partial(query.read, load, piece)))
    return found
