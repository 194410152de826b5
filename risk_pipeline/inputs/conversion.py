"""Bringing any reader's table to the few types that the pipeline works with."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.inputs import numbers, parsing, spelling, times, units
from risk_pipeline.inputs.cells import Ambiguous, Cells, without
from risk_pipeline.inputs.contract import INSTANT, WALL, arrow_type
from risk_pipeline.inputs.kinds import MAX_CELL_BYTES, Column, Hints, Kind, check_width, chunks_of, kind_of, sample
from risk_pipeline.inputs.long_numbers import refuse_rounded
from risk_pipeline.inputs.numbers import try_cast
from risk_pipeline.names import fold
from risk_pipeline.workflow.sections.sources import Source

TYPES: dict[Kind, pa.DataType] = {
    "integer": pa.int64(),
    "number": pa.float64(),
    "text": pa.string(),
    "time": WALL,
}


def unique_names(header: Sequence[str]) -> list[str]:
    """A nameless column is `Unnamed: N`, and the second `amount` is `amount.1`, as pandas has it."""
    given = [" ".join(name.split()) or f"Unnamed: {position}" for position, name in enumerate(header)]
    written, names = set(map(fold, given)), {}
    for base in given:
        name, copy = base, 0
        while fold(name) in names or (copy and fold(name) in written):
            copy += 1
            name = f"{base}.{copy}"
        names[fold(name)] = name
    return list(names.values())


def _array(values: Any) -> pa.Array:
    """Values of mixed types become text, and are then read as a file's cells are."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        texts = [None if pd.api.types.is_scalar(value) and pd.isna(value) else str(value) for value in values]
        return pa.array([text and text.encode(errors="replace").decode() for text in texts], pa.string())


def from_frame(frame: pd.DataFrame) -> pa.Table:
    """An index with a name counts as a column."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    if any(isinstance(kind, pd.PeriodDtype) for kind in frame.dtypes):
        frame = frame.apply(lambda each: each.dt.to_timestamp() if isinstance(each.dtype, pd.PeriodDtype) else each)
    return pa.table([_array(column) for _, column in frame.items()], list(map(str, frame.columns)))


def from_records(records: Sequence[Mapping[str, Any]]) -> pa.Table:
    names = list(dict.fromkeys(chain.from_iterable(records)))
    return pa.table([_array([record.get(name) for record in records]) for name in names], list(map(str, names)))


def simplified(name: str, column: Column, cells: Cells) -> Column:
    """The nearest of int64, float32, float64, string and timestamp[us]."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    own, kind = column.type, kind_of(column.type)
    if kind == "time":
        return column.cast(INSTANT if getattr(own, "tz", None) else WALL, safe=False)
    if pa.types.is_floating(own):
        column = column.cast(pa.float32()) if pa.types.is_float16(own) else column
        gaps = pc.is_nan(column)
        return pc.if_else(gaps, None, column) if pc.any(gaps).as_py() else column
    if pa.types.is_decimal(own) and own.scale > 0:
        return column.cast(pa.string()).cast(pa.float64())  # the direct cast is not correctly rounded
    if pa.types.is_duration(own):
        return pc.divide(column.cast(pa.duration("us"), safe=False).cast(pa.int64()).cast(pa.float64()), 1e6)
    if kind != "text" and (whole := try_cast(column, pa.int64())) is not None:
        return whole
    if isinstance(own, pa.UuidType):
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        problem = f"column '{name}' holds {str(own)[:60]}, not numbers, text or times"
        raise UserError(f"{cells.where}: {problem}. Flatten it, or list it under `ignore`.") from None


def _is_coded_text(column: Column) -> bool:
    return pa.types.is_dictionary(column.type) and column.type.value_type in (pa.string(), pa.large_string())


