"""Every kind of step and model, inside a recipe that is not its own."""

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.core.stored import dumps, loads
from risk_pipeline.training.fitting import Fitting, training
from risk_pipeline.training.split import split
from risk_pipeline.workflow.registry import kinds
from risk_pipeline.workflow.step import ModelSettings, SelectionSettings
from risk_pipeline_tests.projects import Project, payments

FEW = {"trees": 8, "rate": 0.3}
JUDGE = {"trees": {"count": 8}}
MEMBERS = {
    "bagged": {"sizes": [[20, 5]], "max_trees": 3},
    "boosted": {"max_trees": 10},
    "clusters": {"max_clusters": 3},
    "network": {"units": 3, "penalties": [1], "max_passes": 10},
}
# Settings that make a kind quick. Any other kind is tried with its defaults.
QUICK = {
    **dict.fromkeys(["forward_selection", "recursive_elimination", "permutation_importance"], JUDGE),
    "adversarial_validation": JUDGE,
    **dict.fromkeys(["xgboost", "month_folds", "adaboost"], FEW),
    **dict(zip(["bagged_trees", "boosted_trees", "k_means", "network"], MEMBERS.values(), strict=True)),
    "forest_elimination": {"trees": 4, "step": 0.5},
    "forest_imputation": {"trees": 3},
    "reduct": {"generations": 3},
    "search": FEW | {"trials": 2},
    "blend": {"of": ["xgboost", "naive_bayes"]},
    "sklearn": {"estimator": "sklearn.linear_model.LogisticRegression"},
    "staged_logistic": {"trials": 2},
    "iterative": MEMBERS | {"max_rounds": 2},
    "balanced_vote": {"sets": 2, "members": {"adaboost": {"settings": FEW | {"depth": 2}}, "naive_bayes": {}}},
}


def awkward():
    """Text, gaps, a constant column, an empty month and uneven weights."""
    rows, random = payments(1500), np.random.default_rng(1)
    rows = rows.assign(constant=1, weight=random.choice([0.5, 1, 4], len(rows)))
    for name in ("signal", "channel"):
        rows[name] = rows[name].mask(random.random(len(rows)) < 0.1)
    return rows[rows["at"].dt.month != 5]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("kinds"), awkward(), weight="weight", ignore=["card", "weight"])
    return project.set(history={"windows": ["10d"]}).run("sources", "rows", "features")


def check(project):
    """Fit as the assets do, reload, and compare some rows alone with the batch."""
    with project.running() as run:
        snapshot = run.snapshot
        bundle = training(snapshot).bundle(snapshot.workflow.model)
        X, reasons = training(snapshot).sample.X, snapshot.workflow.reasons
        assert dumps(Fitting(snapshot, split(snapshot).train).bundle(snapshot.workflow.model)) == dumps(bundle)
    batch, reloaded = bundle.score_typed(X, reasons), loads(dumps(bundle))
    assert batch["probability"].between(0, 1).all() and batch["probability"].nunique() > 1
    for row in {batch["probability"].idxmax(), X["signal"].isna().idxmax(), X["channel"].isna().idxmax()}:
        alone = reloaded.score_typed(X.iloc[[row]].reset_index(drop=True), reasons)
        pd.testing.assert_frame_equal(alone, batch.iloc[[row]].reset_index(drop=True), check_exact=True)


@pytest.mark.parametrize("kind", kinds(SelectionSettings))
def test_a_selection_step_fits_the_same_twice_and_scores_a_row_alone(prepared, tmp_path, kind):
    check(prepared.copy(tmp_path).set(selection=[{kind: QUICK.get(kind, {})}]))


@pytest.mark.parametrize("kind", kinds(ModelSettings))
def test_a_model_fits_the_same_twice_and_scores_a_row_alone(prepared, tmp_path, kind):
    check(prepared.copy(tmp_path).set(models={"naive_bayes": {}, kind: QUICK.get(kind, {})}, model=kind))


def test_a_quick_model_gets_all_its_members_when_it_scores(prepared, tmp_path):
    models = {name: FEW | {"kind": "xgboost", "quick": True} for name in ("scoring", "other")}
    with prepared.copy(tmp_path).set(models=models, model="scoring").running() as run:
        members = [list(training(run.snapshot).fitted(name).figures["weights"]) for name in models]
    assert members == [["shallow", "deep"], ["shallow"]]
