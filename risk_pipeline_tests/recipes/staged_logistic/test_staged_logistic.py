from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from risk_pipeline.core import stored
from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.core.scale import expit, logit
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.recipes.staged_logistic import staged_logistic
from risk_pipeline.recipes.staged_logistic.hashing import hashed
from risk_pipeline.recipes.staged_logistic.solvers import gradient_steps, sparse_newton
from risk_pipeline.recipes.staged_logistic.stage_fit import fit_terms
from risk_pipeline.recipes.staged_logistic.staged_logistic_settings import StagedLogistic
from risk_pipeline.recipes.staged_logistic.trials import Trials, paired_gain, with_stages
from risk_pipeline.workflow.load import parse

STAGES = [["noise"], ["ab"]]


def run(sample, **options):
    settings, parts = StagedLogistic(**{"trials": 4} | options), {}
    for name in settings.parts():
        parts[name] = stored.loads(stored.dumps(staged_logistic.fit_part(name, sample, settings, parts)))
    return parts, staged_logistic.fit(sample, settings, parts)


def listed(rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 5)), columns=["a", "b", "c", "d", "noise"])
    frame["ab"] = frame.a * frame.b
    truth = expit(frame.c + frame.ab - 4)
    return Sample.of(frame, rng.random(rows) < truth, origins={"ab": Origin("derived", ("a", "b"))}), truth


def crossed(rows=3000):
    """The label follows a bend in `x` and the pairing of `p` and `q`, neither of which tells alone."""
    rng = np.random.default_rng(0)
    p, q, x = rng.integers(6, size=rows), rng.integers(6, size=rows), rng.normal(size=rows)
    y = rng.random(rows) < expit(3 * ((p + q) % 2) + 2 * (np.abs(x) > 1) - 3)
    frame = pd.DataFrame({"p": p.astype(str), "q": q.astype(str), "x": x, "z": rng.lognormal(0, 2, rows)})
    return Sample.of(frame.mask(rng.random(frame.shape) < 0.02), y)


def test_only_the_stage_that_gains_is_kept_and_thinning_is_undone():
    sample, truth = listed()
    parts, fitted = run(sample, stages=STAGES, column_share=1, good_share=0.2, bad_weight=10, keep="significant")
    assert fitted.figures["stages_kept"] == [0, 2]
    assert parts["stage_2"].figures["over_stage"] == 0
    assert fitted.model.columns == ["a", "b", "c", "d", "ab"]
    assert fitted.model.probability(sample.X).mean() == pytest.approx(truth.mean(), rel=0.15)
    assert set(fitted.blocks[-1].frame.term[:2]) == {"c", "ab"}
    assert parts["stage_2"].figures["thinned recall"] > parts["stage_2"].figures["recall"]


def test_an_added_column_comes_only_with_the_columns_behind_it():
    sample, _ = listed(300)
    origins = sample.origins | {"noise": Origin("derived", ("ab", "an ignored column"))}
    sample, settings = replace(sample, origins=origins), StagedLogistic(stages=STAGES)
    trials, complete = Trials.of(sample, settings), 0
    for number in range(30):
        drawn = trials.draw(number)[0]
        has_both = {"a", "b"} <= set(drawn)
        complete += has_both
        assert len(drawn) == 2
        assert with_stages(sample, drawn, [1, 2], settings) == drawn + ["noise", "ab"] * has_both
    assert 0 < complete < 30


