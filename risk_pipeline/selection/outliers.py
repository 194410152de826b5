"""Rows with an outlying number, or columns that are full of them."""

import numpy as np

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.selection.outliers_settings import Outliers
from risk_pipeline.selection.shared.column_values import moments, number_columns, ordinary, quantiles, without_rows

FENCE = 3  # interquartile ranges


def select(sample: Sample, settings: Outliers) -> Selection:
    dropped, shares = np.zeros(len(sample), dtype=bool), dict.fromkeys(sample.columns, 0.0)
    for name in number_columns(sample):
        rows, values, weight = ordinary(sample, name)
        if len(np.unique(values)) > 2:  # the rarer value of a flag is no outlier
            far = _by_z(values, weight, settings.z) if settings.drop == "rows" else _by_fences(values, weight)
            dropped[rows] |= far
            shares[name] = float(np.average(far, weights=weight))
    figures = {"outliers": list(shares.values())}
    if settings.drop == "rows":
        return without_rows(sample, dropped, f"have a value with |z| over {settings.z:g}", {}, figures)
    reasons = {name: f"{share:.1%} outliers" for name, share in shares.items() if share > settings.above}
    return Selection.dropping(sample.columns, reasons, figures)


def _by_z(values: np.ndarray, weight: np.ndarray, z: float) -> np.ndarray:
    mean, variance = moments(values, weight)
    return np.abs(values - mean) > z * np.sqrt(variance)


def _by_fences(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Many outliers would hide each other in a standard deviation, but not in the quartiles."""
    low, high = quantiles(values, weight, [0.25, 0.75])
    reach = FENCE * (high - low) if high > low else np.inf
    return (values < low - reach) | (values > high + reach)
