"""Weights of evidence (WOE), and how much evidence weighted rows hold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from risk_pipeline.core.sample import Sample
from risk_pipeline.errors import UserError
from risk_pipeline.scorecard.bins import SMALL_SHARE, ColumnBins, Cuts
from risk_pipeline.scorecard.card_settings import Binning
from risk_pipeline.scorecard.optimal import HALF_A_ROW

SCARCE = 5  # a missing, special or other bin with fewer rows of a class has its WOE drawn to 0
FEWEST_ROWS, ENOUGH_ROWS = 20, 50
CLEARLY_SAFER = 2.33  # standard errors: p = 0.01


def frequencies(weight: np.ndarray) -> np.ndarray:
    """Weights as numbers of rows. Those that average under 1 cannot be, and are scaled up."""
    return weight / min(weight[weight > 0].mean(), 1.0)


@dataclass(frozen=True)
class Rows:
    """The labels and weights of the training rows.

    A sampling weight says how many rows one stands for, and adds no evidence: one good row with a weight of 20 is
    still one row. Shares and rates follow the weights, and tests and least sizes follow the real rows.
    """

    is_bad: np.ndarray
    weight: np.ndarray | None  # None when all are 1, which sorts much faster
    totals: tuple[float, float]  # the weight of good and of bad
    unit: np.ndarray  # the weight of one real good row, and of one real bad row (Kish)

    @classmethod
    def of(cls, sample: Sample) -> "Rows":
        is_bad, weight = sample.y == 1, None
        if (sample.weight != 1).any():
            weight = sample.weight if sample.counts_rows else frequencies(sample.weight)
        bad_rows = np.count_nonzero(is_bad)  # far faster than a count by class
        totals = (
            np.array([len(is_bad) - bad_rows, bad_rows], float) if weight is None else np.bincount(is_bad, weight, 2)
        )
        if not totals.all():
            raise UserError("The training rows hold only one class. Check `label` and `split`.")
        unit = np.ones(2) if weight is None or sample.counts_rows else np.bincount(is_bad, weight**2) / totals
        return cls(is_bad, weight, (totals[0], totals[1]), unit.clip(1))

    @property
    def count(self) -> float:
        """The effective number of rows."""
        return float((self.totals / self.unit).sum())

    @property
    def evidence(self) -> float:
        """What a unit of weight is worth, in real rows. It gives the log-odds of bad their true variance."""
        return float((1 / np.array(self.totals)).sum() / (self.unit / self.totals).sum())

    def by_class(self, index: np.ndarray, size: int) -> np.ndarray:
        """The good and the bad weight at each index."""
        return np.bincount(index + size * self.is_bad, self.weight, 2 * size).reshape(2, size).astype(float)

    def by_bin(self, cuts: Cuts, column: pd.Series) -> np.ndarray:
        return self.by_class(cuts.index(column), cuts.missing + 1)


def evidence(sample: Sample) -> np.ndarray:
    """Weights under which a likelihood gives true standard errors and tests."""
    rows = Rows.of(sample)
    return sample.weight if rows.weight is None else rows.weight * rows.evidence


def weighed(cuts: Cuts, counts: np.ndarray, trend: str, rows: Rows, settings: Binning, column: pd.Series) -> ColumnBins:
    """Bins with their WOE, from the good and the bad weight of each. Merged bins share the WOE of their sum."""
    own = np.where(counts > 1e-10 * counts.sum(), counts, 0.0)  # differences of sums leave dust
    override, key = settings.columns.get(str(column.name)), f"bins.columns.{column.name}"
    find = partial(cuts.find, key=key, rare=column.cat.categories if cuts.groups is not None else ())
    home = _homes(cuts, own, (override and override.merge) or {}, find)
    counts, totals = own @ (home[:, None] == home), own.sum(axis=1, keepdims=True)
    real, regular, empty = counts / rows.unit[:, None], home < cuts.regular, counts.sum(axis=0) == 0
    scarce = np.where(regular, counts.min(axis=0) < HALF_A_ROW, real.min(axis=0) < SCARCE)
    # A bin that is short of a class gets half a row of the rarer class, and the other class in proportion.
    shares = counts / totals + scarce * 0.5 / (totals[:, 0] / rows.unit).min()
    woe = np.log(shares[0] / shares[1])

    size, rate = real.sum(axis=0), rows.totals[1] / rows.unit[1] / rows.count
    large = counts.sum(axis=0) >= SMALL_SHARE * totals.sum()
    clear = np.abs(size * rate - real[1]) > CLEARLY_SAFER * np.sqrt(size * rate * (1 - rate))
    trusted = (size >= FEWEST_ROWS) & (clear | (large & ~scarce))
    thin = np.where(regular, (trend == "fixed") & (size < ENOUGH_ROWS) & ~trusted, ~trusted)
    if cuts.groups is not None:  # a few rare categories cannot vouch for unseen ones
        thin |= (home == cuts.regular) & (scarce | ~large)
    woe[thin] = woe[thin].clip(max=0)
    if settings.unseen == "riskiest":
        woe[empty] = min(woe[~empty].min(), 0.0)
    for label in (override and override.neutral) or []:
        woe[home == home[find(label)]] = 0
    return ColumnBins(cuts, own[0], own[1], woe, trend, thin=thin | empty)


def _homes(cuts: Cuts, counts: np.ndarray, merge: dict[str, str], find: Callable[[str], int]) -> np.ndarray:
    """For each bin, the first of those that it is merged with."""
    home = np.arange(cuts.missing + 1)
    rates = (counts[1] + 1e-9 * counts[1].sum()) / (counts.sum(axis=0) + 1e-9 * counts.sum())
    for source, target in merge.items():
        at = find(source)
        if target == "nearest":
            others = (home < cuts.regular) & (home != home[at])
            to = int(np.where(others, np.abs(rates - rates[at]), np.inf).argmin())
        else:
            to = find(target)
        home[np.isin(home, home[[at, to]])] = home[[at, to]].min()
    return home
