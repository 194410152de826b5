"""Weights for combining models."""

import numpy as np
from scipy.optimize import nnls

RIDGE = 1e-10


def combination_weights(errors: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """Non-negative weights that sum to one and minimise the squared error of the members' weighted mean.

    `errors` is rows by members, prediction less truth; `weight` weighs the rows. With E the matrix of error
    products, the result is Lagrange's E⁻¹1 / (1ᵀE⁻¹1) whenever that is non-negative.
    """
    products = errors.T @ (errors if weight is None else errors * weight[:, None])
    members = len(products)
    # The ridge makes a singular E definite, and has identical members share their weight equally.
    products = products / (np.trace(products) or 1) + RIDGE * np.eye(members)
    # Minimising vᵀEv + (1ᵀv - 1)² over v ≥ 0 gives a multiple of the wanted weights.
    system = np.vstack([np.linalg.cholesky(products).T, np.ones(members)])
    solution = nnls(system, np.r_[np.zeros(members), 1.0])[0]
    return solution / solution.sum()
