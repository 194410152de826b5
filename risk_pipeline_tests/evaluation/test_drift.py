import numpy as np
import pandas as pd
import pytest

from risk_pipeline.core.stored import dumps, loads
from risk_pipeline.core.types import Types
from risk_pipeline.evaluation.drift import MISSING, NEW, Histogram, expected_of, psi

pytestmark = pytest.mark.filterwarnings("error")


def test_a_worked_example():
    expected = 0.3 * np.log(0.8 / 0.5) + 0.3 * np.log(0.5 / 0.2)
    assert psi(list("ab") * 5, list("aaaab")) == pytest.approx(expected)
    assert psi([0, 1] * 5, [0, 0, 0, 0, 1]) == pytest.approx(expected)


def test_numbers_equal_a_plain_decile_psi():
    random = np.random.default_rng(0)
    before, after = random.normal(size=5000).astype("float32"), random.normal(0.4, size=3000)
    edges = [-np.inf, *np.quantile(before, np.arange(1, 10) / 10, method="inverted_cdf"), np.inf]
    a, b = (pd.Series(pd.cut(values, edges)).value_counts(normalize=True) for values in (before, after))
    assert psi(before, after) == pytest.approx(((a - b) * np.log(a / b)).sum())


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (np.arange(100.0), np.where(np.arange(100) % 3, np.arange(100.0), np.nan)),
        (list("ab") * 50, list("abz") * 30),
        (list("ab") * 50, ["a", "b", None] * 30),
        ([1] * 100, [1, 1, 0] * 30),
        ([1] * 100, [1, 1, 2] * 30),
        ([np.nan] * 10, [1.0, np.nan]),
        (pd.array([True, None] * 9), pd.array([False, None])),
        ([1.0, 2.0], [1e300, -np.inf]),
    ],
)
def test_a_move_is_seen_and_finite(before, after):
    assert 1 < psi(before, after) < 25
    assert psi(before, before) == 0


def test_no_rows_give_no_psi():
    assert np.isnan([psi([1.0], np.empty(0)), psi(np.empty(0), [1.0])]).all()


def test_weights_equal_repeated_rows():
    random = np.random.default_rng(1)
    values, times = random.poisson(8, (2, 400)), random.integers(0, 4, (2, 400))
    assert psi(*values, *times) == pytest.approx(psi(*map(np.repeat, values, times)))


def test_storage_moves_no_value_off_an_edge():
    values = np.arange(1, 41) / 10
    histogram = loads(dumps(Histogram.of(values)))
    assert histogram.psi(values.astype("float32")) == histogram.psi(values) == 0
    assert histogram.labels()[:2] == ["up to 0.4", "over 0.4 to 0.8"]


def test_typed_and_plain_categories_agree_on_rare_and_new():
    before = pd.DataFrame({"c": [f"k{i % 50}" for i in range(120)]})
    after = pd.DataFrame({"c": ["k0", "k49", "never", None]})
    for form in (lambda frame: frame["c"], lambda frame: Types.fit(before).impose(frame)["c"]):
        histogram = Histogram.of(form(before))
        assert histogram.shares_of(form(after))[[0, NEW - 1, NEW, MISSING]].tolist() == [0.25] * 4


def test_the_usual_trickle_of_new_codes_is_no_move_but_a_flood_is():
    codes = pd.DataFrame({"code": np.random.default_rng(0).zipf(1.3, 6000).astype(str)})
    types = Types.fit(codes[:4000])
    expected = expected_of(types.impose(codes[:4000]).code, np.ones(4000))
    later = types.impose(codes[4000:]).code
    assert expected.shares_of(later)[NEW] > 0.05 and expected.psi(later) < 0.05
    assert expected.psi(types.impose(codes[4000:] + "x").code) > 1
