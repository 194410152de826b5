"""Columns that are mostly missing."""

import numpy as np

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.selection.mostly_empty_settings import MostlyEmpty


def select(sample: Sample, settings: MostlyEmpty) -> Selection:
    missing = {name: np.average(column.isna(), weights=sample.weight) for name, column in sample.X.items()}
    reasons = {name: f"{share:.1%} missing" for name, share in missing.items() if share > settings.above}
    return Selection.dropping(sample.columns, reasons, {"missing": list(missing.values())})
