import io
import itertools
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import Scale, expit
from risk_pipeline.core.stored import dumps, loads
from risk_pipeline.core.types import Types
from risk_pipeline.errors import UserError
from risk_pipeline.samples.credit import generate
from risk_pipeline.scorecard import card as model
from risk_pipeline.scorecard.binning import fit_bins
from risk_pipeline.scorecard.card_fitting import filtered, fit_card
from risk_pipeline.scorecard.card_settings import Card
from risk_pipeline.scorecard.deployment import Deployment
from risk_pipeline.scorecard.exports import all_files
from risk_pipeline.scorecard.stepwise import Regressions, search
from risk_pipeline.selection import fill_mean
from risk_pipeline.selection.fill_mean_settings import FillMean
from risk_pipeline.workflow.load import parse

LOANS = generate(4000)["loans"]
Y = LOANS.pop("BAD").to_numpy()
SAMPLE = Sample.of(LOANS, Y, special_values={"YOJ": [0]})


def card_of(sample=SAMPLE, **settings):
    settings = Card(**{"joint": False} | settings)
    return fit_card(sample, fit_bins(sample, settings.bins), settings)


def by_hand(table, row):
    """A score from the printed card alone."""
    total = table["points"].iloc[0]
    for name, lines in table.iloc[1:].groupby("column"):
        value, points = row[name], dict(zip(lines["bin"], lines["points"], strict=True))
        if pd.isna(value):
            total += points["Missing"]
        elif isinstance(value, str):
            total += next((p for b, p in points.items() if value in b[1:-1].split(", ")), points["Rare or unseen"])
        elif f"Special {value:g}" in points:
            total += points[f"Special {value:g}"]
        else:
            ends = {tuple(map(float, b[1:-1].split(", "))): p for b, p in points.items() if b[0] in "(["}
            [found] = [p for (low, high), p in ends.items() if low <= value < high]
            total += found
    return total


@pytest.mark.parametrize("filled", [False, True])
def test_printed_card_points_probability_and_files_agree(filled):
    transforms = [fill_mean.select(SAMPLE, FillMean()).transform] * filled

    def prepared(X):
        return transforms[0].apply(X) if filled else X

    card = card_of(replace(SAMPLE, X=prepared(SAMPLE.X)), force_in=["YOJ", "JOB"], joint=True, two_way=0)
    new = generate(40, seed=1)["loans"].drop(columns="BAD")
    new.loc[0], new.loc[1, "JOB"], new.loc[2, "YOJ"] = np.nan, "Astronaut", 0
    edges = card.bins.by_column["CLAGE"].cuts.edges
    new.loc[3 : 2 + len(edges), "CLAGE"] = edges
    X = prepared(Types.fit(LOANS).impose(new))
    written = all_files(card, Deployment(bands={"all": 0}, fills=transforms[0].fills() if filled else {}))
    for name, read in {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": pd.read_excel}.items():
        table = read(io.BytesIO(written[f"card.{name}"])).rename(columns=str.lower)
        assert [by_hand(table, row) for _, row in new.iterrows()] == card.points(X).tolist()
    assert card.probability(X) == pytest.approx(1 / (1 + 20 * 2 ** ((card.points(X) - 650) / 20)))
    assert sum(name.endswith(".sql") for name in written) == 5


def test_coefficients_and_errors_match_statsmodels():
    card = card_of(l2=0)
    theirs = sm.Logit(Y, sm.add_constant(card.bins.woe(SAMPLE.X))).fit(disp=False)
    table = card.coefficients()
    assert table["coefficient"].tolist() == pytest.approx(theirs.params, rel=1e-7)
    assert table["standard_error"].tolist() == pytest.approx(theirs.bse, rel=1e-4)
    assert table["p_value"].tolist() == pytest.approx(theirs.pvalues, abs=1e-4)
    assert np.abs(card.points(SAMPLE.X) - Scale().points(theirs.fittedvalues)).max() <= len(card.columns) / 2


@pytest.mark.parametrize("seed", range(5))
def test_stepwise_finds_the_subset_with_the_best_aic(seed):
    random = np.random.default_rng(seed)
    woe = random.normal(size=(1500, 5)) + 0.5 * random.normal(size=(1500, 1))
    y = (random.random(1500) < expit(woe @ [-1, -0.3, 0, 0.5, -0.08])).astype(np.int8)
    fits = {
        subset: sm.Logit(y, sm.add_constant(woe[:, subset])).fit(disp=False)
        for size in range(1, 6)
        for subset in itertools.combinations(range(5), size)
    }
    best = min((each for each in fits if (fits[each].params[1:] < 0).all()), key=lambda each: fits[each].aic)
    found = search(Regressions(woe, y, np.ones(1500), 0, -1), 2.0, (), 5)
    assert found.chosen == best
    assert found.chi_square[3] < 0


@pytest.mark.parametrize("class_weight", ["none", "balanced"])
def test_points_mean_the_true_odds(class_weight):
    card = card_of(class_weight=class_weight)
    assert card.probability(SAMPLE.X).mean() == pytest.approx(Y.mean(), rel=0.02)


def test_the_published_card_equals_scikit_learns_balanced_regression():
    sample = Sample.of(LOANS.assign(twin=LOANS["CLAGE"] + LOANS["LOAN"] % 7), Y)
    free = {"max_luck": 1, "max_correlation": 1, "max_inflation": False, "max_psi": False, "signs": False}
    card = card_of(sample, **free, min_iv=0.02, stepwise=1, l2=1, class_weight="balanced", true_odds=False)
    assert card.columns == [name for name, iv in fit_bins(sample).iv.items() if iv > 0.02]
    theirs = LogisticRegression(class_weight="balanced", tol=1e-10, max_iter=1000).fit(card.bins.woe(sample.X), Y)
    assert card.regression.parameters == pytest.approx(np.r_[theirs.intercept_, theirs.coef_[0]], abs=1e-4)


def test_segments_share_a_scale_and_are_compared_with_the_pooled_card():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": random.normal(size=6000), "kind": random.choice(["new", "old", "staff"], 6000, p=[0.5, 0.49, 0.01])}
    )
    y = random.random(6000) < expit(np.where(frame["kind"] == "new", frame["x"], -frame["x"] / 3 - 1))
    sample = Sample.of(frame, y)
    fitted = model.fit(sample, Card(segments={"column": "kind"}, two_way=0), {})
    assert list(fitted.model.cards) == ["{new}", "{old}", "(all others)"]
    by_kind = frame.assign(y=y, p=fitted.model.probability(sample.X)).groupby("kind")[["y", "p"]].mean()
    assert by_kind["p"][:2].tolist() == pytest.approx(by_kind["y"][:2], rel=0.03)
    assert (fitted.model.shifted(-7).points(sample.X) == fitted.model.points(sample.X) - 7).all()
    [compared] = [each.frame for each in fitted.blocks if getattr(each, "title", "").startswith("Segments against")]
    assert compared["AUC gained"].iloc[-1] > 0.02


