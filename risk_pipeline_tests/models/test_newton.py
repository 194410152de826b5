import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from risk_pipeline.models.shared.newton import fit_logistic


def problem(seed=0, rows=600):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 5)) + random.normal(size=(rows, 1))
    y = (random.logistic(size=rows) < X @ random.normal(size=5) - 1).astype(np.int8)
    return X, y, random.integers(0, 4, rows).astype(float)


@pytest.mark.parametrize("rows", [600, 30_000])
def test_matches_statsmodels_with_weights_and_columns_of_any_scale(rows):
    X, y, weight = problem(rows=rows)
    X = X * [1e-4, 1, 1e5, 1, 1] + [0, 100, 0, 0, 0]
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), freq_weights=weight).fit(tol=1e-12)
    ours = fit_logistic(X, y, weight, l2=0)
    assert ours.parameters == pytest.approx(theirs.params, rel=1e-6)
    assert ours.errors == pytest.approx(theirs.bse, rel=1e-4)
    assert ours.log_likelihood == pytest.approx(theirs.llf)


@pytest.mark.parametrize("start", [None, np.full(6, 8.0)])
def test_penalty_matches_scikit_learn_from_any_start(start):
    X, y, weight = problem()
    theirs = LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-12).fit(X, y, weight)
    ours = fit_logistic(X, y, weight, l2=10, start=start)
    assert ours.probability(X) == pytest.approx(theirs.predict_proba(X)[:, 1], abs=1e-8)


@pytest.mark.parametrize("seed", range(10))
def test_signs_match_a_bounded_optimiser(seed):
    X, y, weight = problem(seed)
    signs = np.array([1, -1, -1, 0, 1])

    def loss(b):
        log_odds = b[0] + X @ b[1:]
        return weight @ (np.logaddexp(0, log_odds) - y * log_odds) + b[1:] @ b[1:] / 2

    bounds = [{1: (0, None), -1: (None, 0), 0: (None, None)}[sign] for sign in [0, *signs]]
    theirs = minimize(loss, np.zeros(6), bounds=bounds, tol=1e-14)
    ours = fit_logistic(X, y, weight, signs=signs)
    assert ours.parameters == pytest.approx(theirs.x, abs=1e-4)
    assert (ours.coefficients * signs >= 0).all()


def test_separable_repeated_and_empty_columns_stay_finite():
    x = np.linspace(-1, 1, 50)
    X, y = np.column_stack([x, x, np.zeros(50), np.ones(50)]), (x > 0).astype(np.int8)
    model = fit_logistic(X, y, l2=0)
    assert np.isfinite([*model.parameters, *model.errors]).all()
    assert model.probability(X) == pytest.approx(y, abs=1e-6)
