"""Fitting each column's bins."""

from dataclasses import replace

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category, level_key
from risk_pipeline.errors import UserError
from risk_pipeline.names import suggestion
from risk_pipeline.scorecard.bins import Bins, ColumnBins, Cuts, written
from risk_pipeline.scorecard.card_file import FileColumn
from risk_pipeline.scorecard.card_settings import Binning, Override
from risk_pipeline.scorecard.cells import Numbers, shrunk_rates
from risk_pipeline.scorecard.optimal import FEW_CELLS, optimal_cuts
from risk_pipeline.scorecard.tree import tree_cuts
from risk_pipeline.scorecard.woe import Rows, weighed

DEFAULTS, NO_OVERRIDE = Binning(), Override()
ROWS_IN_A_BIN = 50  # enough for a bin to fall under 5% of the rows
ROWS_WITH_FEW_CELLS = 20
TREE_CANDIDATES = 10_000  # as good as every value
RARE_ROWS = 10  # a category with fewer goes with the unseen ones
MANY_CATEGORIES = 20
FOLDS = 5
THREADS_FROM = 30_000  # rows; on fewer, threads only contend for the interpreter


def fit_bins(sample: Sample, settings: Binning = DEFAULTS) -> Bins:
    """Bins for every column of the sample."""
    rows = Rows.of(sample)

    def fit(name: str) -> ColumnBins:
        column, override = sample.X[name], settings.columns.get(name, NO_OVERRIDE)
        _check(name, column, override)
        specials = sample.special_values.get(name, [])
        if cuts := _frozen(column, specials, settings, override):
            return weighed(cuts, rows.by_bin(cuts, column), "fixed", rows, settings, column)
        if not is_category(column):
            return _number_bins(column, rows, specials, settings, override)
        bins = _category_bins(column, rows, specials, settings, override)
        if override.groups or override.order or sum(map(len, bins.cuts.groups or [])) <= MANY_CATEGORIES:
            return bins
        woe = _cross_fitted(sample, name, settings)
        good, bad = (np.average(woe, weights=sample.weight * (sample.y == y)) for y in (0, 1))
        bins = replace(bins, held_out_iv=max(float(good - bad), 0.0))
        bins.memo.update(y=sample.y, index=bins.cuts.index(column), woe=woe)
        return bins

    fitted = (in_threads if len(sample) > THREADS_FROM else map)(fit, sample.columns)
    return Bins(dict(zip(sample.columns, fitted, strict=True)))


def training_woe(sample: Sample, bins: Bins, settings: Binning = DEFAULTS, rows: slice = slice(None)) -> np.ndarray:
    """`bins.woe` for the rows that the bins were fitted on, to fit a model with.

    A row helps to place its own category, so a column of many categories looks better than it is. Such a
    column takes its WOE from bins fitted on other folds.
    """
    woe = np.empty((len(sample.y[rows]), len(bins.columns)), order="F")

    def fill(position: int) -> None:
        name = bins.columns[position]
        index, from_other_folds = placed(sample, name, bins.by_column[name], settings)
        if from_other_folds is None:
            bins.by_column[name].woe.take(index[rows], out=woe[:, position], mode="clip")
        else:
            woe[:, position] = from_other_folds[rows]

    list((in_threads if len(sample) > THREADS_FROM else map)(fill, range(woe.shape[1])))
    return woe


def placed(sample: Sample, name: str, bins: ColumnBins, settings: Binning) -> tuple[np.ndarray, np.ndarray | None]:
    """Each training row's bin and, in a column of many categories, its WOE from other folds."""
    if bins.memo.get("y") is not sample.y:
        woe = None if bins.held_out_iv is None else _cross_fitted(sample, name, settings)
        bins.memo.update(y=sample.y, index=bins.cuts.index(sample.X[name]), woe=woe)
    return bins.memo["index"], bins.memo["woe"]


