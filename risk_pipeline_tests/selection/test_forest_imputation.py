import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from risk_pipeline.core import stored
from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.selection.forest_imputation import gap_statistic, select
from risk_pipeline.selection.forest_imputation_settings import ForestImputation

ROWS = 1500


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=ROWS), rng.random(ROWS) < 0.3
    whole = pd.DataFrame({"x": x, "square": x**2, "side": np.where(x > 0, "up", "down"), "telling": -x})
    gaps = pd.DataFrame(rng.random(whole.shape) < [0, 0.2, 0.2, 0], columns=whole.columns)
    gaps["telling"] = y & (rng.random(ROWS) < 0.5)
    sample = Sample.of(whole.mask(gaps).assign(empty=np.nan), y)
    return whole, gaps, sample, select(sample, ForestImputation()).transform


def test_planted_values_are_recovered_and_others_untouched(planted):
    whole, gaps, sample, imputer = planted
    filled = imputer.apply(sample.X)
    errors = (filled.square - whole.square).abs()
    assert errors[gaps.square].mean() < 0.25 * (whole.square - whole.square.median()).abs().mean()
    assert (errors[~gaps.square] == 0).all()
    assert (filled.side == whole.side).mean() > 0.99
    assert sample.X.square.isna().sum() == gaps.square.sum()


def test_gaps_that_tell_of_the_label_stay_unless_asked(planted):
    _, gaps, sample, imputer = planted
    assert imputer.apply(sample.X).telling.isna().equals(gaps.telling)
    published = select(sample, ForestImputation(keep_telling=False, trees=2)).transform
    assert not published.apply(sample.X).telling.hasnans
    expected = chi2_contingency(pd.crosstab(gaps.telling, sample.y), correction=False).statistic
    assert gap_statistic(gaps.telling.to_numpy(), sample) == pytest.approx(expected)


def test_a_row_is_filled_the_same_alone_and_after_a_reload(planted):
    _, gaps, sample, imputer = planted
    row = [np.flatnonzero(gaps.square & gaps.side)[0]]
    alone = stored.loads(stored.dumps(imputer)).apply(sample.X.iloc[row, ::-1])
    pd.testing.assert_frame_equal(alone[sample.columns], imputer.apply(sample.X).iloc[row], check_exact=True)


def test_in_a_wide_table_a_forest_reads_the_related_columns_and_history_keeps_its_gaps():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 60))).add_prefix("x")
    frame["side"] = np.where(frame.x0 > 0, "up", "down")
    frame["gappy"] = frame["since"] = (frame.x0 + frame.x59).mask(frame.index % 4 == 0)
    sample = Sample.of(frame, frame.index % 3 == 0, origins={"since": Origin("history")})
    fillers = select(sample, ForestImputation(trees=2)).transform.fillers
    assert list(fillers) == ["gappy"]
    assert {"x0", "x59", "side"} < set(read := fillers["gappy"].inputs.columns) and len(read) == 20
