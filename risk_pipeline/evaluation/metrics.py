"""Weighted measures of a ranking, and their 95% intervals.

A measure that the rows cannot give, such as the AUC of one class, is NaN. Intervals come from each row's
influence on the measure (the infinitesimal jackknife, which for AUC is DeLong's method), so none resamples.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from risk_pipeline.core.scale import expit, logit

Z = 1.959964


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


UNKNOWN = Estimate(math.nan, math.nan, math.nan)


def ratio(above: float, below: float) -> float:
    return float(above / below) if below else math.nan


def weights(weight: Any, rows: int) -> np.ndarray:
    return np.ones(rows) if weight is None else np.asarray(weight, dtype=np.float64)


def effective_rows(weight: np.ndarray) -> float:
    """How many rows of equal weight would tell as much."""
    return float(weight.sum() ** 2 / np.square(weight).sum()) if weight.any() else 0.0


def standard_error(influence: np.ndarray, cluster: np.ndarray | None = None) -> float:
    """Rows of one cluster (codes from 0), such as a client, count as one draw if that is more cautious."""
    together = 0 if cluster is None else np.square(np.bincount(cluster, influence)).sum()
    return math.sqrt(max(np.square(influence).sum(), together))


def clusters(codes: np.ndarray) -> np.ndarray:
    """Codes from 0, in which each row of nobody (-1) stands alone."""
    return np.where(codes < 0, codes.max(initial=0) + np.cumsum(codes < 0), codes)


def wilson(value: float, rows: float, z: float = Z) -> Estimate:
    if not rows or math.isnan(value):
        return UNKNOWN
    middle, spread = value + z * z / (2 * rows), max(value * (1 - value), 0) / rows + (z / (2 * rows)) ** 2
    low, high = ((middle + side * z * math.sqrt(spread)) / (1 + z * z / rows) for side in (-1, 1))
    return Estimate(value, min(max(low, 0), value), max(min(high, 1), value))


def share(hit: np.ndarray, weight: np.ndarray, cluster: np.ndarray | None = None) -> Estimate:
    """The weighted share of hits."""
    value, rows = ratio((hit * weight).sum(), weight.sum()), effective_rows(weight)
    if cluster is not None and 0 < value < 1:
        error = standard_error(weight * (hit - value) / weight.sum(), cluster)
        rows = min(rows, value * (1 - value) / error**2) if error else rows
    return wilson(value, rows)


class Ranking:
    """Rows sorted once, riskiest first. Rows that tie make one step; every array here has a value a step."""

    def __init__(self, y: Any, p: Any, weight: Any = None, cluster: np.ndarray | None = None) -> None:
        self.y, self.p = np.asarray(y, dtype=bool), np.asarray(p, dtype=np.float64)
        self.weight, self.cluster = weights(weight, len(self.y)), cluster
        negated, self.step = np.unique(-self.p, return_inverse=True)
        self.thresholds = -negated
        self.bad = np.bincount(self.step, self.weight * self.y).astype(np.float64, copy=False)
        self.good = np.bincount(self.step, self.weight * ~self.y).astype(np.float64, copy=False)
        self.caught, self.refused = self.bad.cumsum(), self.good.cumsum()  # at this threshold or above
        self.all_bad, self.all_good = float(self.bad.sum()), float(self.good.sum())
        self.has_both = self.all_bad > 0 and self.all_good > 0

    @cached_property
    def _safer_good(self) -> np.ndarray:
        return 1 - (self.refused - self.good / 2) / self.all_good

    @cached_property
    def _flagged(self) -> np.ndarray:
        return np.maximum(self.caught + self.refused, 1e-100)  # leading steps may weigh nothing

    @cached_property
    def _gaps(self) -> np.ndarray:
        return self.caught / self.all_bad - self.refused / self.all_good

    @cached_property
    def auc(self) -> float:
        return float((self.bad * self._safer_good).sum() / self.all_bad) if self.has_both else math.nan

    @cached_property
    def average_precision(self) -> float:
        return ratio((self.bad * self.caught / self._flagged).sum(), self.all_bad)

    @cached_property
    def ks(self) -> float:
        return float(np.abs(self._gaps).max()) if self.has_both else math.nan

    def influence(self, measure: str) -> np.ndarray:
        """Each row's weight times the slope of `auc`, `average_precision` or `ks` in that weight."""
        if measure == "auc":
            of_bad = (self._safer_good - self.auc) / self.all_bad
            of_good = ((self.caught - self.bad / 2) / self.all_bad - self.auc) / self.all_good
        elif measure == "average_precision":
            pull = self.bad / self._flagged**2
            from_here = [(pull * total)[::-1].cumsum()[::-1] for total in (self.refused, self.caught)]
            of_bad = (self.caught / self._flagged + from_here[0] - self.average_precision) / self.all_bad
            of_good = -from_here[1] / self.all_bad
        else:
            widest = np.abs(self._gaps).argmax()
            above, sign = np.arange(len(self.bad)) <= widest, np.sign(self._gaps[widest])
            of_bad = sign * (above - self.caught[widest] / self.all_bad) / self.all_bad
            of_good = sign * (self.refused[widest] / self.all_good - above) / self.all_good
        return self.weight * np.where(self.y, of_bad[self.step], of_good[self.step])

    def estimate(self, measure: str) -> Estimate:
        if not self.has_both:
            return UNKNOWN
        value, error = getattr(self, measure), standard_error(self.influence(measure), self.cluster)
        scarcer = min(effective_rows(self.weight[self.y]), effective_rows(self.weight[~self.y]))
        if error < 1e-12 or scarcer < 5:  # too few rows or errors to show their own spread
            return wilson(value, scarcer)
        reach = Z * error / (value * (1 - value))
        return Estimate(value, *expit(logit(np.array(value)) + np.array([-reach, reach])).tolist())

    def lead_over(self, other: "Ranking", measure: str = "auc") -> Estimate:
        """The paired difference from another ranking of the same rows."""
        if not self.has_both:
            return UNKNOWN
        lead = getattr(self, measure) - getattr(other, measure)
        reach = Z * standard_error(self.influence(measure) - other.influence(measure), self.cluster)
        return Estimate(lead, lead - reach, lead + reach)

    def take(self, rows: np.ndarray) -> "Ranking":
        cluster = None if self.cluster is None else self.cluster[rows]
        return Ranking(self.y[rows], self.p[rows], self.weight[rows], cluster)

    def alike(self, p: Any) -> "Ranking":
        """The same rows under another score."""
        return Ranking(self.y, p, self.weight, self.cluster)

    @cached_property
    def bad_rate(self) -> Estimate:
        return share(self.y, self.weight, self.cluster)

    def riskiest(self, part: float) -> np.ndarray:
        """How much of each row lies in the riskiest `part` of the weight. Tied rows share the last places."""
        size = self.bad + self.good
        room = part * size.sum() - (self.caught + self.refused - size)
        return np.clip(room / np.maximum(size, 1e-100), 0, 1)[self.step]


