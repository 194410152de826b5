"""Importing a card, and freezing its bins."""

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.errors import UserError
from risk_pipeline.publishing.files import csv_bytes
from risk_pipeline.scorecard.estimators import Scorecard

LEGACY = """Characteristic;Attribute;Points
Base points;;500
age;(-inf, 25];-20
;(25, 40];0
;(40, inf);+15
;-9;-5
home;rent;−10
;{own, "mortgage, joint"};12
;Missing;0
"""


def applicants(count, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({
        "age": random.choice([*range(18, 70), -9, -9, -9], count),
        "-debt": random.random(count).round(3),
        "home": random.choice(["rent", "own", "mortgage, joint", "A AND B; C", None], count),
    })  # fmt: skip
    risk = (
        frame["-debt"]
        - frame["age"] / 30
        + frame["home"].isin(["rent", "A AND B; C"]) * (0.5 + 2 * (frame["-debt"] > 0.7))
    )
    return frame, random.logistic(size=count) < risk - 1


X, Y = applicants(12_000, 0)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    card, path = Scorecard(special_values=[-9]).fit(X, Y), tmp_path_factory.mktemp("card") / "card.csv"
    path.write_bytes(csv_bytes(card.table()))
    return card, path


def test_our_own_file_gives_the_same_card(saved):
    (card, path), (new, y) = saved, applicants(3000, 1)
    assert card.card_.tables
    imported = Scorecard(imported=path).fit(new, y)
    lines = ["column", "bin", "points"]
    pd.testing.assert_frame_equal(imported.table()[lines], card.table()[lines])
    pd.testing.assert_series_equal(imported.points(X), card.points(X))


def test_frozen_bins_stay_and_their_points_are_fitted_again(saved):
    (card, path), (new, y) = saved, applicants(3000, 1)
    again = Scorecard(bins={"frozen": path, "columns": {"-debt": {"max_bins": 2}}}).fit(new, y).card_
    old = card.card_.cuts_by_column()
    assert {name: cuts == old[name] for name, cuts in again.cuts_by_column().items()} == {
        "age": True,
        "home": True,
        "-debt": False,
    }
    assert (again.bin_points["age"] != card.card_.bin_points["age"]).any()


def test_a_card_typed_in_a_spreadsheet_scores_as_it_reads(tmp_path):
    (path := tmp_path / "card.csv").write_text(LEGACY, encoding="utf-8-sig")
    card = Scorecard(imported=path).fit(X, Y)
    new = pd.DataFrame(
        {"age": [25, 25.5, 40, 41, -9, None], "home": ["RENT", "own", "mortgage, joint", "boat", None, "own"]}
    )
    assert card.points(new).tolist() == [470, 512, 512, 505, 495, 492]
    assert card.table()["bin"].tolist()[1:4] == ["(-inf, 25]", "(25, 40]", "(40, inf)"]
    assert card.reason_codes(new)["reason_1"].tolist()[:2] == ["age: at most 25", "age: over 25 and at most 40"]
    with pytest.raises(UserError, match="higher_is: safer"):
        Scorecard(imported=path, higher_is="riskier").fit(X, Y)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("(25, 40]", "(26, 40]", "intervals of 'age' must run"),
        ("(25, 40]", "25 to 40", "'25 to 40'|intervals of 'age'"),
        ("+15", "15.4", "line 5 has '15.4'"),
        (";Missing", ";own", "category in two bins"),
        ("Points", "Score", "must name the columns"),
        ("home", "house", "no column 'house'. Did you mean 'home'"),
        ("home", "-debt", "'-debt' categories, but it holds numbers"),
    ],
)
def test_a_mistake_in_the_file_is_named(old, new, problem, tmp_path):
    (path := tmp_path / "card.csv").write_text(LEGACY.replace(old, new), encoding="utf-8")
    with pytest.raises(UserError, match=problem):
        Scorecard(imported=path).fit(X, Y)
