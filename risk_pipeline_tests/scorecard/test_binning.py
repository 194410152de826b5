import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from sklearn.tree import DecisionTreeClassifier

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import Types
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.scorecard.binning import fit_bins, training_woe
from risk_pipeline.scorecard.bins import Cuts
from risk_pipeline.scorecard.card_settings import Binning
from risk_pipeline.scorecard.cells import roundest

# The signs of the steps in bad rate, with runs collapsed.
RUNS = {
    "rising": [(1,)],
    "falling": [(-1,)],
    "monotone": [(1,), (-1,)],
    "peak": [(1,), (-1,), (1, -1)],
    "valley": [(1,), (-1,), (-1, 1)],
    "auto": [(1,), (-1,), (1, -1), (-1, 1)],
}


def binned(x, y, weight=None, specials=(), counts_rows=True, **settings):
    sample = Sample.of(pd.DataFrame({"x": x}), y, weight, special_values={"x": list(specials)}, counts_rows=counts_rows)
    return fit_bins(sample, Binning(**settings)).by_column["x"]


def draw(log_odds, seed=0):
    return (np.random.default_rng(seed + 1000).logistic(size=len(log_odds)) < log_odds).astype(int)


def exhaustive_iv(good, bad, trend, max_bins, min_share):
    best, inner = 0.0, range(1, len(good))
    for cuts in itertools.chain(*(itertools.combinations(inner, count) for count in range(1, max_bins))):
        g, b = np.add.reduceat(good, [0, *cuts]), np.add.reduceat(bad, [0, *cuts])
        runs = tuple(sign for sign, _ in itertools.groupby(np.sign(np.diff(b / (g + b)))))
        if g.all() and b.all() and (g + b).min() >= min_share * (g + b).sum() and runs in RUNS[trend]:
            best = max(best, ((g / g.sum() - b / b.sum()) * np.log(g / g.sum() / (b / b.sum()))).sum())
    return best


@pytest.mark.parametrize("trend", RUNS)
def test_equals_exhaustive_search(trend):
    for seed in range(25):
        random = np.random.default_rng(seed)
        good, bad = random.integers(1, 12, 9), random.integers(0, 6, 9)
        limits = {
            "trend": trend,
            "max_bins": int(random.integers(2, 7)),
            "min_share": random.uniform(0.01, 0.2),
        }
        x, y = np.tile(np.arange(9), 2), np.repeat([0, 1], 9)
        ours = binned(x, y, np.r_[good, bad], caution=0, **limits)
        assert ours.iv == pytest.approx(exhaustive_iv(good, bad, **limits), abs=1e-10)


def test_categories_reach_the_best_of_all_groupings():
    good, bad = np.array([50, 30, 44, 20, 61, 35]), np.array([9, 21, 3, 11, 30, 8])
    best = 0
    for home in itertools.product(range(3), repeat=6):
        if len(set(home)) == 3:
            g, b = np.bincount(home, good) / good.sum(), np.bincount(home, bad) / bad.sum()
            best = max(best, ((g - b) * np.log(g / b)).sum())
    ours = binned(list("abcdef") * 2, np.repeat([0, 1], 6), np.r_[good, bad], caution=0, max_bins=3, min_share=0.01)
    assert ours.iv == pytest.approx(best)


def test_worked_example_with_missing_and_special_rows():
    x, y = [1, 1, 2, 2, 0, 0, None, None], [0, 1] * 4
    table = binned(x, y, [40, 5, 20, 20, 10, 15, 30, 10], specials=[0]).table()
    assert table["bin"].tolist() == ["(-inf, 2)", "[2, inf)", "Special 0", "Missing"]
    assert table["woe"].tolist() == pytest.approx(np.log([4, 0.5, 1 / 3, 1.5]))
    assert table["iv"].sum() == pytest.approx(0.3 * np.log(4) + 0.2 * np.log(2 * 3) + 0.1 * np.log(1.5))


@pytest.mark.parametrize("method", ["optimal", "tree"])
@pytest.mark.parametrize("text", [False, True])
def test_weights_equal_repeated_rows(method, text):
    random = np.random.default_rng(1)
    x, weight = random.normal(size=1500), random.integers(0, 4, 1500)
    y = draw(x)
    x = np.round(3 * x).astype(str) if text else np.where(x > 2, np.nan, x)
    repeated = binned(x.repeat(weight), y.repeat(weight), method=method)
    assert repeated.cuts.regular > 3
    pd.testing.assert_frame_equal(binned(x, y, weight, method=method).table(), repeated.table())


def test_weights_that_sum_to_one_do_not_look_like_one_row():
    x = np.random.default_rng(0).normal(size=1000)
    assert binned(x, draw(x), np.full(1000, 0.001), counts_rows=False).cuts == binned(x, draw(x)).cuts


