"""Enter, Forward, Remove, Backward and Stepwise selection for logistic regression."""

import math
from typing import get_args

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from risk_pipeline.models.shared.newton import Logistic, derivatives, fit_logistic, inverse
from risk_pipeline.scorecard.regression_settings import Method, RegressionOptions

METHODS: tuple[Method, ...] = get_args(Method)
RIDGE = 1e-6  # keeps the fit finite where a column separates the classes
Columns = tuple[int, ...]


class Search:
    """A column enters by its score test. It leaves by its Wald test, if the likelihood ratio agrees.

    Wald's alone would drop a column that nearly separates the classes, whose standard error is huge.
    """

    def __init__(
        self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, degrees: np.ndarray, options: RegressionOptions
    ) -> None:
        self.X, self.y, self.weight, self.degrees, self.options = (np.asfortranarray(X), y, weight, degrees, options)
        self.everything = tuple(range(X.shape[1]))
        self._fits: dict[Columns, Logistic] = {}

    def fit(self, columns: Columns, near: Columns | None = None) -> Logistic:
        if columns not in self._fits:
            start = None if near is None else self._spread(near)[[0, *(at + 1 for at in columns)]]
            self._fits[columns] = fit_logistic(self.X[:, list(columns)], self.y, self.weight, RIDGE, start)
        return self._fits[columns]

    def chosen(self, method: Method) -> Columns:
        if method == "enter":
            return self.everything
        if method == "remove":  # in one block
            weak = {at for at in self._doubtful(self.everything) if self._can_go(at, self.everything)}
            return tuple(at for at in self.everything if at not in weak)
        columns, seen = self.everything if method == "backward" else (), set()
        while columns not in seen:
            seen.add(columns)
            fewer = columns if method == "forward" else self._without_weakest(columns)
            columns = fewer if fewer != columns or method == "backward" else self._with_strongest(columns)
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

    def _spread(self, columns: Columns) -> np.ndarray:
        """The fit's parameters among those of all columns."""
        parameters = np.zeros(len(self.everything) + 1)
        parameters[[0, *(at + 1 for at in columns)]] = self.fit(columns).parameters
        return parameters

    def _with_strongest(self, columns: Columns) -> Columns:
        _, gradient, hessian = derivatives(self.X, self.y, self.weight, self._spread(columns))
        inside = np.r_[True, np.isin(self.everything, columns)]
        own = np.diag(hessian) - ((hessian @ inverse(hessian, inside)) * hessian).sum(axis=1)
        new = ~inside & (own > 1e-9 * np.diag(hessian))  # not a blend of those inside
        score = np.divide(gradient**2, own, out=np.zeros_like(own), where=new)[1:]
        p_values = chdtrc(self.degrees, score)
        if not new.any() or p_values.min() >= self.options.enter_below:
            return columns
        more = tuple(sorted((*columns, int(np.lexsort((-score, p_values))[0]))))  # p-values underflow to 0
        self.fit(more, near=columns)
        return more

    def _doubtful(self, columns: Columns) -> list[int]:
        """The columns that fail their Wald test, weakest first."""
        fit = self.fit(columns)
        wald = np.square(fit.coefficients / np.maximum(fit.errors[1:], 1e-100))
        p_values = chdtrc(self.degrees[list(columns)], wald)
        return [columns[at] for at in np.argsort(-p_values) if p_values[at] > self.options.leave_above]

    def _can_go(self, column: int, columns: Columns) -> bool:
        without = self.fit(tuple(at for at in columns if at != column), near=columns)
        ratio = max(2 * (self.fit(columns).log_likelihood - without.log_likelihood), 0)
        return bool(chdtrc(self.degrees[column], ratio) > self.options.leave_above)

    def _without_weakest(self, columns: Columns) -> Columns:
        weakest = next((at for at in self._doubtful(columns) if self._can_go(at, columns)), None)
        return tuple(at for at in columns if at != weakest)
