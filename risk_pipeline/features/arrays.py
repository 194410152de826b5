"""The rows' columns as the plain arrays that the history engine reads."""

import zlib

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.types import as_text
from risk_pipeline.features.loops import DAY
from risk_pipeline.names import GOOD_FROM, KNOWN_AT, LABEL, TIME

Verdict = tuple[np.ndarray, np.ndarray]  # each row's label, or -1; and the instant from which it is seen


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


def verdicts(rows: pd.DataFrame) -> list[Verdict]:
    """The final verdicts, after the first ones if those differ: a row reported late has passed for good."""
    label = rows[LABEL].to_numpy(np.float32, na_value=np.nan)
    unknown = np.isnan(label) | rows[KNOWN_AT].isna().to_numpy()
    label, known_at = np.where(unknown, np.float32(-1), label).astype(np.int8), microseconds(rows[KNOWN_AT])
    found = [(label, known_at)]
    if GOOD_FROM in rows and (late := (rows[GOOD_FROM] < rows[KNOWN_AT]).to_numpy()).any():
        found.insert(0, (np.where(late, 0, label), np.where(late, microseconds(rows[GOOD_FROM]), known_at)))
    just_after = microseconds(rows[TIME]) + 1
    return [(label, np.maximum(known_at, just_after)) for label, known_at in found]
