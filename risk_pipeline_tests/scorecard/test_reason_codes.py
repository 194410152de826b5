"""Reasons by bin, characteristic analysis, the stability of bins, and proxies."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.stats.contingency import association

from risk_pipeline.core.scale import expit
from risk_pipeline.scorecard.bin_stability import bins_over_time
from risk_pipeline.scorecard.characteristic_analysis import characteristic_analysis, line_shares
from risk_pipeline.scorecard.estimators import Scorecard
from risk_pipeline.scorecard.proxies import cells_of, proxies


def applicants(count=8000, seed=0, shift=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.integers(0, 4, (count, 3)).astype(float), columns=["income", "late", "cards"])
    frame["income"] = (frame["income"] - shift).where(random.random(count) > 0.1)
    risk = 0.5 * frame["late"] + 0.3 * frame["cards"] - 0.5 * frame["income"].fillna(-1) - 1.5
    return frame, random.random(count) < expit(risk + frame["late"] * frame["cards"] / 4)


X, Y = applicants()
EDGES = {"columns": {name: {"edges": [1, 2, 3]} for name in X}}


@pytest.mark.parametrize("against", ["best", "average"])
def test_reasons_equal_a_reading_of_the_printed_card(against):
    wording = {"income": "Income too low", "late": "Credit history", "cards": "Credit history"}
    reasons = {"wording": wording, "against": against, "bins": {"income": {0: "No income"}}}
    card = Scorecard(bins=EDGES, two_way=0, reasons=reasons).fit(X, Y)
    lines = {name: own for name, own in card.table().groupby("column") if name in X}
    for (_, row), got in zip(X[:300].iterrows(), card.reason_codes(X[:300]).to_numpy(), strict=True):
        lost = Counter()
        for name, value in row.items():
            own = lines[name]
            usual = own["points"].max() if against == "best" else round(own["points"] @ own["share"])
            text = "income: not stated" if np.isnan(value) else wording[name]
            loss = usual - own["points"].iloc[-1 if np.isnan(value) else int(value)]
            lost += Counter({"No income" if (name, value) == ("income", 0) else text: max(loss, 0)})
        assert [each for each in got if pd.notna(each)] == [text for text, _ in lost.most_common()]


def test_a_few_safe_blanks_do_not_make_a_weak_column_everyones_first_reason():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"income": random.integers(10, 100, 10_000) * 1e3, "bureau": random.integers(500, 800, 10_000)}
    )
    y = random.random(10_000) < expit(-1.8 - (frame.bureau - 650) / 250 - (frame.income - 55_000) / 130_000)
    blanks = frame.assign(income=frame["income"].mask(~y & ((~y).cumsum() <= 5)))
    cards = [Scorecard().fit(each, y) for each in (frame, blanks)]
    without, with_blanks = (card.reason_codes(frame)["reason_1"].str.startswith("income").sum() for card in cards)
    assert with_blanks == pytest.approx(without, rel=0.25)
    assert cards[1].card_.bin_points["income"][-1] <= 0


@pytest.mark.parametrize("segments", [None, {"column": "income", "edges": [2]}])
def test_the_shifts_in_points_add_up_to_the_move_of_the_mean_score(segments):
    card, (later, _) = Scorecard(bins=EDGES, segments=segments).fit(X, Y), applicants(3000, seed=1, shift=1)
    by_bin, by_column = characteristic_analysis(line_shares(card.card_, X), line_shares(card.card_, later))
    assert by_column["points_shift"].sum() == pytest.approx(card.points(later).mean() - card.points(X).mean())
    assert np.isfinite(by_bin["psi"]).all()
    if not segments:
        before, after = (each["late"].value_counts(normalize=True) for each in (X, later))
        assert by_column.set_index("column")["psi"]["late"] == pytest.approx(
            ((after - before) * np.log(after / before)).sum()
        )
        assert by_column["column"][0] == "income"


def test_bad_rates_in_the_test_and_over_time_equal_a_group_by():
    card, (later, y) = Scorecard(bins=EDGES).fit(X, Y), applicants(seed=1)
    table = card.stability(later, y).query("column == 'late'")
    assert table["test_bad_rate"].tolist() == pytest.approx(pd.Series(y).groupby(later["late"]).mean())
    assert not card.stability(later, y)["reversed"].any()
    turned = card.stability(later.assign(late=3 - later["late"]), y).set_index("column")["reversed"]
    assert turned["late"].all() and not turned["income"].any()

    time = pd.date_range("2023-01-01", "2024-06-30", len(y))
    found = bins_over_time(card.card_, later, y, np.ones(len(y)), time.to_numpy()).query("column == 'late'")
    assert found["bad_rate"].tolist() == pytest.approx(
        pd.Series(y).groupby([time.to_period("Q"), later["late"]]).mean()
    )


def test_a_proxy_is_found_and_a_column_of_many_values_is_not_one_by_chance():
    random = np.random.default_rng(0)
    age = pd.Series(random.integers(18, 80, 5000))
    columns = {"tenure": cells_of(age * random.random(5000)), "shop": random.integers(0, 1500, 5000)}
    found = proxies(columns, pd.DataFrame({"old": age > 50}), np.ones(5000)).set_index("column")["association"]
    assert found["tenure"] == pytest.approx(association(pd.crosstab(columns["tenure"], age > 50)), abs=0.005)
    assert found["shop"] < 0.15 < 0.3 < found["tenure"]