def test_a_turn_is_found_where_it_is_and_seldom_invented():
    x = np.random.default_rng(0).normal(size=3000)
    assert binned(x, draw(np.abs(x) - 2)).trend == "valley"
    assert binned(x, draw(-np.abs(x))).trend == "peak"
    straight = [binned(x, draw(0.3 * x - 2, seed)).trend for seed in range(40)]
    assert straight.count("rising") >= 36


def test_bins_fall_under_five_percent_only_with_rows_enough():
    x = np.random.default_rng(0).random(40_000)
    y = draw(4 * (x > 0.98) - 2)
    assert binned(x[:800], y[:800]).table()["share"].iloc[:-1].min() >= 0.05
    assert 0.98 in binned(x, y).cuts.edges


def test_without_caution_an_edge_between_the_candidates_is_found():
    x = np.random.default_rng(0).random(20_000)
    y = draw(8 * (x > 0.43721) - 4)
    [edge] = binned(x, y, max_bins=2, caution=0).cuts.edges
    assert edge == pytest.approx(0.43721, abs=4e-4)


@pytest.mark.parametrize("weighted", [False, True])
def test_without_caution_no_joining_of_a_trees_leaves_has_more_iv(weighted):
    for seed in range(8):
        random = np.random.default_rng(seed)
        x = random.normal(size=3000).astype(np.float32)
        y, weight = draw(0.3 * x - 2, seed), random.integers(1, 2 + 2 * weighted, 3000)
        tree = DecisionTreeClassifier(min_weight_fraction_leaf=0.08).fit(x[:, None], y, weight).tree_
        leaf = np.digitize(x, np.sort(tree.threshold[tree.feature == 0]))
        limits = {"trend": "auto", "max_bins": 5, "min_share": 0.08}
        theirs = exhaustive_iv(np.bincount(leaf, weight * (1 - y)), np.bincount(leaf, weight * y), **limits)
        assert binned(x, y, weight, caution=0, **limits).iv >= theirs - 1e-12


@pytest.mark.parametrize("each", [812, 812.5])
def test_sampling_weights_do_not_make_chance_look_like_evidence(each):
    x = np.random.default_rng(0).normal(size=3000)
    y, weight = draw(0.3 * x - 2), np.full(3000, each)
    weighted = binned(x, y, weight, counts_rows=False)
    assert weighted.cuts == binned(x, y).cuts
    assert weighted.table()["rows"].sum() == weight.sum()


def test_a_few_safe_rare_categories_do_not_vouch_for_unseen_ones():
    x = ["safe"] * 2000 + ["risky"] * 2000 + [f"rare {each}" for each in range(150)]
    y = np.r_[np.arange(2000) < 400, np.arange(2000) < 900, np.arange(150) < 6]
    assert binned(x, y).woe[2] == 0


def test_edges_are_round():
    low, high = np.array([[0.6, 1, 2, 987.3, -0.02, 1.2e9, 1e-9, 1 / 3], [0.7, 2, 3, 1013, 0.013, 1.31e9, 3e-9, 0.334]])
    assert roundest(low, high).tolist() == [0.7, 2, 3, 1000, 0, 1.3e9, 2e-9, 0.334]


@pytest.mark.parametrize("widths", [["float32"], ["float64"], ["float32", "float64"]])
def test_a_value_on_an_edge_is_in_the_printed_bin_in_any_precision(widths):
    tenths = pd.Series(np.arange(4000) % 10 / 10)
    x = tenths
    for width in widths:
        x = x.astype(width)
    y = draw(3 * (tenths.to_numpy() >= 0.7) - 2)
    bins = binned(x, y, max_bins=2, specials=[0.1])
    assert bins.cuts.labels() == ["(-inf, 0.7)", "[0.7, inf)", "Special 0.1", "Missing"]
    assert bins.table()["rows"].tolist() == np.bincount(bins.cuts.index(x), minlength=4).tolist()
    assert bins.table()["rows"].tolist() == [2400, 1200, 400, 0]
    assert bins.cuts.index(pd.Series([np.nextafter(0.7, 0), 0.7])).tolist() == [0, 1]


def test_a_long_edge_is_printed_whole():
    edge = 1 / 3
    cuts = Cuts([edge, 123456789.0])
    assert cuts.labels()[1] == "[0.3333333333333333, 123456789)"
    assert cuts.index(pd.Series([0.3, edge, 123456788, 123456789])).tolist() == [0, 1, 1, 2]


