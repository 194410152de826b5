from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score, recall_score, roc_auc_score

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.stored import dumps, loads
from risk_pipeline.errors import UserError
from risk_pipeline.recipes.balanced_vote import balanced_vote, balancing, studies
from risk_pipeline.recipes.balanced_vote.balanced_vote_settings import BalancedVote
from risk_pipeline.samples.loans import BAD, generate
from risk_pipeline.workflow.load import parse

QUICK = BalancedVote(
    draws=2,
    members={
        "xgboost": {
            "settings": {"trees": 15, "rate": 0.2},
            "grid": {"depth": [2, 12]},
            "full_grid": {"trees": [1, 15]},
        },
        "adaboost": {"settings": {"trees": 15, "rate": 0.2, "depth": 2}},
        "naive_bayes": {"full_grid": {}},
    },
)


def fitted_with_parts(sample, settings):
    parts = {}
    for name in settings.parts():
        parts[name] = loads(dumps(balanced_vote.fit_part(name, sample, settings, parts)))
    return loads(dumps(balanced_vote.fit(sample, settings, parts))), parts


def workflow(members):
    return parse(f"{{recipe: balanced_vote, table: a.csv, label: y, models: {{vote: {{members: {members}}}}}}}")


@pytest.fixture(scope="module")
def loans():
    frame = generate(4000)["loans"].query("loan_status != 'Current'")
    columns = ["int_rate", "term", "dti", "revol_util", "home_ownership", "purpose", "mths_since_last_delinq"]
    sample = Sample.of(frame[columns], frame.loan_status.isin(list(BAD)))
    return sample.take(np.arange(1400)), sample.take(np.arange(1400, len(sample)))


@pytest.fixture(scope="module")
def vote(loans):
    return fitted_with_parts(loans[0], QUICK)


def test_sets_share_each_cluster_evenly_and_hold_every_bad_row(loans, vote):
    train, cluster, sets = loans[0], vote[1]["clusters"].state, vote[1]["balanced_sets"].state
    counts = pd.crosstab(sets[train.y == 0], cluster[train.y == 0]).to_numpy()
    assert len(counts) == 3
    assert max(np.ptp(counts, axis=0).max(), np.ptp(counts.sum(axis=1))) <= 1
    weights = np.array([balancing.set_weights(train, sets, which) for which in range(3)])
    np.testing.assert_array_equal((weights > 0).sum(axis=0), np.where(train.y, 3, 1))
    np.testing.assert_allclose(weights @ train.y, weights @ (1 - train.y))


@pytest.mark.parametrize(("good", "count"), [(3, 1), (25, 3), (34, 3), (5000, 9)])
def test_the_count_of_sets_is_the_rounded_and_capped_ratio(good, count):
    assert balancing.set_count(np.repeat([0, 1], [good, 10]), most=9) == count


@pytest.mark.parametrize(
    ("sets", "seats"),
    [(1, [[0], [0], [0]]), (2, [[0], [1], [0]]), (3, [[0], [1], [2]]), (5, [[0, 3], [1, 4], [2]])],
)
def test_members_cycle_through_the_sets(sets, seats):
    assert list(balanced_vote.seats(["a", "b", "c"], sets).values()) == seats


def test_the_vote_is_four_two_one_over_probabilities_for_any_count_of_sets(loans, vote):
    X = loans[1].X
    for fitted in (
        vote[0],
        fitted_with_parts(loans[0], QUICK.model_copy(update={"sets": 4, "compare": False}))[0],
    ):
        a, b, c = (fitted.rivals[f"{name} member"].probability(X) for name in QUICK.members)
        np.testing.assert_allclose(fitted.model.probability(X), (4 * a + 2 * b + c) / 7)
        assert fitted.model.probability(X.iloc[[3]]) == fitted.model.probability(X)[3]


def test_the_vote_ranks_as_well_as_single_models_and_misses_fewer_at_one_half(loans, vote):
    test, fitted = loans[1], vote[0]
    ours = fitted.model.probability(test.X)
    for name in QUICK.members:
        alone = fitted.rivals[f"{name} alone"].probability(test.X)
        assert roc_auc_score(test.y, ours) > roc_auc_score(test.y, alone) - 0.01
        assert recall_score(test.y, ours >= 0.5) > recall_score(test.y, alone >= 0.5)
    assert vote[1]["xgboost_member"].figures["chosen"] == [{"depth": 2}]
    assert np.corrcoef(fitted.model.contributions(test.X).sum(axis=1), ours)[0, 1] > 0.95


