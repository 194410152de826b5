from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from xgboost import Booster, DMatrix

from risk_pipeline.core import cluster, stored
from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.core.scale import expit, logit
from risk_pipeline.core.types import Types
from risk_pipeline.errors import UserError
from risk_pipeline.models import xgboost
from risk_pipeline.models.shared import boosting, trees
from risk_pipeline.models.shared.boosted_model import BoostedModel, read_trees, tree_values
from risk_pipeline.models.shared.further_inputs import FurtherInputs
from risk_pipeline.models.xgboost_settings import XGBoost

QUICK = XGBoost(rate=0.3, patience=8)


def rows(count=1500, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=count), "noise": rng.normal(size=count)})
    frame["shop"] = rng.choice(["a", "b", "c", None], count)
    truth = expit(2 * frame["x"] + 1.5 * (frame["shop"] == "b") - 2)
    return frame, rng.random(count) < truth, truth


def hours(count):
    return np.datetime64("2024-01-01", "us") + np.arange(count) * np.timedelta64(1, "h")


@pytest.fixture(scope="module")
def sample():
    return Sample.of(*rows()[:2])


@pytest.fixture(scope="module")
def fitted(sample):
    return xgboost.fit(sample, QUICK)


def test_it_comes_near_the_true_probabilities(fitted):
    frame, y, truth = rows(seed=1)
    assert log_loss(y, fitted.model.probability(Sample.of(frame, y).X)) < log_loss(y, truth) + 0.03


def test_a_row_scores_the_same_alone_shuffled_and_reloaded(sample, fitted):
    again = stored.loads(stored.dumps(fitted)).model
    alone = [again.probability(sample.X.iloc[[row], ::-1])[0] for row in range(20)]
    assert alone == fitted.model.probability(sample.X)[:20].tolist()
    assert len(again.probability(sample.X[:0])) == len(again.contributions(sample.X[:0])) == 0


def test_the_same_rows_give_the_same_bytes(sample, fitted):
    assert xgboost.fit(sample, QUICK).model.booster == fitted.model.booster


def test_contributions_add_up_to_the_log_odds_and_find_the_signal(sample, fitted):
    pushes = fitted.model.contributions(sample.X)
    assert np.ptp(logit(fitted.model.probability(sample.X)) - pushes.sum(axis=1)) < 1e-4
    assert np.corrcoef(pushes[:, 0], sample.X["x"])[0, 1] > 0.9
    assert fitted.model.importances()["x"] > 0.6


def test_an_unseen_level_is_a_gap_and_a_huge_number_is_large(fitted):
    batch = pd.DataFrame({"x": [1e30, 1e300], "noise": 0, "shop": ["new", None]})
    first, second = fitted.model.probability(Types.fit(rows()[0]).impose(batch))
    assert first == second > 0.5


def test_with_time_each_window_is_predicted_from_its_past_and_the_best_round_scores():
    frame, y, _ = rows()
    timed, settings = Sample.of(frame, y, time=hours(len(y))), XGBoost(rate=0.3, patience=8, depth=4, refit=False)
    fitted = xgboost.fit(timed, settings.model_copy(update={"tolerance": 0}))
    assert np.flatnonzero(~np.isnan(fitted.held_out)).tolist() == list(range(900, 1500))
    curve = fitted.blocks[0].frame["held-out logloss"]
    assert len(curve) == fitted.figures["trees"] + settings.patience
    windows = [log_loss(y[at : at + 300], fitted.held_out[at : at + 300]) for at in (900, 1200)]
    assert np.mean(windows) == pytest.approx(curve.min())
    np.testing.assert_allclose(fitted.model.probability(timed.X[1200:]), fitted.held_out[1200:])
    fixed, other = settings.model_copy(update={"patience": 0, "trees": 9}), timed.y.copy()
    other[1200:] = other[:1199:-1]
    before, after = (xgboost.fit(replace(timed, y=labels), fixed).held_out[900:1200] for labels in (timed.y, other))
    assert np.corrcoef(before, after)[0, 1] > 0.99, "later labels move only the bin edges"


def test_learning_clients_by_heart_does_not_count_as_gain():
    rng = np.random.default_rng(0)
    client = np.concatenate([rng.integers(100, size=4500), 100 + np.arange(500)])
    frame, y = (
        pd.DataFrame(rng.random((600, 3))[client], columns=list("abc")),
        rng.integers(2, size=600)[client],
    )
    settings = QUICK.model_copy(update={"trees": 40, "depth": 4, "folds": 1, "tolerance": 0})
    blind, aware = (xgboost.fit(Sample.of(frame, y, time=hours(5000), client=c), settings) for c in (None, client))
    assert aware.figures["trees"] <= 2 < blind.figures["trees"]