def _as_kind(name: str, column: Column, kind: Kind | None, cells: Cells) -> Column:
    if column.null_count == len(column):
        return pa.nulls(len(column))
    if kind == "text" and pa.types.is_boolean(column.type):
        return column.cast(pa.string())
    is_date = pa.types.is_date(column.type)
    if not (_is_coded_text(column) and kind in (None, "text") and not cells.infers and not cells.is_key(name)):
        column = simplified(name, column, cells)
    if cells.is_key(name) or (fold(name) in cells.hints.key_inputs and column.type != pa.float32()):
        refuse_rounded(name, column, cells)
    own = kind_of(column.type)
    if own == "text":
        column = _from_text(name, column, kind, cells)
    elif kind == "text":
        column = _as_codes(name, column, cells)
    elif own == "time" and kind in (None, "time"):
        ends_late = is_date and cells.hints.dates_end_late and fold(name) == cells.hints.time
        column = times.last_instants(column) if ends_late else column
    elif kind == "time" or own == "time":
        column = parsing.parsed(name, _as_codes(name, column, cells), kind, cells)
    if cells.source.missing and kind_of(column.type) in ("integer", "number"):
        column = pc.if_else(pc.is_valid(without(as_text(column), cells.source.missing)), column, None)
    if own in ("integer", "number") and kind_of(column.type) in ("integer", "number"):
        column = units.in_unit(name, column, cells)
    return pa.nulls(len(column)) if column.null_count == len(column) else _as_numbers(name, column, kind, cells)


def _from_text(name: str, text: Column, kind: Kind | None, cells: Cells) -> Column:
    _refuse_long_cells(name, text, cells)
    if kind != "text" and (kind or cells.infers):
        if kind and cells.is_key(name) and not cells.chosen_spelling(name):
            spelling.refuse_padded_twins(text, name, cells.where)
        column = parsing.parsed(name, text, kind, cells)
        if column is not None and (kind or not _merges_keys(name, column, text, cells)):
            return simplified(name, column, cells)
    text = cells.text(name, text)
    if (
        not kind
        and not cells.is_key(name)
        and (amount := numbers.unreadable_amount(name, sample(text, 300).to_pylist()))
    ):
        position = pc.index(text, amount).as_py()
        remedy = "List it under the table's `numbers`" if not cells.infers else "Write them as 1234.50 or -1234.50"
        raise UserError(
            f"{cells.place(name, position)}: the column seems to hold amounts such as '{amount}', but as text, which "
            f"no model can weigh. {remedy} or, if they are codes, list the column under `categories`."
        )
    return text


def _merges_keys(name: str, column: Column, text: Column, cells: Cells) -> bool:
    """As the keys 1.1 and 1.10, or 1E2 and 100, would if they were read as numbers."""
    if not (cells.is_key(name) and pa.types.is_floating(column.type)):
        return False
    written = pc.if_else(column.is_valid(), cells.text(name, text), None)
    return pc.count_distinct(column).as_py() < pc.count_distinct(written).as_py()


def _refuse_long_cells(name: str, text: Column, cells: Cells) -> None:
    if _is_coded_text(text) and text.nbytes > MAX_CELL_BYTES:
        if max(pc.max(pc.binary_length(chunk.dictionary)).as_py() or 0 for chunk in chunks_of(text)) <= MAX_CELL_BYTES:
            return
        text = text.cast(pa.string())
    if text.nbytes > MAX_CELL_BYTES and pc.max(sizes := pc.binary_length(text)).as_py() > MAX_CELL_BYTES:
        place = cells.place(name, pc.index(pc.greater(sizes, MAX_CELL_BYTES), True).as_py())
        raise UserError(f"{place}: the cell is over {MAX_CELL_BYTES:,} bytes, the limit. Shorten it.")


def _as_codes(name: str, column: Column, cells: Cells) -> Column:
    """Numbers or times as text."""
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(as_text(column), r"( 00:00:00)?\.000000", "")
    rule = cells.rule(name)
    if rule and rule.spelling and rule.spelling.zeros_count and not cells.hints.is_unused(fold(name)):
        raise UserError(
            f"{cells.where}: column '{name}' holds numbers, but its values are codes in which zeros count, so that "
            "07 and 7 differ. Give them as text (in pandas, read the column with dtype=str)."
        )
    return without(as_text(column), cells.source.missing or ())


def _as_numbers(name: str, column: Column, kind: Kind | None, cells: Cells) -> Column:
    """5411.0 is 5411 in a column of whole numbers, and the reverse. Fractions are left for the caller to judge."""
    rule = cells.rule(name)
    if rule and rule.type == "int64" and pa.types.is_floating(column.type):
        whole = try_cast(column, pa.int64())
        return column if whole is None else whole
    if kind == "number" and pa.types.is_integer(column.type):
        return _exact_floats(name, column, cells)
    return column


def _flattened(table: pa.Table, hints: Hints) -> pa.Table:
    """The field `city` of a nested column `address` becomes the column `address.city`."""
    for at, field in reversed(list(enumerate(table.schema))):
        if pa.types.is_struct(field.type) and not hints.is_unused(fold(field.name)):
            inner, table = _flattened(table.select([at]).flatten(), hints), table.remove_column(at)
            for step, (each, column) in enumerate(zip(inner.schema, inner.columns, strict=True)):
                table = table.add_column(at + step, each, column)
    return table