def auc(y: Any, p: Any, weight: Any = None) -> float:
    return Ranking(y, p, weight).auc


def average_precision(y: Any, p: Any, weight: Any = None) -> float:
    return Ranking(y, p, weight).average_precision


def ks(y: Any, p: Any, weight: Any = None) -> float:
    return Ranking(y, p, weight).ks


def auc_difference(y: Any, p: Any, q: Any, weight: Any = None) -> Estimate:
    """The AUC of `p` less that of `q`, with its paired interval."""
    return Ranking(y, p, weight).lead_over(Ranking(y, q, weight))


def mean(values: Any, weight: Any = None) -> float:
    weight = weights(weight, len(values))
    return ratio((values * weight).sum(), weight.sum())


def log_loss(y: Any, p: Any, weight: Any = None) -> float:
    p = np.asarray(p, dtype=np.float64)
    return mean(-np.log(np.maximum(np.where(np.asarray(y, dtype=bool), p, 1 - p), 1e-15)), weight)


def brier(y: Any, p: Any, weight: Any = None) -> float:
    return mean(np.square(np.asarray(p, dtype=np.float64) - np.asarray(y)), weight)


def decision_rates(y: Any, flagged: Any, weight: Any = None) -> dict[str, float]:
    """What a yes-or-no decision gets right and wrong."""
    cells = 2 * np.asarray(y, dtype=np.int64) + np.asarray(flagged, dtype=bool)
    passed, refused, missed, caught = counts = np.bincount(cells, weights(weight, len(cells)), minlength=4)
    return {
        "flagged": ratio(caught + refused, counts.sum()),
        "accuracy": ratio(caught + passed, counts.sum()),
        "precision": ratio(caught, caught + refused),
        "recall": ratio(caught, caught + missed),
        "f1": ratio(2 * caught, 2 * caught + refused + missed),
        "miss_rate": ratio(missed, caught + missed),
        "false_alarm_rate": ratio(refused, refused + passed),
    }
