import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import chi2

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.errors import UserError
from risk_pipeline.scorecard.regression import METHODS, FiveMethods, select
from risk_pipeline.scorecard.regression_settings import Regression
from risk_pipeline.workflow.load import parse


def table(seed, rows=400):
    """Column 0 is a noisy sum of 1 and 2, so it enters first and can later leave. 4 and 5 are near twins."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 7))
    X[:, 0] = X[:, 1] + X[:, 2] + 0.6 * X[:, 0]
    X[:, 5] = X[:, 4] + 0.15 * X[:, 5]
    return X, (rng.random(rows) < expit(X @ [0, 1, 1, 0.2, 0.6, 0, 0])).astype(np.int8)


def glm(X, y, columns):
    design = np.column_stack([np.ones(len(y)), X[:, sorted(columns)]])
    return sm.GLM(y, design, sm.families.Binomial()).fit(tol=1e-12)


def removable(X, y, columns):
    fit = glm(X, y, columns)
    wald = dict(zip(sorted(columns), fit.pvalues[1:], strict=True))
    doubtful = [at for at in sorted(wald, key=wald.get, reverse=True) if wald[at] > 0.1]
    return [at for at in doubtful if chi2.sf(2 * (fit.llf - glm(X, y, columns - {at}).llf), 1) > 0.1]


def by_statsmodels(X, y, method):
    everything = set(range(X.shape[1]))
    if method in ("enter", "remove"):
        return everything - set(removable(X, y, everything) if method == "remove" else ())
    columns = everything if method == "backward" else set()
    while True:
        if method != "forward" and (weak := removable(X, y, columns)):
            columns = columns - {weak[0]}
            continue
        fit = glm(X, y, columns)
        p = {at: fit.score_test(exog_extra=X[:, [at]])[1].item() for at in everything - columns}
        if method == "backward" or min(p.values(), default=1) >= 0.05:
            return columns
        columns = columns | {min(p, key=p.get)}


def search(X, y, **options):
    return FiveMethods(X, y, np.ones(len(y)), np.ones(X.shape[1], dtype=int), Regression(**options))


@pytest.mark.parametrize("seed", range(3))
def test_selections_and_criteria_match_statsmodels(seed):
    X, y = table(seed)
    ours = search(X, y)
    for method in METHODS:
        columns = ours.chosen(method)
        assert set(columns) == by_statsmodels(X, y, method), method
        fit, criteria = glm(X, y, columns), ours.criteria(columns)
        expected = [2 * (fit.llf - fit.llnull), -2 * fit.llf, fit.aic, fit.bic_llf]
        found = [criteria[key] for key in ("chi-square", "-2 log-likelihood", "AIC", "BIC")]
        assert found == pytest.approx(expected, rel=1e-6)


def test_the_methods_differ_where_they_should():
    ours = search(*table(0))
    assert 0 in ours.chosen("forward") and 0 not in ours.chosen("stepwise")
    assert not {4, 5} & set(ours.chosen("remove")) and {4, 5} & set(ours.chosen("backward"))
    compared, best = ours.compared()
    assert compared.set_index("method")["AIC"][best] == compared["AIC"].min()


def test_a_separating_column_stays_and_a_copy_does_not_enter():
    x = np.random.default_rng(0).normal(size=(300, 2))
    ours = search(np.column_stack([x, x[:, 0]]), (x[:, 0] > 0).astype(np.int8))
    assert ours.chosen("forward") in [(0,), (2,)]
    assert ours.chosen("backward") in [(0,), (2,)]


def test_counting_bins_keeps_noise_out():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"noise{at}": rng.integers(15, size=2000).astype(str) for at in range(10)})
    frame = frame.assign(signal=rng.normal(size=2000), constant=1.0)
    sample = Sample.of(frame, rng.random(2000) < expit(frame.signal))
    counted, published = (select(sample, Regression(count_bins=each)) for each in (True, False))
    assert "signal" in counted.kept and "constant" not in counted.kept
    assert len(counted.kept) <= 3 < len(published.kept)


def test_limits_that_could_cycle_are_refused():
    with pytest.raises(UserError, match="enter and leave"):
        parse("{recipe: scorecard, table: a.csv, label: y, selection: [regression: {enter_below: 0.5}]}")
