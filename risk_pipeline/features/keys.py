"""Integer codes for keys, whatever their columns' types."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def key_codes(rows: pd.DataFrame, key: Sequence[str]) -> np.ndarray:
    """Equal codes, no greater than the row count, for equal keys. A key with no value at all gets 0."""
    codes = _column_codes(rows[key[0]])
    if len(key) == 1:
        return codes
    for name in key[1:]:
        further = _column_codes(rows[name])
        base = int(further.max(initial=0)) + 1
        if int(codes.max(initial=0)) * base >= 2**62:
            codes = dense(codes)
        codes = codes * base + further
    return dense(codes)


def dense(codes: np.ndarray) -> np.ndarray:
    """The same groups under small codes. 0 stays 0."""
    return np.where(codes == 0, 0, _column_codes(codes))


def _column_codes(column: pd.Series | np.ndarray) -> np.ndarray:
    if column.dtype == np.int64 and len(values := np.asarray(column)):
        lowest = int(values.min())
        if int(values.max()) - lowest < len(values):  # close whole numbers need no hashing
            codes = values - lowest
            codes += 1
            return codes
    return pd.factorize(column)[0] + 1
