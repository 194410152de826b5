"""Fitting bins and their weights of evidence."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category, level_key
from risk_pipeline.errors import UserError
from risk_pipeline.names import suggestion
from risk_pipeline.scorecard.bins import Bins, ColumnBins, Cuts, written
from risk_pipeline.scorecard.card_settings import Binning, Override
from risk_pipeline.scorecard.cells import Numbers, shrunk_rates
from risk_pipeline.scorecard.optimal import optimal_cuts
from risk_pipeline.scorecard.tree import tree_cuts

DEFAULTS, NO_OVERRIDE = Binning(), Override()
ROWS_IN_A_BIN = 50  # enough for a bin to fall under 5% of the rows
FEW_VALUES, ROWS_WITH_FEW_VALUES = 12, 20  # with few cuts to choose from, a small bin is seldom luck
RARE_ROWS = 10  # a category with fewer goes with the unseen ones
THIN_CLASS = 5  # a missing, special or other bin with fewer rows of a class has its WOE drawn to 0
SMALL_SHARE = 0.05  # rare categories with less cannot vouch for unseen ones
MANY_CATEGORIES = 20
FOLDS = 5
THREADS_FROM = 30_000  # rows; on fewer, threads only contend for the interpreter


def fit_bins(sample: Sample, settings: Binning = DEFAULTS) -> Bins:
    """Bins for every column of the sample."""
    rows = _Rows.of(sample)

    def fit(name: str) -> ColumnBins:
        column, override = sample.X[name], settings.columns.get(name, NO_OVERRIDE)
        _check(name, column, override)
        specials = sample.special_values.get(name, [])
        if not is_category(column):
            return _number_bins(column, rows, specials, settings, override)
        bins = _category_bins(column, rows, specials, settings, override)
        if override.groups or override.order or sum(map(len, bins.cuts.groups or [])) <= MANY_CATEGORIES:
            return bins
        woe = _cross_fitted(sample, name, settings)
        good, bad = (np.average(woe, weights=sample.weight * (sample.y == y)) for y in (0, 1))
        return replace(bins, held_out_iv=max(float(good - bad), 0.0))

    fitted = (in_threads if len(sample) > THREADS_FROM else map)(fit, sample.columns)
    return Bins(dict(zip(sample.columns, fitted, strict=True)))


def training_woe(sample: Sample, bins: Bins, settings: Binning = DEFAULTS) -> np.ndarray:
    """`bins.woe` for the rows that the bins were fitted on, to fit a model with.

    A row helps to place its own category, so a column of many categories looks better than it is. Such a
    column takes its WOE from bins fitted on other folds.
    """
    woe = bins.woe(sample.X)
    for position, (name, column) in enumerate(bins.by_column.items()):
        if column.held_out_iv is not None:
            woe[:, position] = _cross_fitted(sample, name, settings)
    return woe


def frequencies(weight: np.ndarray) -> np.ndarray:
    """Weights as numbers of rows. Those that average under 1 cannot be, and are scaled up."""
    return weight / min(weight[weight > 0].mean(), 1.0)


def evidence_per_row(y: np.ndarray, weight: np.ndarray) -> float:
    """What a unit of `frequencies` is worth, as a share of a real row.

    Weights with fractions count no rows, and taken as counts they would make luck look like evidence. This
    factor gives the log-odds of bad the variance that they really have.
    """
    if (weight == weight.round()).all():
        return 1.0
    sums, squares = np.bincount(y, weight), np.bincount(y, weight**2)
    return min(float((1 / sums).sum() / (squares / sums**2).sum()), 1.0)


@dataclass(frozen=True)
class _Rows:
    is_bad: np.ndarray
    weight: np.ndarray | None  # None when all are 1, which sorts much faster
    totals: tuple[float, float]  # of good and of bad
    evidence: float  # in a unit of weight

    @classmethod
    def of(cls, sample: Sample) -> "_Rows":
        if np.count_nonzero(np.bincount(sample.y, sample.weight)) < 2:
            raise UserError("The training rows hold only one class. Check `label` and `split`.")
        weight = frequencies(sample.weight)
        good, bad = np.bincount(sample.y, weight)
        return cls(
            sample.y == 1, None if (weight == 1).all() else weight, (good, bad), evidence_per_row(sample.y, weight)
        )

    def by_class(self, index: np.ndarray, size: int) -> np.ndarray:
        """The good and the bad weight at each index."""
        return np.bincount(index + size * self.is_bad, self.weight, 2 * size).reshape(2, size).astype(float)


def _check(name: str, column: pd.Series, override: Override) -> None:
    key = f"bins.columns.{name}"
    named = [level for group in override.groups or [override.order or []] for level in group]
    if not is_category(column):
        if named:
            raise UserError(f"{key}: the column holds numbers. Give `edges`, or list it under `categories`.")
        return
    if override.edges is not None or (override.trend and not override.order):
        raise UserError(f"{key}: the column holds categories. Give `groups`, or an `order` for a trend.")
    if named and not {level_key(level) for level in named} & set(map(level_key, column.cat.categories)):
        raise UserError(f"{key}: no row has any of these. {suggestion(named[0], column.cat.categories[:-1])}")


def _joined(good: np.ndarray, bad: np.ndarray, rows: _Rows, settings: Binning, trend: str) -> tuple[list[int], str]:
    total = sum(rows.totals)
    enough = ROWS_IN_A_BIN if len(good) - 1 > FEW_VALUES else ROWS_WITH_FEW_VALUES
    least = total * (settings.min_share or min(max(enough / rows.evidence / total, 0.005), 0.05))
    if settings.method == "tree":
        return tree_cuts(good, bad, least, settings.leaves, settings.max_bins, trend)
    return optimal_cuts(good, bad, rows.totals, least, settings.max_bins, trend, settings.caution / rows.evidence)


def _number_bins(
    column: pd.Series, rows: _Rows, specials: list[float], settings: Binning, override: Override
) -> ColumnBins:
    cuts = Cuts(specials=sorted({float(value) for value in specials}))
    values, aside = column.to_numpy(), np.empty((2, 0))
    if cuts.specials:
        index = cuts.index(column)
        values, aside = np.where(index == 0, values, np.nan), rows.by_class(index, cuts.missing + 1)[:, 1:-1]
    if rows.weight is not None:
        values = np.where(rows.weight > 0, values, np.nan)
    numbers = Numbers.of(values, rows.is_bad, rows.weight)
    if override.edges is None:
        edges, trend = _best_edges(numbers, rows, settings, override.trend or settings.trend)
    else:
        edges, trend = np.array(override.edges, dtype=np.float64), "fixed"
    counts = np.hstack([np.diff(numbers.running(edges)), aside])
    counts = np.column_stack([counts, rows.totals - counts.sum(axis=1)])
    cuts = replace(cuts, edges=edges.tolist())
    return _weighed(cuts, counts, trend, settings)


def _best_edges(numbers: Numbers, rows: _Rows, settings: Binning, trend: str) -> tuple[np.ndarray, str]:
    def best_of(edges: np.ndarray) -> tuple[np.ndarray, str]:
        good, bad = numbers.running(edges)
        chosen, shape = _joined(good, bad, rows, settings, trend)
        return edges[np.array(chosen, dtype=int) - 1], shape

    edges = numbers.spread_edges(settings.candidates)
    if settings.caution:
        return best_of(edges)
    # Finer edges add IV on the training rows and hardly any on others, so only those who ask get them.
    least = sum(rows.totals) * max(settings.min_share or 0.05, 1 / settings.candidates)
    edges, shape = best_of(np.union1d(edges, numbers.sharp_edges(least)))
    return best_of(numbers.edges_near(edges, 1 / settings.candidates)) if len(edges) else (edges, shape)


def _category_bins(
    column: pd.Series, rows: _Rows, specials: list[float], settings: Binning, override: Override
) -> ColumnBins:
    groups, trend = override.groups, "fixed"
    if groups is None:
        apart = [code for code in sorted(set(map(written, specials))) if code in column.cat.categories]
        levels, good, bad = _ordered_levels(column, rows, override.order, apart)
        good, bad = np.r_[0, np.cumsum(good)], np.r_[0, np.cumsum(bad)]
        ends = np.arange(len(good))
        if len(levels) > settings.candidates:
            marks = np.linspace(0, good[-1] + bad[-1], settings.candidates, endpoint=False)
            after = (good + bad).searchsorted(marks[1:])
            ends = np.unique([0, *(after - 1), *after, len(levels)]).clip(0)
        trend = (override.trend or settings.trend) if override.order else "rising"
        chosen, trend = _joined(good[ends], bad[ends], rows, settings, trend)
        runs = np.split(np.array(levels, dtype=object), ends[chosen]) if levels else []
        groups = [list(run) if override.order else sorted(run) for run in runs] + [[code] for code in apart]
    cuts = Cuts(groups=groups)
    return _weighed(cuts, rows.by_class(cuts.index(column), cuts.missing + 1), trend, settings)


def _ordered_levels(
    column: pd.Series, rows: _Rows, order: list[str] | None, apart: list[str]
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The categories that are not rare, from the safest, with their good and bad weights."""
    if order := [level for level in order or [] if level not in apart]:
        each = Cuts(groups=[[level] for level in order])
        good, bad = rows.by_class(each.index(column), each.missing + 1)[:, : len(order)]
        return order, good, bad
    levels = column.cat.categories
    good, bad = rows.by_class(column.array.codes.astype(np.intp) + 1, len(levels) + 1)[:, 1:]
    common = np.flatnonzero(
        (good + bad >= min(RARE_ROWS / rows.evidence, 0.05 * sum(rows.totals))) & ~levels.isin(apart)
    )
    good, bad = good[common], bad[common]
    size = good + bad
    rate = shrunk_rates(good * rows.evidence, bad * rows.evidence) if len(common) > MANY_CATEGORIES else bad / size
    by_rate = np.argsort(rate, kind="stable")
    return levels[common[by_rate]].tolist(), (size * (1 - rate))[by_rate], (size * rate)[by_rate]


