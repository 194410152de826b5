"""Columns that hardly vary."""

import numpy as np

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category
from risk_pipeline.selection.low_variance_settings import LowVariance
from risk_pipeline.selection.shared.column_values import level_weights, moments, ordinary


def select(sample: Sample, settings: LowVariance) -> Selection:
    found = {name: _variance(sample, name) for name in sample.columns}
    reasons = {name: f"variance of {value:.3g}" for name, value in found.items() if value < settings.below}
    return Selection.dropping(sample.columns, reasons, {"variance": list(found.values())})


def _variance(sample: Sample, name: str) -> float:
    if not is_category(sample.X[name]):
        return float(np.nan_to_num(moments(*ordinary(sample, name)[1:])[1]))
    # Many small categories are no sign of sameness, so the variance stays at its peak under a half.
    commonest = max(level_weights(sample, name, sample.weight).max() / sample.weight.sum(), 0.5)
    return float(commonest * (1 - commonest))