def cuts_of_file(column: pd.Series, found: FileColumn, path: str) -> Cuts:
    """The bins that a card's file gives this column."""
    if is_category(column) != (found.groups is not None):
        problem = "intervals, but it holds categories" if is_category(column) else "categories, but it holds numbers"
        raise UserError(
            f"{path} gives '{column.name}' {problem}. Write a bin of numbers as [10, 20), and list a column of codes "
            "under `categories`."
        )
    return Cuts(found.edges, found.specials, found.groups)


def _frozen(column: pd.Series, specials: list[float], settings: Binning, override: Override) -> Cuts | None:
    """An override that shapes the bins thaws its column."""
    found = settings.frozen and settings.frozen.columns.get(str(column.name))
    if not settings.frozen or not found or set(override.decisions) - {"merge", "neutral"}:
        return None
    cuts = cuts_of_file(column, found, settings.frozen.path)
    return cuts if is_category(column) else replace(cuts, specials=sorted({*cuts.specials, *map(float, specials)}))


def _check(name: str, column: pd.Series, override: Override) -> None:
    key = f"bins.columns.{name}"
    named = [level for group in override.groups or [override.order or []] for level in group]
    if not is_category(column):
        if named:
            raise UserError(f"{key}: the column holds numbers. Give `edges`, or list it under `categories`.")
        return
    if override.edges is not None or (override.trend and not override.order):
        raise UserError(f"{key}: the column holds categories. Give `groups`, or an `order` for a trend.")
    check_named(key, named, column)


def check_named(key: str, named: list[str], column: pd.Series) -> None:
    """Refuse a category that no row has, unless all that rows have are named too: it may be a misspelling of one."""
    known, given = {level_key(level): level for level in column.cat.categories[:-1]}, set(map(level_key, named))
    strangers = [level for level in named if level_key(level) not in known]
    if strangers and (left_out := [level for spelling, level in known.items() if spelling not in given]):
        raise UserError(f"{key}: no training row has '{strangers[0]}'. {suggestion(strangers[0], left_out)}")


def _joined(
    good: np.ndarray, bad: np.ndarray, rows: Rows, settings: Binning, override: Override, trend: str
) -> tuple[list[int], str]:
    enough = ROWS_IN_A_BIN if len(good) - 1 > FEW_CELLS else ROWS_WITH_FEW_CELLS
    least = sum(rows.totals) * (override.min_share or settings.min_share or min(max(enough / rows.count, 0.005), 0.05))
    most = override.max_bins or settings.max_bins
    if settings.method == "tree":
        return tree_cuts(good, bad, least, settings.leaves, most, trend)
    return optimal_cuts(good, bad, rows.totals, least, most, trend, settings.caution, rows.evidence)


def _number_bins(
    column: pd.Series, rows: Rows, specials: list[float], settings: Binning, override: Override
) -> ColumnBins:
    cuts = Cuts(specials=sorted({float(value) for value in specials}))
    values, aside = column.to_numpy(), np.empty((2, 0))
    if cuts.specials:
        index = cuts.index(column)
        values, aside = np.where(index == 0, values, np.nan), rows.by_class(index, cuts.missing + 1)[:, 1:-1]
    if rows.weight is not None:
        values = np.where(rows.weight > 0, values, np.nan)
    numbers = Numbers.of(values, rows.is_bad, rows.weight)
    if override.edges is not None:
        edges, trend = np.array(override.edges, dtype=np.float64), "fixed"
    elif override.merge:  # the trend must hold with the merged rows in place
        merged = Numbers.of(_with_merged(values, column, cuts, override.merge), rows.is_bad, rows.weight)
        edges, trend = _best_edges(merged, rows, settings, override)
    else:
        edges, trend = _best_edges(numbers, rows, settings, override)
    counts = np.hstack([np.diff(numbers.running(edges)), aside])
    counts = np.column_stack([counts, rows.totals - counts.sum(axis=1)])
    cuts = replace(cuts, edges=edges.tolist())
    return weighed(cuts, counts, trend, rows, settings, column)