def test_a_trial_learns_nothing_from_its_test_rows_and_keeps_groups_whole():
    sample = replace(crossed(1000), group=np.arange(1000) // 2)
    trials = Trials.of(sample, StagedLogistic())
    _, is_test, _ = trials.draw(3)
    assert is_test.mean() == pytest.approx(0.2, abs=0.01) and (is_test[::2] == is_test[1::2]).all()
    X = sample.X.assign(x=sample.X.x + 100 * is_test)
    spoiled = replace(trials, sample=replace(sample, X=X, y=sample.y ^ is_test))
    (measures, weights, _), (other, same, _) = (each.run(3, [1, 2, 3, 4], {}) for each in (trials, spoiled))
    assert weights == same and measures != other


def test_proposed_stages_find_a_bend_and_a_cross():
    sample = crossed()
    _, fitted = run(sample, trials=3)
    assert {2, 4} <= set(fitted.figures["stages_kept"])
    p, q, x = (sample.X[name].astype(object).astype(float) for name in "pqx")
    best = auc(sample.y, 3 * ((p + q) % 2).fillna(0.5) + 2 * (x.abs() > 1))
    assert auc(sample.y, fitted.held_out) > best - 0.02
    assert auc(sample.y, fitted.rivals["stage_0"].probability(sample.X)) < 0.6

    model, batch = stored.loads(stored.dumps(fitted.model)), fitted.model.probability(sample.X)
    assert [model.probability(sample.X.iloc[[row], ::-1]).item() for row in range(9)] == batch[:9].tolist()
    summed = model.contributions(sample.X).sum(axis=1) + model.intercept + model.correction
    assert summed == pytest.approx(logit(batch))
    unseen = sample.X[:1].assign(p=pd.Categorical(["(unseen)"], dtype=sample.X.p.dtype))
    assert not model.cross_effects(unseen).any()


def test_lost_columns_are_reported_and_numbers_are_not_crossed():
    parts, fitted = run(listed(500)[0], stages=[["gone"]])
    assert parts["stage_1"].blocks[0].warning and fitted.figures["stages_kept"] == [0]
    with pytest.raises(UserError, match="'a', which holds numbers"):
        run(listed(500)[0], stages=STAGES, crosses=[["a", "b"]])


def test_the_hash_is_the_one_that_stored_models_rely_on():
    def mixed(state):  # SplitMix64's last step, in plain integers
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    assert mixed(0x9E3779B97F4A7C15) == 0xE220A8397B1DCDAF  # the generator's first output from seed 0
    X = pd.DataFrame({name: pd.Categorical.from_codes([2, -1], list("xyz")) for name in "ab"})
    expected = [mixed(mixed(mixed(1) + code) + code) % 2**20 for code in (3, 0)]
    assert hashed(X, [["a", "b"]], 2**20).ravel().tolist() == expected


def test_the_solvers_reach_the_answers_of_scikit_learn():
    rng = np.random.default_rng(0)
    dense, flags = rng.normal(size=(800, 3)), np.eye(60)[rng.integers(60, size=800)]
    y, weight = rng.random(800) < expit(dense[:, 0] + flags @ rng.normal(size=60)), rng.uniform(0.5, 3, 800)
    peer = LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-10).fit(np.hstack([dense, flags]), y, weight)
    ours = sparse_newton(dense, sparse.csr_array(flags), y, weight, 2.0, np.zeros(64))
    assert ours == pytest.approx(np.r_[peer.intercept_, peer.coef_[0]], abs=1e-4)
    peer = LogisticRegression(C=1e9, tol=1e-10).fit(dense, y, weight)
    assert gradient_steps(dense, y, weight, np.zeros(4), 300, 1.0) == pytest.approx(
        np.r_[peer.intercept_, peer.coef_[0]], abs=1e-4
    )


def test_the_interval_covers_the_true_gain_although_trials_share_rows():
    rng, covered, widths = np.random.default_rng(0), [], []
    for _ in range(200):
        by_row = rng.normal(size=500)  # the true gain is 0
        tests = by_row[rng.random((40, 500)).argsort()[:, :100]]
        by_columns = rng.normal(0, 0.2, 40)
        noise = (tests[:, ::2].mean(axis=1) - tests[:, 1::2].mean(axis=1)) / 2
        found = paired_gain(pd.Series(tests.mean(axis=1) + by_columns), pd.Series(noise))
        covered.append(found.low < 0 < found.high)
        widths.append(found.high - found.low)
    assert 0.92 <= np.mean(covered) < 1
    assert np.mean(widths) == pytest.approx(2 * 1.96 * (1 / 500 + (0.01 + 0.04) / 40) ** 0.5, rel=0.15)


def test_the_published_settings_are_one_line_away():
    text = "{recipe: staged_logistic, published: true, table: a.csv, label: y, stages: [[u, v], w]}"
    settings = parse(text).models["staged_logistic"]
    assert (settings.solver, settings.steps, settings.rate, settings.trials) == (
        "published",
        3000,
        0.001,
        100,
    )
    assert list(settings.parts()) == ["stage_0", "stage_1", "stage_2"]


def test_with_too_few_bad_rows_for_its_columns_noise_is_left_out():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1000, 40))).add_prefix("x")
    sample = Sample.of(frame, rng.logistic(size=1000) < frame.x0 + frame.x1 - 2)
    columns = fit_terms(sample, [], StagedLogistic()).design.columns
    assert {"x0", "x1"} <= set(columns) and len(columns) <= 5
    assert len(fit_terms(sample, [], StagedLogistic(stages=STAGES)).design.columns) == 40
