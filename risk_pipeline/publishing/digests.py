"""A digest of each published row, by which a night tells the rows that changed."""

import numpy as np
import pandas as pd

from risk_pipeline.publishing.shapes import DIGEST

__all__ = ["DIGEST", "row_digests"]


def row_digests(frame: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(frame, index=False).to_numpy().view(np.int64)