AWKWARD = {
    "constant": [7] * 200,
    "empty": [np.nan] * 200,
    "empty text": pd.array([None] * 200, "str"),
    "all special": [-1] * 200,
    "heavy tie": [0] * 197 + [1, 2, 3],
    "separates": range(200),
    "missing means bad": [1] * 100 + [None] * 100,
    "one-class categories": ["a"] * 100 + ["b"] * 100,
    "all different": [f"id{each}" for each in range(200)],
    "extremes": [-1e308, 1e308, 5e-324, 0, np.inf] * 40,
    "neighbouring doubles": [1, np.nextafter(1, 2)] * 100,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [{}, {"caution": 0}, {"method": "tree"}])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_columns_get_finite_woe_and_lose_no_row(name, settings):
    bins = binned(AWKWARD[name], np.arange(200) >= 100, specials=[-1], **settings)
    assert np.isfinite(bins.woe).all()
    assert (bins.good.sum(), bins.bad.sum()) == (100, 100)


@pytest.mark.parametrize("form", [lambda x: x, lambda x: np.array(["a", "b"])[x]])
def test_a_flag_whose_value_has_one_class_keeps_its_own_bin(form):
    """No cut leaves both classes on each side, and merging would throw the best evidence away."""
    x = (np.arange(1000) < 100).astype(int)
    bins = binned(form(x), np.where(x, 1, np.arange(1000) % 10 == 0))
    assert bins.cuts.regular == 2
    assert -10 < bins.woe[1] < -3


def test_rare_and_unseen_categories_get_no_benefit_of_the_doubt():
    x = ["safe"] * 300 + ["risky"] * 300 + ["rare"] * 4
    y = np.r_[np.arange(300) < 30, np.arange(300) < 150, [0] * 4]
    with_rare, without = binned(x, y), binned(x[:600], y[:600])
    new = Types.fit(pd.DataFrame({"x": x})).impose(pd.DataFrame({"x": ["rare", "new", None, " SAFE "]}))["x"]
    assert with_rare.cuts.index(new).tolist() == [2, 2, 3, 0]
    assert with_rare.woe[2] == 0
    assert without.woe[2] == without.woe[3] == without.woe[1] < 0
    assert binned(x[:600], y[:600], unseen="average").woe[2:].tolist() == [0, 0]


@pytest.mark.parametrize("effect", [0, 0.5])
def test_thousands_of_categories_do_not_overfit(effect):
    random = np.random.default_rng(0)
    code = random.integers(2000, size=80_000)
    y = draw(random.normal(0, effect, 2000)[code] - 1.5)
    sample = Sample.of(pd.DataFrame({"x": pd.Categorical(code)}), y)
    train, test = sample.take(np.arange(40_000)), sample.take(np.arange(40_000, 80_000))
    bins = fit_bins(train)
    woe = bins.woe(test.X)[:, 0]
    assert bins.iv["x"] < 0.02 if not effect else auc(test.y, -woe) > 0.57
    assert auc(train.y, -training_woe(train, bins)[:, 0]) == pytest.approx(auc(test.y, -woe), abs=0.015)


@pytest.mark.parametrize("seed", range(4))
def test_published_method_matches_a_tree_merged_by_scipy(seed):
    x = np.random.default_rng(seed).integers(0, 400, 6000)
    y = draw(x / 100 - 3)
    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=8, min_samples_leaf=300).fit(x[:, None], y).tree_
    edges = sorted(np.ceil(tree.threshold[tree.feature == 0]))
    while len(edges) > 3:
        counts = pd.crosstab(np.digitize(x, edges), y).to_numpy()
        del edges[np.argmax([chi2_contingency(counts[i : i + 2]).pvalue for i in range(len(edges))])]
    assert binned(x, y, method="tree", max_bins=4, min_share=0.05, trend="monotone").cuts.edges == edges


@pytest.mark.parametrize(("rows", "bad"), [(5, 0), (19, 0), (60, 5)])
@pytest.mark.parametrize("kind", ["missing", "special", "fixed"])
def test_a_thin_bin_is_never_safer_than_average_nor_the_best(kind, rows, bad):
    x = np.random.default_rng(0).random(5000)
    y = draw(0.3 * x - 2)
    x[:rows], y[:rows] = np.nan if kind == "missing" else -9, np.arange(rows) < bad
    given = {"columns": {"x": {"edges": [0, 0.5]}}} if kind == "fixed" else {"specials": [-9]}
    bins = binned(x, y, **given)
    [thin] = bins.cuts.index(pd.Series(x[:1]))
    assert (bins.woe[thin] <= 0 and not bins.can_be_best[thin]) == (kind != "fixed" or rows < 50)


def test_a_small_bin_that_is_clearly_safer_keeps_its_woe():
    x = np.r_[np.full(150, np.nan), np.random.default_rng(0).random(5000)]
    bins = binned(x, np.r_[np.zeros(150), draw(x[150:] - 2)])
    assert bins.woe[-1] > 2 and not bins.can_be_best[-1]


