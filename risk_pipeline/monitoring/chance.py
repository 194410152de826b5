"""Whether noise alone could explain a difference between two sets of shares."""

import math

import numpy as np


def surprise(expected: np.ndarray, expected_rows: float, actual: np.ndarray, rows: float) -> float:
    """Minus the logarithm of a cautious p-value that both samples come from one distribution.

    It is Chernoff's bound on the likelihood-ratio test, which unlike Pearson's holds up on nearly empty bins.
    """
    if not (expected_rows and rows):
        return 0
    counts = np.array([expected * expected_rows, actual * rows])
    pooled = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    seen = counts > 0
    statistic, freedom = (
        2 * (counts[seen] * np.log(counts[seen] / pooled[seen])).sum(),
        seen.any(axis=0).sum() - 1,
    )
    if statistic <= freedom or not freedom:
        return 0
    return float(statistic - freedom - freedom * math.log(statistic / freedom)) / 2


def share_surprise(expected: float, expected_rows: float, actual: float, rows: float) -> float:
    return surprise(np.array([expected, 1 - expected]), expected_rows, np.array([actual, 1 - actual]), rows)


def design_effect(bins: np.ndarray, weight: np.ndarray, cluster: np.ndarray | None) -> float:
    """How many rows tell as much as one independent row, where a client's rows resemble each other."""
    shares = np.bincount(bins, weight) / (weight.sum() or 1)
    if cluster is None or np.count_nonzero(shares) < 2:
        return 1
    sizes, spread = np.bincount(cluster, weight), 0.0
    for at in np.flatnonzero(shares):
        spread += np.square(np.bincount(cluster, weight * (bins == at)) - sizes * shares[at]).sum() / shares[at]
    return max(1, float(spread / (np.count_nonzero(shares) - 1) / np.square(weight).sum()))
