"""A small boosted model that judges sets of columns on held-out rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.folds import stratified_folds
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import logit
from risk_pipeline.core.types import is_category
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import clusters, standard_error
from risk_pipeline.models.shared.boosted_model import read_trees
from risk_pipeline.models.shared.booster import Booster, Matrix, as_matrix
from risk_pipeline.models.shared.trees import Trees
from risk_pipeline.selection.shared.histograms import binned, histogram, lifts, row_weights
from risk_pipeline.selection.shared.options import JudgedByTrees, TrialTrees

BINS = 64
FEW_ROWS = 20_000
QUARTERS = 4
RATE_FOLDS = 5


def parameters(trees: TrialTrees) -> dict[str, Any]:
    shape = {"max_depth": trees.depth, "learning_rate": trees.rate, "max_bin": BINS}
    return {"objective": "binary:logistic", "reg_lambda": 10, "gamma": 2, **shape}


class Split:
    """Rows to learn from and rows held out, encoded once for many fits."""

    def __init__(self, sample: Sample, held: np.ndarray, settings: JudgedByTrees) -> None:
        if any(len(np.unique(sample.y[rows])) < 2 for rows in (held, ~held)):
            raise UserError(f"`{settings.kind}` has too few rows of one class to hold some out. Remove it.")
        learn, thinning = _thinned(np.flatnonzero(~held), sample.y, settings.max_class_rows, sample.seed)
        weight = row_weights(sample.weight)
        self.y, self.weight, self.held_y = sample.y[learn], weight[learn] * thinning, sample.y[held]
        self.parameters = parameters(settings.trees) | {"base_score": np.average(self.y, weights=self.weight)}
        fold = np.full(len(sample), RATE_FOLDS)
        if any(is_category(column) for _, column in sample.X.items()):
            group = None if sample.group is None else sample.group[~held]
            fold[~held] = stratified_folds(sample.y[~held], group, RATE_FOLDS, sample.seed)

        def encode(name: str) -> tuple[np.ndarray, np.ndarray]:
            if is_category(column := sample.X[name]):
                values = _bad_rates(binned(column), sample.y, weight * ~held, fold)
            else:
                values = column.to_numpy().clip(-1e38, 1e38).astype(np.float32, copy=False)
            return values[learn], values[held]

        sides = zip(*in_threads(encode, sample.columns), strict=True)
        self.X, self.held_X = (np.array(side).T for side in sides)

    def data(self, columns: np.ndarray | slice) -> Matrix:
        # Weights come after the bins are cut, as cutting by weight takes several times as long.
        data = as_matrix(self.X[:, columns], label=self.y, max_bin=BINS)
        data.set_weight(self.weight)
        return data

    def log_odds(self, trees: Trees, X: np.ndarray) -> np.ndarray:
        return trees.predict(X, float(logit(self.parameters["base_score"])))[:, 0]


class Trial(NamedTuple):
    """Models on some of the groups, one for each split."""

    trees: list[Trees]
    log_odds: np.ndarray  # of the held-out rows
    losses: np.ndarray
    gains: np.ndarray  # each group's share of the fall in training loss


class Judge:
    """Holds out the latest quarter, or a stratified one. In a small table each quarter takes its turn."""

    def __init__(self, sample: Sample, groups: list[list[str]], settings: JudgedByTrees) -> None:
        sample = sample.keep(name for group in groups for name in group)
        if sample.time is None and len(sample) < FEW_ROWS:
            masks = list(sample.folds(QUARTERS) == np.arange(QUARTERS)[:, None])
        else:
            masks = [sample.held_out(1 / QUARTERS)]
        self.splits, self.trees = [Split(sample, mask, settings) for mask in masks], settings.trees.count
        self.owner = np.repeat(np.arange(len(groups)), [len(group) for group in groups])  # of each column
        held = np.concatenate([np.flatnonzero(mask) for mask in masks])
        self.y, self.weight = sample.y[held], sample.weight[held] / sample.weight[held].sum()
        # Rows of a client or a group are one piece of evidence.
        codes = sample.group if sample.client is None else sample.client
        self.cluster = None if codes is None else clusters(codes[held])

    def columns(self, groups: Sequence[int]) -> np.ndarray:
        return np.flatnonzero(np.isin(self.owner, groups))

    def fit(self, groups: Sequence[int]) -> Trial:
        columns = self.columns(groups)
        trees, gains = self.grown([split.data(columns) for split in self.splits], columns, self.trees)
        log_odds = np.concatenate(
            [s.log_odds(t, s.held_X[:, columns]) for s, t in zip(self.splits, trees, strict=True)]
        )
        return Trial(trees, log_odds, log_losses(self.y, log_odds), gains)

    def grown(self, matrices: list[Matrix], columns: np.ndarray, rounds: int) -> tuple[list[Trees], np.ndarray]:
        """Trees on each split's matrix of these columns, and each group's share of their gain."""
        saved = (
            Booster(s.parameters, rows).grow(rounds).saved() for s, rows in zip(self.splits, matrices, strict=True)
        )
        trees, gains = zip(*(read_trees(each, len(columns)) for each in saved), strict=True)
        by_group = np.bincount(self.owner[columns], sum(gains), self.owner[-1] + 1)
        return list(trees), by_group / (by_group.sum() or 1)

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        """The weighted mean over held-out rows, and its standard error."""
        mean = float((values * self.weight).sum())
        return mean, standard_error((values - mean) * self.weight, self.cluster)


def log_losses(y: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, (1 - 2 * y) * log_odds)


def _thinned(rows: np.ndarray, y: np.ndarray, most: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` rows of each class, and how many rows each stands for."""
    random = np.random.default_rng(seed)
    kept = np.sort(np.concatenate([random.permutation(rows[y[rows] == label])[:most] for label in (0, 1)]))
    return kept, (np.bincount(y[rows]) / np.bincount(y[kept]))[y[kept]]


def _bad_rates(codes: np.ndarray, y: np.ndarray, weight: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Each level's lift in the other folds, so that many levels give no way to memorise rows."""
    size = int(codes.max()) + 1
    counts = histogram(fold * size + codes, y, weight, (RATE_FOLDS + 1) * size).reshape(-1, size, 2)
    return np.array([lifts(counts.sum(axis=0) - own) for own in counts], dtype=np.float32)[fold, codes]
