"""The weaker of each pair of highly correlated columns."""

import itertools

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category, matrix
from risk_pipeline.selection.correlation_settings import Correlation
from risk_pipeline.selection.shared.histograms import binned, cross_fitted_auc, row_weights, spaced

MAX_ROWS = 50_000
MIN_SHARED = 10  # rows on which both columns have values


def select(sample: Sample, settings: Correlation) -> Selection:
    weight, fold = row_weights(sample.weight), sample.folds(5)
    aucs = in_threads(lambda c: cross_fitted_auc(binned(sample.X[c]), sample.y, weight, fold), sample.columns)
    alike = associations(sample.X, sample.weight, ranks=settings.method == "spearman")
    preferred = pd.Series(aucs, sample.columns).sort_values(ascending=False, kind="stable").index
    twins = stand_ins(alike, list(preferred), settings.above)
    reasons = {
        name: f"correlated {alike.at[name, twin]:.3f} with '{twin}', which predicts at least as well"
        for name, twin in twins.items()
    }
    figures = {"auc": aucs, "highest_correlation": alike.max().to_numpy()}
    return Selection.dropping(sample.columns, reasons, figures)


def stand_ins(alike: pd.DataFrame, preferred: list[str], above: float) -> dict[str, str]:
    """For each column that goes, the kept column most like it. No column goes for one that is itself gone."""
    values = alike.loc[preferred, preferred].to_numpy()
    kept: list[int] = []
    twins = {}
    for position, name in enumerate(preferred):
        if kept and values[position, kept].max() > above:
            twins[name] = preferred[kept[values[position, kept].argmax()]]
        else:
            kept.append(position)
    return twins


def associations(X: pd.DataFrame, weight: np.ndarray, ranks: bool = False) -> pd.DataFrame:
    """Absolute correlations of numbers and Cramér's V of text, with 0 for mixed pairs and on the diagonal."""
    rows = spaced(len(X), MAX_ROWS)
    X, weight = X.iloc[rows], row_weights(weight[rows])
    text = np.array([is_category(column) for _, column in X.items()], dtype=bool)
    numbers = X.loc[:, ~text].rank() if ranks else X.loc[:, ~text]
    alike = np.zeros((len(text), len(text)))
    alike[np.ix_(~text, ~text)] = _correlations(matrix(numbers, np.float64), weight)
    codes = {i: pd.factorize(X.iloc[:, i].array.codes)[0] for i in np.flatnonzero(text)}
    for i, j in itertools.combinations(codes, 2):
        alike[i, j] = alike[j, i] = _cramers_v(codes[i], codes[j], weight)
    np.fill_diagonal(alike, 0)
    return pd.DataFrame(alike, X.columns, X.columns)


def _correlations(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weighted Pearson correlations over the rows that each pair shares, as matrix products."""
    present = values == values
    values[~present] = 0
    root = np.sqrt(weight)[:, None]
    mask = present * root
    with np.errstate(divide="ignore", invalid="ignore"):
        values = (values - np.nan_to_num(weight @ values / (weight @ present))) * mask
        shared, sums = mask.T @ mask, values.T @ mask
        squares = np.square(values).T @ present
        spread = squares - sums**2 / shared
        spread[spread <= 1e-10 * squares] = np.nan  # constant on the shared rows, but for rounding
        correlation = np.abs(values.T @ values - sums * sums.T / shared) / np.sqrt(spread * spread.T)
    # Columns that are mostly filled on different rows cannot stand in for each other.
    either = np.add.outer(shared.diagonal(), shared.diagonal()) - shared
    return np.where((shared >= MIN_SHARED) & (shared >= either / 2), np.nan_to_num(correlation), 0).clip(max=1)


def _cramers_v(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> float:
    """Scaled by the larger count of levels, so that a region is no twin of the towns within it."""
    width = second.max() + 1
    levels = max(first.max() + 1, width)
    if levels < 2:
        return 0.0
    cell, pairs = pd.factorize(first * width + second)
    margins = np.bincount(first, weight)[pairs // width] * np.bincount(second, weight)[pairs % width]
    phi_square = (np.bincount(cell, weight) ** 2 / np.maximum(margins, 1e-300)).sum() - 1
    return float(np.sqrt(np.clip(phi_square / (levels - 1), 0, 1)))
