"""The joint fit, two-way tables and the shorter card for rows in time."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import Scale, expit
from risk_pipeline.core.stored import dumps, loads
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.scorecard import card as model
from risk_pipeline.scorecard.binning import fit_bins
from risk_pipeline.scorecard.card_fitting import fit_card
from risk_pipeline.scorecard.card_settings import Card

EDGES = {"edges": [1, 2, 3]}


def card_of(sample, **settings):
    settings = Card(**settings)
    return fit_card(sample, fit_bins(sample, settings.bins), settings)


def rows(log_odds, count=30_000, seed=0, **fields):
    """Three columns of 0 to 3, where `b` is often a copy of `a`, so that `a` alone seems to have `b`'s effect."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.integers(0, 4, (count, 3)), columns=list("abc"))
    frame["b"] = frame["b"].where(random.random(count) < 0.4, frame["a"])
    return Sample.of(frame, random.random(count) < expit(log_odds(frame)), **fields)


def stepped(frame):
    return 1.0 * (frame.a >= 1) + 0.1 * frame.a + 1.2 * (frame.b == 3) + 0.1 * frame.b + 0.3 * frame.c - 3


def crossed(frame):
    return stepped(frame) + 1.0 * ((frame.b == 3) & (frame.c >= 2))


def test_on_many_rows_the_points_are_those_of_a_regression_on_every_bin():
    sample = rows(stepped, 200_000, scale=Scale(double=200))
    card, classic = (
        card_of(sample, bins={"columns": dict.fromkeys("abc", EDGES)}, joint=each) for each in (True, False)
    )
    cells = sample.X.assign(y=sample.y).groupby(list("abc"))["y"].agg(["sum", "size"]).reset_index()
    design = sm.add_constant(pd.get_dummies(cells[list("abc")].astype(str), drop_first=True, dtype=float))
    theirs = (
        sm.GLM(np.c_[cells["sum"], cells["size"] - cells["sum"]], design, sm.families.Binomial()).fit().fittedvalues
    )
    ours, woe = (np.abs(np.log(each.probability(cells) / theirs)).max() for each in (card, classic))
    assert ours < 0.05 and woe > 0.15
    assert not card.tables


def test_the_joint_fit_gains_on_new_rows_and_keeps_the_bad_rate():
    train, test = rows(crossed), rows(crossed, seed=1)
    cards = [card_of(train, joint=False), card_of(train, two_way=0), card_of(train)]
    classic, joint, with_tables = (auc(test.y, card.probability(test.X), test.weight) for card in cards)
    assert classic < joint < with_tables
    assert cards[2].probability(train.X).mean() == pytest.approx(train.y.mean(), rel=0.02)
    assert (loads(dumps(cards[2])).points(test.X) == cards[2].points(test.X)).all()


def test_a_real_interaction_becomes_a_line_of_the_card():
    sample = rows(crossed)
    card = card_of(sample)
    line = card.table().query("column == 'b × c'").iloc[0]
    assert line["bin"] == "[3, inf); Missing AND [2, inf); Missing"
    assert line["rows"] == ((sample.X.b == 3) & (sample.X.c >= 2)).sum()
    assert line["points"] == pytest.approx(-20 / np.log(2), abs=5)
    assert (card.base_points + card.column_points(sample.X).sum(axis=1) == card.points(sample.X)).all()


def test_chance_seldom_adds_a_table():
    assert sum(len(card_of(rows(stepped, 5000, seed)).tables) for seed in range(20)) <= 1


def test_a_riskier_value_never_earns_points_whatever_the_other_columns_hold():
    def against_the_trend(frame):
        return 0.6 * frame.a + 0.8 * frame.b - 0.9 * (frame.a == 2) + frame.c * (0.8 - 0.35 * frame.b) - 3

    card = card_of(rows(against_the_trend), bins={"trend": "rising"})
    grid = pd.DataFrame(itertools.product(range(4), repeat=3), columns=list("abc"))
    points = card.points(grid).reshape(4, 4, 4)
    assert card.tables and all((np.diff(points, axis=axis) <= 0).all() for axis in range(3))


def test_merged_neutral_thin_and_empty_bins_keep_their_rules():
    sample = rows(crossed)
    sample.X.loc[:999, "a"] = sample.X.loc[np.flatnonzero(sample.y == 0)[:5], "c"] = np.nan
    card = card_of(sample, bins={"columns": {"a": EDGES | {"merge": {"missing": 3}, "neutral": [1]}}})
    a, b, c = (card.bin_points[name] for name in "abc")
    assert card.method == "joint" and a[-1] == a[3] < a[1] == 0
    assert b[-1] == b.min() and c[-1] <= 0


def test_the_classic_card_stands_where_the_latest_rows_disagree():
    def changing(frame):
        later = stepped(frame.assign(a=frame.b, b=frame.a))
        return np.where(np.arange(len(frame)) < 0.8 * len(frame), stepped(frame), later)

    sample = rows(changing, time=np.arange(30_000))
    assert card_of(sample).method == "woe" != card_of(rows(stepped, time=sample.time)).method


@pytest.mark.parametrize(("effect", "count", "shortened"), [(0.04, 20_000, True), (0.14, 2500, False)])
def test_with_time_the_card_is_shortened_unless_its_detail_lasts(effect, count, shortened):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(count, 25))).add_prefix("x")
    y = random.random(count) < expit(frame.x0 / 2 + effect * frame.sum(axis=1) - 1)
    sample = Sample.of(frame, y, time=np.arange(count))
    lines = [len(model.fit(sample, Card(shorten=each), {}).model.table()) for each in (True, False)]
    assert lines[0] < lines[1] if shortened else lines[0] == lines[1]
