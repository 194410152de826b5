"""The simplest alternative to a model: ranking rows by one column."""

import numpy as np

from risk_pipeline.core.types import is_category
from risk_pipeline.evaluation.drift import Histogram
from risk_pipeline.evaluation.evidence import Evidence, Finding
from risk_pipeline.evaluation.metrics import auc, mean

CANDIDATES, BINS = 8, 20
PRIOR_ROWS = 20  # of the average bad rate, which steady a small bin


def best_single_column(evidence: Evidence, columns: list[str]) -> Finding:
    """The column is chosen, and its bad rates learned, on training rows. `columns` has the most important first."""
    train, test = evidence.train, evidence.test
    rows = evidence.train_rows
    y, weight = train.y[rows], train.weight[rows]
    if not (columns and evidence.ranking.has_both and 0 < y.sum() < len(y)):
        return Finding()
    learn, tried = np.arange(len(rows)) % 2 == 0, []
    for name in columns[:CANDIDATES]:
        values = train.X[name].iloc[rows]
        if is_category(values):
            bins, later = values.array.codes + 1, test.X[name].array.codes + 1
            size = len(values.array.categories) + 1
        else:
            histogram = Histogram.of(values, weight, BINS)
            bins, later, size = histogram.bins_of(values), histogram.bins_of(test.X[name]), histogram.size
            for sign in (1, -1):
                risks = [np.nan_to_num(sign * each.to_numpy(), nan=-np.inf) for each in (values, test.X[name])]
                tried.append((auc(y[~learn], risks[0][~learn], weight[~learn]), name, risks[1]))
        half, whole = (_bad_rates(bins, y, each, size) for each in (weight * learn, weight))
        tried.append((auc(y[~learn], half[bins[~learn]], weight[~learn]), name, whole[later]))
    _, name, risk = max(tried, key=lambda each: np.nan_to_num(each[0]))
    alone = evidence.ranking.alike(risk)
    return Finding(
        metrics={"single_column": {"name": name, "auc": alone.auc, "auc_lead": evidence.ranking.lead_over(alone)}}
    )


def _bad_rates(bins: np.ndarray, y: np.ndarray, weight: np.ndarray, size: int) -> np.ndarray:
    prior = PRIOR_ROWS * weight.mean()
    return (np.bincount(bins, weight * y, size) + prior * mean(y, weight)) / (np.bincount(bins, weight, size) + prior)
