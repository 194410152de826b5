"""Crosses of categories, hashed into a fixed number of columns."""

import numpy as np
import pandas as pd


def _mixed(state: np.ndarray) -> np.ndarray:
    """The last step of the SplitMix64 generator: every bit of the input moves every bit of the output."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def hashed(X: pd.DataFrame, crosses: list[list[str]], size: int) -> np.ndarray:
    """Rows × crosses: the column that each combination lands in. A gap is a level.

    It hashes the codes, which are frozen at training, so every process and machine gets the same columns.
    """
    columns = np.empty((len(X), len(crosses)), dtype=np.int32)
    for at, cross in enumerate(crosses):
        state = np.full(len(X), at + 1, dtype=np.uint64)
        for name in cross:
            state = _mixed(state) + (X[name].array.codes.astype(np.int64) + 1).astype(np.uint64)
        columns[:, at] = _mixed(state) % np.uint64(size)
    return columns