def test_riskier_mirrors_the_points_and_keeps_the_reasons():
    safer, riskier = card_of(), card_of(replace(SAMPLE, scale=Scale(higher_is="riskier")))
    assert (safer.points(SAMPLE.X) + riskier.points(SAMPLE.X) == 1300).all()
    lost = safer.contributions(SAMPLE.X)
    assert (lost == riskier.contributions(SAMPLE.X)).all()
    best = safer.table().groupby("column")["points"].max().sum()
    assert (best - lost.sum(axis=1) == safer.points(SAMPLE.X)).all()


def test_a_row_scores_the_same_alone_shuffled_reloaded_and_in_a_large_batch():
    card, types = card_of(), Types.fit(LOANS)
    points, reloaded = card.points(SAMPLE.X), loads(dumps(card))
    alone = [reloaded.points(types.impose(LOANS.iloc[[row], ::-1]))[0] for row in range(15)]
    assert alone == points[:15].tolist()
    assert (card.points(pd.concat([SAMPLE.X] * 40)) == np.tile(points, 40)).all()
    assert dumps(card_of()) == dumps(card)


def test_pandas_types_make_no_difference():
    plain = LOANS.assign(owner=(LOANS["DELINQ"] > 1) * 1.0).astype({"REASON": object, "JOB": object})
    fancy = plain.astype({"JOB": "category", "REASON": "string", "owner": "boolean", "DELINQ": "UInt8"})
    fancy = fancy.astype({"DEROG": "Int64", "DEBTINC": "Float64", "NINQ": "double[pyarrow]", "CLAGE": "float32"})
    tables = [card_of(Sample.of(each, Y), force_in=["owner", "REASON"]).table() for each in (plain, fancy)]
    pd.testing.assert_frame_equal(*tables)


def test_weights_equal_repeated_rows():
    weight = np.random.default_rng(0).integers(0, 4, len(Y))
    weighted, repeated = (
        Sample.of(LOANS, Y, weight, counts_rows=True),
        Sample.of(LOANS.loc[LOANS.index.repeat(weight)], Y.repeat(weight)),
    )
    pd.testing.assert_frame_equal(card_of(weighted).table(), card_of(repeated).table())


