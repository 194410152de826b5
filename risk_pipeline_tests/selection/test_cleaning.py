import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency, zscore
from sklearn.feature_selection import VarianceThreshold
from statsmodels.stats.outliers_influence import variance_inflation_factor

from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.core.stored import dumps, loads
from risk_pipeline.scorecard.binning import fit_bins
from risk_pipeline.scorecard.chi_square_settings import ChiSquare
from risk_pipeline.scorecard.information_value_settings import InformationValue
from risk_pipeline.scorecard.variance_inflation_settings import VarianceInflation
from risk_pipeline.selection.duplicates_settings import Duplicates
from risk_pipeline.selection.fill_mean_settings import FillMean
from risk_pipeline.selection.low_variance_settings import LowVariance
from risk_pipeline.selection.mostly_empty_settings import MostlyEmpty
from risk_pipeline.selection.one_class_settings import OneClass
from risk_pipeline.selection.outliers_settings import Outliers
from risk_pipeline.selection.profile_settings import Profile
from risk_pipeline.selection.stability_settings import Stability
from risk_pipeline.workflow.registry import kinds
from risk_pipeline.workflow.step import SelectionSettings

RANDOM = np.random.default_rng(0)
A, B, NOISE = RANDOM.normal(size=(3, 3000))
Y = RANDOM.logistic(size=3000) < A + B
STEPS = [
    kinds(SelectionSettings)[kind]()
    for kind in (
        *("profile", "duplicates", "mostly_empty", "outliers", "one_class", "fill_mean", "low_variance"),
        *("chi_square", "information_value", "variance_inflation", "stability"),
    )
]


def run(settings, columns, y=Y, weight=None, **fields):
    sample = Sample.of(pd.DataFrame(columns), y, weight, **fields)
    return loads(dumps(settings.code.select(sample, settings)))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("settings", STEPS, ids=lambda step: step.kind)
def test_weights_equal_repeated_rows_and_awkward_columns_get_a_verdict(settings):
    frame = pd.DataFrame({"a": A, "gaps": np.where(B > 0.5, np.nan, B), "text": np.round(B).astype(str)})
    frame = frame.assign(flat=1, empty=np.nan, no_text=pd.array([None] * 3000, "str"))
    weight = np.arange(3000) % 3 + 1
    weighted = run(settings, frame, Y, weight, counts_rows=True)
    repeated = run(settings, frame.loc[frame.index.repeat(weight)], Y.repeat(weight))
    assert weighted.verdicts["column"].tolist() == list(frame)
    pd.testing.assert_frame_equal(weighted.verdicts, repeated.verdicts)


def test_profile():
    columns = {"x": [1, 3, -9, None, 8], "y": [2, 6, -18, 0, 16], "town": ["a", "b", "B", None, "b"]}
    columns = {name: values * 4 for name, values in columns.items()}
    table, heat = run(Profile(), columns, [0, 1] * 10, special_values={"x": [-9]}).blocks
    rows = table.frame.set_index("column")
    assert rows.loc["x", ["missing", "special", "mean", "median", "min"]].tolist() == [0.2, 0.2, 4, 3, 1]
    assert rows.loc["town", ["distinct", "commonest", "commonest_share"]].tolist() == [2, "b", 0.6]
    assert heat.frame["x"].tolist() == pytest.approx([1, 1, 0])


def test_duplicates():
    columns = {
        "x": [1, 1, 1, None],
        "copy": np.float32([1, 1, 1, np.nan]),
        "t": list("aaab"),
        "u": list("aaac"),
    }
    found = run(Duplicates(rows=True), columns, [0, 0, 1, 1])
    assert found.kept == ["x", "t", "u"]
    assert found.rows.tolist() == [True, False, True, True]


def test_mostly_empty():
    columns = {"three": [None] * 3 + [1] * 7, "four": [None] * 4 + ["a"] * 6}
    assert run(MostlyEmpty(), columns, [0, 1] * 5).kept == ["three"]


def test_outlying_rows_match_scipy_and_spare_flags_and_special_values():
    columns = {"a": A, "b": np.where(B > 2, -999, B), "flag": NOISE > 2}
    far_b = np.abs(zscore(np.where(B > 2, np.nan, B), nan_policy="omit")) > 2
    found = run(Outliers(), columns, special_values={"b": [-999]})
    assert (found.rows == ~((np.abs(zscore(A)) > 2) | far_b)).all()


def test_columns_full_of_outliers():
    found = run(Outliers(drop="columns"), {"a": A, "wild": np.where(B > 1, 1000 * A, A)})
    assert found.kept == ["a"] and found.rows is None


def test_one_class_rows_go_and_losing_a_class_stops_the_run():
    found = run(OneClass(), {"t": ["a", "a", "b", "b", None]}, [0, 1, 1, 1, 0])
    assert found.rows.tolist() == [True, True, False, False, True] and not found.stop
    assert "one class or none" in run(OneClass(), {"t": ["a", "b", None]}, [0, 1, 0]).stop


def test_gaps_take_the_training_mean_without_special_values():
    fill = run(FillMean(), {"x": [1, 4, -9, None]}, [0, 1, 0, 1], [2, 1, 1, 1], special_values={"x": [-9]})
    assert fill.transform.apply(pd.DataFrame({"x": [np.nan, 100]}))["x"].tolist() == [2, 100]


def test_low_variance_matches_scikit_learn():
    frame = pd.DataFrame({"a": A, "small": A / 3, "rare": A > 1, "common": A > 0.5})
    theirs = VarianceThreshold(0.16).fit(frame).get_feature_names_out().tolist()
    assert run(LowVariance(), frame).kept == theirs == ["a", "common"]


def test_chi_square_matches_scipy():
    columns = {"b": np.round(B / 2).astype(str), "a": A, "noise": NOISE}
    found, theirs = run(ChiSquare(), columns), chi2_contingency(pd.crosstab(columns["b"], Y))
    assert found.verdicts.loc[0, ["chi_square", "p_value"]].tolist() == pytest.approx(theirs[:2])
    assert found.kept == ["b", "a"]
    assert run(ChiSquare(keep=1), columns).kept == ["a"]


def test_information_value():
    assert run(InformationValue(above=0.1), {"a": A, "noise": NOISE}).kept == ["a"]


def test_inflation_matches_statsmodels_and_the_weakest_goes():
    columns = {"a": A, "b": B, "sum": A + B}
    sample = Sample.of(pd.DataFrame(columns), Y)
    bins = fit_bins(sample)
    design = np.column_stack([bins.woe(sample.X), np.ones(3000)])
    theirs = [variance_inflation_factor(design, at) for at in range(3)]
    assert run(VarianceInflation(above=99), columns).verdicts["inflation"].tolist() == pytest.approx(theirs)
    assert set(columns) - set(run(VarianceInflation(above=2), columns).kept) == {min(bins.iv, key=bins.iv.get)}


def test_stability_sees_moves_into_missing_and_new_categories():
    late = np.arange(3000) >= 2000
    columns = {
        "steady": A,
        "vanishes": np.where(late & (B > 0), np.nan, A),
        "renamed": np.where(late & (B > 0), "new", "old"),
        "history": np.arange(3000),
    }
    found = run(Stability(), columns, time=np.arange(3000), origins={"history": Origin("history")})
    assert found.kept == ["steady", "history"]
    assert np.isfinite(found.verdicts["psi"]).all()
    assert run(Stability(), columns).kept == list(columns)
