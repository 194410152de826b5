"""Answers as JSON values, and those as a data frame in a tenth of the time that pandas takes to find their types."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

from risk_pipeline.scoring.stored_columns import Column

Answer = dict[str, Any]


def in_iso(microseconds: int) -> str:
    return f"{np.datetime64(microseconds, 'us')}Z"


def as_list(column: Column) -> list[Any]:
    """With None for a missing value, and times in ISO 8601."""
    if isinstance(column, list):
        return column
    if isinstance(column, np.ndarray):
        values = column.tolist()
    elif pa.types.is_timestamp(column.type):
        zone: Any = "UTC" if column.type.tz else "naive"
        texts = np.datetime_as_string(column.to_numpy(zero_copy_only=False), timezone=zone).tolist()
        return [None if text == "NaT" else text for text in texts]
    else:
        values = column.to_pylist()
    return [value if value == value else None for value in values]


def as_rows(columns: Mapping[str, Column]) -> list[Answer]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*map(as_list, columns.values()), strict=True)]


def features_as_rows(features: Mapping[str, np.ndarray], count: int) -> list[Answer]:
    """`as_rows` for columns that are all floats, in one step."""
    lines = np.array(list(features.values()), np.float64).reshape(len(features), count).T.tolist()
    return [{name: each if each == each else None for name, each in zip(features, line, strict=True)} for line in lines]


class Frames:
    """Makes data frames with the columns and types of an example."""

    def __init__(self, example: pd.DataFrame) -> None:
        self.example = example
        self._makers = [(name, _maker(column), np.array([at])) for at, (name, column) in enumerate(example.items())]

    def __call__(self, answers: list[Answer]) -> pd.DataFrame:
        try:
            blocks = [(make([answer[name] for answer in answers]), place) for name, make, place in self._makers]
        except (KeyError, TypeError, ValueError):  # an answer that an earlier version gave
            return pd.DataFrame(answers)
        return create_dataframe_from_blocks(blocks, pd.RangeIndex(len(answers)), self.example.columns.view())


def _maker(example: pd.Series) -> Callable[[list[Any]], Any]:
    dtype = example.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        code = {None: -1} | {name: at for at, name in enumerate(dtype.categories)}
        return lambda values: pd.Categorical.from_codes(
            np.array([code[value] for value in values], np.int32), dtype=dtype, validate=False
        )
    if isinstance(dtype, pd.StringDtype):
        return lambda values: pd.arrays.ArrowStringArray(pa.array(values, pa.large_string()), dtype=dtype)
    if isinstance(dtype, pd.DatetimeTZDtype):
        blank = pd.array([None], dtype).as_unit("us").reshape(1, 1)

        def instants(values: list[Any]) -> Any:
            found = blank.copy() if len(values) == 1 else blank.repeat(len(values), axis=1)
            found.asi8[0] = np.array([value and value.removesuffix("Z") for value in values], "M8[us]").view(np.int64)
            return found

        return instants
    return lambda values: np.array([values], dtype)
