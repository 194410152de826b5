"""From the main table's rows to whole rows: joined, labelled and with their derived columns."""

from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.features.joins import joined_columns
from risk_pipeline.features.labels import label_columns, reported_at
from risk_pipeline.inputs.input_tables import REPORTS, Input
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.names import EXCLUDED, fold, suggestion
from risk_pipeline.workflow.schema import Workflow


@dataclass
class Assembled:
    rows: pa.Table
    copy_of: dict[str, str] = field(default_factory=dict)  # a joined column's name in its own table
    made_from: dict[str, tuple[str, ...]] = field(default_factory=dict)  # a derived column's inputs


def require(column: str, key: str, columns: list[str]) -> None:
    if column not in columns:
        raise UserError(f"{key}: there is no column '{column}'. {suggestion(column, columns)}")


def assemble(
    rows: pa.Table,
    sides: dict[str, pa.Table],
    workflow: Workflow,
    inputs: dict[str, Input],
    given: pa.Table | None = None,
) -> Assembled:
    """`given` holds joined or derived columns that came with the rows, as in a file to score; they win where filled."""
    done, taken = Assembled(rows), {fold(column) for column in [*rows.column_names, *workflow.derive]}
    for number, join in enumerate(workflow.join, 1):
        side, other = inputs[f"join_{number}"], sides[f"join_{number}"]
        for column in join.key:
            require(column, "join.key", done.rows.column_names)
        for column in join.aggregate if isinstance(join.aggregate, dict) else ():
            require(column, "join.aggregate", [name for name in other.column_names if name not in side.needs])
        for column in join.columns or ():
            require(column, side.name, [name for name in other.column_names if name not in side.needs])
        for name, source, values in joined_columns(done.rows, other, join, side.name, side.clock):
            if join.name or join.aggregate or source is None or fold(name) in taken:
                name = f"{join.name or side.name}_{name}"
            if fold(name) in taken:
                raise UserError(f"join: two columns would be called '{name}'. Give the join its own `name`.")
            values = as_text(values) if name in workflow.categories else values
            done.rows = done.rows.append_column(name, _given_or(values, name, given))
            done.copy_of[name] = source or name
            taken.add(fold(name))
    if workflow.derive or workflow.exclude:
        _derive(done, workflow, inputs[MAIN].clock.zone, given)
    _label(done, sides, workflow, inputs)
    return done


def _given_or(values: pa.ChunkedArray, name: str, given: pa.Table | None) -> pa.ChunkedArray:
    return pc.coalesce(given[name], values) if given and name in given.column_names else values


def _derive(done: Assembled, workflow: Workflow, zone: str, given: pa.Table | None) -> None:
    from risk_pipeline.features import derive  # DuckDB is imported only where there are expressions

    columns = done.rows.column_names
    for name, expression in workflow.derive.items():
        if fold(name) in map(fold, columns):
            raise UserError(f"derive.{name}: the table has this column already. Choose a new name; `ignore` the old.")
        done.made_from[name] = tuple(derive.columns_read(expression, f"derive.{name}", columns).values())
        columns.append(name)
    while waiting := columns[done.rows.num_columns :]:
        ready = list(takewhile(lambda name: set(waiting).isdisjoint(done.made_from[name]), waiting))
        found = derive.evaluate_all({f"derive.{name}": workflow.derive[name] for name in ready}, done.rows, zone)
        for name, values in zip(ready, found, strict=True):
            values = as_text(values) if name in workflow.categories else values
            done.rows = done.rows.append_column(name, _given_or(values, name, given))
    if workflow.exclude:
        condition = derive.evaluate(workflow.exclude, "exclude", done.rows, zone)
        if not pa.types.is_integer(condition.type):
            raise UserError("exclude: it must be true or false for each row, as in `amount = 0`.")
        done.rows = done.rows.append_column(EXCLUDED, pc.not_equal(condition, 0).fill_null(False))


def _label(done: Assembled, sides: dict[str, pa.Table], workflow: Workflow, inputs: dict[str, Input]) -> None:
    if workflow.label.column:
        require(workflow.label.column, "label.column", done.rows.column_names)
    reported = None
    if REPORTS in sides:
        reported = reported_at(done.rows, workflow.id, sides[REPORTS], inputs[REPORTS].key, inputs[MAIN].clock)
    added = label_columns(done.rows, workflow.label, inputs[MAIN].clock, reported)
    if not workflow.exclude:
        added[EXCLUDED] = np.zeros(len(done.rows), bool)
    for name, values in added.items():
        done.rows = done.rows.append_column(name, pa.array(values, from_pandas=values.dtype.kind == "M"))
