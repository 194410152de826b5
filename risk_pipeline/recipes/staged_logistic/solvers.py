"""Two more ways to fit a logistic regression. Both return the intercept and then the weights."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from risk_pipeline.core.scale import expit
from risk_pipeline.progress import log

MAX_STEPS = 50
TOLERANCE = 1e-7  # of the gain that a step promises, against the loss


def gradient_steps(
    X: np.ndarray, y: np.ndarray, weight: np.ndarray, start: np.ndarray, steps: int, rate: float
) -> np.ndarray:
    """The published solver: fixed steps down the mean loss, with no penalty.

    The original has no intercept, but its added columns are not centred and can stand in for one. Ours are
    centred, and without an intercept would flag two rows in five.
    """
    parameters = start.copy()
    for _ in range(steps):
        errors = weight * (expit(X @ parameters[1:] + parameters[0]) - y) * (rate / len(y))
        parameters -= np.r_[errors.sum(), errors @ X]
    return parameters


def sparse_newton(
    dense: np.ndarray, flags: sparse.csr_array, y: np.ndarray, weight: np.ndarray, l2: float, start: np.ndarray
) -> np.ndarray:
    """`fit_logistic` on dense columns and then sparse ones. Conjugate gradients stand in for the Hessian."""
    penalty, edge = np.r_[0, np.full(len(start) - 1, l2)], dense.shape[1] + 1
    squared_flags = flags.power(2)

    def forward(parameters: np.ndarray) -> np.ndarray:
        return parameters[0] + dense @ parameters[1:edge] + flags @ parameters[edge:]

    def backward(by_row: np.ndarray) -> np.ndarray:
        return np.r_[by_row.sum(), by_row @ dense, by_row @ flags]

    def loss_at(log_odds: np.ndarray, parameters: np.ndarray) -> float:
        return float(weight @ (np.logaddexp(0, log_odds) - y * log_odds) + penalty @ parameters**2 / 2)

    def newton_step(curvature: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        squares = np.r_[curvature.sum(), np.einsum("i,ij,ij->j", curvature, dense, dense), curvature @ squared_flags]
        diagonal, shape = squares + penalty + 1e-12, (len(start), len(start))
        hessian = LinearOperator(shape, lambda v: backward(curvature * forward(v)) + penalty * v, dtype=float)
        scaling = LinearOperator(shape, lambda v: v / diagonal, dtype=float)
        return cg(hessian, -gradient, rtol=0.05, maxiter=100, M=scaling)[0]

    parameters, log_odds = start, forward(start)
    for _ in range(MAX_STEPS):
        loss, p = loss_at(log_odds, parameters), expit(log_odds)
        gradient = backward(weight * (p - y)) + penalty * parameters
        step = newton_step(weight * p * (1 - p), gradient)
        change = forward(step)
        sizes = (0.5**halvings for halvings in range(40))
        size = next((s for s in sizes if loss_at(log_odds + s * change, parameters + s * step) < loss), 0.0)
        parameters, log_odds = parameters + size * step, log_odds + size * change
        if not size or -gradient @ step <= TOLERANCE * loss:
            break
    else:
        log.warning("The sparse regression was still gaining after %d steps.", MAX_STEPS)
    return parameters
