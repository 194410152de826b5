"""One-column models as class histograms, which cost a hundredth of a boosted model."""

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category

BINS = 32
EDGE_ROWS = 4096
PRIOR_ROWS = 20


def spaced(rows: int, most: int) -> slice:
    """At most `most` evenly spaced rows."""
    return slice(None, None, max(1, -(-rows // most)))


def binned(column: pd.Series, bins: int = BINS) -> np.ndarray:
    """Each row's bin: 0 for a gap, then levels, or ranges of about equal size. Labels play no part."""
    if is_category(column):
        return column.array.codes.astype(np.int32) + 1
    values = column.to_numpy()
    present = values == values
    known = values if present.all() else values[np.flatnonzero(present)]
    ordered = np.sort(known[spaced(len(known), EDGE_ROWS)])
    codes = present.astype(np.uint8)
    if len(ordered):
        edges, repeats = np.unique(ordered[np.arange(1, bins) * len(ordered) // bins], return_counts=True)
        # A value that fills bins gets one to itself, so that rare values on either side stand apart.
        below = np.nextafter(edges[repeats > 1], -np.inf)
        for edge in (*edges, *below):  # vector comparisons beat a binary search at this size
            codes += (values > edge).view(np.uint8)
    return codes


def discretised(sample: Sample, bins: int, levels: int) -> np.ndarray:
    """Columns × rows of codes, where 0 is a gap. Labels play no part.

    A category keeps its commonest `levels` and the others share a code, so that none tells rows apart as an
    id would.
    """

    def codes(name: str) -> np.ndarray:
        each = binned(sample.X[name], bins)
        if not is_category(sample.X[name]):
            return each
        commonest = np.argsort(-np.bincount(each, sample.weight)[1:], kind="stable")
        return np.append(0, 1 + np.minimum(np.argsort(commonest), levels))[each]

    return np.array(in_threads(codes, sample.columns), dtype=np.uint8).reshape(-1, len(sample))


def histogram(codes: np.ndarray, y: np.ndarray, weight: np.ndarray, size: int) -> np.ndarray:
    """Bins by (good, bad) weight."""
    cells = codes.astype(np.intp)
    cells *= 2
    cells += y
    return np.bincount(cells, weight, 2 * size).reshape(size, 2)


def lifts(counts: np.ndarray) -> np.ndarray:
    """Each bin's bad rate less the overall one, shrunk towards 0 where rows are few."""
    rows = counts.sum(axis=1)
    return (counts[:, 1] - rows * counts[:, 1].sum() / max(rows.sum(), 1e-300)) / (rows + PRIOR_ROWS)


def mid_ranks(scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The share of the weight that scores lower, with half of the ties."""
    tie = np.unique(scores, return_inverse=True)[1]
    tied = np.bincount(tie, weight)
    return ((np.cumsum(tied) - tied / 2) / tied.sum())[tie]


def binned_auc(scores: np.ndarray, counts: np.ndarray) -> float:
    """The AUC of giving each bin its score; NaN without both classes."""
    good, bad = counts.T
    if not (good.any() and bad.any()):
        return np.nan
    return float((mid_ranks(scores, good) * bad).sum() / bad.sum())


def cross_fitted_auc(codes: np.ndarray, y: np.ndarray, weight: np.ndarray, fold: np.ndarray) -> float:
    """The mean AUC of each fold under the other folds' bad rates."""
    size, folds = int(codes.max()) + 1, int(fold.max()) + 1
    counts = histogram(fold * size + codes, y, weight, folds * size).reshape(folds, size, 2)
    total = counts.sum(axis=0)
    aucs = [binned_auc(lifts(total - own), own) for own in counts if own.any(axis=0).all()]
    return float(np.mean(aucs)) if aucs else np.nan


def row_weights(weight: np.ndarray) -> np.ndarray:
    """Weights with a mean of 1, so that their unit does not change how much rates are shrunk."""
    return weight / weight.mean()
