from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.draft import key_search as client_keys
from risk_pipeline.errors import UserError
from risk_pipeline.features.smoothing import client_mean
from risk_pipeline.workflow.load import parse

START = np.datetime64("2024-01-01", "us")


def payments(rows=12000, clients=3000):
    random = np.random.default_rng(0)
    client, day = random.integers(0, clients, rows), np.sort(random.integers(0, 90, rows))
    frame = pd.DataFrame(
        {
            "card": random.integers(0, 25, clients)[client],
            "region": random.choice(list("abcdefgh"), clients)[client],
            'card "age"': day + random.integers(0, 40, clients)[client],
            "hour": random.integers(0, 24, rows),
            "reference": np.arange(rows),
            "day": day,
            "empty": np.nan,
        }
    )
    return frame, (random.random(clients) < 0.06)[client], START + day.astype("timedelta64[D]")


def test_the_planted_key_is_found_and_rendered():
    frame, y, time = payments()
    found = client_keys.propose(frame, y, time, list(frame))
    assert found["key"][0] == 'card, region, day - card "age"'
    workflow = parse("recipe: fraud\ntable: t.csv\nlabel: y\n" + client_keys.as_yaml(found, "floor(t / 86400)"))
    [(name, sql)] = workflow.derive.items()
    assert sql == '(floor(t / 86400)) - "card ""age"""'
    assert workflow.entities == {"client": ["card", "region", name]} and workflow.ignore == [name]


def test_figures_match_brute_force():
    frame, y, time = payments(1500, 100)
    frame = frame.assign(card=frame.card.where(frame.card > 5), region=frame.region.where(frame.region > "c"))
    best = client_keys.propose(frame, y, time, ["card", "region"]).set_index("key").loc["card, region"]
    key = frame.card.fillna(-1).astype(str) + frame.region.fillna("")
    others = [y[(key == key[row]) & (frame.day != frame.day[row])] for row in np.flatnonzero(y & (key != "-1.0"))]
    rates = [labels.mean() for labels in others if len(labels)]
    assert best["purity"] == pytest.approx((np.mean(rates) - y.mean()) / (1 - y.mean()))
    assert best["bad_recurrence"] == pytest.approx(len(rates) / y.sum())


def test_chance_gives_no_key():
    frame, y, time = payments()
    found = client_keys.propose(frame, np.random.default_rng(1).permutation(y), time, list(frame))
    with pytest.raises(UserError, match="beyond chance"):
        client_keys.as_yaml(found, "day")


def test_keys_without_time():
    frame, y, _ = payments()
    frame["since"] = frame.day - frame['card "age"']
    assert client_keys.propose(frame, y, None, list(frame))["key"][0] == "card, region, since"


@pytest.mark.parametrize("window", [None, timedelta(days=3), timedelta(days=100)])
def test_client_mean_matches_brute_force(window):
    random = np.random.default_rng(0)
    probability, client, day = random.random(400), random.integers(-1, 12, 400), random.integers(0, 20, 400)
    seen = (client[:, None] == client) & (client >= 0)
    if window:
        seen &= (day < day[:, None]) & (day > day[:, None] - window.days)
    seen |= np.eye(400, dtype=bool)
    found = client_mean(probability, client, START + day.astype("timedelta64[D]"), window)
    np.testing.assert_allclose(found, seen @ probability / seen.sum(axis=1), rtol=1e-6)
    assert len(client_mean(probability[:0], client[:0], day[:0].astype("datetime64[us]"), window)) == 0
