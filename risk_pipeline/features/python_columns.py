"""Derived columns that the user's own Python functions make."""

import traceback
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import shown
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.times import as_wall
from risk_pipeline.workflow.sections.features import PythonColumn
from risk_pipeline.workflow.user_code import function

ROWS_ALONE, ROWS_SHUFFLED = 4, 300


def python_column(column: PythonColumn, key: str, rows: pa.Table, zone: str) -> pa.ChunkedArray:
    """The function's value for each row. It is tried again on parts of the rows, and must give them the same."""
    given = rows.select(column.inputs)
    values = _called(column, key, given, zone)
    for part in _trials(given):
        again, first = _called(column, key, given.take(part), zone), values.take(part)
        for at in np.flatnonzero(~_agree(first, again))[:1]:
            raise UserError(
                f"{key}: {column.python} depends on other rows, chance or the clock. For {shown(given, part[at])} "
                f"it gave {first[at].as_py()!r} among {len(given):,} rows and {again[at].as_py()!r} among {len(part)}. "
                "A row must score the same alone, so use only its own values; `history` gives features of earlier rows."
            )
    return values


def _trials(given: pa.Table) -> Iterator[np.ndarray]:
    """Some rows alone, among them one with each column's missing value; then a shuffled part."""
    if len(given) > 1:
        shuffled = np.random.default_rng(0).choice(len(given), min(ROWS_SHUFFLED, len(given) // 2 + 1), replace=False)
        missing = [pc.index(each.is_null(), True).as_py() for each in given.columns if each.null_count]
        yield from np.unique([*shuffled[:ROWS_ALONE], len(given) - 1, *missing[:ROWS_ALONE]])[:, None]
        yield shuffled


def _agree(first: pa.ChunkedArray, again: pa.ChunkedArray) -> np.ndarray:
    if first.type == again.type == pa.float64():  # vector instructions may round a last digit differently
        return np.isclose(first.to_numpy(), again.to_numpy(), rtol=1e-12, atol=0, equal_nan=True)
    return np.array([a == b for a, b in zip(first.to_pylist(), again.to_pylist(), strict=True)])


def _called(column: PythonColumn, key: str, given: pa.Table, zone: str) -> pa.ChunkedArray:
    if not len(given):
        return pa.chunked_array([], pa.null())
    # A column has one type whether or not this batch has a missing value in it.
    frame = given.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get, ignore_metadata=True)
    for name in frame.select_dtypes("datetimetz"):
        frame[name] = frame[name].dt.tz_convert(zone).dt.tz_localize(None)
    try:
        result = function(column)(frame)
    except UserError:
        raise
    except Exception as error:  # noqa: BLE001  # it is the user's code, which may raise anything
        steps = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in column.code]
        place = f" at {steps[-1].filename}, line {steps[-1].lineno}" if steps else ""
        rows = shown(given, 0) if len(given) == 1 else f"{len(given):,} rows"
        raise UserError(f"{key}: {column.python} failed{place}, on {rows}: {type(error).__name__}: {error}") from None
    result = result.iloc[:, 0] if isinstance(result, pd.DataFrame) and result.shape[1] == 1 else result
    if isinstance(result, pd.Series) and result.index.sort_values().equals(frame.index):
        result = result.sort_index()
    try:
        is_column = pd.api.types.is_list_like(result) and not isinstance(result, pd.DataFrame | dict | set)
        values = pa.chunked_array([pa.array(result, from_pandas=True)]) if is_column else None
    except (pa.ArrowException, OverflowError):
        values = None
    if (
        values is None
        or len(values) != len(given)
        or pa.types.is_nested(values.type)
        or pa.types.is_duration(values.type)
    ):
        raise UserError(
            f"{key}: {column.python} must return one value for each row: all numbers, all text or all dates."
        )
    return _plain(values, zone)


def _plain(values: pa.ChunkedArray, zone: str) -> pa.ChunkedArray:
    """All numbers are floats, since pandas makes whole ones so in any batch that has a missing value."""
    values = values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        values = as_wall(values, zone) if getattr(values.type, "tz", None) else values
        return values.cast(pa.timestamp("us"), safe=False)
    if pa.types.is_null(values.type):
        return values
    if pa.types.is_primitive(values.type) or pa.types.is_decimal(values.type):
        numbers = values.cast(pa.float64(), safe=False)
        return pc.if_else(pc.is_finite(numbers), numbers, None)
    return values.cast(pa.string())
