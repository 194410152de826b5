"""The SQL types of a published table, and fitting rows to them."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from risk_pipeline.core.types import as_text
from risk_pipeline.inputs.database import MYSQL
from risk_pipeline.inputs.kinds import kind_of
from risk_pipeline.inputs.times import INSTANT, WALL

PART = "_part"  # the column that says which month, or other part, a row belongs to
Shape = dict[str, str]  # by column, a key of _TYPES

_MICROSECONDS = mysql.DATETIME(fsp=6)
_TYPES: dict[str, tuple[pa.DataType, sa.types.TypeEngine[Any]]] = {
    "empty": (pa.string(), sa.Text()),
    "boolean": (pa.bool_(), sa.Boolean()),
    "integer": (pa.int64(), sa.BigInteger()),
    "number": (pa.float64(), sa.Double()),
    "time": (WALL, sa.DateTime().with_variant(_MICROSECONDS, *MYSQL)),
    "instant": (INSTANT, sa.DateTime(timezone=True).with_variant(_MICROSECONDS, *MYSQL)),
    "text": (pa.string(), sa.Text()),
}
_NUMERIC = ["boolean", "integer", "number"]


def as_arrow(frame: pd.DataFrame) -> pa.Table:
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
        arrow_type = _TYPES[kind][0]
        if name not in rows.column_names or rows[name].null_count == len(rows):
            columns[name] = pa.nulls(len(rows), arrow_type)
        elif kind == "text":
            columns[name] = as_text(rows[name])
        elif kind == "number":  # MySQL has no infinity
            numbers = rows[name].cast(arrow_type, safe=False)
            columns[name] = pc.if_else(pc.is_finite(numbers), numbers, None)
        else:
            columns[name] = rows[name].cast(arrow_type, safe=kind == "integer")
    return pa.table(columns | {PART: pa.repeat(part, len(rows))})


def sql_table(name: str, shape: Shape, key: list[str]) -> sa.Table:
    """In MySQL, text compares exactly, and a key's text is bounded so that an index can hold it whole."""
    bounded = sa.Text().with_variant(sa.String(min(255, 750 // max(1, len(key)))), *MYSQL)
    columns = [
        sa.Column(column, bounded if column in key and _TYPES[kind][0] == pa.string() else _TYPES[kind][1])
        for column, kind in shape.items()
    ]
    return sa.Table(name, sa.MetaData(), *columns, sa.Column(PART, sa.String(64), nullable=False), **MYSQL_OPTIONS)


MYSQL_OPTIONS: dict[str, Any] = {
    f"{dialect}_{option}": value
    for dialect in MYSQL
    for option, value in {"engine": "InnoDB", "charset": "utf8mb4", "collate": "utf8mb4_bin"}.items()
}