def test_held_out_probabilities_come_from_fits_that_never_saw_the_row():
    rng = np.random.default_rng(0)
    noise = Sample.of(pd.DataFrame(rng.normal(size=(800, 5))).add_prefix("x"), rng.random(800) < 0.25)
    memoriser = {"xgboost": {"settings": {"trees": 10, "depth": 12, "rate": 1, "min_leaf_weight": 0, "l2": 0}}}
    fitted = fitted_with_parts(noise, BalancedVote(members=memoriser, calibrate_members=False, compare=False))[0]
    assert roc_auc_score(noise.y, fitted.model.probability(noise.X)) > 0.95
    assert roc_auc_score(noise.y, fitted.held_out) < 0.56


def test_any_kind_of_model_can_be_a_member(loans):
    fitted = fitted_with_parts(loans[0], BalancedVote(members=["card"], sets=2, compare=False))[0]
    assert roc_auc_score(loans[1].y, fitted.model.probability(loans[1].X)) > 0.65


def test_a_table_with_one_bad_row_still_gets_a_model(loans):
    tiny = Sample.of(loans[0].X.head(8), np.arange(8) == 0)
    assert np.isfinite(fitted_with_parts(tiny, QUICK)[0].model.probability(tiny.X)).all()


def test_the_comparison_equals_scikit_learns_measures(loans, vote):
    y, p = loans[0].y, vote[0].held_out
    row = studies.judged(loans[0], {"vote": p}).iloc[0]
    expected = (
        roc_auc_score(y, p),
        accuracy_score(y, p >= 0.5),
        f1_score(y, p >= 0.5),
        1 - recall_score(y, p >= 0.5),
    )
    assert row[["AUC", "accuracy at 0.5", "F1 at 0.5", "miss rate at 0.5"]].tolist() == pytest.approx(expected)
    shrunk = studies.judged(loans[0], {"vote": p / 10}).iloc[0]
    assert (shrunk["F1 at 0.5"], shrunk["F1 tuned"]) == (0, pytest.approx(row["F1 tuned"]))


def test_the_studies(loans, vote):
    fitted, parts = vote
    draws, grids = (loads(dumps(balanced_vote.fit_part(name, loans[0], QUICK, parts))) for name in QUICK.studies())
    assert list(draws.figures["means"]) == list(fitted.rivals)
    for name, means in draws.figures["means"].items():
        assert means["AUC"] == pytest.approx(fitted.figures["held_out"][name]["AUC"], abs=0.05)
    assert grids.figures["best"]["xgboost"] == {"depth": 2, "trees": 15}


def test_a_hard_vote_counts_heads_and_its_draws_can_share_one_test(loans, vote):
    hard = QUICK.model_copy(update={"vote": "hard"})
    model = balanced_vote.fit(loans[0], hard, vote[1]).model
    heads = [v.weight * (v.calibration.apply(v.model.probability(loans[1].X)) >= 0.5) for v in model.voters]
    np.testing.assert_allclose(model.probability(loans[1].X), sum(heads) / sum(v.weight for v in model.voters))
    reversed_test = replace(loans[1], y=1 - loans[1].y)
    draws = balanced_vote.fit_part("draws", loans[0], hard, vote[1] | {"test": reversed_test})
    assert draws.figures["means"]["uncalibrated vote"]["AUC"] < 0.4


def test_published_settings_replace_the_grids():
    members = parse("{recipe: balanced_vote, table: a.csv, label: y, published: true}").models["vote"].members
    assert [member.weight for member in members.values()] == [4, 2, 1]
    assert all(member.choices() == [{}] for member in members.values())
    assert members["adaboost"].with_choice({}).depth == 20


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ("{xgbost: {}}", "Did you mean 'xgboost'"),
        ("{xgboost: {grid: {dept: [1]}}}", "Did you mean 'depth'"),
        ("{adaboost: {grid: {depth: [3, 0]}}}", "depth: .* greater than or equal to 1"),
        ("{adaboost: {grid: {depth: []}}}", "at least 1"),
        ("{balanced_vote: {}}", "no kind of member"),
        ("{xgboost: false}", "at least 1"),
    ],
)
def test_mistakes_in_members_are_named(members, message):
    with pytest.raises(UserError, match=message):
        workflow(members)
