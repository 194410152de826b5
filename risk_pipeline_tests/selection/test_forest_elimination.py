import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from risk_pipeline.core.sample import Sample
from risk_pipeline.selection.forest_elimination import select
from risk_pipeline.selection.forest_elimination_settings import ForestElimination
from risk_pipeline.selection.shared.binned_forest import LEAF_ROWS, grow_forest
from risk_pipeline.selection.shared.histograms import discretised


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 12))).add_prefix("x")
    frame["x2"] = frame.x2.where(rng.random(3000) < 0.7)
    frame["job"] = rng.choice(list("abcdef"), 3000)
    frame["postcode"] = rng.integers(900, size=3000).astype(str)
    risk = 3 * frame.x0 * frame.x1 + frame.x0 + 2 * frame.x2.isna() + 2 * frame.job.isin(["b", "e"])
    return Sample.of(frame, risk + rng.logistic(size=3000) > 1.3)


def test_a_given_count_keeps_the_planted_columns_and_not_a_many_valued_one(sample):
    selection = select(sample, ForestElimination(count=4, trees=15))
    assert selection.kept == ["x0", "x1", "x2", "job"]
    assert selection.verdicts.query("kept").importance.sum() == pytest.approx(1)


def test_cross_validation_chooses_the_count(sample):
    selection = select(sample, ForestElimination(trees=15, step=0.35))
    assert {"x0", "x1", "x2", "job"} <= set(selection.kept)
    assert len(selection.kept) <= 6


def test_cross_validation_is_not_flattered_by_choosing_among_noise():
    rng = np.random.default_rng(1)
    noise = Sample.of(pd.DataFrame(rng.normal(size=(300, 150))).add_prefix("x"), rng.integers(2, size=300))
    assert select(noise, ForestElimination(trees=10, step=0.7)).blocks[0].frame.AUC.max() < 0.58


def test_a_count_above_the_columns_keeps_all(sample):
    assert select(sample, ForestElimination(count=99, trees=2)).kept == sample.columns


def test_the_forest_agrees_with_that_of_scikit_learn(sample):
    codes, is_held = discretised(sample, 32, 20), np.arange(len(sample)) % 5 == 0
    ours = grow_forest(codes, sample.y, 1.0 * ~is_held, np.flatnonzero(is_held), 500, 2400, seed=0)
    peer = RandomForestClassifier(500, min_samples_leaf=LEAF_ROWS, random_state=0)
    peer.fit(codes.T[~is_held], sample.y[~is_held])
    assert ours.importances == pytest.approx(peer.feature_importances_, abs=0.02)
    assert np.abs(ours.probability - peer.predict_proba(codes.T[is_held])[:, 1]).mean() < 0.02
