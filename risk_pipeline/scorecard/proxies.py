"""Columns that stand in for a protected one, such as a postcode for ethnicity."""

import numpy as np
import pandas as pd

from risk_pipeline.core.types import is_category

STRONG = 0.3  # Cramér's V
SLICES = 10


def proxies(cells: dict[str, np.ndarray], protected: pd.DataFrame, weight: np.ndarray) -> pd.DataFrame:
    """How strongly each column tells each protected column, as Cramér's V from 0 to 1, the strongest first.

    `cells` numbers each row's bin in each column.
    """
    groups = {name: cells_of(column) for name, column in protected.items()}
    rows = [
        (name, other, _cramers_v(own, each, weight)) for name, own in cells.items() for other, each in groups.items()
    ]
    table = pd.DataFrame(rows, columns=["column", "protected", "association"])
    return table.sort_values("association", ascending=False, kind="stable", ignore_index=True)


def cells_of(column: pd.Series) -> np.ndarray:
    """Numbers from 0 for a column's categories, or for its deciles. Missing values have one of their own."""
    if not is_category(column) and column.dtype.kind in "iufM" and column.nunique() > SLICES:
        column = np.ceil(column.rank(pct=True) * SLICES)
    return pd.factorize(column, use_na_sentinel=False)[0]


def _cramers_v(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> float:
    """With Bergsma's correction, under which unrelated columns of many values give 0."""
    first, second, share = pd.factorize(first)[0], pd.factorize(second)[0], weight / weight.sum()
    cell = pd.factorize(first * (second.max() + 1) + second)[0]
    independent = np.bincount(first, share)[first] * np.bincount(second, share)[second]
    phi = share @ (np.bincount(cell, share)[cell] / independent.clip(1e-300)) - 1
    degrees, rows = np.array([first.max(), second.max()]), max(1 / (share @ share) - 1, 1)
    room = (degrees - degrees**2 / rows).min()
    return float(np.sqrt(min(max(phi - degrees.prod() / rows, 0) / room, 1))) if room > 0 else 0.0
