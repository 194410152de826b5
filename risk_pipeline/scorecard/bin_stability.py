"""Whether a card's bins last: their bad rates in training against later rows, and over time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.reports.text import for_page
from risk_pipeline.scorecard.card_file import BASE
from risk_pipeline.scorecard.fitted_card import PointsModel

Labelled = tuple[pd.DataFrame, np.ndarray, np.ndarray]  # typed columns, labels and weights
CLEAR = 3.0  # standard errors; a card has many bins, and some will differ by two
MOST_PERIODS = 12
FEWEST_IN_A_PERIOD = 30  # rows of a bin, for a point on its line


def bins_compared(model: PointsModel, test: Labelled, training: Labelled | None = None) -> pd.DataFrame:
    """Each bin's share and bad rate in training and in the test. Without `training`, the card's own counts are used.

    `reversed` marks a bin that was safer than its column's average and is now clearly riskier, or the other way round.
    """
    lines, (X, y, weight) = model.table().filter(["segment", "column", "bin", "points", "rows", "bad"]), test
    if training:
        lines["rows"], lines["bad"] = (model.tally(training[0], training[2] * each) for each in (1, training[1]))
    keys = [lines[name] for name in lines.filter(["segment", "column"])]

    def in_column(values: np.ndarray | pd.Series) -> pd.Series:
        return pd.Series(values).groupby(keys).transform("sum").replace(0, np.nan)

    rows, bad, squares = (model.tally(X, each) for each in (weight, weight * y, weight**2))
    rows_or_none, usual = np.where(rows > 0, rows, np.nan), in_column(bad) / in_column(rows)
    distance = (bad / rows_or_none - usual) * rows_or_none / np.sqrt(squares * usual * (1 - usual))
    bad_rate = lines["bad"] / lines["rows"].replace(0, np.nan)
    before = bad_rate - in_column(lines["bad"]) / in_column(lines["rows"])
    table = lines.drop(columns=["rows", "bad"]).assign(
        training_share=lines["rows"] / in_column(lines["rows"]),
        test_share=rows / in_column(rows),
        training_bad_rate=bad_rate,
        test_bad_rate=bad / rows_or_none,
        test_rows=rows,
        reversed=(distance.abs() > CLEAR) & (distance * before < 0),
    )
    return table[(table["column"] != BASE) & ((lines["rows"] > 0) | (rows > 0))].reset_index(drop=True)


def bins_over_time(
    model: PointsModel, X: pd.DataFrame, y: np.ndarray, weight: np.ndarray, time: np.ndarray
) -> pd.DataFrame:
    """Each bin's rows and bad rate by day, week, month, quarter or year: the finest that gives at most 12 periods."""
    days, day_of_row = np.unique(time.astype("datetime64[D]"), return_inverse=True)
    options = (pd.DatetimeIndex(days).to_period(unit) for unit in "DWMQY")
    periods = next((each for each in options if each.nunique() <= MOST_PERIODS), pd.DatetimeIndex(days).to_period("Y"))
    codes, names = pd.factorize(periods.astype(str).str[:10])
    lines, tables = model.table().filter(["segment", "column", "bin"]), []
    for code, name in enumerate(names):
        inside = codes[day_of_row] == code
        rows, bad = (model.tally(X[inside], each[inside]) for each in (weight, weight * y))
        tables.append(lines.assign(period=name, rows=rows, bad_rate=bad / np.where(rows > 0, rows, np.nan)))
    return pd.concat(tables).query("column != @BASE and rows > 0").reset_index(drop=True)


def charts_over_time(over_time: pd.DataFrame) -> Iterator[Chart]:
    note = f"Lines that keep their order show bins that last. A point needs {FEWEST_IN_A_PERIOD} rows."
    shown = over_time[over_time["rows"] >= FEWEST_IN_A_PERIOD]
    for names, own in shown.groupby(list(shown.filter(["column", "segment"])), sort=False):
        own = for_page(own[["period", "bin", "bad_rate"]], 40)
        title = f"Bad rate over time: {' in '.join(names)}"
        yield Chart(title, "line", own, "period", ["bad rate"], note, series="bin", percent=["bad rate"])
