import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, rankdata

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.stored import dumps, loads
from risk_pipeline.core.types import Types
from risk_pipeline.models.shared.design import Design


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "income": np.where(rng.random(1000) < 0.1, np.nan, rng.lognormal(size=1000)),
            "purpose": rng.choice(["car", "home", "boat", None], 1000, p=[0.5, 0.3, 0.1, 0.1]),
            "constant": 1.0,
            "empty": np.nan,
            "months": rng.choice([-9, 1, 2, 3], 1000),
            "term": rng.choice(["long", "short"], 1000),
            "rare": np.arange(1000) == 7,
        }
    )


def sample(frame, **fields):
    return Sample.of(frame, np.arange(len(frame)) % 2, special_values={"months": [-9]}, **fields)


def test_outputs_are_named_traced_and_standardised(frame):
    rows = sample(frame)
    design = Design.fit(rows, levels=2)
    assert design.names == [
        *["income", "income is missing", "purpose = car", "purpose = home", "purpose is missing"],
        *["months", "months = -9", "term = long", "rare"],
    ]
    assert design.by_column(np.ones(9)).tolist() == [2, 3, 0, 0, 2, 1, 1]
    assert design.is_flag.tolist() == [0, 1, 1, 1, 1, 0, 1, 1, 0]
    values = design.apply(rows.X)
    np.testing.assert_allclose([values.mean(0), values.std(0) - 1], 0, atol=1e-9)
    np.testing.assert_allclose(values[frame.months == -9, 5], values[frame.months == 2, 5][0])


def test_an_outlier_moves_no_other_row(frame):
    wild = frame.assign(income=frame.income.mask(frame.income == frame.income.max(), 1e300))
    calm, moved = (Design.fit(sample(each)).apply(sample(each).X) for each in (frame, wild))
    np.testing.assert_array_equal(calm, moved)


@pytest.mark.parametrize("normal", [False, True])
def test_weights_equal_repeated_rows(frame, normal):
    weight = np.arange(1000) % 3
    weighted = Design.fit(sample(frame, weight=weight), normal=normal)
    repeated = Design.fit(sample(frame.loc[frame.index.repeat(weight)]), normal=normal)
    np.testing.assert_allclose(weighted.apply(sample(frame).X), repeated.apply(sample(frame).X), atol=1e-9)


def test_normal_scores_follow_the_ranks(frame):
    rows = sample(frame[["income"]].dropna())
    scores = Design.fit(rows, normal=True).apply(rows.X)[:, 0]
    assert np.corrcoef(scores, norm.ppf((rankdata(rows.X.income) - 0.5) / len(rows)))[0, 1] > 0.995


def test_a_new_row_is_the_same_alone_and_after_a_reload(frame):
    design = Design.fit(sample(frame))
    new = Types.fit(frame).impose(frame.assign(purpose="plane", months=np.nan))
    batch = design.apply(new)
    assert np.isfinite(batch).all()
    np.testing.assert_array_equal(loads(dumps(design)).apply(new.iloc[[5], ::-1]), batch[[5]])
