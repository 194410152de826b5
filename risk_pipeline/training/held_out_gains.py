"""What each column is worth on held-out rows, from a few small boosted models."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xgboost

from risk_pipeline.core.types import is_category, matrix

ROUNDS, MOST_LEVELS = 60, 32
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
    log_odds: np.ndarray  # each row's, from the model that did not see it


def held_out_gains(X: pd.DataFrame, y: np.ndarray, fold: np.ndarray, seed: int = 0, rounds: int = ROUNDS) -> Gains:
    """`X` is typed, and each fold is held out in turn.

    Taking a column's contributions out of the predictions costs one pass for all the columns, where shuffling
    or refitting would cost one for each. A column that only fits noise comes out at or under zero.
    """
    values = np.ascontiguousarray(matrix(X).clip(-1e38, 1e38))
    kinds = ["c" if is_category(each) and len(each.array.categories) <= MOST_LEVELS else "q" for _, each in X.items()]
    typing = {"feature_types": kinds, "enable_categorical": True}
    data = xgboost.QuantileDMatrix(values, y, max_bin=32, **typing)
    sums, log_odds = np.zeros((2, X.shape[1])), np.zeros(len(y))
    for held in (fold == each for each in np.unique(fold)):
        data.set_weight(~held)
        settings = PARAMETERS | {"seed": seed, "base_score": (y[~held].sum() + 1) / ((~held).sum() + 2)}
        rows = xgboost.DMatrix(values[held], **typing)
        parts = xgboost.train(settings, data, rounds).predict(rows, pred_contribs=True, approx_contribs=True)
        log_odds[held], sign = parts.sum(axis=1), (1 - 2 * y[held, None]).astype(np.float32)
        used = np.flatnonzero(parts[:, :-1].any(axis=0))
        whole, own = log_odds[held, None].astype(np.float32), parts[:, used] - parts[:, used].mean(axis=0)
        losses = np.logaddexp(0, sign * (whole - own)) - np.logaddexp(0, sign * whole)
        sums[:, used] += losses.sum(axis=0, dtype=np.float64), np.square(losses).sum(axis=0, dtype=np.float64)
    return Gains(pd.Series(sums[0], X.columns), pd.Series(np.sqrt(sums[1]), X.columns), log_odds)
