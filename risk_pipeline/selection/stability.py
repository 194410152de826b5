"""Columns whose values move during the training period."""

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Note, ReportBlock
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.drift import psi
from risk_pipeline.selection.stability_settings import Stability

MIN_ROWS = 300  # on fewer, chance alone gives a PSI near the usual limits


def select(sample: Sample, settings: Stability) -> Selection:
    shifts, reasons = unstable(sample, settings.above)
    untested = Note(f"Stability was not tested: it needs `time`, and {MIN_ROWS} rows in each third.")
    blocks: list[ReportBlock] = [untested] if np.isnan(shifts).all() else []
    return Selection.dropping(sample.columns, reasons, {"psi": shifts}, blocks=blocks)


def unstable(sample: Sample, above: float) -> tuple[list[float], dict[str, str]]:
    """Each column's PSI between the last two thirds of the rows, and the reasons of those dropped.

    History fills up as the data goes on. So the first third is not compared, and history is never dropped.
    """
    third = len(sample) // 3
    if sample.time is None or third < MIN_ROWS:
        return [np.nan] * len(sample.columns), {}
    before, after = slice(third, -third), slice(-third, None)

    def shift(column: pd.Series) -> float:
        return psi(column.iloc[before], column.iloc[after], sample.weight[before], sample.weight[after])

    shifts = in_threads(shift, [sample.X[name] for name in sample.columns])
    return shifts, {
        name: f"PSI of {value:.2f} within the training period"
        for name, value in zip(sample.columns, shifts, strict=True)
        if value > above and not sample.origins[name].is_history
    }
