"""The rows' columns as the plain arrays that the history engine reads."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import group_codes
from risk_pipeline.core.types import as_text
from risk_pipeline.features.label_changes import Changes, changes
from risk_pipeline.features.loops import DAY
from risk_pipeline.names import TIME


class LabelChanges(NamedTuple):
    """Each verdict that a row has had, by row and then time."""

    at: np.ndarray  # the instant from which it is seen
    verdict: np.ndarray  # 1, 0, or -1 for none
    starts: np.ndarray | None  # where each row's changes begin, or None if every row has just one


def microseconds(column: pd.Series) -> np.ndarray:
    return column.to_numpy("datetime64[us]").view(np.int64)


def numbers(column: pd.Series, ranked: bool) -> np.ndarray:
    """A column as float64. Times count days. Text is its rank among all values, or else a fixed hash."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return np.where(column.isna(), np.nan, microseconds(column) / DAY)
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        infinite = np.isinf(values)
        return np.where(infinite, np.nan, values) if infinite.any() else values
    codes, levels = pd.factorize(column)
    texts = as_text(pa.array(levels)).to_pylist()
    # A hash needs no other row, and 24 bits of it fit a float32.
    by_code = np.argsort(np.argsort(texts)) if ranked else [zlib.crc32(text.encode()) >> 8 for text in texts]
    return np.append(by_code, np.nan).take(codes)


def column_numbers(column: pa.ChunkedArray) -> np.ndarray:
    """`numbers` without ranks, of an Arrow column."""
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        return numbers(column.cast(pa.int8()).to_pandas() if column.type == pa.bool_() else column.to_pandas(), False)
    values = column.to_numpy().astype(np.float64)
    values[np.isinf(values)] = np.nan
    return values


def by_row(found: Changes, rows: int) -> LabelChanges:
    row, at, verdict = found
    if len(row) == rows:
        return LabelChanges(at, verdict, None)
    order = np.argsort(row, kind="stable")
    return LabelChanges(at[order], verdict[order], np.append(0, np.bincount(row).cumsum()))


def shared_codes(rows: pd.DataFrame, key: Sequence[str], other: Sequence[str]) -> list[np.ndarray]:
    """Group codes for two keys that name the same things, so that 7 in one is '7' in the other."""
    both = {}
    for name, twin in zip(key, other, strict=True):
        pair = [pa.array(rows[each], from_pandas=True) for each in (name, twin)]
        both[name] = pa.chunked_array(pair if pair[0].type == pair[1].type else map(as_text, pair))
    return np.split(group_codes(pa.table(both)), 2)


class Rows(Protocol):
    """What the engine asks of its rows. Those that share a key are in time order."""

    time: np.ndarray  # in microseconds

    def __len__(self) -> int: ...

    def numbers(self, column: str) -> np.ndarray: ...

    def holds(self, column: str) -> np.ndarray: ...

    def codes(self, key: Sequence[str]) -> np.ndarray:
        """Small codes that are equal where the key is, and 0 for nobody."""

    def shared_codes(self, key: Sequence[str], other: Sequence[str]) -> list[np.ndarray]: ...

    def label_changes(self) -> LabelChanges: ...


class OfFrame(Rows):
    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame, self.time = frame, microseconds(frame[TIME])

    def __len__(self) -> int:
        return len(self.time)

    def numbers(self, column: str) -> np.ndarray:
        return numbers(self._frame[column], ranked=False)

    def holds(self, column: str) -> np.ndarray:
        return self._frame[column].to_numpy(bool)

    def codes(self, key: Sequence[str]) -> np.ndarray:
        return group_codes(self._frame, key)

    def shared_codes(self, key: Sequence[str], other: Sequence[str]) -> list[np.ndarray]:
        return shared_codes(self._frame, key, other)

    def label_changes(self) -> LabelChanges:
        return by_row(changes(self._frame), len(self))
