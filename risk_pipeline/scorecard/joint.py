"""Fitting the points of all bins together, and adding two-way tables, where held-out rows say that it pays.

The classic card gives a column one coefficient, so its bins keep the proportions that they have when the column
stands alone. Here each bin gets the points that it earns beside the other columns. A pass over the rows gives the
loss of each fold as a quadratic form, on which all choices are made.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.stored import Stored
from risk_pipeline.models.shared.fit_rows import FOLDS
from risk_pipeline.models.shared.newton import Logistic
from risk_pipeline.scorecard import card_settings as step
from risk_pipeline.scorecard.binning import placed
from risk_pipeline.scorecard.bins import Bins
from risk_pipeline.scorecard.joint_loops import Sums
from risk_pipeline.scorecard.joint_terms import LEVEL, Term
from risk_pipeline.scorecard.two_way import TwoWay
from risk_pipeline.scorecard.woe import Rows, evidence

LAST = FOLDS - 1
FEWEST = 50  # rows of each class, under which held-out rows can say nothing
MOST_CELLS = 1000  # the sums grow with their square
PAIR_ROWS = 30_000  # the curvature comes from at most about so many rows, and the gradient from all
# How far the points may stray from a multiple of WOE, each with the held-out chi-square that it must earn. The edges
# were chosen on all rows, which flatters more freedom.
FREEDOMS = {1.0: 0.0, 8.0: 6.0}
LASTING = 10.0  # with time, the chi-square to gain on the latest rows, as part of any gain fades
ROUNDS = 2  # of the search for tables
TABLE_VARIANCE = 0.4  # of a table's log-odds, in the prior
TABLE_EVIDENCE = 10.0  # the chi-square that a table must gain
SPARE = 4  # tables that are tried beyond those that may enter


@dataclass(frozen=True)
class Joint(Stored, tag="joint"):
    """The result, in log-odds of bad. Without `values`, the classic card stands."""

    gain: float | None = None  # of held-out chi-square over the classic card; None if it could not be measured
    intercept: float = 0.0
    values: dict[str, np.ndarray] = field(default_factory=dict)  # by column and bin
    tables: list[tuple[TwoWay, float]] = field(default_factory=list)  # each with its log-odds, and no points yet


def fit_jointly(sample: Sample, bins: Bins, start: Logistic, settings: step.Card) -> Joint:
    """`start` is the regression on the WOE of these bins."""
    rows = Rows.of(sample)
    if (rows.totals / rows.unit).min() < FEWEST or not 0 < sum(
        len(b.woe) for b in bins.by_column.values()
    ) < MOST_CELLS:
        return Joint()
    fit = _Fit(sample, bins, settings)
    classic = (bins.by_column[name].woe * each for name, each in zip(bins.columns, start.coefficients, strict=True))
    sums = fit.sums(np.r_[start.intercept, *classic])
    gains = fit.held_out_gains(sums)
    gain = gains[freedom := max(gains, key=lambda each: gains[each] - FREEDOMS[each])]
    if gain <= (0 if sample.time is None else LASTING):
        return Joint(gain)
    fit.allow(freedom)
    sums = fit.sums(fit.solved(sums))
    for _ in range(ROUNDS):
        before = len(fit.tables)
        if before < settings.two_way and (tables := fit.best_tables(sums)):
            sums = fit.with_tables(tables, sums)
        if len(fit.tables) == before:
            break
        sums = fit.sums(fit.solved(sums))
    return fit.result(gain, fit.solved(sums), sums)


class _Fit:
    """Cells are the intercept, each column's bins, and then two for each table: its condition fails, or holds."""

    def __init__(self, sample: Sample, bins: Bins, settings: step.Card) -> None:
        self.settings, self.y, self.weight = settings, sample.y, evidence(sample)
        self.scale = sample.weight.sum() / self.weight.sum()
        self.draw = np.random.default_rng(sample.seed + 1).random(len(sample), np.float32)
        self.sure = 2 * float(sample.y.var()) * len(sample) / PAIR_ROWS if len(sample) > PAIR_ROWS else 0.0
        self.fold, self.judges = _folds(sample), [LAST] if sample.time is not None else range(FOLDS)
        overrides = {name: settings.bins.columns.get(name) for name in bins.columns}
        rigid = {name for name, each in overrides.items() if each and (each.merge or each.neutral)}
        self.terms = {name: Term.of(each, name in rigid) for name, each in bins.by_column.items()}
        self.index = {name: _training_index(sample, bins, name, settings) for name in bins.columns}
        ends = np.cumsum([1, *(len(each.woe) for each in bins.by_column.values())])
        self.places = {name: slice(ends[at], ends[at + 1]) for at, name in enumerate(bins.columns)}
        self.size, self.tables = int(ends[-1]), list[TwoWay]()
        self.cells = np.zeros((len(self.index) + 1, len(sample)), np.uint16)
        for at, index in enumerate(self.index.values()):
            np.add(index, np.uint16(ends[at]), out=self.cells[at + 1])
        terms = self.terms.values()
        self.basis = _diagonal(1, *(term.basis for term in terms))
        self.is_step = np.r_[False, *(term.is_step for term in terms)]

    def allow(self, freedom: float) -> None:
        """Set the prior for all that follows."""
        priors = (term.covariance(term.bins.woe, freedom) for term in self.terms.values())
        self.precision = _diagonal(0, *map(np.linalg.inv, priors))

    def sums(self, values: np.ndarray) -> Sums:
        return Sums.of(self.cells, values, self.y, self.weight, self.draw, self.sure, self.fold)

    def held_out_gains(self, sums: Sums) -> dict[float, float]:
        """The chi-square gained over the classic card, by freedom. Each card is fitted without a fold, its WOE too."""
        gains, counts = dict.fromkeys(FREEDOMS, 0.0), sums.counts.sum(axis=0)
        for fold in self.judges:
            hessian, target = sums.quadratic(np.arange(FOLDS) != fold)
            moved = np.log((counts - sums.counts[fold] + 0.5) / (counts + 0.5)) @ [1, -1]
            classic, priors = (
                np.zeros((self.size, len(self.terms) + 1)),
                np.zeros((len(FREEDOMS), self.size, self.size)),
            )
            classic[0, 0], priors[:, 0, 0] = 1, LEVEL
            for at, (name, term) in enumerate(self.terms.items(), 1):
                own, is_fitted = self.places[name], not term.is_rigid and term.bins.held_out_iv is None
                classic[own, at] = woe = term.bins.woe + is_fitted * ~term.thin * (moved[own] - moved[0])
                priors[:, own, own] = term.covariance(woe, np.array([*FREEDOMS])[:, None, None])
            penalty = np.diag([0, *[max(self.settings.l2, 0.01)] * len(self.terms)])
            loss = sums.loss(
                fold, classic @ np.linalg.solve(classic.T @ hessian @ classic + penalty, classic.T @ target)
            )
            for freedom, prior in zip(FREEDOMS, priors, strict=True):
                values = prior @ np.linalg.solve(hessian @ prior + np.eye(self.size), target)
                gains[freedom] += 2 * (loss - sums.loss(fold, values))
        return gains

    def solved(self, sums: Sums) -> np.ndarray:
        """Each cell's log-odds after a step of Newton's method."""
        hessian, target = sums.quadratic()
        basis = self._with_tables(self.basis, np.array([[0], [1]]))
        precision = self._with_tables(self.precision, np.eye(2) / TABLE_VARIANCE)
        is_step = np.r_[self.is_step, np.ones(len(self.tables), bool)]
        return basis @ _bounded(basis.T @ (hessian + precision) @ basis, basis.T @ target, is_step)

    def _with_tables(self, matrix: np.ndarray, block: np.ndarray) -> np.ndarray:
        return _diagonal(matrix, *[block] * len(self.tables))

    def best_tables(self, sums: Sums) -> list[TwoWay]:
        """The tables that look best outside the last fold, at most one for a pair of columns."""
        sides = [
            (name, values >= threshold)
            for name, term in self.terms.items()
            if not term.is_rigid and term.bins.held_out_iv is None
            for values in [term.settled(sums.values[self.places[name]])[0].round(9)]
            for threshold in np.unique(values[~term.thin])[1:]
        ]
        marks, owner = (
            np.zeros((len(sides), len(sums.values))),
            np.array([self.places[name].start for name, _ in sides]),
        )
        for mark, (name, side) in zip(marks, sides, strict=True):
            mark[self.places[name]] = side

        def quarters(pairs: np.ndarray) -> np.ndarray:
            """For each two sides, the sums over rows on both, on the first only, the second only, and neither."""
            both, one = marks @ pairs @ marks.T, marks @ pairs[0]
            return np.array([both, one[:, None] - both, one - both, pairs[0, 0] - one[:, None] - one + both])

        variance = quarters(sums.curvature[:LAST].sum(axis=0)).clip(1e-9)
        effect = np.tensordot([1, -1, -1, 1], quarters(sums.pair_residuals[:LAST].sum(axis=0)) / variance, 1)
        information = 1 / (1 / variance).sum(axis=0)
        worth = (effect * information) ** 2 / (information + 1 / TABLE_VARIANCE) * (owner[:, None] < owner)
        tables: list[TwoWay] = []
        for table in self.tables:
            worth[np.ix_(*(owner == self.places[name].start for name in table.risky))] = 0
        while (
            len(tables) < self.settings.two_way - len(self.tables) + SPARE and worth.max(initial=0) > TABLE_EVIDENCE / 2
        ):
            pair = np.unravel_index(worth.argmax(), worth.shape)
            tables.append(TwoWay(dict(sides[at] for at in pair), bool(effect[pair] > 0), 0, np.ones(2), np.ones(2)))
            worth[np.ix_(owner == owner[pair[0]], owner == owner[pair[1]])] = 0
        return tables

    def with_tables(self, tried: list[TwoWay], sums: Sums) -> Sums:
        """Add the tables that gain most outside the last fold, if they gain on it too. The new sums come back."""
        kept, tried = len(self.tables), [*self.tables, *tried]
        holds, plain = [table.holds(self.index) for table in tried], self.cells[: len(self.index) + 1]

        def take(chosen: list[int]) -> None:
            added = [holds[at] + np.uint16(self.size + 2 * rank) for rank, at in enumerate(chosen)]
            self.cells, self.tables = np.vstack([plain, *added]), [tried[at] for at in chosen]

        take(list(range(len(tried))))
        sums = self.sums(np.r_[sums.values, np.zeros(2 * (len(tried) - kept))])
        hessian, target = sums.quadratic(slice(LAST))
        basis = self._with_tables(self.basis, np.array([[0], [1]]))
        hessian = basis.T @ (hessian + self._with_tables(self.precision, np.eye(2) / TABLE_VARIANCE)) @ basis
        target, first = basis.T @ target, len(self.is_step)

        def trial(chosen: list[int]) -> tuple[float, float]:
            """The chi-square with these tables, and the loss on the last fold."""
            own = np.r_[:first, first + np.array(chosen, int)]
            found = _bounded(hessian[np.ix_(own, own)], target[own], np.r_[self.is_step, np.ones(len(chosen), bool)])
            return target[own] @ found, sums.loss(LAST, basis[:, own] @ found)

        chosen, (fit, loss) = list(range(kept)), trial(list(range(kept)))
        for at in range(kept, len(tried)):
            if len(chosen) < self.settings.two_way:
                new_fit, new_loss = trial([*chosen, at])
                if new_fit > fit + TABLE_EVIDENCE and new_loss < loss:
                    chosen, fit, loss = [*chosen, at], new_fit, new_loss
        take(chosen)
        return sums.keep(np.r_[: self.size, *([self.size + 2 * at, self.size + 2 * at + 1] for at in chosen)])

    def result(self, gain: float, values: np.ndarray, sums: Sums) -> Joint:
        settled = {name: term.settled(values[self.places[name]]) for name, term in self.terms.items()}
        counts, tables = sums.counts.sum(axis=0) * self.scale, []
        for at, table in zip(range(self.size + 1, len(values), 2), self.tables, strict=True):
            tables.append((replace(table, good=counts[[at, at - 1], 0], bad=counts[[at, at - 1], 1]), values[at]))
        intercept = values[0] + math.fsum(level for _, level in settled.values())
        return Joint(gain, intercept, {name: own for name, (own, _) in settled.items()}, tables)


