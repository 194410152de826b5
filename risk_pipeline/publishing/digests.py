"""A digest of each published row, by which a night tells the rows that changed."""

import numpy as np
import pandas as pd

DIGEST = "_digest"


def row_digests(frame: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(frame, index=False).to_numpy().view(np.int64)
