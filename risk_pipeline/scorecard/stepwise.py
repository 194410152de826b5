"""Stepwise selection for logistic regression: the one search behind the card and the five classic methods."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from risk_pipeline.models.shared.newton import Logistic, derivatives, fit_logistic

MAX_ROUNDS = 5
Columns = tuple[int, ...]  # positions, in rising order
Moves = Callable[[Columns], Iterable[int]]  # the columns that may leave or enter the chosen ones, the best move first


def places(columns: Columns) -> list[int]:
    """Where these columns' coefficients lie among parameters that start with the intercept."""
    return [0, *(at + 1 for at in columns)]


@dataclass(frozen=True)
class Quadratic:
    """The loss near one fit, b · hessian · b / 2 − target · b, which gives every test without the rows."""

    hessian: np.ndarray
    target: np.ndarray
    sign: int

    def tests(self, chosen: Columns) -> np.ndarray:
        """Wald statistics of the chosen columns and score statistics of the others; negated for a wrong sign."""
        inside = places(chosen)
        cross, own = self.hessian[inside], np.diag(self.hessian)
        inverse = np.linalg.inv(cross[:, inside] + np.diag(1e-12 * (1 + own[inside])))
        coefficients = inverse @ self.target[inside]
        pull = self.target - coefficients @ cross
        room = own - (cross * (inverse @ cross)).sum(axis=0)  # none for a blend of those inside
        chi_square = pull**2 / np.where(room > 1e-9 * own, room, np.inf)
        pull[inside], chi_square[inside] = coefficients, coefficients**2 / np.diag(inverse)
        return (np.where(pull * self.sign <= 0, -chi_square, chi_square) if self.sign else chi_square)[1:]


class Regressions:
    """Fits on subsets of the columns of `X`, each made once. A `sign` of 1 or -1 binds every coefficient."""

    def __init__(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, l2: float, sign: int = 0) -> None:
        self.X, self.y, self.weight, self.l2, self.sign = np.asfortranarray(X), y, weight, l2, sign
        self.everything = tuple(range(X.shape[1]))
        self._fits: dict[Columns, Logistic] = {}

    def fit(self, columns: Columns, near: Columns | None = None) -> Logistic:
        """The fit on `columns`, which starts from that on `near`."""
        if columns not in self._fits:
            X = self.X if columns == self.everything else self.X[:, list(columns)]
            start = None if near is None else self._spread(near)[places(columns)]
            self._fits[columns] = fit_logistic(X, self.y, self.weight, self.l2, start, self.sign)
        return self._fits[columns]

    def _spread(self, columns: Columns) -> np.ndarray:
        parameters = np.zeros(len(self.everything) + 1)
        parameters[places(columns)] = self.fit(columns).parameters
        return parameters

    def quadratic(self, columns: Columns) -> Quadratic:
        parameters = self._spread(columns)
        if columns == self.everything and self.l2 >= 1 and parameters.all():  # the fit has the Hessian already
            hessian = np.linalg.inv(self.fit(columns).covariance)
            return Quadratic(hessian, hessian @ parameters, self.sign)
        _, gradient, hessian = derivatives(self.X, self.y, self.weight, parameters)
        penalty = np.diag([0, *[self.l2] * len(self.everything)])
        return Quadratic(hessian + penalty, hessian @ parameters - gradient, self.sign)


def toggled(columns: Columns, column: int) -> Columns:
    return tuple(sorted(set(columns) ^ {column}))


def walk(chosen: Columns, leaving: Moves, entering: Moves) -> Iterator[int]:
    """The column that moves at each step. Leaving comes first, and no entry leads back to an earlier set."""
    visited = set()
    while True:
        visited.add(chosen)
        column = next(iter(leaving(chosen)), None)
        if column is None:
            column = next((at for at in entering(chosen) if toggled(chosen, at) not in visited), None)
        if column is None:
            return
        yield column
        chosen = toggled(chosen, column)


@dataclass(frozen=True)
class Found:
    chosen: Columns
    model: Logistic
    chi_square: np.ndarray  # as `Quadratic.tests` gives it
    steps: list[tuple[int, str, float]]  # a column, what it did, and its chi-square


def search(fits: Regressions, cost: float, forced: Columns, most: int) -> Found:
    """The card's columns: they enter when they gain more chi-square than `cost`, and leave when they gain less.

    A fit for each step would be slow, so the walk runs on the quadratic form of one fit, and is repeated from
    the fit of its result until that changes nothing.
    """

    def leaving(chosen: Columns) -> list[int]:
        worth = tests(chosen)
        return sorted((at for at in chosen if worth[at] <= cost and at not in forced), key=worth.__getitem__)

    def entering(chosen: Columns) -> list[int]:
        worth = tests(chosen)
        outside = [at for at in fits.everything if worth[at] > cost and at not in chosen and len(chosen) < most]
        return sorted(outside, key=lambda at: -worth[at])

    fitted, chosen, steps = fits.everything, forced, []
    for _ in range(MAX_ROUNDS):
        tests = cache(fits.quadratic(fitted).tests)
        for column in walk(chosen, leaving, entering):
            worth, chosen = tests(chosen)[column], toggled(chosen, column)
            action = "enters" if column in chosen else "leaves: wrong sign" if np.signbit(worth) else "leaves"
            steps.append((column, action, abs(float(worth))))
        if chosen == fitted:
            break
        fits.fit(chosen, near=fitted)
        fitted = chosen
    idle = {at for at, value in zip(chosen, fits.fit(chosen).coefficients, strict=True) if not value}
    chosen = tuple(at for at in chosen if at in forced or at not in idle)
    return Found(chosen, fits.fit(chosen), tests(chosen), steps)
