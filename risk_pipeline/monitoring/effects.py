"""How far a change in some columns moves the score, in points."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk_pipeline.core.stored import Stored
from risk_pipeline.scoring.bundle import Bundle

ROWS_EXPLAINED = 1500
QUANTILES = (np.arange(50) + 0.5) / 50


@dataclass(frozen=True)
class UsualPoints(Stored, tag="usual_points"):
    """How each column's contribution to the score spread over the rows of the training period."""

    columns: list[str]
    quantiles: np.ndarray  # `QUANTILES` by columns, in the model's own unit
    points_a_unit: float

    @classmethod
    def of(cls, bundle: Bundle, typed: pd.DataFrame, weight: np.ndarray) -> "UsualPoints | None":
        """None for a model that cannot tell its columns' contributions."""
        X = bundle.transformed(_some_rows(typed, weight))
        pushes = bundle.model.contributions(X)
        if pushes is None or not (spread := pushes.sum(axis=1).std()):
            return None
        points = bundle.probability_and_points(X)[1]
        return cls(bundle.model.columns, np.quantile(pushes, QUANTILES, axis=0), float(points.std() / spread))

    def effects(self, bundle: Bundle, typed: pd.DataFrame, weight: np.ndarray) -> dict[str, float]:
        """For each column, how far its points have moved in an average row.

        It is the earth mover's distance, so it also counts a column that has stopped telling rows apart.
        """
        pushes = bundle.model.contributions(bundle.transformed(_some_rows(typed, weight)))
        assert pushes is not None
        moves = np.abs(np.quantile(pushes, QUANTILES, axis=0) - self.quantiles).mean(axis=0) * self.points_a_unit
        return dict(zip(self.columns, moves.tolist(), strict=True))


def drawn_by_weight(weight: np.ndarray, most: int) -> np.ndarray:
    """Positions at even steps of the summed weight, so that the rows drawn count alike."""
    count = min(most, len(weight))
    return np.searchsorted(weight.cumsum(), (np.arange(count) + 0.5) / count * weight.sum())


def _some_rows(typed: pd.DataFrame, weight: np.ndarray) -> pd.DataFrame:
    return typed.iloc[drawn_by_weight(weight, ROWS_EXPLAINED)].reset_index(drop=True)