def typed(
    table: pa.Table,
    hints: Hints,
    cells: Cells,
    infer: bool = False,
    set_aside: Mapping[str, int] | None = None,
) -> pa.Table:
    """With `infer`, text columns are untyped cells, which may turn out to be numbers or times."""
    table = _flattened(table, hints)
    check_width(table.num_columns, cells.where)
    raw = dict(zip(unique_names(table.column_names), table.columns, strict=True))
    cells, doubts = replace(cells, hints=hints, is_typed=cells.is_typed or not infer, infers=infer), {}
    numeric = set(map(fold, cells.source.numbers or ()))

    def converted(name: str, cells: Cells) -> Column:
        kind = hints.kinds.get(fold(name)) or ("number" if fold(name) in numeric else None)
        try:
            return _as_kind(name, raw[name], kind, cells)
        except UserError as error:
            is_open = isinstance(error, Ambiguous) and not (cells.last_try and hints.is_unused(fold(name)))
            if is_open or not (hints.lenient or hints.is_unused(fold(name))):
                raise
            doubts[name] = str(error)
        with suppress(UserError):
            return _as_kind(name, raw[name], "text", replace(cells, hints=replace(hints, keys=(), key_inputs=())))
        return pa.nulls(len(table))

    def attempt(name: str) -> Column | None:
        with suppress(Ambiguous):
            return converted(name, cells)
        return None

    columns = dict(zip(raw, (in_threads if len(table) > 10_000 else map)(attempt, raw), strict=True))
    for name in [name for name, column in columns.items() if column is None]:
        columns[name] = converted(name, replace(cells, last_try=True))
    shown = {name: sorted(each) for name, each in cells.shown.items() if each and not name.startswith(units.SCALE)}
    orders = cells.shown[parsing.ORDER] - {times.YEAR_FIRST}
    facts = {
        "set_aside": {reason: count for reason, count in (set_aside or {}).items() if count},
        "day_first": sorted(order == times.DAY_FIRST for order in orders),
        "conventions": shown,
        "notes": cells.notes,
        "doubts": doubts,
    }
    return pa.table(columns, metadata={name: json.dumps(value) for name, value in facts.items()})


def _exact_floats(name: str, whole: Column, cells: Cells) -> Column:
    floats = whole.cast(pa.float64(), safe=False)
    if numbers.largest(whole) < numbers.EXACT:
        return floats
    if (position := pc.index(pc.not_equal(floats.cast(whole.type, safe=False), whole), True).as_py()) >= 0:
        raise UserError(
            f"{cells.place(name, position)}: {whole[position]} would lose digits beside fractions. "
            "If the column holds codes, list it under `categories`."
        )
    return floats


def conform(table: pa.Table, kinds: Mapping[str, Kind], where: str, zone: str = "UTC") -> pa.Table:
    """Cast the named columns that the table has. An `integer` column with fractions stays float64."""
    cells = Cells(where, Source(path=where), zone, last_try=True)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name, column in columns.items():
        kind = kinds.get(name)
        if kind is None or column.type == TYPES[kind]:
            continue
        column = _as_kind(name, column, kind, cells)
        if pa.types.is_null(column.type):
            column = column.cast(TYPES[kind])
        elif kind == "integer" and (whole := try_cast(column, pa.int64())) is not None:
            column = whole
        columns[name] = column
    return pa.table(columns, metadata=table.schema.metadata)


def with_types(table: pa.Table, types: Mapping[str, str], where: str, zone: str) -> pa.Table:
    """Exactly these columns and types. A column that the table lacks is empty."""
    schema = pa.schema({column: arrow_type(name) for column, name in types.items()})
    present = {field.name: field.type for field in table.schema if field.type != pa.null()}
    differing = {
        field.name: kind_of(field.type) for field in schema if present.get(field.name, field.type) != field.type
    }
    table = conform(table, differing, where, zone) if differing else table
    columns = []
    for field in schema:
        column = table[field.name] if field.name in present else pa.nulls(len(table), field.type)
        # Fractions in a column that has held whole numbers so far must not be cut off.
        widens = pa.types.is_integer(field.type) and pa.types.is_floating(column.type)
        columns.append(column if widens or column.type == field.type else column.cast(field.type, safe=False))
    return pa.Table.from_arrays(columns, schema.names)
