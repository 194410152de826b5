"""A sample as the `xgboost` kind trains on it: its parameters, its bins and the search for the number of trees."""

import functools
from typing import Any

import numpy as np

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category
from risk_pipeline.models.shared.boosted_model import BoostedModel, tree_values
from risk_pipeline.models.shared.booster import Booster, Matrix, Objective, as_matrix, device
from risk_pipeline.models.xgboost_settings import XGBoost
from risk_pipeline.progress import tracked

ENOUGH_TO_JUDGE = 200  # rows of each class
EDGE_ROWS = 15_000  # of each class, to place bin edges


def parameters(sample: Sample, settings: XGBoost) -> dict[str, Any]:
    """The settings under XGBoost's names, with the defaults that depend on the sample filled in."""
    has_evidence = sample.time is not None and np.bincount(sample.y, minlength=2).min() >= ENOUGH_TO_JUDGE
    rising = tuple(int(sample.origins[name].raises_risk) for name in sample.columns)
    return ({"monotone_constraints": rising} if any(rising) else {}) | {
        "objective": "binary:logistic",
        "eval_metric": settings.stop_on,
        # Over time, the fine patterns that deep trees find do not last.
        "max_depth": settings.depth or (5 if sample.time is None else 4),
        "gamma": 5 * int(has_evidence) if settings.min_gain is None else settings.min_gain,
        "eta": settings.rate or (0.1 if len(sample) > 50_000 else 0.05),
        "subsample": settings.row_share,
        "colsample_bytree": settings.column_share or (0.3 if len(sample.columns) > 100 else 0.5),
        "min_child_weight": settings.min_leaf_weight,
        "lambda": settings.l2,
        "max_bin": settings.bins,
        "device": device(settings.device),
        "seed": sample.seed,
    }


class Binned:
    """A sample as XGBoost trains on it."""

    def __init__(self, sample: Sample, settings: XGBoost) -> None:
        self.sample, self.values = sample, tree_values(sample.X)
        self.parameters = parameters(sample, settings)
        self.weight = sample.weight / sample.weight.mean()
        levels = [len(column.array.categories) if is_category(column) else 0 for _, column in sample.X.items()]
        self.levels = [count if count <= settings.max_levels else 0 for count in levels]
        self.kinds = ["c" if count else "q" for count in self.levels]

    @functools.cached_property
    def _whole(self) -> Matrix:
        return self._matrix(slice(None))

    def _matrix(self, rows: slice | np.ndarray, binned: bool = True) -> Matrix:
        fields = {"label": self.sample.y[rows], "weight": self.weight[rows], "feature_types": self.kinds}
        bins = {"ref": self._edges, "max_bin": self.parameters["max_bin"]} if binned else {}
        return as_matrix(self.values[rows], binned, **fields, **bins)

    @functools.cached_property
    def _edges(self) -> Matrix:
        """Bin edges for which both classes weigh the same. Plain quantiles would put a column's far tail,
        where the rare bad rows are, into one bin."""
        classes = (np.flatnonzero((self.sample.y == each) & (self.weight > 0)) for each in (0, 1))
        parts = [rows[:: 1 + len(rows) // EDGE_ROWS] for rows in classes if len(rows)]
        weight = np.concatenate([self.weight[rows] / self.weight[rows].sum() for rows in parts])
        count = max(len(weight), *self.levels)
        values = self.values[np.resize(np.concatenate(parts), count)]
        for position in np.flatnonzero(self.levels):  # each level needs a bin, however rare
            values[:, position] = np.arange(count) % self.levels[position]
        weight = np.resize(weight, count) * count
        return as_matrix(values, weight=weight, feature_types=self.kinds, max_bin=self.parameters["max_bin"])

    def search(
        self, masks: list[np.ndarray], settings: XGBoost, judges: np.ndarray | bool = True
    ) -> tuple[list[BoostedModel], list[float]]:
        """For each mask a model that has not seen its rows, cut at the best round; and each round's measure.

        Only the held-out rows that are among `judges` decide which round is best.
        """
        folds = [Booster(self.parameters, self._matrix(~mask), self._matrix(mask & judges, False)) for mask in masks]
        losses: list[float] = []
        for _ in tracked(range(settings.trees), "Finding the number of trees"):
            losses.append(float(np.nanmean([fold.grow(1).held_measure() for fold in folds])))
            if len(losses) - best_rounds(losses, settings) >= settings.patience > 0:
                break
        return [BoostedModel(self.sample.columns, fold.saved(best_rounds(losses, settings))) for fold in folds], losses

    def grow(self, rounds: int, objective: Objective | None = None) -> BoostedModel:
        return BoostedModel(self.sample.columns, Booster(self.parameters, self._whole).grow(rounds, objective).saved())


def best_rounds(losses: list[float], settings: XGBoost) -> int:
    """The fewest rounds that come within `tolerance` of the best."""
    if not settings.patience:
        return len(losses)
    curve = np.array(losses) * (1 if settings.stop_on == "logloss" else -1)
    return int(np.argmax(curve <= curve.min() + settings.tolerance * abs(curve.min()))) + 1