def _weighed(cuts: Cuts, counts: np.ndarray, trend: str, settings: Binning) -> ColumnBins:
    counts = np.where(counts > 1e-10 * counts.sum(), counts, 0.0)  # differences of sums leave dust
    totals, scarcer = counts.sum(axis=1, keepdims=True), counts.min(axis=0)
    thin = np.where(np.arange(len(scarcer)) < cuts.regular, scarcer == 0, scarcer < THIN_CLASS)
    # A thin bin gets half a row of the rarer class, and the other class in proportion.
    shares = counts / totals + thin * 0.5 / totals.min()
    woe = np.log(shares[0] / shares[1])
    empty = counts.sum(axis=0) == 0
    if cuts.groups is not None and (thin[cuts.regular] or counts[:, cuts.regular].sum() < SMALL_SHARE * totals.sum()):
        woe[cuts.regular] = min(woe[cuts.regular], 0.0)
    if settings.unseen == "riskiest":
        woe[empty] = min(woe[~empty].min(), 0.0)
    return ColumnBins(cuts, counts[0], counts[1], woe, trend)


def _cross_fitted(sample: Sample, name: str, settings: Binning) -> np.ndarray:
    column, fold, woe = sample.X[name], sample.folds(FOLDS), np.zeros(len(sample))
    for held in (fold == each for each in range(FOLDS)):
        weight = sample.weight * ~held
        if np.count_nonzero(np.bincount(sample.y, weight)) == 2:
            rows = _Rows.of(replace(sample, weight=weight))
            bins = _category_bins(column, rows, sample.special_values.get(name, []), settings, NO_OVERRIDE)
            woe[held] = bins.woe[bins.cuts.index(column)[held]]
    return woe
