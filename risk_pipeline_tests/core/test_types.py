import numpy as np
import pandas as pd
import pytest

from risk_pipeline.core.types import UNSEEN, Types


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_codes_come_from_training_and_never_from_the_batch(dtype):
    types = Types.fit(pd.DataFrame({"c": ["Web", "web", "web", "Shop", "7"]}))
    typed = types.impose(pd.DataFrame({"c": pd.Series([" WEB", None, "new", "shop", "7"], dtype=dtype)}))
    assert typed["c"].astype(object).fillna("gap").tolist() == ["web", "gap", UNSEEN, "Shop", "7"]
    assert types.impose(pd.DataFrame({"c": [7.0]}))["c"].tolist() == ["7"]


def test_nullable_and_boolean_columns_become_plain_numbers():
    frame = pd.DataFrame({"i": pd.array([1, None]), "b": pd.array([True, None]), "f": [1, np.inf]})
    np.testing.assert_array_equal(Types.fit(frame).impose(frame), [[1, 1, 1], [np.nan] * 3])
