"""A column's ordinary values, and the rows that a cleaning step leaves."""

from typing import Any

import numpy as np

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Note
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category, twins


def number_columns(sample: Sample) -> list[str]:
    return [name for name in sample.columns if not is_category(sample.X[name])]


def ordinary(sample: Sample, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A mask of the weighted rows whose number is neither missing nor special; their values and weights."""
    values, specials = sample.X[name].to_numpy(np.float64), sample.special_values.get(name, [])
    rows = ~np.isnan(values) & ~np.isin(values, [*specials, *twins(specials)]) & (sample.weight > 0)
    return rows, values[rows], sample.weight[rows]


def moments(values: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """The mean and the variance; NaN without values."""
    if not len(values):
        return np.nan, np.nan
    mean = np.average(values, weights=weight)
    return float(mean), float(np.average((values - mean) ** 2, weights=weight))


def quantiles(values: np.ndarray, weight: np.ndarray, shares: list[float]) -> np.ndarray:
    if not len(values):
        return np.full(len(shares), np.nan)
    return np.quantile(values, shares, weights=weight if np.ptp(weight) else None, method="inverted_cdf")


def level_weights(sample: Sample, name: str, weight: np.ndarray) -> np.ndarray:
    """The weight of the missing rows, then of each category."""
    column = sample.X[name].array
    return np.bincount(column.codes.astype(np.intp) + 1, weight, len(column.categories) + 1)


def without_rows(
    sample: Sample, dropped: np.ndarray, why: str, reasons: dict[str, str], figures: dict[str, Any]
) -> Selection:
    """A selection that says how many training rows went, and stops the run if a whole class did."""
    lost = np.bincount(sample.y, sample.weight * dropped, 2) / np.bincount(sample.y, sample.weight, 2)
    text = f"{dropped.sum():,} training rows {why}: {lost[0]:.0%} of good rows and {lost[1]:.0%} of bad."
    note = Note(f"{text} They are left out of training and still scored.", warning=bool(lost.max() > 0.5))
    stop = f"{text} That leaves one class or none. Loosen or remove this step." if lost.max() >= 1 else None
    return Selection.dropping(sample.columns, reasons, figures, blocks=[note], rows=~dropped, stop=stop)
