import numpy as np
import pandas as pd
import pytest

from risk_pipeline.core import stored
from risk_pipeline.errors import UserError
from risk_pipeline.features import encodings
from risk_pipeline.workflow.load import parse

HEAD = """
recipe: fraud
table: t.csv
label: y
encode: {frequency: [card, [card, shop]], combine: [[card, shop]]}
"""
TRAINING = pd.DataFrame({"card": [7, 7, 7, 8, None], "shop": ["a", "A ", "b", None, None], "w": [1, 1, 2, 4, 9]})


def fitted(further=""):
    return stored.loads(stored.dumps(encodings.fit(TRAINING, parse(HEAD + further), ["card", "shop"])))


@pytest.mark.parametrize("kind", ["float64", "Int64", "str", "category"])
def test_frequencies_come_from_training_whatever_the_batch(kind):
    card = pd.Series([7, 8, 9, None], dtype="Int64").astype(kind)
    batch = pd.DataFrame({"card": card, "shop": ["a", None, "a", None]})
    found = fitted().apply(batch, ["card_frequency", "card_shop_frequency", "card_shop"])
    np.testing.assert_array_equal(found["card_frequency"], [0.75, 0.25, 0, np.nan])
    np.testing.assert_array_equal(found["card_shop_frequency"], [0.5, 0.25, 0, np.nan])
    assert found["card_shop"].fillna("nobody").tolist() == ["7 | a", "8 | ", "9 | a", "nobody"]


def test_weights_count():
    assert fitted("weight: w").apply(TRAINING[:1], ["card_frequency"])["card_frequency"] == 0.5


def test_a_row_with_no_values_at_all():
    blank = pd.DataFrame({"card": [None], "shop": [np.nan]})
    assert all(pd.isna(values[0]) for values in fitted().apply(blank, list(fitted().origins)).values())


def test_the_separator_in_a_value_merges_no_combinations():
    batch = pd.DataFrame({"card": ["a | b", "a"], "shop": ["c", "b | c"]})
    assert len(set(fitted().apply(batch, ["card_shop"])["card_shop"])) == 2


def test_a_missing_column_is_named():
    with pytest.raises(UserError, match="'shop'"):
        fitted().apply(TRAINING[["card"]], ["card_shop"])