def test_held_out_rows_choose_the_member_that_suits_the_data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(0, 2, (2000, 2)), columns=["debt", "income"]).assign(noise=rng.random(2000))
    sample = Sample.of(frame, rng.random(2000) < expit(20 * np.log(frame["debt"] / frame["income"])))
    fitted = stored.loads(stored.dumps(xgboost.fit(sample, QUICK)))
    assert max(fitted.figures["weights"], key=fitted.figures["weights"].get) == "with ratios"
    one = xgboost.fit(sample, QUICK.model_copy(update={"depth": 5}))
    assert log_loss(sample.y, fitted.held_out) < 0.7 * log_loss(sample.y, one.held_out)
    pushes, log_odds = fitted.model.contributions(sample.X), logit(fitted.model.probability(sample.X))
    assert np.ptp(log_odds - pushes.sum(axis=1)) < 1e-3 and fitted.model.importances()["noise"] < 0.1
    assert np.isfinite(fitted.model.probability(sample.X[:2].assign(debt=[0, 1], income=0.0))).all()


def test_like_columns_are_summed_up_and_share_their_part_in_a_score():
    rng = np.random.default_rng(0)
    bills = rng.lognormal(5, 0.5, (3000, 1)) * rng.lognormal(0, 0.5, (3000, 9))
    frame = pd.DataFrame(np.where(rng.random(bills.shape) < 0.05, np.nan, bills)).add_prefix("bill")
    frame = frame.assign(cents=100 * bills[:, 0], noise=rng.lognormal(5, 0.7, 3000))
    sample = Sample.of(frame, rng.random(3000) < expit(10 * np.log(bills.mean(axis=1) / 250)))
    model = stored.loads(stored.dumps(xgboost.fit(sample, QUICK))).model
    assert list(map(sorted, model.families)) == [list(range(9))]
    made, own = FurtherInputs(model.families).added_to(tree_values(sample.X))[:, 11:], frame.filter(like="bill")
    by_pandas = [own.mean(axis=1), own.max(axis=1), own.max(axis=1) - own.min(axis=1)]
    np.testing.assert_allclose(made.T, by_pandas, rtol=1e-4)
    together = model.probability(sample.X)
    assert np.ptp(logit(together) - model.contributions(sample.X).sum(axis=1)) < 1e-3
    assert [model.probability(sample.X.iloc[[row]])[0] for row in range(50)] == together[:50].tolist()


def test_trees_that_learned_without_gaps_score_gaps_as_they_learned_them():
    frame, y, _ = rows(4000)
    frame["x"] = frame["x"].mask(y & (frame["noise"] > 0.5))
    sample = Sample.of(frame, y)
    data = boosting.Binned(sample, QUICK).gapless(np.ones(len(y)), hidden=[1])
    model = BoostedModel(sample.columns, data.grow(boosting.parameters(sample, QUICK, {"max_depth": 8}), 40))
    filled = np.nan_to_num(tree_values(sample.X), nan=boosting.GAP)
    peer = Booster(model_file=bytearray(model.booster)).inplace_predict(filled)
    np.testing.assert_allclose(model.probability(sample.X), peer, rtol=1e-4)
    assert peer[frame["x"].isna()].mean() > 0.9 and model.importances()["noise"] == 0


@pytest.mark.parametrize(("shared", "counts_as"), [(True, 10), (False, 100)])
def test_a_busy_client_counts_for_less_only_where_its_rows_share_a_label(shared, counts_as):
    client, draws = np.r_[np.arange(200).repeat(100), [-1] * 50], np.random.default_rng(0).random(20_050)
    y = (draws[client] if shared else draws) < 0.2
    evidence = xgboost._evidence(Sample.of(pd.DataFrame({"x": draws}), y, client=client))
    assert evidence[:100].sum() == pytest.approx(counts_as, rel=0.02) and (evidence[-50:] == 1).all()


def test_only_a_window_that_is_still_filling_is_kept_from_deep_trees():
    growing = np.arange(1000.0)
    frame = pd.DataFrame({"own": growing, "full": 50 + growing % 7, "filling": growing})
    origins = dict.fromkeys(["full", "filling"], Origin("label_history", statistic="known"))
    assert xgboost._calendars(Sample.of(frame, growing % 2, origins=origins)) == [2]


def test_a_small_table_is_scored_by_the_mean_of_its_folds(sample):
    model = xgboost.fit(sample, QUICK.model_copy(update={"depth": 3})).model
    peers = [Booster(model_file=bytearray(saved)) for saved in model.booster]
    mean = np.mean([peer.inplace_predict(tree_values(sample.X), predict_type="margin") for peer in peers], axis=0)
    assert len(peers) == 5
    np.testing.assert_allclose(logit(model.probability(sample.X)), mean, atol=1e-4)


def test_thinning_keeps_the_risky_good_rows_and_the_true_rate(monkeypatch):
    monkeypatch.setattr(boosting, "FEWEST_GOOD", 3000)
    monkeypatch.setattr(boosting, "GOOD_PER_BAD", 1)
    x = np.random.default_rng(0).normal(size=30_000)
    y = np.random.default_rng(1).random(30_000) < expit(2 * x - 6)
    sample = Sample.of(pd.DataFrame({"x": x}), y)
    weight = boosting.Binned(sample, QUICK).weight
    assert (weight[y] == 1).all() and np.count_nonzero(weight[~y]) < 3500
    assert weight.sum() == pytest.approx(30_000, rel=0.05) and (weight[~y & (x > 2)] > 0).mean() > 0.5
    assert xgboost.train(sample, QUICK, 30).probability(sample.X).mean() == pytest.approx(y.mean(), rel=0.15)