def test_each_filter_says_why():
    rows = np.arange(len(Y))
    frame = LOANS.assign(copy=LOANS["CLAGE"], flat=1, moving=LOANS["DELINQ"] + 50 * (rows > 2700))
    sample, settings = Sample.of(frame, Y, time=rows), Card(force_out=["JOB"], force_in=["REASON"])
    reasons = filtered(sample, fit_bins(sample), settings).verdicts.set_index("column")["reason"]
    starts = {
        "copy": "WOE correlated",
        "flat": "IV of",
        "moving": "PSI of",
        "JOB": "forced out",
        "REASON": "passed",
    }
    assert {name: reasons[name][: len(start)] for name, start in starts.items()} == starts


def test_a_new_product_passes_the_stability_filter_and_a_calendar_column_does_not():
    random, rows = np.random.default_rng(0), np.arange(9000)
    frame = pd.DataFrame({"term": np.where((rows > 6000) & (rows % 3 == 0), 60, 36), "year": rows // 1500})
    y = random.random(9000) < expit((frame["term"] == 60) - 0.5 * (rows < 3000) - 2)
    sample = Sample.of(frame, y, time=rows)
    assert filtered(sample, fit_bins(sample), Card()).kept == ["term"]
    assert filtered(sample, fit_bins(sample), Card(max_psi=0.3)).kept == []


def test_the_card_keeps_to_its_size_with_forced_columns():
    assert set(card_of(max_columns=3, force_in=["LOAN"]).columns) == {"LOAN", "DEBTINC", "DELINQ"}
    with pytest.raises(UserError, match="force_in: 'gone'"):
        card_of(force_in=["gone"])


def test_the_cost_of_each_override_is_shown():
    settings = Card(
        bins={"columns": {"DELINQ": {"edges": [50], "reason": "Policy"}}}, force_out=["DEBTINC"], force_in=["CLAGE"]
    )
    fitted = model.fit(SAMPLE, settings, {})
    [costs] = [each.frame for each in fitted.blocks if getattr(each, "title", "").endswith("cost")]
    assert {each["column"]: each["reason"] for each in fitted.figures["overrides"]}["DELINQ"] == "Policy"
    lost = costs.set_index("column")["AUC lost"]
    assert lost["CLAGE"] == 0 < lost["DELINQ"] < lost["DEBTINC"] < lost["(all)"]
    assert costs.set_index("column").loc["DELINQ", ["IV", "IV without"]].tolist() == [
        0,
        fit_bins(SAMPLE).iv["DELINQ"],
    ]


def test_the_reports_card_shows_what_a_filled_gap_really_gets():
    fitted = model.fit(replace(SAMPLE, X=SAMPLE.X.fillna({"DELINQ": 0}), fills={"DELINQ": 0}), Card(), {})
    [table] = [each.frame for each in fitted.blocks if getattr(each, "title", "") == "The card"]
    points = table.query("column == 'DELINQ'")["points"].tolist()
    assert points[-1] == points[0] > min(points)


def test_held_out_probabilities_never_saw_their_label():
    sample = replace(SAMPLE, time=np.arange(len(Y)))
    flipped = replace(sample, y=np.where(sample.held_out(), 1 - Y, Y).astype(np.int8))
    first, second = (model.fit(each, Card(), {}).held_out for each in (sample, flipped))
    assert np.isfinite(first).sum() == 800
    np.testing.assert_array_equal(first, second)


def test_no_useful_column_is_an_error_with_a_remedy():
    with pytest.raises(UserError, match="lower `min_iv`"):
        model.fit(SAMPLE, Card(min_iv=50), {})


def test_names_stay_text_in_spreadsheets():
    formula = '=HYPERLINK("x")'
    written = all_files(card_of(Sample.of(LOANS.rename(columns={"DELINQ": formula}), Y)), Deployment())
    book = openpyxl.load_workbook(io.BytesIO(written["card.xlsx"]))
    cells = [cell for sheet in book for row in sheet for cell in row if cell.value == formula]
    assert {cell.data_type for cell in cells} == {"s"}
    assert f"'{formula}" in pd.read_csv(io.BytesIO(written["card.csv"]))["column"].tolist()


@pytest.mark.parametrize(
    ("override", "problem"),
    [
        ("{edges: [2, 1]}", "rising order"),
        ("{edges: [1], trend: peak}", "no other key"),
        ("{groups: [[a], [A]]}", "once"),
    ],
)
def test_mistaken_overrides_are_refused_with_their_line(override, problem):
    text = "recipe: scorecard\ntable: a.csv\nlabel: bad\nmodels: {card: {bins: {columns: {x: %s}}}}"
    with pytest.raises(UserError, match=f"line 4.*{problem}"):
        parse(text % override)


def test_columns_of_noise_stay_off_the_card():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 40))).add_prefix("x")
    sample = Sample.of(frame, rng.logistic(size=2000) < frame.x0 + frame.x1 / 2 - 2)
    assert {"x0", "x1"} <= set(columns := card_of(sample).columns) and len(columns) <= 5
    assert len(card_of(sample, max_luck=1).columns) > 20
