"""Bringing any reader's table to the few types that the pipeline works with."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.cells import Ambiguous, Cells, without
from risk_pipeline.inputs.kinds import MAX_CELL_BYTES, Column, Hints, Kind, check_width, kind_of
from risk_pipeline.inputs.numbers import try_cast
from risk_pipeline.inputs.times import INSTANT, WALL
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
        problem = f"column '{name}' holds {own}, not numbers, text or times"
        raise UserError(f"{cells.where}: {problem}. Flatten it or leave it out.") from None


def _as_kind(name: str, column: Column, kind: Kind | None, cells: Cells, infer: bool) -> Column:
    if column.null_count == len(column):
        return pa.nulls(len(column))
    if kind == "text" and pa.types.is_boolean(column.type):
        return column.cast(pa.string())
    column = simplified(name, column, cells)
    own = kind_of(column.type)
    if own == "text":
        if column.nbytes > MAX_CELL_BYTES and pc.max(sizes := pc.binary_length(column)).as_py() > MAX_CELL_BYTES:
            place = cells.place(name, pc.index(pc.greater(sizes, MAX_CELL_BYTES), True).as_py())
            raise UserError(f"{place}: the cell is over {MAX_CELL_BYTES:,} bytes, the limit. Shorten it.")
        column = simplified(name, cells.read(name, column, kind or (None if infer else "text")), cells)
    elif kind == "text" and own == "time":
        column = pc.replace_substring_regex(column.cast(pa.string()), r"( 00:00:00)?\.000000", "")
    elif kind == "text":
        column = without(as_text(column), set(cells.source.missing or ()))
    elif kind and (kind == "time") != (own == "time"):
        column = cells.read(name, as_text(column), kind)
    if cells.source.missing and kind_of(column.type) in ("integer", "number"):
        column = pc.if_else(pc.is_valid(without(as_text(column), set(cells.source.missing))), column, None)
    return pa.nulls(len(column)) if column.null_count == len(column) else column


def typed(
    table: pa.Table,
    hints: Hints,
    cells: Cells,
    infer: bool = False,
    set_aside: Mapping[str, int] | None = None,
) -> pa.Table:
    """With `infer`, text columns are untyped cells, which may turn out to be numbers or times."""
    check_width(table.num_columns, cells.where)
    raw = dict(zip(unique_names(table.column_names), table.columns, strict=True))

    def attempt(name: str) -> Column | None:
        with suppress(Ambiguous):
            return _as_kind(name, raw[name], hints.kinds.get(fold(name)), cells, infer)
        return None

    columns = dict(zip(raw, (in_threads if len(table) > 10_000 else map)(attempt, raw), strict=True))
    for name in [name for name, column in columns.items() if column is None]:
        columns[name] = _as_kind(name, raw[name], hints.kinds.get(fold(name)), replace(cells, last_try=True), infer)
    counts = {reason: count for reason, count in (set_aside or {}).items() if count}
    orders = sorted(cells.shown["day_first"])
    return pa.table(columns, metadata={"set_aside": json.dumps(counts), "day_first": json.dumps(orders)})


def _exact_floats(name: str, whole: Column, cells: Cells) -> Column:
    floats = whole.cast(pa.float64(), safe=False)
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
        column = _as_kind(name, column, kind, cells, infer=False)
        if pa.types.is_null(column.type):
            column = column.cast(TYPES[kind])
        elif kind == "integer" and (whole := try_cast(column, pa.int64())) is not None:
            column = whole
        elif kind == "number" and pa.types.is_integer(column.type):
            column = _exact_floats(name, column, cells)
        columns[name] = column
    return pa.table(columns, metadata=table.schema.metadata)
