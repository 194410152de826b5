"""Column types and category codes, frozen at fit and imposed on every later batch."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.stored import Stored
from risk_pipeline.errors import UserError

UNSEEN = "(unseen)"  # the last level of every category column; no training row has it


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Codes as text, so that 7, 7.0 and '7' are one code."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        whole = pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 2.0**63))
        digits = pc.if_else(whole, column, None).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.coalesce(digits, pc.if_else(pc.is_nan(column), None, column).cast(pa.string()))
    if getattr(column.type, "tz", None):  # Arrow would look the zone up, and slim systems have no database of zones
        return pc.binary_join_element_wise(column.cast(pa.timestamp(column.type.unit)).cast(pa.string()), "Z", "")
    return column.cast(pa.string())


def level_key(level: str) -> str:
    """Levels that differ only in letter case or outer spaces are one."""
    return level.strip().lower()


def label_key(value: str) -> str:
    """Like `level_key`, and True, 1.0 and 1 are one label too."""
    key = level_key(value)
    return {"true": "1", "false": "0", "1.0": "1", "0.0": "0"}.get(key, key)


def _spellings(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, distinct = pd.factorize(column)
    values = distinct.astype(str) if distinct.dtype == object else distinct
    return codes, as_text(pa.array(values)).to_pylist()


def _levels(column: pd.Series) -> list[str]:
    codes, spellings = _spellings(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(spellings))
    commonest: dict[str, str] = {}
    for _, spelling in sorted(zip(-counts, spellings, strict=True)):
        commonest.setdefault(level_key(spelling), spelling.strip())
    return [commonest[key] for key in sorted(commonest) if key not in ("", UNSEEN)]


@functools.lru_cache(maxsize=512)
def category_type(names: tuple[str, ...], ordered: bool = False) -> pd.CategoricalDtype:
    """Kept, since making one takes longer than scoring a few rows."""
    return pd.CategoricalDtype(pd.Index(names, "str"), ordered)


@functools.lru_cache(maxsize=512)
def level_codes(levels: tuple[str, ...]) -> Callable[[list[str | None]], list[int]]:
    """A function that gives each text's position among the levels: one past them if unseen, and -1 if missing."""
    position = {level_key(level): code for code, level in enumerate(levels)} | {"": -1}
    return lambda texts: [position.get(level_key(text or ""), len(levels)) for text in texts]


def _categories(column: pd.Series, levels: list[str]) -> pd.Categorical:
    codes, spellings = _spellings(column)
    lookup = np.array(level_codes(tuple(levels))([*spellings, None]))
    return pd.Categorical.from_codes(lookup[codes], dtype=category_type((*levels, UNSEEN)), validate=False)


def _numbers(column: pd.Series) -> np.ndarray:
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"  # so NaN needs no looking for
    try:
        wanted = np.float32 if column.dtype == np.float32 else np.float64
        values = column.to_numpy(wanted) if is_plain else column.to_numpy(wanted, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise UserError(f"Column '{column.name}' held numbers in training, but now: {error}") from None
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values


@dataclass(frozen=True)
class Types(Stored, tag="types"):
    levels: dict[str, list[str] | None]  # None for a column of numbers

    @classmethod
    def fit(cls, frame: pd.DataFrame) -> "Types":
        columns = frame.infer_objects().items()
        return cls({name: None if pd.api.types.is_numeric_dtype(c) else _levels(c) for name, c in columns})

    def impose(self, frame: pd.DataFrame, columns: list[str] | None = None) -> pd.DataFrame:
        """Floats with NaN for gaps, and pandas categories with the training levels and `UNSEEN`."""
        typed = {}
        for name in self.levels if columns is None else columns:
            if name not in frame:
                raise UserError(f"Column '{name}' was there in training and is missing now. Add it.")
            levels = self.levels[name]
            typed[name] = _numbers(frame[name]) if levels is None else _categories(frame[name], levels)
        return pd.DataFrame(typed, index=pd.RangeIndex(len(frame)), copy=False)


def is_category(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def matrix(X: pd.DataFrame, dtype: type = np.float32) -> np.ndarray:
    """Typed columns as one column-major array, categories by their codes and gaps as NaN."""
    values: np.ndarray = np.empty(X.shape, dtype, order="F")
    for position, (_, column) in enumerate(X.items()):
        if is_category(column):
            codes = column.array.codes
            values[:, position] = np.where(codes < 0, np.nan, codes)
        else:
            values[:, position] = column.to_numpy()
    return values


def twins(numbers: np.ndarray | list[float]) -> np.ndarray:
    """Each number as a float32 column holds it.

    0.7 is 0.699999988 in float32. A value that is exactly the twin of an edge or special value counts as that
    number, so its bin does not depend on the precision in which it travelled.
    """
    numbers = np.asarray(numbers, dtype=np.float64)
    with np.errstate(over="ignore"):
        narrow = numbers.astype(np.float32)
    rounded = np.flatnonzero(narrow != numbers)
    too_long = rounded[narrow[rounded].astype(str).astype(np.float64) != numbers[rounded]]
    found = narrow.astype(np.float64)
    found[too_long] = numbers[too_long]
    return found
