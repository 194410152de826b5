import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.optimize import minimize
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from risk_pipeline.core import stored
from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Note
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.models.shared.fit_rows import thinned
from risk_pipeline.models.shared.tree_inputs import TreeInputs, averaged
from risk_pipeline.models.shared.trees import Trees
from risk_pipeline.recipes.iterative import bagged_trees, boosted_trees, iterative, k_means, learner, network, rounds
from risk_pipeline.recipes.iterative.bagged_trees_settings import BaggedTrees
from risk_pipeline.recipes.iterative.graded import Graded
from risk_pipeline.recipes.iterative.iterative_settings import MEMBERS, Iterative
from risk_pipeline.recipes.iterative.k_means_settings import KMeans
from risk_pipeline.recipes.iterative.network_settings import Network
from risk_pipeline.workflow.load import parse

QUICK = Iterative(
    max_rounds=2,
    bagged={"sizes": [(10, 3)], "max_trees": 4},
    boosted={"rate": 0.3, "max_trees": 30},
    clusters={"max_clusters": 3},
    network={"units": 6, "penalties": [1], "max_passes": 30},
)


def graded(rows=600, seed=0):
    """Grades A, B and D follow `x` and `kind`. No row has C."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "noise": rng.lognormal(0, 5, rows)})
    frame["kind"] = rng.choice(["a", "b", None], rows)
    frame.loc[::7, "noise"] = np.nan
    grade = np.array([0, 1, 3])[np.digitize(frame.x + (frame.kind == "a"), [-0.3, 0.9])]
    return Sample.of(frame, grade == 3, grade=grade, grades=list("ABCD"))


def first_round(sample, settings):
    parts = {}
    for name in settings.parts():
        parts[name] = iterative.fit_part(name, sample, settings, parts)
    return parts


@pytest.fixture(scope="module")
def trained():
    sample = graded()
    parts = stored.loads(stored.dumps(first_round(sample, QUICK)))
    return sample, parts, iterative.fit(sample, QUICK, parts)


def test_all_grades_are_learned_and_agree_with_the_probability(trained):
    model, test = trained[2].model, graded(seed=1)
    details = pd.DataFrame(model.probability_and_details(test.X)[1])
    assert (details.grade == np.array(test.grades)[test.grade]).mean() > 0.95
    assert np.allclose(details.drop(columns="grade").sum(axis=1), 1)
    assert np.array_equal(details.probability_D, model.probability(test.X)) and model.calibrated
    assert details.probability_C.max() < 0.02
    assert model.factors["x"] > model.factors["kind"] > 5 * model.factors["noise"]


def test_weights_match_a_general_optimiser(trained):
    sample, parts, fitted = trained
    outputs = np.array([part.state.held_out for name, part in parts.items() if name != "rounds"])

    def error(weights):
        return learner.squared_error(np.tensordot(weights, outputs, 1), sample)

    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(error, np.full(5, 0.2), bounds=[(0, 1)] * 5, constraints=whole, tol=1e-14)
    assert list(fitted.model.learner.rounds[0].weights.values()) == pytest.approx(best.x, abs=1e-4)


def test_two_rounds_score_a_row_the_same_alone_and_after_a_reload(trained):
    sample, parts, _ = trained
    first = {name: part.state for name, part in parts.items() if name != "rounds"}
    two, _ = next(itertools.islice(rounds.grown(sample, QUICK, first), 1, None))
    assert {"(cluster)", "(logistic output 1)"} <= set(two.rounds[1].learners["network"].design.columns)
    assert "logistic" not in two.rounds[1].learners
    for each in [two, *(member.learner for member in first.values())]:
        model = Graded.of(each, sample)
        reloaded, batch = stored.loads(stored.dumps(model)), model.probability(sample.X)
        alone = [reloaded.probability(sample.X.iloc[[row], ::-1]).item() for row in range(5)]
        assert alone == batch[:5].tolist()
        assert len(model.probability(sample.X[:0])) == 0


def test_each_rival_brings_out_of_fold_probabilities_for_its_cut_off(trained):
    sample, _, fitted = trained
    assert list(fitted.rivals_held_out) == list(fitted.rivals)
    own = fitted.rivals["bagged"].probability(sample.X)
    assert np.square(own - sample.y).mean() < np.square(fitted.rivals_held_out["bagged"] - sample.y).mean() < 0.25


def test_reasons_are_the_change_from_a_good_rows_value(trained):
    sample, _, fitted = trained
    model, X = fitted.rivals["network"], sample.X[:20]
    p, q = model.probability(X), model.probability(X.assign(x=sample.X.x[sample.y == 0].median()))
    assert model.contributions(X)[:, 0] == pytest.approx(np.log(p / (1 - p)) - np.log(q / (1 - q)), abs=1e-3)
    assert (model.contributions(X)[X.kind == "a", 2] > 0).all()


@pytest.mark.parametrize("name", MEMBERS)
def test_each_member_is_a_model_whose_held_out_rows_are_unseen(name):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(600, 8))).add_prefix("x").assign(id=rng.integers(25, size=600).astype(str))
    module = MEMBERS[name]().code
    sample = Sample.of(frame, rng.random(600) < 0.4)
    fitted = module.fit(sample, getattr(QUICK, name), {})
    assert auc(sample.y, fitted.held_out) < 0.56  # the labels are noise
    assert not fitted.model.calibrated and not fitted.model.probability_and_details(sample.X)[1]
    heavy = module.fit(replace(sample, weight=1 + 5.0 * sample.y), getattr(QUICK, name), {})
    assert heavy.held_out.mean() > fitted.held_out.mean() + 0.2


@pytest.mark.parametrize(("errors", "kept"), [([0.4, 0.3, 0.35], 2), ([0.4, 0.4], 1), ([0.4, 0.3, 0.2], 3)])
def test_the_loop_stops_at_the_first_round_that_is_no_better(monkeypatch, errors, kept):
    class Off(learner.Learner):
        def __init__(self, error):
            self.error = error

        def shares(self, X):
            bad = np.abs(X.y.to_numpy() - self.error)
            return np.column_stack([1 - bad, bad])

    members = iter(errors)
    seen = []

    def learn(name, sample, settings):
        seen.append(len(sample))
        made = Off(next(members))
        return learner.Member(made, made.shares(sample.X))

    monkeypatch.setattr(rounds, "learn_member", learn)
    monkeypatch.setattr(iterative, "learn_member", learn)
    y = np.arange(200) % 2
    count, rows = iterative.count_rounds(Sample.of(pd.DataFrame({"y": y}), y), Iterative(members=["bagged"]))
    assert (count, rows[-1]["round"], set(seen)) == (kept, len(errors), {160})


@pytest.mark.parametrize(("left_to_learn", "tried"), [(True, True), (False, False)])
def test_a_second_round_is_tried_only_where_the_first_left_something_to_learn(left_to_learn, tried):
    x = np.random.default_rng(0).normal(size=1000)
    truth = 1 / (1 + np.exp(-2 * x))
    sample = Sample.of(pd.DataFrame({"x": x}), np.random.default_rng(1).random(1000) < truth)
    said = np.full(1000, 0.5) if left_to_learn else truth
    first = learner.Member(learner.Learner(), np.column_stack([1 - said, said]))
    part = iterative.fit_part("rounds", sample, Iterative(members=["boosted"]), {"boosted": Part(first)})
    assert bool(part.figures["rounds"]) == tried


@pytest.mark.parametrize("classes", [2, 3])
def test_stored_trees_and_networks_predict_as_their_libraries_do(classes):
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(300, 3)).astype(np.float32) / 10  # many values lie exactly on a split
    y = np.minimum((X.sum(axis=1) * 2).astype(int), classes - 1)
    peer = MLPClassifier([4], "tanh", solver="lbfgs", tol=0.01, random_state=0).fit(X, y)
    assert network.Layers.of(peer, classes).shares(X) == pytest.approx(peer.predict_proba(X), abs=1e-5)
    X[::5, 0] = np.nan
    several = {"objective": "multi:softprob", "num_class": 3} if classes > 2 else {"objective": "binary:logistic"}
    data = xgboost.DMatrix(X, y, base_margin=np.zeros((300, classes if classes > 2 else 1)))
    booster = xgboost.train(several | {"nthread": 1}, data, 5)
    ours = learner.softmax(boosted_trees.as_trees(bytes(booster.save_raw()), classes).predict(X))
    assert (ours if classes > 2 else ours[:, 1]) == pytest.approx(booster.predict(data), abs=1e-6)


def test_the_folds_trees_average_into_one_sum():
    folds = []
    for seed in range(3):
        sample = graded(100, seed)
        inputs = TreeInputs.fit(sample, sample.y)
        tree = DecisionTreeClassifier(random_state=0).fit(inputs.apply(sample.X), sample.y)
        folds.append((inputs, Trees.of(tree)))
    X, (inputs, trees) = graded(200, 9).X, averaged(folds)
    expected = np.mean([each.predict(own.apply(X)) for own, each in folds], axis=0)
    assert trees.predict(inputs.apply(X)) == pytest.approx(expected)


def test_a_few_trees_foretell_the_error_of_many():
    rng = np.random.default_rng(0)
    sample = Sample.of(pd.DataFrame({"x": np.zeros(5000)}), rng.random(5000) < 0.3)
    votes = np.eye(2)[(rng.random((200, 5000)) < 0.3).astype(int)]
    error, spread = bagged_trees.endless_error(votes[:3], sample)
    assert error + spread / 200 == pytest.approx(learner.squared_error(votes.mean(axis=0), sample), rel=0.03)


def test_pruning_and_sizes_shrink_the_trees():
    sample = graded(300)
    sample = replace(sample, y=np.random.default_rng(0).permutation(sample.y), grade=None)

    def nodes(**options):
        return len(bagged_trees.learn(sample, BaggedTrees(max_trees=3, **options)).learner.trees.feature)

    assert nodes(sizes=[(2, 1)], prune=0) > 2 * nodes(sizes=[(2, 1)], prune=3)
    assert bagged_trees.learn(sample, BaggedTrees(max_trees=3)).figures["child_rows"] >= 10  # on noise


def test_planted_clusters_are_counted_and_a_pure_one_is_named():
    rng = np.random.default_rng(0)
    own = np.arange(600) % 3
    frame = pd.DataFrame(np.eye(3)[own].repeat(2, axis=1) + rng.normal(0, 0.05, (600, 6))).add_prefix("x")
    member = k_means.learn(Sample.of(frame, (own == 0) | (rng.random(600) < 0.5)), KMeans(max_clusters=5))
    assert member.figures["clusters"] == 3
    [note] = [each.text for each in member.blocks if isinstance(each, Note)]
    assert "200 rows are bad" in note


def test_the_published_network_learns_what_a_line_cannot():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 2)), columns=["a", "b"])
    sample = Sample.of(frame, frame.a * frame.b > 0)
    published = parse("{recipe: iterative, published: true, table: a.csv, label: y}").models["iterative"].network
    options = Network(**published.model_dump() | {"units": 23, "max_passes": 30})
    assert auc(sample.y, network.learn(sample, options).held_out[:, 1]) > 0.95


def test_thinning_keeps_the_rare_class_and_the_totals():
    sample = Sample.of(pd.DataFrame({"x": np.zeros(20_000)}), np.arange(20_000) < 100)
    few = thinned(sample, 2000)
    assert few.y.sum() == 100
    assert (len(few), few.weight.sum()) == pytest.approx((2000, 20_000), rel=0.06)


def test_past_the_limit_only_the_largest_factors_are_tried_as_reasons(trained, monkeypatch):
    sample, _, fitted = trained
    model = replace(fitted.model, factors={"x": 0.2, "noise": 0.1, "kind": 0.3})
    every = model.contributions(sample.X[:20])
    monkeypatch.setattr("risk_pipeline.models.shared.what_if.MOST_REASONS", 2)
    assert every[:, 1].any() and np.array_equal(model.contributions(sample.X[:20]), every * [1, 0, 1])
