"""Weighted L2 logistic regression by Newton's method."""

import itertools
from dataclasses import dataclass

import numpy as np

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.scale import expit
from risk_pipeline.core.stored import Stored

BLOCK_VALUES = 1 << 17  # rows are taken in blocks that stay in the processor's cache
SHARE_ROWS = 30_000  # the least for a core to take; shares do not depend on the machine, so rounding does not either
MAX_STEPS = 100
THINNING, THIN_FROM = 10, 5000  # with this many rows a parameter, a tenth of them gives the start
TOLERANCE = 1e-10  # of the gain that one more step promises, against the loss


@dataclass(frozen=True)
class Logistic(Stored, tag="logistic"):
    intercept: float
    coefficients: np.ndarray
    covariance: np.ndarray  # the intercept first; zero for a coefficient that its sign holds at 0
    log_likelihood: float  # without the penalty

    @property
    def parameters(self) -> np.ndarray:
        """The intercept, then the coefficients: the form that `start` takes."""
        return np.r_[self.intercept, self.coefficients]

    @property
    def errors(self) -> np.ndarray:
        """Standard errors of `parameters`."""
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    def log_odds(self, X: np.ndarray) -> np.ndarray:
        # Column by column, since a matrix product rounds differently for batches of different sizes.
        total = np.full(len(X), self.intercept)
        for column, coefficient in zip(X.T, self.coefficients, strict=True):
            total += column * coefficient
        return total

    def probability(self, X: np.ndarray) -> np.ndarray:
        return expit(self.log_odds(X))


def fit_logistic(
    X: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray | None = None,
    l2: float = 1.0,
    start: np.ndarray | None = None,
    signs: np.ndarray | int = 0,
) -> Logistic:
    """Maximise the log-likelihood less `l2` / 2 times the squared coefficients; the intercept is free.

    `l2` is scikit-learn's 1 / C. `start` holds an intercept and coefficients. Where `signs` is 1 or -1, the
    coefficient has that sign or is 0. X holds no gaps, and is fastest in column-major order.
    """
    weight = np.ones(len(y)) if weight is None else weight
    penalty = np.r_[0.0, np.full(X.shape[1], l2)]
    sign = np.r_[0, np.broadcast_to(signs, X.shape[1])]

    def allowed(parameters: np.ndarray) -> np.ndarray:
        return np.where(parameters * sign < 0, 0.0, parameters)

    def penalised(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        loss, gradient, hessian = derivatives(X, y, weight, parameters)
        pull = penalty * parameters
        return loss + pull @ parameters / 2, gradient + pull, hessian + np.diag(penalty)

    if start is None and len(y) > THIN_FROM * len(sign) and 0.002 < y[::THINNING].mean() < 0.998:
        some = slice(None, None, THINNING)
        start = fit_logistic(
            np.asfortranarray(X[some]), y[some], weight[some] + 1e-12, max(l2, 1e-3), None, signs
        ).parameters
    elif start is None:
        rate = np.clip(np.average(y, weights=weight), 1e-12, 1 - 1e-12)
        start = np.r_[np.log(rate / (1 - rate)), np.zeros(X.shape[1])]
    current = allowed(np.asarray(start, dtype=np.float64))
    loss, gradient, hessian = penalised(current)
    for _ in range(MAX_STEPS):
        step = _step(gradient, hessian, sign * (current == 0))
        if -gradient @ step <= TOLERANCE * max(loss, 1.0):
            current, loss = allowed(current + step), loss + gradient @ step / 2
            break
        for halvings in range(50):
            trial = allowed(current + step / 2**halvings)
            if (outcome := penalised(trial))[0] < loss:
                break
        else:
            break
        current, (loss, gradient, hessian) = trial, outcome
    covariance = inverse(hessian, (sign == 0) | (current != 0))
    return Logistic(float(current[0]), current[1:], covariance, float(penalty @ current**2 / 2 - loss))


def derivatives(
    X: np.ndarray, y: np.ndarray, weight: np.ndarray, parameters: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The negative log-likelihood, its gradient and its Hessian, with the intercept first."""
    ends = np.linspace(0, len(y), 1 + max(len(y) // (2 * SHARE_ROWS) * 2, 1), dtype=int)
    shares = [slice(*pair) for pair in itertools.pairwise(ends)]
    parts = in_threads(lambda rows: _derivatives(X[rows], y[rows], weight[rows], parameters), shares)
    loss, gradient, hessian = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
    return float(loss), gradient, hessian


def _derivatives(
    X: np.ndarray, y: np.ndarray, weight: np.ndarray, parameters: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    size = len(parameters)
    loss, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
    height = max(BLOCK_VALUES // size, 1024)
    buffer = np.empty((size, min(height, len(y))))
    for first in range(0, len(y), height):
        rows = slice(first, first + height)
        bad, w = y[rows], weight[rows]
        block = buffer[:, : len(w)]
        block[0], block[1:] = 1, X[rows].T
        log_odds = parameters @ block
        tail = np.exp(-np.abs(log_odds))
        likelier = 1 / (1 + tail)
        loss += w @ (np.maximum(log_odds, 0) - bad * log_odds - np.log(likelier))
        gradient += block @ (w * (0.5 + np.copysign(likelier - 0.5, log_odds) - bad))
        block *= np.sqrt(w * tail) * likelier
        hessian += block @ block.T
    return loss, gradient, hessian


def inverse(hessian: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The inverse among the free parameters, and 0 elsewhere. It survives repeated and constant columns."""
    diagonal = np.diag(hessian)
    scale = np.where(free & (diagonal > 0), 1 / np.sqrt(np.maximum(diagonal, 1e-150)), 0.0)
    scales = np.outer(scale, scale)
    return np.linalg.pinv(hessian * scales, rcond=1e-13, hermitian=True) * scales


def _step(gradient: np.ndarray, hessian: np.ndarray, bound: np.ndarray) -> np.ndarray:
    """Newton's step, holding still each parameter that is at 0 and would cross it against `bound`."""
    free = bound * gradient <= 0
    while True:
        step = -inverse(hessian, free) @ gradient
        if not (crossing := bound * step < 0).any():
            return step
        free &= ~crossing
