"""From the main table's rows to whole rows: joined, labelled and with their derived columns."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.features.joins import join_table, require
from risk_pipeline.features.labels import label_columns, with_columns
from risk_pipeline.features.planning import conditions
from risk_pipeline.features.python_columns import python_column
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.names import EXCLUDED, fold
from risk_pipeline.workflow.schema import Workflow


@dataclass
class Assembled:
    rows: pa.Table
    copy_of: dict[str, str] = field(default_factory=dict)  # a joined column's name in its own table
    made_from: dict[str, tuple[str, ...]] = field(default_factory=dict)  # a derived column's inputs
    joined_from: dict[str, str] = field(default_factory=dict)  # a joined column's input: `join_1` and so on
    words: dict[str, str] = field(default_factory=dict)  # what a joined summary means
    met: dict[str, np.ndarray] = field(default_factory=dict)  # by input, the rows that found something in it


def assemble(
    rows: pa.Table,
    sides: dict[str, pa.Table] | Callable[[str, pa.Table], pa.Table],
    workflow: Workflow,
    inputs: dict[str, Input],
    given: pa.Table | None = None,
    needed: Collection[str] | None = None,
) -> Assembled:
    """`given` holds joined or derived columns that came with the rows, as in a file to score; they win where filled.

    With `needed`, the joins' other summaries are left empty. `sides` may be a function of the input's role and of the
    rows so far, which gives only as much of that table as they can meet.
    """
    done, taken = Assembled(rows), {fold(column) for column in rows.column_names}
    for name in workflow.derive:
        if fold(name) in taken:
            raise UserError(f"derive.{name}: the table has this column already. Choose a new name; `ignore` the old.")
        taken.add(fold(name))
    zone = inputs[MAIN].clock.zone
    for number, join in enumerate(workflow.join, 1):
        side = inputs[f"join_{number}"]
        _derive(done, workflow, _with_inputs(workflow, join.our_columns), zone, given)
        for column in join.our_columns:
            require(column, "join", done.rows.column_names)
        prefix = f"{join.name or side.name}_"
        is_needed = bool if needed is None else lambda name, prefix=prefix: prefix + name in needed
        other = sides(side.role, done.rows) if callable(sides) else sides[side.role]
        joined = join_table(done.rows, other, join, side, inputs[MAIN], is_needed)
        done.met[side.role] = joined.met
        for name, source, values, words in joined.columns:
            name = prefix + name if join.name or join.aggregate or source is None or fold(name) in taken else name
            if fold(name) in taken:
                raise UserError(f"join: two columns would be called '{name}'. Give the join its own `name`.")
            taken.add(fold(name))
            _add(done, name, values, workflow, given)
            done.copy_of[name], done.joined_from[name], done.words[name] = source or name, side.role, words
    _derive(done, workflow, workflow.derive, zone, given)
    _conditions(done, workflow, zone)
    if workflow.label.column:
        require(workflow.label.column, "label.column", done.rows.column_names)
    done.rows = with_columns(done.rows, label_columns(done.rows, workflow.label, inputs[MAIN].clock))
    return done


def derived_column(workflow: Workflow, name: str, rows: pa.Table) -> pa.ChunkedArray:
    """One derived column, from the main table's own columns."""
    done = Assembled(rows)
    _derive(done, workflow, _with_inputs(workflow, [name]), workflow.time.zone if workflow.time else "UTC", None)
    return done.rows[name]


def _add(done: Assembled, name: str, values: pa.ChunkedArray, workflow: Workflow, given: pa.Table | None) -> None:
    values = as_text(values) if name in workflow.categories else values
    values = pc.coalesce(given[name], values) if given and name in given.column_names else values
    done.rows = done.rows.append_column(name, values)


def _with_inputs(workflow: Workflow, columns: list[str]) -> list[str]:
    """Those of these columns that are derived, with the derived columns that they need, in the workflow's order."""
    wanted = {fold(name) for name in columns}
    for name, how in reversed(workflow.derive.items()):
        if fold(name) in wanted:
            from risk_pipeline.features import derive  # DuckDB is imported only where there are expressions

            wanted.update(map(fold, derive.inputs(how, f"derive.{name}") if isinstance(how, str) else how.inputs))
    return [name for name in workflow.derive if fold(name) in wanted]


def _derive(done: Assembled, workflow: Workflow, names: Iterable[str], zone: str, given: pa.Table | None) -> None:
    if not (waiting := [name for name in names if name not in done.made_from]):
        return
    from risk_pipeline.features import derive

    columns = done.rows.column_names
    for name in waiting:
        if isinstance(how := workflow.derive[name], str):
            done.made_from[name] = tuple(derive.columns_read(how, f"derive.{name}", columns).values())
        else:
            for column in how.inputs:
                require(column, f"derive.{name}.inputs", columns)
            done.made_from[name] = tuple(how.inputs)
        columns.append(name)
    while waiting:
        ready = {
            n: workflow.derive[n] for n in takewhile(lambda n: set(waiting).isdisjoint(done.made_from[n]), waiting)
        }
        sql = {f"derive.{name}": how for name, how in ready.items() if isinstance(how, str)}
        from_sql = iter(derive.evaluate_all(sql, done.rows, zone) if sql else ())
        for name, how in ready.items():
            values = next(from_sql) if isinstance(how, str) else python_column(how, f"derive.{name}", done.rows, zone)
            _add(done, name, values, workflow, given)
            waiting.remove(name)


def _conditions(done: Assembled, workflow: Workflow, zone: str) -> None:
    """Which rows are excluded, and which count for each filtered history feature."""
    if not conditions(workflow) and not workflow.exclusions:
        done.rows = done.rows.append_column(EXCLUDED, [np.zeros(len(done.rows), bool)])
        return
    from risk_pipeline.features import derive

    for each in conditions(workflow):
        key = "history.aggregates.where"
        done.made_from[each.column] = tuple(derive.columns_read(each.sql, key, done.rows.column_names).values())
        done.rows = done.rows.append_column(each.column, derive.condition(each.sql, key, done.rows, zone))
    excluded = np.zeros(len(done.rows), bool)
    for name, sql in workflow.exclusions.items():
        key = name if name == "exclude" else f"exclude.{name}"
        excluded |= derive.condition(sql, key, done.rows, zone).to_numpy()
    done.rows = done.rows.append_column(EXCLUDED, [excluded])
