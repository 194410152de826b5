import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from risk_pipeline.core.stored import dumps, loads
from risk_pipeline.models.shared.trees import Trees


def rows(count, seed, gaps):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 5)).round(2)
    y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2], [-1, 0, 1])
    X[:, :gaps][rng.random((count, gaps)) < 0.2] = np.nan
    return X, y


@pytest.mark.parametrize(
    "estimator",
    [
        DecisionTreeClassifier(ccp_alpha=0.003),
        DecisionTreeRegressor(max_depth=6),
        RandomForestClassifier(8, min_samples_leaf=3),
        ExtraTreesClassifier(8),
        RandomForestRegressor(8),
    ],
)
def test_predictions_equal_scikit_learns_even_for_gaps_unseen_in_training(estimator):
    X, y = rows(600, 0, gaps=2)
    estimator.set_params(random_state=0).fit(X, y, sample_weight=1 + y)
    trees = loads(dumps(Trees.of(estimator)))
    new = rows(5000, 1, gaps=5)[0]
    edges = trees.threshold[(trees.feature == 0) & np.isfinite(trees.threshold)]
    new[: len(edges), 0] = edges
    expected = getattr(estimator, "predict_proba", estimator.predict)(new).reshape(len(new), -1)
    batch = trees.predict(new)
    np.testing.assert_allclose(batch, expected, atol=1e-12)
    np.testing.assert_array_equal(trees.predict(new[:3]), batch[:3])


def test_a_class_that_the_fit_never_saw_gets_zeros():
    X, y = rows(300, 0, gaps=0)
    forest = RandomForestClassifier(3, random_state=0).fit(X[y != 1], y[y != 1])
    shares = Trees.of(forest, classes=4).predict(X)
    assert not shares[:, 1].any()
    np.testing.assert_allclose(shares[:, [0, 2, 3]], forest.predict_proba(X))


def test_too_few_columns_are_refused():
    X, y = rows(300, 0, gaps=0)
    with pytest.raises(ValueError, match="columns"):
        Trees.of(DecisionTreeClassifier().fit(X, y)).predict(X[:, :1])
