"""The false discovery test of bins. Chosen to fit the label, the bins of pure noise have IV too."""

import numpy as np

from risk_pipeline.core.sample import Sample
from risk_pipeline.scorecard.bins import Bins, ColumnBins
from risk_pipeline.scorecard.woe import Rows

CUT_DEGREES = 2  # what the search for an edge's place adds to the chi-square of noise, roughly


def lucky(bins: Bins, sample: Sample, most: float) -> dict[str, str]:
    """The reasons of the columns that must go, so that at most the share `most` of the rest is noise.

    Benjamini and Hochberg's rule is lenient where most columns are real, and strict where few are.
    """
    from scipy.special import chdtrc  # scipy.stats takes longer to import than a card to fit

    if len(bins.columns) < 2:
        return {}
    statistics, degrees = np.array([_test(column) for column in bins.by_column.values()]).T
    p_values = chdtrc(degrees.clip(1), statistics.clip(0) * Rows.of(sample).evidence)
    rising = np.sort(p_values)
    passing = rising[rising <= most * np.arange(1, len(rising) + 1) / len(rising)]
    failed = p_values > passing.max(initial=rising[0])  # a model needs one column
    return {
        name: f"its bins may be chance: p-value of {p:.2g} among {len(p_values)} columns"
        for name, p, goes in zip(bins.columns, p_values, failed, strict=True)
        if goes
    }


def _test(column: ColumnBins) -> tuple[float, int]:
    """The bins' chi-square, and its degrees of freedom."""
    rows = column.good + column.bad
    rate = column.bad.sum() / rows.sum()
    if column.held_out_iv is not None:
        return column.held_out_iv * rows.sum() * rate * (1 - rate), column.degrees
    statistic = ((column.bad - rows * rate)[rows > 0] ** 2 / rows[rows > 0]).sum() / (rate * (1 - rate))
    return statistic, column.degrees + CUT_DEGREES * len(column.cuts.edges) * (column.trend != "fixed")
