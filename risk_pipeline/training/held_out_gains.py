"""What each column is worth on held-out rows, from a few small boosted models."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from risk_pipeline.core.scale import logit
from risk_pipeline.core.types import is_category, matrix
from risk_pipeline.models.shared.booster import as_matrix

ROUNDS, MOST_LEVELS = 60, 32
FEW_ROWS, MOST_REPEATS = 4000, 4
PARAMETERS = {
    "objective": "binary:logistic",
    "max_depth": 4,
    "eta": 0.15,
    "colsample_bynode": 0.3,
    "reg_lambda": 5,
    "max_bin": 32,
}


class Gains(NamedTuple):
    gain: pd.Series  # by column: how far the held-out log-likelihood would fall without its part in the predictions
    error: pd.Series  # the standard error of that
    log_odds: np.ndarray  # each row's, from the models that did not see it
    loss: float  # their negative log-likelihood


def held_out_gains(X: pd.DataFrame, y: np.ndarray, fold: np.ndarray, seed: int = 0, rounds: int = ROUNDS) -> Gains:
    """`X` is typed, and each fold is held out in turn.

    Taking a column's contributions out of the predictions costs one pass for all the columns, where shuffling
    or refitting would cost one for each. A column that only fits noise comes out at or under zero.
    """
    import xgboost  # here, so that a night never loads it

    sums, log_odds = np.zeros((2, X.shape[1])), np.full(len(y), logit((y.sum() + 1) / (len(y) + 2)))
    if X.shape[1]:
        values, log_odds = np.ascontiguousarray(matrix(X).clip(-1e38, 1e38)), np.zeros(len(y))
        kinds = ["c" if is_category(c) and len(c.array.categories) <= MOST_LEVELS else "q" for _, c in X.items()]
        data = as_matrix(values, label=y, max_bin=PARAMETERS["max_bin"], feature_types=kinds)
        repeats = int(np.clip(FEW_ROWS // len(y), 1, MOST_REPEATS))  # on few rows, chance picks the columns
        for each, repeat in product(np.unique(fold), range(repeats)):
            data.set_weight(~(held := fold == each))
            settings = PARAMETERS | {"seed": seed + repeat, "base_score": (y[~held].sum() + 1) / ((~held).sum() + 2)}
            rows = as_matrix(values[held], binned=False, feature_types=kinds)
            parts = xgboost.train(settings, data, rounds).predict(rows, pred_contribs=True, approx_contribs=True)
            whole, used = parts.sum(axis=1, keepdims=True), np.flatnonzero(parts[:, :-1].any(axis=0))
            sign, own = (1 - 2 * y[held, None]).astype(np.float32), parts[:, used] - parts[:, used].mean(axis=0)
            losses = np.logaddexp(0, sign * (whole - own)) - np.logaddexp(0, sign * whole)
            sums[:, used] += np.sum([losses, losses**2], axis=1, dtype=np.float64) / repeats
            log_odds[held] += whole[:, 0] / repeats
    loss = float(np.logaddexp(0, (1 - 2 * y) * log_odds).sum())
    return Gains(pd.Series(sums[0], X.columns), pd.Series(np.sqrt(sums[1]), X.columns), log_odds, loss)
