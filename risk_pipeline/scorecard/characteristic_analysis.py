"""Characteristic analysis: how the rows have moved among a card's own bins, and what that does to the score."""

import numpy as np
import pandas as pd

from risk_pipeline.scorecard.card_file import BASE
from risk_pipeline.scorecard.fitted_card import PointsModel

SMALLEST_SHARE = 1e-4  # stands for an empty bin, so that PSI stays finite


def line_shares(model: PointsModel, X: pd.DataFrame, weight: np.ndarray | None = None) -> pd.DataFrame:
    """The card's lines (`column`, `bin`, `points`, and `segment` if any), each with its `share` of these typed rows."""
    weight = np.ones(len(X)) if weight is None else weight
    return model.lines.assign(share=model.tally(X, weight) / (weight.sum() or 1))


def characteristic_analysis(expected: pd.DataFrame, actual: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Compare two results of `line_shares` for one card, by bin and by column.

    `points_shift` is the change in share times the points. Its sum over the columns is the change in the mean
    score. Columns come in the order of its size. In a segment, `psi` is that of the segment's own rows.
    """
    keys = list(expected.filter(["segment", "column"]))
    by_bin = expected.rename(columns={"share": "expected"}).assign(actual=actual["share"].to_numpy())
    shares = by_bin[["expected", "actual"]]
    totals = by_bin.groupby(keys)[["expected", "actual"]].transform("sum")
    before, after = (shares / totals.where(totals > 0)).clip(lower=SMALLEST_SHARE).to_numpy().T
    by_bin["psi"] = np.nan_to_num((after - before) * np.log(after / before))
    by_bin["points_shift"] = (by_bin["actual"] - by_bin["expected"]) * by_bin["points"] + 0.0
    if keys == ["column"]:  # with segments, the base points carry the move between them
        by_bin = by_bin[by_bin["column"] != BASE].reset_index(drop=True)
    by_column = by_bin.groupby(keys, sort=False)[["psi", "points_shift"]].sum().reset_index()
    return by_bin, by_column.sort_values("points_shift", key=abs, ascending=False, kind="stable", ignore_index=True)
