"""The published binning: a tree's leaves, merged by chi-square."""

from itertools import pairwise

import numpy as np

from risk_pipeline.scorecard.optimal import ALLOWED, HALF_A_ROW


def tree_cuts(
    good: np.ndarray, bad: np.ndarray, min_weight: float, leaves: int, max_bins: int, trend: str
) -> tuple[list[int], str]:
    """Like `optimal_cuts`. Merging goes on until the bins are few enough, mixed and of an allowed shape."""
    bounds = _grown(good, bad, min_weight, leaves)
    while len(bounds) > 2:
        goods, bads = np.diff(good[bounds]), np.diff(bad[bounds])
        pure = np.minimum(goods, bads) < HALF_A_ROW
        shape = _shape(bads / (goods + bads))
        if not pure.any() and len(goods) <= max_bins and shape in ALLOWED.get(trend, (trend,)):
            return bounds[1:-1], shape
        # With one degree of freedom, the largest p-value is the smallest statistic.
        statistic = _chi_square(goods[:-1], bads[:-1], goods[1:], bads[1:])
        mergeable = pure[:-1] | pure[1:] | ~pure.any()
        del bounds[1 + int(np.where(mergeable, statistic, np.inf).argmin())]
    return [], "flat"


def _grown(good: np.ndarray, bad: np.ndarray, min_weight: float, leaves: int) -> list[int]:
    """The boundaries of an entropy tree's leaves, grown best first."""
    from scipy.special import entr

    def impurity(start: int | np.ndarray, end: int | np.ndarray) -> np.ndarray:
        goods, bads = good[end] - good[start], bad[end] - bad[start]
        entropy = entr(np.abs(goods)) + entr(np.abs(bads)) - entr(np.abs(goods + bads))
        return np.where(goods + bads >= min_weight, entropy, np.inf)

    bounds = [0, len(good) - 1]
    while len(bounds) <= leaves and impurity(0, len(good) - 1) < np.inf:
        gain = np.zeros(len(good))
        for start, end in pairwise(bounds):
            inner = np.arange(start + 1, end)
            gain[inner] = impurity(start, end) - impurity(start, inner) - impurity(inner, end)
        if gain.max() <= 1e-9 * (good[-1] + bad[-1]):
            break
        bounds = sorted([*bounds, int(gain.argmax())])
    return bounds


def _chi_square(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """With Yates' correction."""
    rows, margins = a + b + c + d, (a + b) * (c + d) * (a + c) * (b + d)
    return rows * (np.abs(a * d - b * c) - rows / 2).clip(0) ** 2 / np.maximum(margins, 1e-300)


def _shape(rates: np.ndarray) -> str:
    moves = np.sign(np.diff(rates))
    turns = int((moves[1:] != moves[:-1]).sum())
    if turns > 1 or not moves.all():
        return "irregular"
    return (("falling", "rising"), ("valley", "peak"))[turns][int(moves[0] > 0)]
