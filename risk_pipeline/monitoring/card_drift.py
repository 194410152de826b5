"""A card's months in a lender's terms: how rows have moved among its own bins, and the shift in points."""

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.scorecard.characteristic_analysis import characteristic_analysis, line_shares
from risk_pipeline.scorecard.fitted_card import PointsModel
from risk_pipeline.scoring.bundle import Bundle

MOST_LINES = 6


def card_lines(bundle: Bundle, typed: pd.DataFrame, weight: np.ndarray) -> pd.DataFrame | None:
    """The card's lines, each with its share of these rows. None for a model that is not a card."""
    if not isinstance(bundle.model, PointsModel):
        return None
    return line_shares(bundle.model, bundle.transformed(typed), weight)


def card_drift(usual: pd.DataFrame | None, shares: dict[str, list[float]]) -> list[ReportBlock]:
    """`usual` is `card_lines` of the training period, and `shares` holds each month's shares of those lines."""
    if usual is None or not shares:
        return []
    months = {month: characteristic_analysis(usual, usual.assign(share=each)) for month, each in shares.items()}
    latest, (by_bin, by_column) = max(months), months[max(months)]
    shifts = pd.concat(each.assign(month=month) for month, (_, each) in months.items())
    shifts = shifts.groupby(["month", "column"], as_index=False)["points_shift"].sum()
    largest = shifts["points_shift"].abs().groupby(shifts["column"]).max().nlargest(MOST_LINES).index
    shown, total = shifts[shifts["column"].isin(largest)], by_column["points_shift"].sum()
    note = "The shift is each bin's change in share times its points. Over all columns it is that of the mean score."
    return [
        Note(f"In {latest} the mean score is {total:+z.1f} points from that of the training period."),
        Chart("Shift in points, by month", "line", shown, "month", ["points_shift"], series="column", limits=[0]),
        Table(f"By column, in {latest}", by_column, note),
        Table(f"By bin, in {latest}", by_bin, percent=["expected", "actual"], fold=True),
    ]