def test_five_sampled_rows_are_five_rows_whatever_their_weight():
    x = np.random.default_rng(0).random(3000)
    y = draw(x - 0.5)
    x[np.flatnonzero(y == 0)[:5]] = np.nan
    weight = np.where(y, 100, 200)
    assert binned(x, y, weight, counts_rows=False).woe[-1] == 0 < binned(x, y, weight, counts_rows=True).woe[-1]


def test_a_fraction_of_a_bad_row_does_not_make_a_bin():
    x = np.random.default_rng(0).random(3000)
    bad = np.where(x < 0.05, 0.001, 0.05 + x / 4)
    bins = binned(np.r_[x, x], np.repeat([0, 1], 3000), np.r_[1 - bad, bad])
    assert bins.bad[:-1].min() >= 0.5 and (bins.good + bins.bad).sum() == pytest.approx(3000)


def test_chance_makes_no_sliver_but_a_real_spike_keeps_its_bin():
    x = np.random.default_rng(0).random(20_000)
    inner = [binned(x, draw(2 * np.abs(x - 0.5) - 2.5, seed)).table()["share"].iloc[1:-2].min() for seed in range(20)]
    assert sum(share < 0.02 for share in inner) <= 1
    assert binned(x, draw(2 * (np.abs(x - 0.5) < 0.01) - 2)).cuts.edges.count(0.49) == 1


def test_merged_bins_share_the_woe_of_their_sum_and_neutral_ones_have_none():
    x, y, counts = [1, 1, 2, 2, 0, 0, None, None], [0, 1] * 4, [40, 5, 20, 20, 10, 15, 30, 10]

    def woe(**override):
        return binned(x, y, counts, specials=[0], columns={"x": override}).woe.tolist()

    assert woe(merge={"missing": 1}) == pytest.approx(np.log([7 / 3, 0.5, 1 / 3, 7 / 3]))
    assert woe(merge={0: "missing"}) == pytest.approx(np.log([4, 0.5, 0.8, 0.8]))
    assert woe(merge={0: "nearest"}) == woe(merge={0: 2}) == pytest.approx(np.log([4, 3 / 7, 3 / 7, 1.5]))
    assert woe(neutral=["missing", 2]) == pytest.approx(np.log([4, 1, 1 / 3, 1]))
    with pytest.raises(UserError, match="'blank' names no bin"):
        woe(neutral=["blank"])


def test_the_trend_holds_with_merged_rows_in_place():
    x = np.random.default_rng(0).integers(0, 10, 8000).astype(float)
    y = draw(x / 4 - 3)
    x[:1000], y[:1000] = np.nan, np.arange(1000) % 3 == 0
    bins = binned(x, y, columns={"x": {"merge": {"missing": 2}, "trend": "rising", "max_bins": 4}})
    assert bins.cuts.regular <= 4 and (np.diff(bins.woe[:-1]) < 0).all()
    assert bins.woe[-1] == bins.woe[bins.cuts.index(pd.Series([2]))[0]]


def test_a_special_code_among_categories_has_its_own_bin():
    x = pd.Categorical([1, 2, -9] * 200)
    assert binned(x, np.arange(600) % 4 == 0, specials=[-9, -8]).cuts.groups == [["1", "2"], ["-9"]]


def test_a_comma_in_a_category_is_not_read_as_two():
    assert Cuts(groups=[["a, b", "c"]]).labels()[0] == '{"a, b", c}'


def test_overrides():
    x = np.random.default_rng(0).integers(0, 4, 2000)
    y, text = draw(np.array([-2, 0, -1, 1])[x]), np.array(["low", "mid", "high", "top"])[x]
    assert binned(x, y, columns={"x": {"edges": [0.5, 99]}}).table()["rows"].tolist()[1:] == [
        (x > 0).sum(),
        0,
        0,
    ]
    assert binned(x, y, columns={"x": {"trend": "falling"}}).cuts.edges == []
    grouped = binned(text, y, columns={"x": {"groups": [["LOW", "top"], ["mid"]]}})
    assert grouped.table()["rows"].tolist() == [np.isin(x, [0, 3]).sum(), (x == 1).sum(), (x == 2).sum(), 0]
    ordered = binned(text, y, columns={"x": {"order": ["low", "mid", "high", "top"], "trend": "rising"}})
    assert ordered.cuts.groups == [["low"], ["mid", "high"], ["top"]]
    with pytest.raises(UserError, match="holds numbers"):
        binned(x, y, columns={"x": {"groups": [["1"]]}})
    with pytest.raises(UserError, match="holds categories"):
        binned(text, y, columns={"x": {"edges": [1]}})
    with pytest.raises(UserError, match="Did you mean 'high'"):
        binned(text, y, columns={"x": {"groups": [["low", "hihg"], ["mid"]]}})
    assert binned(text, y, columns={"x": {"order": ["low", "mid", "high", "top", "beyond"]}}).cuts.regular > 1
