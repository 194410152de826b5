"""The column types of a published table, and fitting rows to them."""

from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.types import as_text
from risk_pipeline.inputs.kinds import kind_of
from risk_pipeline.inputs.times import INSTANT, WALL

PART = "_part"  # the column that says which month, or other part, a row belongs to
DIGEST = "_digest"  # an optional column with a hash of each row, by which only the rows that differ are written
Shape = dict[str, str]  # by column, a key of ARROW_TYPES

ARROW_TYPES = {
    "empty": pa.string(),
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "time": WALL,
    "instant": INSTANT,
    "text": pa.string(),
}
_NUMERIC = ["boolean", "integer", "number"]


def as_arrow(frame: pd.DataFrame | pa.Table) -> pa.Table:
    if isinstance(frame, pa.Table):
        return frame
    return pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False, nthreads=1)


def _type(column: pa.ChunkedArray) -> str:
    if column.null_count == len(column) and not pa.types.is_temporal(column.type) and column.type != pa.float64():
        return "empty"
    if pa.types.is_boolean(column.type):
        return "boolean"
    return "instant" if getattr(column.type, "tz", None) else kind_of(column.type)


def shape_of(rows: pa.Table) -> Shape:
    return {name: _type(column) for name, column in zip(rows.column_names, rows.columns, strict=True)}


def widest(shapes: Iterable[Shape]) -> Shape:
    """Every column of any shape, in a type that holds all of its values."""
    found: dict[str, set[str]] = {}
    for shape in shapes:
        for name, kind in shape.items():
            found.setdefault(name, set()).update({kind} - {"empty"})
    return {name: _holding(kinds) for name, kinds in found.items()}


def _holding(kinds: set[str]) -> str:
    if len(kinds) < 2:
        return next(iter(kinds), "empty")
    return max(kinds, key=_NUMERIC.index) if kinds.issubset(_NUMERIC) else "text"


def fitted(rows: pa.Table, shape: Shape, part: str) -> pa.Table:
    columns = {}
    for name, kind in shape.items():
        arrow_type = ARROW_TYPES[kind]
        if name not in rows.column_names or rows[name].null_count == len(rows):
            columns[name] = pa.nulls(len(rows), arrow_type)
        elif kind == "text":
            columns[name] = as_text(rows[name])
        elif kind == "number":  # MySQL has no infinity
            numbers = rows[name].cast(arrow_type, safe=False)
            columns[name] = pc.if_else(pc.is_finite(numbers), numbers, None)
        else:
            columns[name] = rows[name].cast(arrow_type, safe=kind == "integer")
    return pa.table(columns | {PART: pa.repeat(part, len(rows))}, arrow_schema(shape))


def arrow_schema(shape: Shape) -> pa.Schema:
    return pa.schema({name: ARROW_TYPES[kind] for name, kind in shape.items()} | {PART: pa.string()})
