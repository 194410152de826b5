"""Boosted trees: the number of rounds is found on held-out training rows, then all rows are fitted."""

import functools
import json
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from risk_pipeline.core.exhibits import Chart, Exhibit, Note
from risk_pipeline.core.outcomes import Fitted, Model
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.core.types import is_category, matrix
from risk_pipeline.errors import UserError
from risk_pipeline.progress import tracked
from risk_pipeline.workflow.steps.boosting import PUBLISHED, XGBoost

if TYPE_CHECKING:
    import xgboost

__all__ = ["PUBLISHED", "Trees", "fit", "parameters", "train"]

FOLDS = 5
FEW_ROWS = 20_000  # below this, one held-out fifth is too noisy to stop or calibrate on


@dataclass(frozen=True)
class Trees(Model):
    columns: list[str]
    booster: bytes  # XGBoost's own UBJSON, cut at the best round

    @functools.cached_property
    def _loaded(self) -> "xgboost.Booster":
        import xgboost

        return xgboost.Booster(model_file=bytearray(self.booster))

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        if not len(X):
            return np.empty(0)
        return expit(self._loaded.inplace_predict(_values(X[self.columns]), predict_type="margin"))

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


def fit(sample: Sample, settings: XGBoost, earlier: Mapping[str, Any] | None = None) -> Fitted:
    data = _Data(sample, settings)
    if sample.time is None and len(sample) < FEW_ROWS:
        fold = sample.folds(FOLDS)
        masks = [fold == each for each in np.unique(fold)]
    else:
        masks = [sample.held_out()]
    boosters, losses = data.search(masks, settings)
    rounds = boosters[0].num_boosted_rounds()
    held_out = np.full(len(sample), np.nan)
    for booster, mask in zip(boosters, masks, strict=True):
        held_out[mask] = expit(booster.inplace_predict(data.values[mask], predict_type="margin"))
    model = data.grow(rounds) if settings.refit else data.trees(boosters[0])
    measure = f"held-out {settings.stop_on}"
    curve = pd.DataFrame({"trees": np.arange(1, len(losses) + 1), measure: losses})
    exhibits: list[Exhibit] = [
        Chart("Early stopping", "line", curve, "trees", [measure], f"{rounds} are kept.")
    ]
    if settings.patience and rounds == settings.trees:
        exhibits.append(
            Note(f"The model still gained at its limit of {rounds} trees. Raise `trees` or `rate`.")
        )
    chosen = data.parameters
    figures = {
        "trees": rounds,
        "depth": chosen["max_depth"],
        "rate": chosen["eta"],
        "device": chosen["device"],
    }
    return Fitted(model, held_out, exhibits, figures)


def train(sample: Sample, settings: XGBoost, rounds: int | None = None) -> Trees:
    """Grow `rounds` trees, by default `settings.trees`, on all the rows and with no early stopping."""
    return _Data(sample, settings).grow(rounds or settings.trees)


def parameters(sample: Sample, settings: XGBoost) -> dict[str, Any]:
    """The settings under XGBoost's names, with the defaults that depend on the sample filled in."""
    rarer = max(min(int(sample.y.sum()), int((sample.y == 0).sum())), 1)
    return {
        "objective": "binary:logistic",
        "eval_metric": settings.stop_on,
        "max_depth": settings.depth or int(np.clip(round(math.log2(rarer)) - 5, 3, 8)),
        "eta": settings.rate or 0.08,
        "subsample": settings.row_share,
        "colsample_bytree": settings.column_share,
        "min_child_weight": settings.min_leaf_weight,
        "lambda": settings.l2,
        "device": _device(settings.device),
        "seed": sample.seed,
    }


def _values(X: pd.DataFrame) -> np.ndarray:
    """Rows as XGBoost reads them fastest. A level unseen in training is a gap."""
    values = matrix(X)
    for position, (_, column) in enumerate(X.items()):
        if is_category(column):
            values[column.array.codes == len(column.array.categories) - 1, position] = np.nan
    largest = np.finfo(np.float32).max
    return np.clip(values, -largest, largest, out=values)


class _Data:
    def __init__(self, sample: Sample, settings: XGBoost) -> None:
        import xgboost

        if not sample.columns:
            raise UserError("No column is left for XGBoost. Loosen `selection`, or set `history: true`.")
        self.sample, self.values = sample, _values(sample.X)
        self.parameters = parameters(sample, settings)
        self.weight = sample.weight / sample.weight.mean()
        self.kinds = [
            "c" if is_category(column) and len(column.array.categories) <= settings.max_levels else "q"
            for _, column in sample.X.items()
        ]
        self.whole: xgboost.QuantileDMatrix = self._binned(slice(None), None)

    def _binned(self, rows: slice | np.ndarray, like: "xgboost.DMatrix | None") -> "xgboost.QuantileDMatrix":
        import xgboost

        return xgboost.QuantileDMatrix(
            self.values[rows],
            self.sample.y[rows],
            weight=self.weight[rows],
            feature_types=self.kinds,
            enable_categorical=True,
            ref=like,
        )

    def search(
        self, masks: list[np.ndarray], settings: XGBoost
    ) -> tuple[list["xgboost.Booster"], list[float]]:
        """For each mask a booster that has not seen its rows, cut at their best round; and the mean measure."""
        import xgboost

        folds = [(self._binned(~mask, self.whole), self._binned(mask, self.whole)) for mask in masks]
        boosters = [xgboost.Booster(self.parameters, fold) for fold in folds]
        best_of = np.argmin if settings.stop_on == "logloss" else np.argmax
        losses: list[float] = []
        for done in tracked(range(settings.trees), "Finding the number of trees"):
            measures = []
            for booster, (fitting, held) in zip(boosters, folds, strict=True):
                booster.update(fitting, done)
                measures.append(float(booster.eval(held).rpartition(":")[2]))
            losses.append(float(np.nanmean(measures)))
            best = int(best_of(losses)) if settings.patience else done
            if done - best >= settings.patience > 0:
                break
        return [booster[: best + 1] for booster in boosters], losses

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
