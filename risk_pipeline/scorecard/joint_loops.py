"""The joint fit's one pass over the rows."""

import functools
from dataclasses import dataclass

import numpy as np

from risk_pipeline.core.compiled import compiled, in_threads
from risk_pipeline.models.shared.fit_rows import FOLDS
from risk_pipeline.scorecard.binning import THREADS_FROM


@dataclass(frozen=True)
class Sums:
    """Sums over rows at some log-odds, for each fold. A cell is one bin of one column, or the intercept."""

    values: np.ndarray  # each cell's log-odds
    counts: np.ndarray  # folds by cells by class
    residuals: np.ndarray  # folds by cells: bad rows less those expected
    pair_residuals: np.ndarray  # folds by cells by cells, from thinned rows
    curvature: np.ndarray  # the same for the variance of the label, which is the Hessian

    @classmethod
    def of(
        cls, cells: np.ndarray, values: np.ndarray, y: np.ndarray, weight: np.ndarray, draw: np.ndarray, sure: float,
        fold: np.ndarray,
    ) -> "Sums":  # fmt: skip
        """`cells` is columns by rows. A row counts in the pairs if its error is over `sure` times its `draw`.

        That thins the rows that are well predicted, and so say little, and weighs the rest to make up for them.
        """

        def add(rows: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
            singles, pairs = np.zeros((FOLDS, len(values), 3)), np.zeros((FOLDS, len(values), len(values), 2))
            compiled(_add_rows)(cells, values, y, weight, draw, sure, fold, *rows, singles, pairs)
            return singles, pairs

        # The halves do not depend on the machine's cores, so neither does the rounding.
        halves = [(0, len(y) // 2), (len(y) // 2, len(y))] if len(y) > THREADS_FROM else [(0, len(y))]
        singles, pairs = (functools.reduce(np.add, parts) for parts in zip(*in_threads(add, halves), strict=True))
        residuals, curvature = (half + np.triu(half, 1).swapaxes(1, 2) for half in np.moveaxis(pairs, -1, 0))
        return cls(values, singles[..., :2], singles[..., 2], residuals, curvature)

    def keep(self, cells: np.ndarray) -> "Sums":
        pairs = (each[:, cells][:, :, cells] for each in (self.pair_residuals, self.curvature))
        return Sums(self.values[cells], self.counts[:, cells], self.residuals[:, cells], *pairs)

    def quadratic(self, folds: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """H and t of these folds' loss near `values`, which is v · H · v / 2 − t · v."""
        hessian = self.curvature[folds].sum(axis=0)
        return hessian, hessian @ self.values + self.residuals[folds].sum(axis=0)

    def loss(self, fold: int, values: np.ndarray) -> float:
        move = values - self.values
        return float(move @ self.curvature[fold] @ move / 2 - self.residuals[fold] @ move)


def _add_rows(
    cells: np.ndarray,
    values: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    draw: np.ndarray,
    sure: float,
    fold: np.ndarray,
    first: int,
    last: int,
    singles: np.ndarray,
    pairs: np.ndarray,
) -> None:
    columns = len(cells)
    own = np.empty(columns, np.uint32)
    for row in range(np.uint64(first), np.uint64(last)):  # unsigned positions need no test for a negative one
        log_odds, part, label = 0.0, fold[row], np.uint8(y[row])
        for column in range(columns):
            own[column] = cells[column, row]
            log_odds += values[own[column]]
        probability = 1 / (1 + np.exp(-log_odds))
        counted, residual = weight[row], weight[row] * (label - probability)
        for cell in own:
            singles[part, cell, label] += counted
            singles[part, cell, 2] += residual
        error = abs(label - probability)
        if error > draw[row] * sure:
            stands_for = sure / error if error < sure else 1.0
            residual *= stands_for
            variance = stands_for * counted * probability * (1 - probability)
            for column in range(np.uint64(columns)):
                for other in range(np.uint64(column), np.uint64(columns)):
                    pairs[part, own[column], own[other], 0] += residual
                    pairs[part, own[column], own[other], 1] += variance
