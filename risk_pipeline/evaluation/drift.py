"""How far a column's values have moved: the population stability index (PSI)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.stored import Stored
from risk_pipeline.core.types import UNSEEN, is_category
from risk_pipeline.evaluation.metrics import mean, weights

FLOOR = 1e-4  # the share that an empty bin is given, so that PSI stays finite
MOST_LEVELS = 20
EDGE_ROWS = 20_000  # enough to place deciles
RARE, NEW, MISSING = -3, -2, -1  # positions of the last bins


def psi_terms(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    expected, actual = np.maximum(expected, FLOOR), np.maximum(actual, FLOOR)
    return (actual - expected) * np.log(actual / expected)


def psi_of_shares(expected: np.ndarray, actual: np.ndarray) -> float:
    """NaN when either side has no rows."""
    if not (expected.any() and actual.any()):
        return np.nan
    return float(psi_terms(expected, actual).sum())


@dataclass(frozen=True)
class Histogram(Stored, tag="histogram"):
    """A column's bins, and the share of rows in each.

    Numbers are cut at quantiles; categories get a bin for each common level and one for the rare ones. The
    last two bins always hold new categories and missing values.
    """

    shares: np.ndarray
    edges: np.ndarray | None = None  # a value on an edge is in the lower bin
    levels: list[str] | None = None  # the common ones
    rare: list[str] | None = None  # None for a typed column, which marks new values itself

    @classmethod
    def of(cls, values: Any, weight: Any = None, bins: int = 10) -> "Histogram":
        column = pd.Series(values, copy=False)
        if pd.api.types.is_numeric_dtype(column):
            empty = cls(np.empty(0), edges=_edges(_numbers(column), weights(weight, len(column)), bins))
        else:
            codes, names = _codes(column)
            sizes = np.bincount(codes + 1, weight, minlength=len(names) + 1)[1:]
            seen = [names[i] for i in np.argsort(-sizes, kind="stable") if sizes[i] and names[i] != UNSEEN]
            rare = None if UNSEEN in names else seen[MOST_LEVELS:]
            empty = cls(np.empty(0), levels=seen[:MOST_LEVELS], rare=rare)
        return replace(empty, shares=empty.shares_of(column, weight))

    @property
    def size(self) -> int:
        return len(self.levels or [] if self.edges is None else self.edges) + 3

    def bins_of(self, values: Any) -> np.ndarray:
        column = pd.Series(values, copy=False)
        if self.edges is None:
            position = dict.fromkeys(self.rare or [], self.size + RARE) | {UNSEEN: self.size + NEW}
            position |= {level: at for at, level in enumerate(self.levels or [])}
            otherwise = self.size + RARE if self.rare is None else self.size + NEW
            codes, names = _codes(column)
            return np.array([*(position.get(name, otherwise) for name in names), self.size + MISSING])[codes]
        numbers = _numbers(column)
        bins = np.isnan(numbers) * np.min_scalar_type(self.size).type(self.size + MISSING)
        for edge in self.edges:  # for so few edges, far faster than a binary search
            bins += (numbers > edge).view(np.uint8)
        return bins

    def shares_of(self, values: Any, weight: Any = None) -> np.ndarray:
        counts = np.bincount(self.bins_of(values), weight, minlength=self.size)
        return counts / (counts.sum() or 1)

    def psi(self, values: Any, weight: Any = None) -> float:
        return psi_of_shares(self.shares, self.shares_of(values, weight))

    def labels(self) -> list[str]:
        if self.edges is None:
            return [*(self.levels or []), "rare categories", "new categories", "missing"]
        names, low = [], None
        printed = [np.format_float_positional(edge, trim="-") for edge in self.edges]
        for at, edge in enumerate(self.edges):
            text = printed[at]
            opens_tie = at + 1 < len(self.edges) and np.nextafter(edge, np.inf) == self.edges[at + 1]
            if opens_tie:
                text = printed[at + 1]
                names.append(f"under {text}" if low is None else f"between {low} and {text}")
            else:
                names.append(f"up to {text}" if low is None else text if low == text else f"over {low} to {text}")
            low = text
        return [*names, "any value" if low is None else f"over {low}", "new categories", "missing"]


def expected_of(column: pd.Series, weight: np.ndarray) -> Histogram:
    """What further rows like these typed ones would show.

    A column of many rare codes always brings new ones: expect as many as the last fifth of the rows did.
    """
    histogram = Histogram.of(column, weight)
    if not (is_category(column) and histogram.shares[RARE]):
        return histogram
    codes, cut, shares = column.array.codes, len(column) * 4 // 5, histogram.shares.copy()
    fresh = mean(~np.isin(codes[cut:], codes[:cut]) & (codes[cut:] >= 0), weight[cut:])
    shares[NEW] = np.fmin(fresh, shares[RARE])
    shares[RARE] -= shares[NEW]
    return replace(histogram, shares=shares)


def psi(expected: Any, actual: Any, expected_weight: Any = None, actual_weight: Any = None) -> float:
    """PSI of numbers or categories, on bins that `expected` sets."""
    return Histogram.of(expected, expected_weight).psi(actual, actual_weight)


def _numbers(column: pd.Series) -> np.ndarray:
    """As float32, so that a value lands in the same bin however it was stored."""
    with np.errstate(over="ignore"):
        return column.to_numpy(np.float32, na_value=np.nan)


def _codes(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    categories = column.astype("category").array
    return categories.codes.astype(np.int64), [str(level) for level in categories.categories.tolist()]


def _edges(numbers: np.ndarray, weight: np.ndarray, bins: int) -> np.ndarray:
    rows = np.flatnonzero(np.isfinite(numbers) & (weight > 0))
    if len(rows) > EDGE_ROWS:
        rows = rows[np.random.default_rng(0).integers(len(rows), size=EDGE_ROWS)]
    if not len(rows):
        return np.empty(0, np.float32)
    values, codes = np.unique(numbers[rows], return_inverse=True)
    mass = np.bincount(codes, weight[rows])
    cuts = values[np.searchsorted(mass.cumsum() * bins, np.arange(1, bins) * mass.sum())]
    # A value that fills a bin by itself is fenced on both sides, or a move to just under it would not show.
    tied = values[mass * bins > mass.sum()]
    return np.unique(np.concatenate([cuts, tied, np.nextafter(tied, -np.inf)]))
