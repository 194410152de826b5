"""Rows to score as they came, with any child rows of theirs. Each version reads them under its own contract."""

import json
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.inputs import intake
from risk_pipeline.inputs.conversion import from_records, with_types
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.inputs.row_reader import RowReader
from risk_pipeline.names import TIME, fold, suggestion

Row: TypeAlias = Mapping[str, Any]
Given: TypeAlias = intake.Rows | Row | Path
FEW = 64  # rows, up to which taking them one by one beats taking them as a table


class Read(NamedTuple):
    rows: pa.Table  # with exactly the contract's columns
    joined: pa.Table | None  # the joined columns that came with them
    present: set[str]  # the names of all that came
    children: dict[str, pa.Table]  # by input, with the columns that came

    def kept(self, mask: np.ndarray | None) -> "Read":
        if mask is None:
            return self
        return self._replace(rows=self.rows.filter(mask), joined=self.joined and self.joined.filter(mask))


class NewRows:
    def __init__(
        self,
        rows: Given,
        children: Mapping[str, Given] | None = None,
        where: str = "",
        reading: Mapping[str, Any] | None = None,
    ) -> None:
        """`children` are rows of joined tables, by the table's name. A dict may also hold its own under that name."""
        self.rows, self.reading = _as_rows(rows), reading
        self.children = {name: _as_rows(each) for name, each in (children or {}).items()}
        usual = "the data frame" if isinstance(rows, pd.DataFrame | pa.Table) else "the request"
        self.where = where or (str(rows) if isinstance(rows, Path) else usual)
        self._read: dict[Reader, Read] = {}

    def under(self, reader: "Reader") -> Read:
        if reader not in self._read:
            self._read[reader] = reader.read(self)
        return self._read[reader]


def _as_rows(given: Any) -> Any:
    if isinstance(given, pd.DataFrame | pa.Table | Path):
        return given
    rows = [given] if isinstance(given, Mapping) else given
    if not isinstance(rows, list | tuple) or not all(isinstance(row, Mapping) for row in rows):
        raise UserError("Give the rows as a data frame, as one dict or as a list of dicts.")
    return list(rows)


class Reader:
    """Reads new rows for one view."""

    def __init__(self, view: Snapshot) -> None:
        self.view, self._main, layout = view, view.inputs[MAIN], view.layout
        self._one = RowReader(self._main)
        self.joined_types = {each.name: str(each.type) for each in layout.schema if each.name in layout.copy_of}
        self.tables: dict[str, list[Input]] = {}  # the joined tables, by each name under which their rows may come
        for role, join in view.workflow.joins.items():
            for name in {join.name, view.inputs[role].name} - {None}:
                self.tables.setdefault(str(name), []).append(view.inputs[role])
        self._tables = {fold(name): each for name, each in self.tables.items()}

    def read(self, new: NewRows) -> Read:
        rows, where = new.rows, new.where
        nested: dict[str, tuple[Input, list[Row]]] = {}
        if isinstance(rows, list):
            rows, nested = self._unnested(rows, where)
        plain = self._one.of_frame(rows) if isinstance(rows, pd.DataFrame) else None
        if isinstance(rows, list) and 0 < len(rows) <= FEW:
            plain = self._one.of_records(rows, where)
        if plain:
            whole, present = self._one.as_table(plain), set().union(*plain)
            joined = [name for name in self.joined_types if name in present]
            table = from_records([{name: row.get(name) for name in joined} for row in plain]) if joined else None
        else:
            table = _accepted(self._main, rows, where, new.reading)
            whole, present = intake.completed(self._main, table), set(table.column_names)
            joined = [name for name in self.joined_types if name in present]
        self._refuse_blanks(whole, where)
        types = {name: self.joined_types[name] for name in joined}
        children = {side.role: _accepted(side, each, f"{where}: {side.name}") for side, each in nested.values() if each}
        for name, given in new.children.items():
            for side in self._named(name, where):
                children[side.role] = _accepted(side, given, f"the rows of {name}", new.reading)
        return Read(whole, with_types(table, types, where, self.view.clock.zone) if joined else None, present, children)

    def _refuse_blanks(self, rows: pa.Table, where: str) -> None:
        main, id = self._main, self.view.workflow.id
        for column in filter(None, [main.time and TIME, *id[:1] * (len(id) == 1)]):
            if rows[column].null_count:
                row, name = pc.index(rows[column].is_null(), True).as_py() + 1, main.time if column == TIME else column
                raise UserError(f"{where}: row {row} has no value in '{name}'. Fill it in.")

    def _named(self, name: str, where: str) -> list[Input]:
        if fold(name) not in self._tables:
            remedy = suggestion(name, self.tables) if self.tables else "The workflow joins none."
            raise UserError(f"{where}: '{name}' is not the name of a joined table. {remedy}")
        return self._tables[fold(name)]

    @cached_property
    def _own(self) -> set[str]:
        """The names that are columns of the rows, or that hold nested ones."""
        names = [*self._main.contract.columns, *self._main.unused]
        return {fold(part) for name in names for part in (name, name.partition(".")[0])}

    def _unnested(self, rows: list[Row], where: str) -> tuple[list[Row], dict[str, tuple[Input, list[Row]]]]:
        """The rows without their child rows, and those by input. What two rows both bring counts once."""
        plain, found = [], dict[str, tuple[Input, Counter[str], dict[str, Row]]]()
        for row in rows:
            names = [
                name
                for name, value in row.items()
                if (type(value) is list or (type(value) is dict and fold(name) in self._tables))
                and fold(name) not in self._own
            ]
            plain.append({name: value for name, value in row.items() if name not in names} if names else row)
            for name in names:
                children = row[name] if isinstance(row[name], list) else [row[name]]
                if not all(isinstance(child, Mapping) for child in children) and fold(name) not in self._tables:
                    continue  # a list of values that the workflow does not know, like any other such field
                for side in (sides := self._named(name, where) if children else []):
                    own = _with_key(children, row, side, sides, f"{where}: '{name}'")
                    _, counts, by_text = found.setdefault(side.role, (side, Counter(), {}))
                    texts = [json.dumps(child, sort_keys=True, default=str) for child in own]
                    counts |= Counter(texts)
                    by_text |= zip(texts, own, strict=True)
        return plain, {
            role: (s, [by_text[t] for t in counts.elements()]) for role, (s, counts, by_text) in found.items()
        }


def _with_key(children: list[Any], parent: Row, side: Input, sides: list[Input], where: str) -> list[Row]:
    """A child row need not repeat its parent's key, unless the table is joined by several."""
    if not all(isinstance(child, Mapping) for child in children):
        raise UserError(f"{where} must be a list of rows, each an object with the table's columns.")
    values = {fold(name): value for name, value in parent.items()}
    pairs = zip(side.our_key, side.key, strict=True) if all(each.our_key == side.our_key for each in sides) else ()
    key = {theirs: values[fold(ours)] for ours, theirs in pairs if fold(ours) in values}
    return [{n: v for n, v in key.items() if fold(n) not in map(fold, child)} | dict(child) for child in children]


def _accepted(table: Input, rows: Any, where: str, reading: Mapping[str, Any] | None = None) -> pa.Table:
    return intake.accept_file(table, rows, reading) if isinstance(rows, Path) else intake.accept(table, rows, where)