def test_shuffled_labels_teach_nothing():
    frame, y, _ = rows()
    y = np.random.default_rng(0).permutation(y)
    assert roc_auc_score(y, xgboost.fit(Sample.of(frame, y), QUICK).held_out) == pytest.approx(0.5, abs=0.05)


def test_weights_count():
    y = np.arange(400) % 2
    model = xgboost.train(Sample.of(pd.DataFrame({"x": np.ones(400)}), y, 1 + 3 * y), QUICK, 20)
    assert model.probability(pd.DataFrame({"x": [1.0]}))[0] == pytest.approx(0.8, abs=0.02)


def test_a_rule_in_the_far_tail_is_found():
    """Of 128 plain quantile bins, the last would hold these 40 bad rows with 116 good ones."""
    frame = pd.DataFrame({"amount": np.arange(20_000.0)})
    sample = Sample.of(frame, frame["amount"] >= 19_960)
    assert roc_auc_score(sample.y, xgboost.train(sample, QUICK, 20).probability(sample.X)) > 0.9999


@pytest.mark.parametrize("bad", [1, 3])
def test_tiny_tables_with_empty_columns(bad):
    frame = pd.DataFrame({"x": np.arange(12.0), "empty": np.nan, "shop": list("abcdefghijkl")})
    sample = Sample.of(frame, np.arange(12) < bad)
    assert np.isfinite(xgboost.fit(sample, QUICK).model.probability(sample.X)).all()


def test_cuda_is_used_or_refused_but_never_dropped_in_silence(sample, fitted):
    cuda = QUICK.model_copy(update={"device": "cuda"})
    if fitted.figures["device"] == "cpu":
        with pytest.raises(UserError, match="no GPU"):
            xgboost.fit(sample, cuda)
    else:
        assert xgboost.fit(sample, cuda).model.probability(sample.X).std() > 0.1


def test_a_cluster_trains_as_good_a_model(monkeypatch):
    from distributed import Client, LocalCluster

    frame, y, _ = rows()
    timed = Sample.of(frame, y, time=hours(len(y)))
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **options) as workers, Client(workers, set_as_default=False) as client:
        monkeypatch.setattr(cluster, "client", lambda: client)
        spread = xgboost.fit(timed, QUICK.model_copy(update={"distributed": True})).model
    local = xgboost.fit(timed, QUICK).model
    assert spread.booster != local.booster
    assert np.corrcoef(spread.probability(timed.X), local.probability(timed.X))[0, 1] > 0.97


@pytest.mark.parametrize(("depth", "levels"), [(1, 30), (4, 30), (4, 200), (9, 30)])
def test_the_scorer_gives_xgboosts_own_sums_contributions_and_gains(depth, levels, monkeypatch):
    frame, y, _ = rows(20_000)
    frame["x"] = frame["x"].round(1).mask(frame["noise"] > 1)
    frame["wide"] = np.random.default_rng(0).integers(levels, size=len(y)).astype(str)
    sample = Sample.of(frame, y | (frame["wide"] == "9"))
    model = xgboost.train(sample, XGBoost(depth=depth, column_share=1, max_levels=200), 25)
    peer, values = Booster(model_file=bytearray(model.booster)), tree_values(sample.X)
    ours, gains = read_trees(model.booster, 4)
    assert len(ours.level_splits), "some splits are on categories"
    sums = peer.inplace_predict(values, predict_type="margin", base_margin=np.zeros(len(y)))
    pushes = peer.predict(DMatrix(values), pred_contribs=True, approx_contribs=True)[:, :-1]
    np.testing.assert_allclose(model.probability(sample.X), peer.inplace_predict(values), rtol=1e-5)
    peers_gains = peer.get_score(importance_type="total_gain")
    np.testing.assert_allclose(gains, [peers_gains.get(f"f{at}", 0) for at in range(4)], rtol=1e-4)
    for count, compiler in [(len(y), trees.compiled), (1, trees.compiled), (40, lambda plain: plain)]:
        monkeypatch.setattr(trees, "compiled", compiler)
        assert ours.predict(values[:count])[:, 0].tolist() == sums[:count].tolist()
        np.testing.assert_allclose(model.contributions(sample.X[:count]), pushes[:count], atol=1e-5)


def test_a_known_bad_rate_never_lowers_the_risk():
    frame, y, _ = rows()
    sample = Sample.of(frame, y)
    rising = replace(sample, origins=sample.origins | {"noise": Origin("label_history", raises_risk=True)})
    along = sample.X.iloc[[0] * 50].assign(noise=np.linspace(-3, 3, 50))
    free, bound = (np.diff(xgboost.train(each, QUICK, 40).probability(along)) for each in (sample, rising))
    assert free.min() < 0 <= bound.min()
