"""XGBoost's side of boosted trees: the stored model, its parameters, and rows binned for training."""

import functools
import json
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Model
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit, logit
from risk_pipeline.core.types import is_category, matrix
from risk_pipeline.errors import UserError
from risk_pipeline.models.shared.sweep import Sweep
from risk_pipeline.models.xgboost_settings import XGBoost
from risk_pipeline.progress import tracked

if TYPE_CHECKING:
    import xgboost

ENOUGH_TO_JUDGE = 200  # rows of each class
EDGE_ROWS = 15_000  # of each class, to place bin edges
SWEEP_FROM = 100_000  # rows; below it, XGBoost is done before Numba has loaded


@dataclass(frozen=True)
class Trees(Model, tag="xgboost_trees"):
    columns: list[str]
    booster: bytes  # XGBoost's own UBJSON, cut at the best round

    @functools.cached_property
    def _loaded(self) -> "xgboost.Booster":
        import xgboost

        return xgboost.Booster(model_file=bytearray(self.booster))

    @functools.cached_property
    def _intercept(self) -> float:
        settings = json.loads(self._loaded.save_config())["learner"]["learner_model_param"]
        return float(logit(np.array(json.loads(settings["base_score"])))[0])

    @functools.cached_property
    def _sweep(self) -> Sweep | None:
        return Sweep.of(json.loads(self._loaded.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"])

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        if not len(X):
            return np.empty(0)
        values = _values(X[self.columns])
        if len(X) >= SWEEP_FROM and self._sweep:
            leaves = self._sweep.margins(values)
        else:
            leaves = self._loaded.inplace_predict(values, predict_type="margin", base_margin=np.zeros(len(X)))
        return expit(leaves.astype(np.float64) + self._intercept)

    def contributions(self, X: pd.DataFrame) -> np.ndarray:
        """Log-odds gained along each row's paths. Exact Shapley values would cost a hundred times as much."""
        import xgboost

        if not len(X):
            return np.empty((0, len(self.columns)))
        rows = xgboost.DMatrix(_values(X[self.columns]))
        return self._loaded.predict(rows, pred_contribs=True, approx_contribs=True)[:, :-1]

    def importances(self) -> dict[str, float]:
        gains: dict[str, Any] = self._loaded.get_score(importance_type="total_gain")
        total = sum(gains.values()) or 1
        return {name: gains.get(f"f{position}", 0) / total for position, name in enumerate(self.columns)}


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
        "device": _device(settings.device),
        "seed": sample.seed,
    }


def _values(X: pd.DataFrame) -> np.ndarray:
    """Rows as XGBoost reads them fastest. A level unseen in training is a gap."""
    with np.errstate(over="ignore"):  # clipped below
        values = matrix(X)
    for position, (_, column) in enumerate(X.items()):
        if is_category(column):
            values[column.array.codes == len(column.array.categories) - 1, position] = np.nan
    largest = np.finfo(np.float32).max
    return np.clip(values, -largest, largest, out=values)


class Binned:
    """A sample as XGBoost trains on it."""

    def __init__(self, sample: Sample, settings: XGBoost) -> None:
        self.sample, self.values = sample, _values(sample.X)
        self.parameters = parameters(sample, settings)
        self.weight = sample.weight / sample.weight.mean()
        levels = [len(column.array.categories) if is_category(column) else 0 for _, column in sample.X.items()]
        self.levels = [count if count <= settings.max_levels else 0 for count in levels]
        self.kinds = ["c" if count else "q" for count in self.levels]

    @functools.cached_property
    def whole(self) -> "xgboost.QuantileDMatrix":
        return self._binned(slice(None))

    def _binned(self, rows: slice | np.ndarray) -> "xgboost.QuantileDMatrix":
        return self._matrix(self.values[rows], label=self.sample.y[rows], weight=self.weight[rows], ref=self._edges)

    def _plain(self, rows: np.ndarray) -> "xgboost.DMatrix":
        """XGBoost predicts several times as fast from values as from bins."""
        import xgboost

        values, y, weight = self.values[rows], self.sample.y[rows], self.weight[rows]
        return xgboost.DMatrix(values, y, weight=weight, feature_types=self.kinds, enable_categorical=True)

    @functools.cached_property
    def _edges(self) -> "xgboost.QuantileDMatrix":
        """Bin edges for which both classes weigh the same. Plain quantiles would put a column's far tail,
        where the rare bad rows are, into one bin."""
        classes = (np.flatnonzero((self.sample.y == each) & (self.weight > 0)) for each in (0, 1))
        parts = [rows[:: 1 + len(rows) // EDGE_ROWS] for rows in classes if len(rows)]
        weight = np.concatenate([self.weight[rows] / self.weight[rows].sum() for rows in parts])
        count = max(len(weight), *self.levels)
        values = self.values[np.resize(np.concatenate(parts), count)]
        for position in np.flatnonzero(self.levels):  # each level needs a bin, however rare
            values[:, position] = np.arange(count) % self.levels[position]
        return self._matrix(values, weight=np.resize(weight, count) * count)

    def _matrix(self, values: np.ndarray, **fields: Any) -> "xgboost.QuantileDMatrix":
        import xgboost

        bins = self.parameters["max_bin"]
        return xgboost.QuantileDMatrix(
            values, feature_types=self.kinds, enable_categorical=True, max_bin=bins, **fields
        )

    def search(
        self, masks: list[np.ndarray], settings: XGBoost, judges: np.ndarray | None = None
    ) -> tuple[list["xgboost.Booster"], list[float]]:
        """For each mask a booster that has not seen its rows, cut at the best round; and the measures.

        With `judges`, only those of the held-out rows decide which round is best.
        """
        import xgboost

        folds = [(self._binned(~mask), self._plain(mask if judges is None else mask & judges)) for mask in masks]
        boosters = [xgboost.Booster(self.parameters, fold) for fold in folds]
        losses: list[float] = []
        for done in tracked(range(settings.trees), "Finding the number of trees"):
            measures = []
            for booster, (fitting, held) in zip(boosters, folds, strict=True):
                booster.update(fitting, done)
                measures.append(float(booster.eval(held).rpartition(":")[2]))
            losses.append(float(np.nanmean(measures)))
            if len(losses) - best_rounds(losses, settings) >= settings.patience > 0:
                break
        return [booster[: best_rounds(losses, settings)] for booster in boosters], losses

    def grow(self, rounds: int) -> Trees:
        import xgboost

        booster = xgboost.Booster(self.parameters, [self.whole])
        for done in tracked(range(rounds), "Growing trees"):
            booster.update(self.whole, done)
        return self.trees(booster)

    def trees(self, booster: "xgboost.Booster") -> Trees:
        return Trees(self.sample.columns, bytes(booster.save_raw()))


@functools.cache
def _device(wanted: str) -> str:
    """XGBoost has no call that lists GPUs, but says which device it fell back on."""
    import xgboost

    if wanted == "cpu":
        return wanted
    with warnings.catch_warnings(action="ignore"):
        probe = xgboost.train({"device": "cuda"}, xgboost.DMatrix(np.zeros((1, 1)), [0]), 1)
    found = json.loads(probe.save_config())["learner"]["generic_param"]["device"]
    if wanted == "cuda" and found == "cpu":
        raise UserError("`device: cuda` is set, but XGBoost finds no GPU. Write `device: auto`.")
    return found


def best_rounds(losses: list[float], settings: XGBoost) -> int:
    """The fewest rounds that come within `tolerance` of the best."""
    if not settings.patience:
        return len(losses)
    curve = np.array(losses) * (1 if settings.stop_on == "logloss" else -1)
    return int(np.argmax(curve <= curve.min() + settings.tolerance * abs(curve.min()))) + 1
