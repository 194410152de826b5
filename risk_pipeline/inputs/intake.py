"""Taking rows to their table's contract, or refusing them by name. Every file, query and data frame passes here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.types import as_text, label_key
from risk_pipeline.errors import UserError
from risk_pipeline.inputs import times, units
from risk_pipeline.inputs.cells import NUMBER_OR_FLAG, Cells
from risk_pipeline.inputs.contract import FRACTION, INSTANT, PERCENT, WALL, ColumnContract, Contract, arrow_type
from risk_pipeline.inputs.conversion import from_frame, from_records, typed, with_types
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.kinds import Column, Hints, sample
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.inputs.pieces import read_file
from risk_pipeline.inputs.spelling import refuse_padded_twins, respelled_values
from risk_pipeline.names import TIME

Rows: TypeAlias = pa.Table | pd.DataFrame | Sequence[Mapping[str, Any]]
FEWEST_ROWS = 20  # fewer say too little about a column
ANEW = "`risk-pipeline run NAME --accept` settles the contract anew and trains on the rows as they are now."


def accept(table: Input, rows: Rows, where: str) -> pa.Table:
    """New rows under the contract's names, types, units and spellings, with TIME. Other columns pass through.

    `table` comes from `Staging.bound`, and `where` stands for the rows in messages.
    """
    hints, is_frame = _for_new_rows(table), isinstance(rows, pd.DataFrame)
    if isinstance(rows, pd.DataFrame):
        rows = from_frame(rows)
    elif not isinstance(rows, pa.Table):
        rows, hints = from_records(rows), replace(hints, bare_as_stored=True)
    rows = imposed(table, typed(rows, hints, Cells(where, table.sources[0], hints.zone)), where, is_new=True)
    if is_frame:
        _refuse_words_lost_by_pandas(table, rows, where)
    return rows


def accept_file(table: Input, path: Path, reading: Mapping[str, Any] | None = None) -> pa.Table:
    """Like `accept`, for a file. `reading` holds keys of `table`, such as `encoding`, that differ for it."""
    like = table.sources[0].model_copy(update={"path": str(path), **reading} if reading else {})
    return imposed(table, read_file(path, _for_new_rows(table), like), str(path), is_new=True)


def _for_new_rows(table: Input) -> Hints:
    """A column that the contract lacks is no reason to refuse them."""
    hints = table.hints()
    known = {*hints.kinds, *(name.partition(".")[0] for name in hints.kinds)}
    return replace(hints, is_unused=lambda name: name not in known or table.is_unused(name)) if hints.rules else hints


def _refuse_words_lost_by_pandas(table: Input, rows: pa.Table, where: str) -> None:
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        word = column.null_count and (rule := table.rule(name)) and not table.is_unused(name) and rule.never_empty_but
        if word and pc.index(column, word).as_py() < 0:
            raise UserError(
                f"{where}, row {pc.index(column.is_null(), True).as_py() + 1:,}, column '{name}' is empty. It never "
                f"was before, but it has held the value '{word}', which pandas reads as empty. Read the file with "
                "keep_default_na=False or, if there is truly no value, pass the rows as a list of dicts."
            )


def completed(table: Input, rows: pa.Table) -> pa.Table:
    """Accepted rows with exactly the contract's columns. Those that they lack are empty."""
    types = table.contract.types
    types |= {each.name: str(each.type) for each in rows.schema if each.name in types and each.type != pa.null()}
    return with_types(rows, types, table.name, table.clock.zone)


def translated(rows: pa.Table, source: Contract, table: Input) -> pa.Table:
    """Rows that were staged under the contract `source`, under another: that of an older version, say."""
    if source.columns == table.contract.columns:
        return rows
    kept = {name: rows[name] for name in rows.column_names if name == TIME or (name == "row" and not table.key)}
    factors: dict[Any, float] = {(PERCENT, FRACTION): 0.01, (FRACTION, PERCENT): 100}
    columns, rules = {}, table.contract.columns
    for name in rows.column_names:
        if name not in kept and name in source.columns and name in rules:
            columns[name] = units.scaled(rows[name], factors.get((source.columns[name].unit, rules[name].unit), 1))
    plain = {name: rule.model_copy(update={"unit": None}) for name, rule in rules.items()}
    bare = replace(table.under(table.contract.model_copy(update={"columns": plain})), needs={}, time=None)
    result = accept(bare, pa.table(columns), table.name)
    return pa.table(dict(zip(result.column_names, result.columns, strict=True)) | kept)


