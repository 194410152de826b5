import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.core.stored import dumps, loads
from risk_pipeline.models import adaboost, naive_bayes
from risk_pipeline.models.adaboost_settings import AdaBoost
from risk_pipeline.models.naive_bayes_settings import NaiveBayes
from risk_pipeline.models.shared.tuning import with_held_out
from risk_pipeline.models.xgboost_settings import XGBoost


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(8, size=(800, 4))).add_prefix("x")
    y = frame.x0 + 4 * (frame.x1 > frame.x2) + 2 * rng.logistic(size=800) > 7
    return Sample.of(frame, y, rng.uniform(0.5, 2, 800))


def test_naive_bayes_equals_scikit_learns(sample):
    model = naive_bayes.train(sample, NaiveBayes(normal_scores=False, smoothing=0))
    expected = GaussianNB().fit(sample.X, sample.y, sample.weight).predict_proba(sample.X)[:, 1]
    np.testing.assert_allclose(model.probability(sample.X), expected, atol=1e-7)
    assert min(model.importances(), key=model.importances().get) == "x3"


def test_discrete_adaboost_equals_scikit_learns(sample):
    model = adaboost.train(sample, AdaBoost(variant="discrete", trees=20, depth=2, rate=0.5))
    peer = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=20, learning_rate=0.5, random_state=0)
    expected = peer.fit(sample.X, sample.y, sample.weight).predict_proba(sample.X)[:, 1]
    np.testing.assert_allclose(model.probability(sample.X), expected, atol=1e-9)


def test_gentle_adaboost_equals_the_textbook_loop(sample, monkeypatch):
    monkeypatch.setattr(adaboost, "GENTLE_TREES", XGBoost(row_share=1, column_share=1, min_leaf_weight=0, l2=0))
    sign, rate = 2.0 * sample.y - 1, np.average(sample.y, weights=sample.weight)
    total = np.full(len(sample), np.log(rate / (1 - rate)) / 2)
    for _ in range(15):
        tree = DecisionTreeRegressor(max_depth=2).fit(sample.X, sign, sample.weight * np.exp(-sign * total))
        total += 0.3 * tree.predict(sample.X)
    model = adaboost.train(sample, AdaBoost(trees=15, depth=2, rate=0.3))
    np.testing.assert_allclose(model.probability(sample.X), expit(2 * total), atol=1e-4)


@pytest.mark.parametrize(
    ("module", "settings"),
    [
        (naive_bayes, NaiveBayes()),
        (adaboost, AdaBoost(trees=5)),
        (adaboost, AdaBoost(variant="discrete", trees=5)),
    ],
)
def test_a_row_scores_the_same_alone_and_after_a_reload(sample, module, settings):
    frame = sample.X.assign(
        x0=sample.X.x0.where(sample.X.x3 > 1), job=np.where(sample.X.x1 > 5, None, "clerk"), empty=np.nan
    )
    messy = Sample.of(frame, sample.y)
    fitted = module.fit(messy, settings, {})
    assert np.isfinite(with_held_out(fitted, sample, settings).held_out).all()
    alone = loads(dumps(fitted.model)).probability(messy.X.iloc[[7], ::-1])
    assert alone == fitted.model.probability(messy.X)[7]
