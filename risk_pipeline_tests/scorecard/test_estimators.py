from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from risk_pipeline.errors import UserError
from risk_pipeline.samples.credit import generate
from risk_pipeline.scorecard.estimators import Binner, Scorecard
from risk_pipeline.workflow.load import parse

LOANS = generate(2000)["loans"].set_axis(range(5000, 7000))
Y = LOANS.pop("BAD")


@parametrize_with_checks([Binner(), Scorecard()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_frames_go_in_and_come_out_by_name():
    binner, card = Binner().fit(LOANS, Y), Scorecard(base=500, double=50).fit(LOANS, Y)
    woe = binner.transform(LOANS)
    assert woe.index.equals(LOANS.index) and woe.columns.equals(LOANS.columns)
    pd.testing.assert_frame_equal(binner.transform(LOANS.iloc[:, ::-1]), woe)
    pd.testing.assert_series_equal(card.points(LOANS.iloc[:9, ::-1]), card.points(LOANS).iloc[:9])
    odds = 20 * 2 ** ((card.points(LOANS).to_numpy() - 500) / 50)
    assert card.predict_proba(LOANS)[:, 1] == pytest.approx(1 / (1 + odds))


def test_the_label_that_is_named_bad_is_bad():
    words = Y.map({1: "Bad", 0: "Good"})
    card, plain = Scorecard().fit(LOANS, words), Scorecard().fit(LOANS, Y)
    pd.testing.assert_frame_equal(card.table(), plain.table())
    assert (card.predict_proba(LOANS) == plain.predict_proba(LOANS)[:, ::-1]).all()
    named = Scorecard(bad="Charged off").fit(LOANS, Y.map({1: "Charged off", 0: "Paid"}))
    pd.testing.assert_frame_equal(named.table(), plain.table())


@pytest.mark.parametrize(
    ("bad", "good"),
    [("Default", "Paid"), ("Charged Off", "Fully Paid"), ("fraud", "legit"), ("bad", "not bad"), ("Y", "N")],
)
def test_words_say_which_label_is_bad(bad, good):
    assert Binner().fit(LOANS, np.where(Y, bad, good)).bad_ == bad


def test_labels_that_do_not_say_are_asked_about():
    with pytest.raises(UserError, match="Give bad='Approved' or bad='Rejected'"):
        Binner().fit(LOANS, np.where(Y, "Rejected", "Approved"))


def test_decimals_and_flags_of_any_form_are_numbers():
    plain = pd.DataFrame(
        {"a": LOANS["DEBTINC"].round(2), "flag": (LOANS["DELINQ"] > 0).astype(float).where(LOANS["DELINQ"].notna())}
    )
    decimals = plain["a"].map(lambda value: None if np.isnan(value) else Decimal(f"{value:.2f}"))
    flags = plain["flag"].map({0: False, 1: True})
    forms = [(decimals, flags), (decimals.astype(pd.ArrowDtype(pa.decimal128(9, 2))), flags.astype("bool[pyarrow]"))]
    expected = Binner().fit(plain, Y)
    for a, flag in forms:
        binner = Binner().fit(frame := pd.DataFrame({"a": a, "flag": flag}), Y)
        pd.testing.assert_frame_equal(binner.table(), expected.table())
        pd.testing.assert_frame_equal(binner.transform(frame), expected.transform(plain))


def test_whole_sampling_weights_let_no_more_noise_in_than_others():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(40_000, 22)).round(2)).add_prefix("x")
    y = random.logistic(size=len(frame)) < 0.7 * frame.x0 + 0.5 * frame.x1 - 3.5
    kept = y | (random.random(len(y)) < 0.05)
    cards = [Scorecard().fit(frame[kept], y[kept], np.where(y[kept], 1, each)) for each in (20, 20.001)]
    assert cards[0].card_.columns == cards[1].card_.columns and len(cards[0].card_.columns) <= 4
    counted = Scorecard(weight_counts_rows=True).fit(frame[kept], y[kept], np.where(y[kept], 1, 20))
    assert len(counted.card_.columns) > 8


def test_a_card_is_plotted_saved_and_handed_to_a_workflow(tmp_path):
    card = Scorecard(bins={"columns": {"YOJ": {"max_bins": 2}}}, max_columns=6, double=40, special_values=[0]).fit(
        LOANS, Y
    )
    assert card.plot("DELINQ", "DEBTINC")._repr_html_().count("<img") == 2
    assert {"card.pmml", "card.xlsx", "card.mysql.sql"} < {path.name for path in card.save(tmp_path)}
    workflow = parse(card.workflow("loans.csv", "BAD"))
    assert workflow.models["card"] == card._card_settings() and workflow.points.double == 40
    imported = parse(card.workflow("loans.csv", "BAD", imported="card.csv"), project=tmp_path).models["card"].imported
    assert imported.base == card.card_.base_points


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"bins": {"max_bins": 1}}, "bins.max_bins: it must be"),
        ({"bins": {"colums": {}}}, "bins.colums: unknown key"),
        ({"reasons": {"bins": {"JOB": {"Ofice": "x"}}}}, "Did you mean 'Office'"),
    ],
)
def test_a_mistaken_setting_is_a_plain_error(settings, problem):
    with pytest.raises(UserError, match=problem):
        Scorecard(**settings).fit(LOANS, Y)


def test_nullable_columns_score_like_plain_ones():
    card = Scorecard().fit(LOANS, Y)
    fancy = LOANS.astype({"DEROG": "Int64", "DEBTINC": "Float64", "NINQ": "double[pyarrow]", "JOB": "category"})
    pd.testing.assert_series_equal(card.points(fancy), card.points(LOANS))


def test_they_display_as_tables_with_text_escaped():
    html = Scorecard().fit(LOANS.rename(columns={"DELINQ": "<b>"}), Y)._repr_mimebundle_()["text/html"]
    assert "<th>points</th>" in html and "&lt;b&gt;" in html


def test_a_misspelt_column_is_named():
    with pytest.raises(UserError, match="Did you mean 'CLAGE'"):
        Binner(columns={"CLAG": {"edges": [1]}}).fit(LOANS, Y)