def _with_merged(values: np.ndarray, column: pd.Series, cuts: Cuts, merge: dict[str, str]) -> np.ndarray:
    """The values, where missing and special ones that join a number's bin have become that number."""
    index, key = cuts.index(column), f"bins.columns.{column.name}"
    for source, target in merge.items():
        number = pd.to_numeric(target, errors="coerce")
        if np.isfinite(number) and cuts.find(source, key) >= cuts.regular > cuts.find(target, key):
            values = np.where(index == cuts.find(source, key), number, values)
    return values


def _best_edges(numbers: Numbers, rows: Rows, settings: Binning, override: Override) -> tuple[np.ndarray, str]:
    def best_of(edges: np.ndarray) -> tuple[np.ndarray, str]:
        good, bad = numbers.running(edges)
        chosen, shape = _joined(good, bad, rows, settings, override, override.trend or settings.trend)
        return edges[np.array(chosen, dtype=int) - 1], shape

    if settings.method == "tree":
        return best_of(numbers.spread_edges(TREE_CANDIDATES))
    edges = numbers.spread_edges(settings.candidates)
    if settings.caution:
        return best_of(edges)
    # Finer edges add IV on the training rows and hardly any on others, so only those who ask get them.
    least = sum(rows.totals) * max(override.min_share or settings.min_share or 0.05, 1 / settings.candidates)
    edges, shape = best_of(np.union1d(edges, numbers.sharp_edges(least)))
    return best_of(numbers.edges_near(edges, 1 / settings.candidates)) if len(edges) else (edges, shape)


def _category_bins(
    column: pd.Series, rows: Rows, specials: list[float], settings: Binning, override: Override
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
        chosen, trend = _joined(good[ends], bad[ends], rows, settings, override, trend)
        runs = np.split(np.array(levels, dtype=object), ends[chosen]) if levels else []
        groups = [list(run) if override.order else sorted(run) for run in runs] + [[code] for code in apart]
    cuts = Cuts(groups=groups)
    return weighed(cuts, rows.by_bin(cuts, column), trend, rows, settings, column)


def _ordered_levels(
    column: pd.Series, rows: Rows, order: list[str] | None, apart: list[str]
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The categories that are not rare, from the safest, with their good and bad weights."""
    if order := [level for level in order or [] if level not in apart]:
        each = Cuts(groups=[[level] for level in order])
        good, bad = rows.by_class(each.index(column), each.missing + 1)[:, : len(order)]
        return order, good, bad
    levels = column.cat.categories
    good, bad = rows.by_class(column.array.codes.astype(np.intp) + 1, len(levels) + 1)[:, 1:]
    enough = sum(rows.totals) * min(RARE_ROWS / rows.count, 0.05) * (1 - 1e-9)
    common = np.flatnonzero((good + bad >= enough) & ~levels.isin(apart))
    good, bad = good[common], bad[common]
    size = good + bad
    rate = shrunk_rates(good * rows.evidence, bad * rows.evidence) if len(common) > MANY_CATEGORIES else bad / size
    by_rate = np.argsort(rate, kind="stable")
    return levels[common[by_rate]].tolist(), (size * (1 - rate))[by_rate], (size * rate)[by_rate]


def _cross_fitted(sample: Sample, name: str, settings: Binning) -> np.ndarray:
    column, fold, woe = sample.X[name], sample.folds(FOLDS), np.zeros(len(sample))
    override, specials = settings.columns.get(name, NO_OVERRIDE), sample.special_values.get(name, [])
    for held in (fold == each for each in range(FOLDS)):
        weight = sample.weight * ~held
        if np.count_nonzero(np.bincount(sample.y, weight)) == 2:
            rows = Rows.of(replace(sample, weight=weight))
            bins = _category_bins(column, rows, specials, settings, override)
            woe[held] = bins.woe[bins.cuts.index(column)[held]]
    return woe
