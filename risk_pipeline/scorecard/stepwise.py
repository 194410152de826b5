"""Stepwise selection of WOE columns, on the quadratic form of the log-likelihood.

A fit costs several passes over the rows, and a search wants one for each column at each step. The gradient
and Hessian at one fit give every score and Wald statistic without the rows. So the search runs on them, and
is repeated from the fit of its result until that changes nothing.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk_pipeline.models.shared.newton import Logistic, derivatives, fit_logistic

SIGN = -1  # more evidence of good must lower the odds of bad
MAX_ROUNDS = 5


@dataclass(frozen=True)
class Regression:
    woe: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    l2: float

    def fit(self, chosen: list[int], start: np.ndarray | None = None) -> Logistic:
        woe = self.woe if chosen == list(range(self.woe.shape[1])) else self.woe[:, chosen]
        return fit_logistic(woe, self.y, self.weight, self.l2, start, SIGN)


@dataclass(frozen=True)
class Search:
    chosen: list[int]
    model: Logistic
    chi_square: np.ndarray  # by column: what leaving would lose, or entering gain
    wrong_sign: np.ndarray
    steps: pd.DataFrame  # column (a position), action, chi_square


def search(regression: Regression, cost: float, forced: list[int], most: int | None) -> Search:
    """Columns enter when they gain more chi-square than `cost`, and leave when they gain less."""
    size = regression.woe.shape[1]
    fitted, chosen = list(range(size)), sorted(forced)
    model, steps = regression.fit(fitted), list[tuple[int, str, float]]()
    for _ in range(MAX_ROUNDS):
        at = np.zeros(size + 1)
        at[_places(fitted)] = model.parameters
        _, gradient, hessian = derivatives(regression.woe, regression.y, regression.weight, at)
        form = _Quadratic(hessian + np.diag([0, *[regression.l2] * size]), hessian @ at - gradient)
        chosen = form.walk(chosen, cost, forced, most or size, steps)
        if chosen == fitted:
            break
        fitted, model = chosen, regression.fit(chosen, at[_places(chosen)])
    idle = [j for j, value in zip(chosen, model.coefficients, strict=True) if not value and j not in forced]
    if idle:
        chosen = [j for j in chosen if j not in idle]
        model = regression.fit(chosen)
    log = pd.DataFrame(steps, columns=["column", "action", "chi_square"])
    return Search(chosen, model, *form.tests(chosen), log)


def _places(columns: list[int]) -> list[int]:
    return [0, *(j + 1 for j in columns)]


@dataclass(frozen=True)
class _Quadratic:
    """The loss b · hessian · b / 2 − target · b, with the intercept first."""

    hessian: np.ndarray
    target: np.ndarray

    def tests(self, chosen: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Wald statistics of the chosen columns, score statistics of the others, and the wrong signs."""
        inside = _places(chosen)
        cross, own = self.hessian[inside], np.diag(self.hessian)
        inverse = np.linalg.inv(cross[:, inside] + np.diag(1e-12 * (1 + own[inside])))
        coefficients = inverse @ self.target[inside]
        pull = self.target - coefficients @ cross
        room = own - (cross * (inverse @ cross)).sum(axis=0)
        chi_square = pull**2 / np.where(room > 1e-9 * own, room, np.inf)
        pull[inside], chi_square[inside] = coefficients, coefficients**2 / np.diag(inverse)
        return chi_square[1:], pull[1:] * SIGN <= 0

    def walk(
        self,
        chosen: list[int],
        cost: float,
        forced: list[int],
        most: int,
        steps: list[tuple[int, str, float]],
    ) -> list[int]:
        visited = {frozenset(chosen)}
        while True:
            chi_square, wrong = self.tests(chosen)
            worth = np.where(wrong, -chi_square, chi_square)
            leaving = [j for j in chosen if worth[j] <= cost and j not in forced]
            entering = [
                j
                for j in np.flatnonzero(worth > cost).tolist()
                if j not in chosen and frozenset([*chosen, j]) not in visited
            ]
            if leaving:
                column, action = min(leaving, key=worth.__getitem__), "leaves"
            elif entering and len(chosen) < most:
                column, action = max(entering, key=worth.__getitem__), "enters"
            else:
                return chosen
            steps.append((column, action + ": wrong sign" * bool(wrong[column]), float(chi_square[column])))
            chosen = sorted(set(chosen) ^ {column})
            visited.add(frozenset(chosen))
