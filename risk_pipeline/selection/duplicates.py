"""Repeated columns and rows."""

import hashlib

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category
from risk_pipeline.selection.duplicates_settings import Duplicates
from risk_pipeline.selection.shared.column_values import without_rows


def select(sample: Sample, settings: Duplicates) -> Selection:
    first: dict[bytes, str] = {}
    reasons = {}
    for name, column in sample.X.items():
        values = column if is_category(column) else column.astype(np.float64) + 0.0
        digest = hashlib.sha256(pd.util.hash_pandas_object(values, index=False).to_numpy().data).digest()
        if (original := first.setdefault(digest, name)) != name:
            reasons[name] = f"repeats '{original}'"
    if not settings.rows:
        return Selection.dropping(sample.columns, reasons)
    repeated = pd.concat([sample.X, pd.Series(sample.y)], axis=1, ignore_index=True).duplicated()
    return without_rows(sample, repeated.to_numpy(), "repeat an earlier one", reasons, {})
