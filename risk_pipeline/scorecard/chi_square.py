"""Columns that a chi-square test does not relate to the label."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.drift import Histogram
from risk_pipeline.scorecard.chi_square_settings import ChiSquare
from risk_pipeline.scorecard.woe import evidence


def select(sample: Sample, settings: ChiSquare) -> Selection:
    weight = evidence(sample)
    tests = [_test(sample.X[name], sample.y, weight) for name in sample.columns]
    found = pd.DataFrame(tests, sample.columns, ["chi_square", "degrees_of_freedom", "p_value"])
    ranked = found.sort_values(["p_value", "chi_square"], ascending=[True, False])["p_value"]
    reasons = dict.fromkeys(ranked.index[settings.keep or len(ranked) :], f"not in the best {settings.keep}")
    reasons |= {name: f"p-value of {p:.3g}" for name, p in ranked.items() if p > settings.p_value}
    return Selection.dropping(sample.columns, reasons, found.to_dict("list"))


def _test(column: pd.Series, y: np.ndarray, weight: np.ndarray) -> tuple[float, int, float]:
    """The cells are cut without the label, or the p-value would be too small."""
    cell = Histogram.of(column, weight).bins_of(column)
    rows, bad = np.bincount(cell, weight), np.bincount(cell, weight * y)
    rows, bad, rate = rows[rows > 0], bad[rows > 0], bad.sum() / rows.sum()
    statistic, freedom = float(((bad - rows * rate) ** 2 / rows).sum() / (rate * (1 - rate))), len(rows) - 1
    return statistic, freedom, float(chdtrc(freedom, statistic)) if freedom else 1.0
