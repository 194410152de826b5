import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as peer

from risk_pipeline.evaluation import metrics
from risk_pipeline.evaluation.metrics import Ranking

MEASURES = ["auc", "average_precision", "ks"]


def rows(seed, count=300, digits=2):
    random = np.random.default_rng(seed)
    p = random.beta(1, 3, count).round(digits).clip(0.01, 0.99)
    return random.random(count) < p, p, random.integers(0, 4, count).astype(float)


@pytest.mark.parametrize("seed", range(6))
def test_measures_equal_scikit_learn_with_ties_and_weights(seed):
    y, p, weight = rows(seed, digits=1 + seed % 3)
    for ours, theirs in [
        (metrics.auc, peer.roc_auc_score),
        (metrics.average_precision, peer.average_precision_score),
        (metrics.log_loss, peer.log_loss),
        (metrics.brier, peer.brier_score_loss),
    ]:
        assert ours(y, p, weight) == pytest.approx(theirs(y, p, sample_weight=weight))
    rates = metrics.decision_rates(y, p >= 0.3, weight)
    for name in ("accuracy", "precision", "recall", "f1"):
        assert rates[name] == pytest.approx(getattr(peer, f"{name}_score")(y, p >= 0.3, sample_weight=weight))
    times = weight.astype(int)
    repeated = [np.repeat(p[side], times[side]) for side in (y, ~y)]
    assert metrics.ks(y, p, weight) == pytest.approx(stats.ks_2samp(*repeated, method="asymp").statistic)


@pytest.mark.parametrize("measure", MEASURES)
def test_influence_is_the_slope_in_each_weight(measure):
    y, p, weight = rows(0, 60)
    value = getattr(Ranking(y, p, weight), measure)
    slopes = [(getattr(Ranking(y, p, weight * (1 + 1e-6 * one)), measure) - value) / 1e-6 for one in np.eye(60)]
    np.testing.assert_allclose(Ranking(y, p, weight).influence(measure), slopes, atol=1e-6)


@pytest.mark.parametrize("measure", MEASURES)
def test_intervals_cover_the_truth(measure):
    truth = getattr(Ranking(*rows(999, 400_000)), measure)
    estimates = [Ranking(*rows(seed, 1500)).estimate(measure) for seed in range(300)]
    assert 0.9 < np.mean([e.low < truth < e.high for e in estimates]) < 0.99


def test_the_paired_interval_matches_a_bootstrap():
    y, p, _ = rows(1, 1000)
    random = np.random.default_rng(0)
    q = p + random.normal(0, 0.1, 1000)
    draws = random.integers(1000, size=(600, 1000))
    spread = np.std([metrics.auc(y[d], p[d]) - metrics.auc(y[d], q[d]) for d in draws])
    difference, low, high = metrics.auc_difference(y, p, q)
    assert difference == pytest.approx(peer.roc_auc_score(y, p) - peer.roc_auc_score(y, q))
    assert (high - low) / 2 == pytest.approx(1.96 * spread, rel=0.1)


def test_copies_of_a_client_do_not_narrow_an_interval():
    y, p, _ = rows(2)
    copies = Ranking(np.repeat(y, 9), np.repeat(p, 9), cluster=np.repeat(np.arange(len(y)), 9))
    assert copies.estimate("auc") == pytest.approx(Ranking(y, p).estimate("auc"))
    assert copies.bad_rate == pytest.approx(Ranking(y, p).bad_rate)


def test_a_share_has_wilsons_interval():
    expected = stats.binomtest(3, 40).proportion_ci(method="wilson")
    assert metrics.share(np.arange(40) < 3, np.full(40, 2.5)) == pytest.approx((0.075, *expected))


def test_tied_rows_share_the_last_places_of_a_budget():
    assert Ranking([1, 0, 1, 0], [0.9, 0.5, 0.5, 0.1]).riskiest(0.5).tolist() == [1, 0.5, 0.5, 0]


@pytest.mark.filterwarnings("error")
def test_rows_that_cannot_tell():
    for y in ([], [0, 0], [1, 1]):
        assert np.isnan([metrics.auc(y, y), metrics.ks(y, y), *metrics.auc_difference(y, y, y)]).all()
    value, low, high = Ranking([0, 0, 1, 1], [1, 2, 3, 4]).estimate("auc")
    assert value == high == 1 and low < 0.5
