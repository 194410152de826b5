"""Reasons and importances for any model, from how its answer moves when one column's value is replaced."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import logit
from risk_pipeline.core.types import is_category
from risk_pipeline.models.shared.fit_rows import balanced

COMMON = 0.05  # the share of rows that a level needs to be the one that others are compared with
MOST_REASONS = 50  # columns that can be a reason: each costs a prediction for every explained row
FACTOR_PREDICTIONS = 15_000  # shared among the columns
Predict = Callable[[pd.DataFrame], np.ndarray]


def reference_row(sample: Sample) -> dict[str, float]:
    """What reasons compare with: each number's median among good rows, each category's safest common code."""
    row = {}
    for name, column in sample.X.items():
        if is_category(column):
            codes = column.array.codes.astype(np.intp) + 1
            weight, bad = np.bincount(codes, sample.weight), np.bincount(codes, sample.weight * sample.y)
            common = np.flatnonzero(weight >= min(COMMON * weight.sum(), weight.max()))
            row[str(name)] = float(common[(bad[common] / weight[common]).argmin()] - 1)
        else:
            row[str(name)] = float(column[sample.y == 0].median())
    return row


def repeated(reference: dict[str, float], like: pd.DataFrame) -> pd.DataFrame:
    """The reference row, with the types and the length of `like`."""
    columns = {}
    for name, value in reference.items():
        values, dtype = np.full(len(like), value), like[name].dtype
        is_coded = is_category(like[name])
        columns[name] = pd.Categorical.from_codes(values.astype(int), dtype=dtype) if is_coded else values
    return pd.DataFrame(columns)


def contributions(
    probability: Predict, X: pd.DataFrame, reference: dict[str, float], factors: dict[str, float]
) -> np.ndarray:
    """Rows by the reference's columns: how far the log-odds of bad would fall if the value were the reference's."""
    tried = sorted(reference, key=lambda name: -factors.get(name, 0))[:MOST_REASONS]
    pushes = np.zeros((len(X), len(reference)))
    if len(X):
        log_odds = logit(_each_replaced(probability, X, repeated(reference, X), tried)[..., 0])
        pushes[:, pd.Index(list(reference)).get_indexer(tried)] = (log_odds[-1] - log_odds[:-1]).T
    return pushes


def factors(predict: Predict, sample: Sample) -> dict[str, float]:
    """How much probability moves when a column's values are shuffled. `predict` gives that of bad, or of each class."""
    rng, rows = np.random.default_rng(sample.seed), np.clip(FACTOR_PREDICTIONS // len(sample.columns), 50, 300)
    chances = balanced(sample.y, sample.weight) / sample.weight.sum()  # or rare bad rows would never be drawn
    X, others = (sample.take(rng.choice(len(sample), rows, p=chances)).X for _ in range(2))
    answers = _each_replaced(predict, X, others, sample.columns)
    moved = np.abs(answers[:-1] - answers[-1]).sum(axis=2).mean(axis=1) / min(answers.shape[2], 2)
    return dict(zip(sample.columns, moved.tolist(), strict=True))


def _each_replaced(predict: Predict, X: pd.DataFrame, others: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Turns × rows × outputs: each named column in turn is taken from `others`, and lastly none."""
    turns, both = np.array([*names, None]), pd.concat([X[list(others)], others], ignore_index=True)
    block = max(1, 4_000_000 // (len(turns) * both.shape[1]))  # rows whose copies fit in a few dozen megabytes
    answers = []
    for start in range(0, len(X), block):
        rows = np.arange(start, min(start + block, len(X)))
        copies = {name: both[name].array[(rows + len(X) * (turns[:, None] == name)).ravel()] for name in both}
        answers.append(predict(pd.DataFrame(copies, copy=False)).reshape(len(turns), len(rows), -1))
    return np.concatenate(answers, axis=1)