def _diagonal(*blocks: np.ndarray | int) -> np.ndarray:
    """The blocks along the diagonal of one matrix. SciPy's own is slow on blocks so small."""
    matrices = [np.atleast_2d(block) for block in blocks]
    ends = np.cumsum([matrix.shape for matrix in matrices], axis=0).tolist()
    whole = np.zeros(ends[-1])
    for matrix, (row, column) in zip(matrices, ends, strict=True):
        whole[row - matrix.shape[0] : row, column - matrix.shape[1] : column] = matrix
    return whole


def _folds(sample: Sample) -> np.ndarray:
    """Stretches of time, or else random folds that keep groups whole."""
    if sample.time is not None:
        return (np.arange(len(sample)) * FOLDS // len(sample)).astype(np.uint8)
    codes = np.arange(len(sample)) if sample.group is None else np.unique(sample.group, return_inverse=True)[1]
    return np.random.default_rng(sample.seed).integers(FOLDS, size=len(sample), dtype=np.uint8)[codes]


def _training_index(sample: Sample, bins: Bins, name: str, settings: step.Card) -> np.ndarray:
    """Each row's bin. In a column of many categories, it is the one that other folds would have given the row."""
    own = bins.by_column[name]
    (index, woe), regular = placed(sample, name, own, settings.bins), own.cuts.regular
    if woe is None:
        return index
    nearest = np.abs(woe[:, None] - own.woe[:regular]).argmin(axis=1)
    return np.where(index < regular, nearest, index).astype(index.dtype)


def _bounded(hessian: np.ndarray, target: np.ndarray, is_step: np.ndarray) -> np.ndarray:
    """The least of x · hessian · x / 2 − target · x, holding at 0 each step that would be negative, worst first."""
    covariance = np.linalg.inv(hessian + 1e-9 * np.eye(len(target)))
    found, is_free = covariance @ target, np.ones(len(target), bool)
    while (wrong := np.flatnonzero(is_step & is_free & (found < 0))).size:
        worst = wrong[(found[wrong] ** 2 / covariance[wrong, wrong]).argmax()]
        pull = covariance[worst] / covariance[worst, worst]
        found, covariance = found - pull * found[worst], covariance - np.outer(pull, covariance[worst])
        is_free[worst] = False
    return found * is_free
