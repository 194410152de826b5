import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from risk_pipeline.errors import UserError
from risk_pipeline.samples.credit import generate
from risk_pipeline.scorecard.estimators import Binner, Scorecard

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
