"""The fitted card. Its whole points are the one route to its score and probability."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.outcomes import Model
from risk_pipeline.core.scale import Scale
from risk_pipeline.models.shared.newton import Logistic
from risk_pipeline.scorecard.bins import Bins

BASE = "(base points)"
TABLE_COLUMNS = ["column", "bin", "rows", "share", "good", "bad", "bad_rate", "woe", "iv", "points"]
BLOCK_ROWS = 1 << 17  # a column's block stays in the processor's cache while it meets every edge


@dataclass(frozen=True)
class Card(Model, tag="card"):
    columns: list[str]
    bins: Bins
    bin_points: dict[str, np.ndarray]
    base_points: int
    scale: Scale
    regression: Logistic  # what the points were rounded from; it never scores
    unit = "points lost against the best bin"

    def column_points(self, X: pd.DataFrame) -> np.ndarray:
        """Rows by `columns`: each value's points. With `base_points`, a row's sum is its score."""
        points = np.empty((len(X), len(self.columns)), dtype=np.int64, order="F")
        for position, name in enumerate(self.columns):
            points[:, position] = self._points_of(X[name], name)
        return points

    def points(self, X: pd.DataFrame) -> np.ndarray:
        total = np.full(len(X), self.base_points, dtype=np.int64)
        columns = {name: X[name] for name in self.columns}

        def add(first: int) -> None:
            rows = slice(first, first + BLOCK_ROWS)
            for name, column in columns.items():
                total[rows] += self._points_of(column.iloc[rows], name)

        in_threads(add, range(0, len(X), BLOCK_ROWS))
        return total

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return self.scale.probability(self.points(X))

    def contributions(self, X: pd.DataFrame) -> np.ndarray:
        """Points lost against each column's safest bin."""
        safest = np.max if self.scale.higher_is == "safer" else np.min
        best = np.array([safest(self.bin_points[name]) for name in self.columns])
        return np.abs(self.column_points(X) - best).astype(np.float64)

    def importances(self) -> dict[str, float]:
        """The mean distance of a training row's points from the column's mean."""
        spreads = {}
        for name, column in self.bins.by_column.items():
            points, rows = self.bin_points[name], column.good + column.bad
            spreads[name] = float(np.average(np.abs(points - np.average(points, weights=rows)), weights=rows))
        return spreads

    def table(self, fills: dict[str, float] | None = None) -> pd.DataFrame:
        """The printed card: the base points, then a row for each bin.

        Where an earlier step `fills` a column's gaps, its missing bin shows what such a row really gets.
        """
        tables = [pd.DataFrame({"column": [BASE], "bin": ["Every row"], "points": [self.base_points]})]
        for name, bins in self.bins.by_column.items():
            table = bins.table().assign(column=name, points=self.bin_points[name])
            if fills and name in fills:
                [home] = bins.cuts.index(pd.Series([fills[name]]))
                for figure in ("woe", "points"):
                    table.loc[bins.cuts.missing, figure] = table.at[home, figure]
            tables.append(table)
        return pd.concat(tables, ignore_index=True).reindex(columns=TABLE_COLUMNS)

    def coefficients(self) -> pd.DataFrame:
        """The regression of the log-odds of bad on WOE, with Wald tests."""
        values, errors = self.regression.parameters, self.regression.errors
        z = values / np.where(errors > 0, errors, np.nan)
        tests = {"standard_error": errors, "z": z, "p_value": [math.erfc(abs(each) / 2**0.5) for each in z]}
        iv = [np.nan, *self.bins.iv.values()]
        return pd.DataFrame({"column": ["(intercept)", *self.columns], "coefficient": values, **tests, "iv": iv})

    def _points_of(self, column: pd.Series, name: str) -> np.ndarray:
        return self.bin_points[name].take(self.bins.by_column[name].cuts.index(column), mode="clip")
