"""Columns chosen by Enter, Forward, Remove, Backward or Stepwise logistic regression on WOE."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.scorecard.binning import fit_bins, training_woe
from risk_pipeline.scorecard.bins import Bins
from risk_pipeline.scorecard.regression_settings import Method, RegressionOptions
from risk_pipeline.scorecard.stepwise import Columns, Regressions, toggled, walk
from risk_pipeline.scorecard.woe import evidence

METHODS: tuple[Method, ...] = get_args(Method)
RIDGE = 1e-6  # keeps the fit finite where a column separates the classes
NOTE = "Chi-square is the gain over an intercept alone. For the other three criteria, lower is better."


class FiveMethods(Regressions):
    """A column enters by its score test. It leaves by its Wald test, if the likelihood ratio agrees.

    Wald's alone would drop a column that nearly separates the classes, whose standard error is huge.
    """

    def __init__(
        self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, degrees: np.ndarray, options: RegressionOptions
    ) -> None:
        super().__init__(X, y, weight, RIDGE)
        self.degrees, self.options = degrees, options
        self._entries: dict[Columns, list[int]] = {}

    def chosen(self, method: Method) -> Columns:
        columns = () if method in ("forward", "stepwise") else self.everything
        if method in ("enter", "remove"):  # in one block
            weak = set(self._leaving(columns)) if method == "remove" else ()
            return tuple(at for at in columns if at not in weak)
        leaving = (lambda _: ()) if method == "forward" else self._leaving
        for column in walk(columns, leaving, (lambda _: ()) if method == "backward" else self._entering):
            self.fit(toggled(columns, column), near=columns)
            columns = toggled(columns, column)
        return columns

    def criteria(self, columns: Columns) -> dict[str, float]:
        deviance, degrees = -2 * self.fit(columns).log_likelihood, int(self.degrees[list(columns)].sum())
        return {
            "columns": len(columns),
            "degrees of freedom": degrees,
            "chi-square": -2 * self.fit(()).log_likelihood - deviance,
            "-2 log-likelihood": deviance,
            "AIC": deviance + 2 * (degrees + 1),
            "BIC": deviance + math.log(self.weight.sum()) * (degrees + 1),
        }

    def compared(self) -> tuple[pd.DataFrame, Method]:
        """A row for each method, and the one to use. A tie goes to the later method, which tests more."""
        table = pd.DataFrame([{"method": method, **self.criteria(self.chosen(method))} for method in METHODS])
        best = METHODS[table[self.options.criterion.upper()][::-1].idxmin()]
        method = best if self.options.method == "best" else self.options.method
        return table.assign(chosen=table["method"] == method), method

    def _entering(self, columns: Columns) -> list[int]:
        if columns not in self._entries:
            score = self.quadratic(columns).tests(columns)
            p_values = chdtrc(self.degrees, score)
            ranked = np.lexsort((-score, p_values)).tolist()  # p-values underflow to 0
            passing = (at for at in ranked if p_values[at] < self.options.enter_below)
            self._entries[columns] = [at for at in passing if at not in columns]
        return self._entries[columns]

    def _leaving(self, columns: Columns) -> Iterator[int]:
        fit, limit = self.fit(columns), self.options.leave_above
        wald = np.square(fit.coefficients / np.maximum(fit.errors[1:], 1e-100))
        p_values = chdtrc(self.degrees[list(columns)], wald)
        for column in (columns[at] for at in np.argsort(-p_values) if p_values[at] > limit):
            ratio = 2 * (fit.log_likelihood - self.fit(toggled(columns, column), near=columns).log_likelihood)
            if chdtrc(self.degrees[column], max(ratio, 0)) > limit:
                yield column


@dataclass(frozen=True)
class Candidates:
    bins: Bins
    search: FiveMethods  # its positions are those of `bins.columns`

    @classmethod
    def of(cls, sample: Sample, options: RegressionOptions) -> "Candidates":
        bins = fit_bins(sample, options.bins)
        varied = [name for name, each in bins.by_column.items() if np.count_nonzero(each.good + each.bad) > 1]
        bins = bins.keep(sorted(varied, key=lambda name: -bins.by_column[name].iv)[: options.max_columns])
        degrees = np.array([each.degrees if options.count_bins else 1 for each in bins.by_column.values()])
        woe = training_woe(sample, bins, options.bins)
        return cls(bins, FiveMethods(woe, sample.y, evidence(sample), degrees, options))


def select(sample: Sample, settings: RegressionOptions) -> Selection:
    candidates = Candidates.of(sample, settings)
    names, search = candidates.bins.columns, candidates.search
    table, method = search.compared()
    kept = {each: [names[at] for at in search.chosen(each)] for each in METHODS}
    reasons = {
        name: f"left out by {method} selection" if name in names else "too little information value to be tried"
        for name in sample.columns
        if name not in kept[method]
    }
    figures = {str(each): [name in kept[each] for name in sample.columns] for each in METHODS}
    stop = None if kept[method] else "`regression` found no significant column. Use `method: enter`."
    block = Table("Five regression selections", table, NOTE)
    return Selection.dropping(sample.columns, reasons, figures, blocks=[block], stop=stop)
