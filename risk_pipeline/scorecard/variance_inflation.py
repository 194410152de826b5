"""Columns whose WOE the other columns explain."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.scorecard.binning import fit_bins, training_woe
from risk_pipeline.scorecard.variance_inflation_settings import VarianceInflation

RIDGE = 1e-9  # gives an exact copy a huge factor in place of an error


def select(sample: Sample, settings: VarianceInflation) -> Selection:
    bins = fit_bins(sample, settings.bins)
    alike = correlations(training_woe(sample, bins, settings.bins), sample.weight, sample.columns)
    factors, reasons = inflated(alike, bins.iv, settings.above)
    return Selection.dropping(sample.columns, reasons, {"inflation": [factors[c] for c in sample.columns]})


def correlations(values: np.ndarray, weight: np.ndarray, names: list[str]) -> pd.DataFrame:
    """Signed, weighted correlations of WOE columns. A constant column is like no other."""
    weighted = values * (weight / weight.mean())[:, None] if np.ptp(weight) else values
    means = weighted.mean(axis=0)
    covariance = weighted.T @ values / len(values) - np.outer(means, means)
    deviation = np.sqrt(np.where(np.diag(covariance) > 1e-12, np.diag(covariance), np.inf))
    alike = covariance / np.outer(deviation, deviation)
    np.fill_diagonal(alike, 1)
    return pd.DataFrame(alike, names, names)


def inflated(
    alike: pd.DataFrame, iv: dict[str, float], above: float, forced: Collection[str] = ()
) -> tuple[dict[str, float], dict[str, str]]:
    """Each column's last factor, and the reasons of those dropped: each time, the weakest over the limit."""
    names, factors, reasons = list(alike.columns), dict[str, float](), {}
    values, place = alike.to_numpy(), {name: at for at, name in enumerate(names)}
    while names:
        left = [place[name] for name in names]
        current = np.diag(np.linalg.inv(values[np.ix_(left, left)] + RIDGE * np.eye(len(names))))
        factors.update(zip(names, current.tolist(), strict=True))
        if not (over := [name for name in reversed(names) if factors[name] > above and name not in forced]):
            break
        names.remove(weakest := min(over, key=iv.__getitem__))
        reasons[weakest] = f"variance inflation of {factors[weakest]:.3g}"
    return factors, reasons