def imposed(table: Input, rows: pa.Table, where: str, is_new: bool = False) -> pa.Table:
    """A table that was read with `table.hints()`, under the contract. New rows are only scored, and not kept."""
    rows = table.prepared(rows, where, table.contract.columns)
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    for name, column in columns.items():
        if not (rule := table.rule(name)):
            continue
        if column.null_count == len(column):
            columns[name] = pa.nulls(len(column), arrow_type(rule.type)) if is_new else column
            continue
        column = _with_type(table, name, column, rule, where, is_new)
        if rule.spelling and column.type == pa.string():
            written, column = column, respelled_values(column, rule.spelling, table.speller(name))
            if rule.key and column is not written and not table.chosen_spelling(name):
                refuse_padded_twins(written, name, where)
        if rule.is_wordy and rule.values is None and not table.is_unused(name):
            _refuse_numbers_for_words(name, column, where)
        if rule.values is not None:
            column = _with_known_labels(table, name, column, rule, where, is_new)
        columns[name] = column
    if table.contract.grain == "instant" and TIME in columns:
        _refuse_lost_times(table, rows[TIME], where, is_new)
    return pa.table(columns)


def _with_type(table: Input, name: str, column: Column, rule: ColumnContract, where: str, is_new: bool) -> Column:
    wanted = arrow_type(rule.type)
    if column.type == wanted:
        return column
    if {column.type, wanted} == {WALL, INSTANT}:
        return (times.as_instants if wanted == INSTANT else times.as_wall)(column, table.clock.zone)
    if pa.types.is_floating(column.type) and pa.types.is_floating(wanted):
        return column.cast(wanted, safe=False)
    if pa.types.is_floating(column.type) and wanted == pa.int64() and not table.must_stay_whole(name):
        return column.cast(pa.float64())  # an amount whose first values happened to be whole
    if table.is_unused(name):
        return pa.nulls(len(column), wanted) if is_new else column
    is_whole = pc.match_substring_regex(as_text(column), r"^-?\d{1,18}$")
    position = max(0, pc.index(is_whole, False).as_py())
    raise UserError(
        f"{where}, row {position + 1:,} under the header, column '{name}': {column[position]} is not a whole number, "
        "as all earlier values were. Correct it. Or list the column under the table's `numbers` if it may hold "
        "fractions, or under `categories` if it holds codes, and run the workflow again."
    )


def _with_known_labels(
    table: Input, name: str, column: Column, rule: ColumnContract, where: str, is_new: bool
) -> Column:
    known = {*map(label_key, rule.values or ()), *table.label_values}
    distinct = pc.unique(column).drop_null()
    unknown = distinct.filter(pa.array([label_key(text) not in known for text in as_text(distinct).to_pylist()]))
    if not len(unknown):
        return column
    is_unknown = pc.is_in(column, unknown)
    if is_new:
        return pc.if_else(is_unknown, None, column)  # a row that is only scored needs no label
    raise UserError(
        f"{where}, row {pc.index(is_unknown, True).as_py() + 1:,} under the header, column '{name}': the label "
        f"'{unknown[0]}' has never been seen before ({pc.sum(is_unknown).as_py():,} rows have a new value). The "
        f"known values are {', '.join(rule.values or ())}. Correct it, or list it under `label.bad` or `label.good`. "
        f"Otherwise {ANEW}"
    )


def _refuse_numbers_for_words(name: str, column: Column, where: str) -> None:
    """As when Y and N become 1 and 0. Each would be a category that the model has never seen."""
    if len(column) - column.null_count >= FEWEST_ROWS:
        some = sample(column, 2 * FEWEST_ROWS).to_pylist()
        if all(map(NUMBER_OR_FLAG.fullmatch, some)):
            raise UserError(
                f"{where}, column '{name}' holds only values such as {some[0]}, where earlier rows had words. "
                f"Write them as before. If the change is meant, {ANEW}"
            )


def _refuse_lost_times(table: Input, instants: Column, where: str, is_new: bool) -> None:
    """Rows that have lost their time of day would not see their own day's history."""
    known = instants.drop_null().to_numpy()
    if len(known) < times.MANY_DATES or (is_new and table.role == MAIN and known.min() == known.max()):
        return
    if all((some == table.clock.midnights(some)).all() for some in (known[:100], known)):
        raise UserError(
            f"{where}, column '{table.time}' has only dates, where earlier rows had a time of day. "
            f"Export it again with the times. If they are gone for good, {ANEW}"
        )
