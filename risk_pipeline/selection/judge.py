"""A small boosted model that judges sets of columns on held-out rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import logit
from risk_pipeline.core.types import is_category
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import standard_error
from risk_pipeline.selection.histograms import binned, clusters, histogram, lifts, row_weights
from risk_pipeline.workflow.steps.column_sets import JudgedByTrees, Trees

BINS = 64
HELD_OUT = 0.25
FOLDS = 5


def parameters(trees: Trees) -> dict[str, Any]:
    shape = {"max_depth": trees.depth, "learning_rate": trees.rate, "max_bin": BINS}
    return {"objective": "binary:logistic", "reg_lambda": 10, "gamma": 2, **shape}


class Judge:
    """Splits and encodes the rows once, for many fits on different groups of columns."""

    def __init__(self, sample: Sample, groups: list[list[str]], settings: JudgedByTrees) -> None:
        held = sample.held_out(HELD_OUT)
        if any(len(np.unique(sample.y[rows])) < 2 for rows in (held, ~held)):
            raise UserError(f"`{settings.kind}` has too few rows of one class to hold some out. Remove it.")
        learn, thinning = _thinned(np.flatnonzero(~held), sample.y, settings.max_class_rows, sample.seed)
        weight = row_weights(sample.weight)
        self.y, self.weight = sample.y[learn], weight[learn] * thinning
        self.held_y, self.held_weight = sample.y[held], weight[held] / weight[held].sum()
        self.trees = settings.trees
        self.base_rate = float(np.average(self.y, weights=self.weight))
        # Rows of a client or a group are one piece of evidence.
        codes = sample.group if sample.client is None else sample.client
        self.cluster = None if codes is None else clusters(codes[held])
        names = [name for group in groups for name in group]
        self.owner = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        fold = sample.folds(FOLDS) if any(is_category(sample.X[name]) for name in names) else None

        def encode(name: str) -> tuple[np.ndarray, np.ndarray]:
            column = sample.X[name]
            if fold is not None and is_category(column):
                values = _bad_rates(binned(column), sample.y, weight * ~held, np.where(held, FOLDS, fold))
            else:
                values = column.to_numpy().clip(-1e38, 1e38).astype(np.float32, copy=False)
            return values[learn], values[held]

        self.X, self.held_X = (np.array(side).T for side in zip(*in_threads(encode, names), strict=True))

    def positions(self, groups: Sequence[int]) -> np.ndarray:
        return np.flatnonzero(np.isin(self.owner, groups))

    def data(self, groups: Sequence[int]) -> xgboost.QuantileDMatrix:
        # Weights come after the bins are cut, as cutting by weight takes several times as long.
        data = xgboost.QuantileDMatrix(self.X[:, self.positions(groups)], self.y, max_bin=BINS)
        data.set_weight(self.weight)
        return data

    def train(self, data: xgboost.DMatrix, trees: int | None = None) -> xgboost.Booster:
        settings = parameters(self.trees) | {"base_score": self.base_rate}
        return xgboost.train(settings, data, trees or self.trees.count)

    def fit(self, groups: Sequence[int]) -> xgboost.Booster:
        return self.train(self.data(groups))

    def log_odds(self, booster: xgboost.Booster, groups: Sequence[int], held: bool = True) -> np.ndarray:
        values = (self.held_X if held else self.X)[:, self.positions(groups)]
        return booster.inplace_predict(values, predict_type="margin")

    def losses(self, log_odds: np.ndarray | None = None) -> np.ndarray:
        """Each held-out row's log loss; by default that of the base rate."""
        log_odds = logit(np.array(self.base_rate)) if log_odds is None else log_odds
        return np.logaddexp(0, (1 - 2 * self.held_y) * log_odds)

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        """The weighted mean over held-out rows, and its standard error."""
        mean = float((values * self.held_weight).sum())
        return mean, standard_error((values - mean) * self.held_weight, self.cluster)

    def gains(self, booster: xgboost.Booster, groups: Sequence[int]) -> np.ndarray:
        """How much each group's splits lowered the training loss, with 0 for groups outside the model."""
        by_name, owners = booster.get_score(importance_type="total_gain"), self.owner[self.positions(groups)]
        gains = [by_name.get(f"f{position}", 0.0) for position in range(len(owners))]
        return np.bincount(owners, np.array(gains), self.owner[-1] + 1)


def _thinned(rows: np.ndarray, y: np.ndarray, most: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` rows of each class, and how many rows each stands for."""
    random = np.random.default_rng(seed)
    kept = np.sort(np.concatenate([random.permutation(rows[y[rows] == label])[:most] for label in (0, 1)]))
    return kept, (np.bincount(y[rows]) / np.bincount(y[kept]))[y[kept]]


def _bad_rates(codes: np.ndarray, y: np.ndarray, weight: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Each level's lift in the other folds, so that many levels give no way to memorise rows."""
    size = int(codes.max()) + 1
    counts = histogram(fold * size + codes, y, weight, (FOLDS + 1) * size).reshape(-1, size, 2)
    return np.array([lifts(counts.sum(axis=0) - own) for own in counts], dtype=np.float32)[fold, codes]
