"""The day's plan, the outcomes that officers record, and the hit rate that follows from both."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from risk_pipeline.recipes.supply_chain.inspection_plan import FILE, picks
from risk_pipeline.recipes.supply_chain.report_sections import as_issued, hit_rates
from risk_pipeline.recipes.supply_chain.section import InspectionPlan
from risk_pipeline_tests import trade
from risk_pipeline_tests.trade import ranking


def planned(sizes, key="key", **settings):
    """Days of these sizes. A declaration's id is its rank over all of them."""
    days = np.random.default_rng(0).permutation(np.repeat(np.datetime64("2024-01-01") + np.arange(len(sizes)), sizes))
    return days, picks(pa.table({"id": np.arange(len(days))}), days, InspectionPlan(**settings), key)


@pytest.mark.parametrize(("capacity", "expected"), [(20, [3, 20, 20, 20]), (0.1, [1, 3, 7, 21])])
def test_a_plan_fills_the_capacity_with_the_riskiest_that_were_not_drawn(capacity, expected):
    days, plan = planned([3, 30, 70, 201], capacity=capacity, random_share=0.25)
    assert plan.groupby("day").size().tolist() == expected
    for day, own in plan.groupby("day"):
        drawn, riskiest = (own.index[own["pick"] == kind].tolist() for kind in ("random", "riskiest"))
        assert abs(len(drawn) - len(own) / 4) < 1
        assert riskiest == [id for id in np.flatnonzero(days == day) if id not in drawn][: len(riskiest)]
    assert set(planned([70], random_share=0)[1]["pick"]) == {"riskiest"}


def test_the_random_picks_hit_rate_is_unbiased():
    """Small days are far riskier, and have a greater share of their declarations drawn."""
    sizes, estimates, covered, shares = [10, 300] * 100, [], [], []
    for key in range(200):
        days, plan = planned(sizes, str(key), capacity=7, random_share=0.1 if key % 2 else 0.4)
        is_small = (days - days.min()).astype(int) % 2 == 0
        seized = is_small | (np.arange(len(days)) < len(days) // 5)
        random = hit_rates(plan.assign(seized=seized[plan.index]))["random"]
        estimates.append(random["hit_rate"])
        covered.append(random["low"] <= seized.mean() <= random["high"])
        shares.append(random["picks"] / len(plan))
    assert np.mean(estimates) == pytest.approx(seized.mean(), abs=0.01)
    assert np.mean(covered) > 0.9 and np.mean(shares[1::2]) == pytest.approx(0.1, abs=0.003)


def test_the_report_replays_the_plan_on_the_test_days(inspected):
    rates = json.loads((inspected.store / "metrics.json").read_text())["inspection_plan"]["test"]
    assert rates["riskiest"]["picks"] == 9 * rates["random"]["picks"] > 0
    assert rates["riskiest"]["hit_rate"] > rates["random"]["hit_rate"]
    assert "random picks have an outcome" in (inspected.store / "report.html").read_text()


def test_outcomes_become_labels_and_give_the_plans_hit_rate(changeable, made):
    page, file = trade.client(changeable), changeable.store.joinpath(*FILE).with_suffix(".parquet")
    plan, first = page.get("/api/plan").json(), pd.read_parquet(file)
    drawn = [row["Declaration ID"] for row in plan["rows"] if row["pick"] == "random"]
    assert (plan["day"], len(plan["rows"]), len(drawn)) == ("2024-12-31", 20, 2)
    for row in plan["rows"]:
        page.post("/api/outcome", json={"id": row["Declaration ID"], "outcome": "released"}).raise_for_status()
    correction = {"id": drawn[0], "outcome": "seized", "by": "王", "note": "second container"}
    for _ in range(2):
        history = page.post("/api/outcome", json=correction).json()["outcomes"]
    assert [(each["outcome"], each["by"]) for each in history] == [("seized", "王"), ("released", "")]
    assert abs(pd.Timestamp(history[0]["at"]) - pd.Timestamp.now("UTC")) < pd.Timedelta(minutes=5)
    withdrawn = ranking(changeable, "declarations").query("seized == 1")["Declaration ID"].min()
    for outcome in ("released", "withdrawn"):
        page.post("/api/outcome", json={"id": int(withdrawn), "outcome": outcome}).raise_for_status()
    expected = {row["Declaration ID"]: row["Declaration ID"] == drawn[0] for row in plan["rows"]}
    restarted = trade.client(changeable)
    assert {row["Declaration ID"]: row["seized"] for row in restarted.get("/api/plan").json()["rows"]} == expected
    assert restarted.get(f"/api/declaration?id={withdrawn}").json()["declaration"]["seized"] == 1

    rows = made["declarations"].tail(60)
    new = rows.assign(Date=pd.Timestamp("2025-01-01"), **{"Declaration ID": rows["Declaration ID"] + 10**6})
    changeable.write(new, "declarations_new.csv").set(supply_chain={"inspection_plan": {"capacity": 10}}).rescore()
    labels = ranking(changeable, "declarations").set_index("Declaration ID")["seized"]
    assert labels[list(expected)].to_dict() == expected and labels[withdrawn] == 1
    pd.testing.assert_frame_equal(pd.read_parquet(file)[:20], first)  # what was issued stays
    assert len(page.get("/api/plan").json()["rows"]) == 10
    assert len(page.get("/api/plan?day=2024-12-31").json()["rows"]) == 20
    rates = as_issued(changeable.snapshot()).figures
    assert [(rates[kind]["inspected"], rates[kind]["hit_rate"]) for kind in rates] == [(18, 0), (2, 0.5)]
    assert "unbiased hit rate" in (changeable.store / "monitoring.html").read_text()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://localhost"}, 403),
        ({"Origin": "http://localhost:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost"}, 422),
        ({"Sec-Fetch-Site": "same-origin"}, 422),
    ],
)
def test_only_the_page_itself_may_write(page, made, headers, status):
    """A request that passes the guard is refused for its outcome, so nothing is written."""
    id = int(made["declarations"]["Declaration ID"].iloc[-1])
    assert page.post(f"/declaration?id={id}", data={"outcome": "lost"}, headers=headers).status_code == status
    assert page.post("/api/outcome", json={"id": id, "outcome": "lost"}, headers=headers).status_code == status
    assert page.get(f"/declaration?id={id}", headers=headers).is_success
    assert page.post("/api/outcome", json={"id": 1, "outcome": "seized"}).status_code == 404


def test_a_plan_stays_as_issued_when_a_later_day_is_taken_back(changeable, made):
    file, rows = changeable.store.joinpath(*FILE).with_suffix(".parquet"), made["declarations"].tail(6)
    new = rows.assign(Date=pd.Timestamp("2025-01-01"), **{"Declaration ID": rows["Declaration ID"] + 10**6})
    changeable.write(new, "declarations_new.csv").rescore()
    issued = pd.read_parquet(file)
    assert issued.groupby("day").size().tolist() == [20, 6]
    changeable.write(new.assign(Date=pd.Timestamp("2024-12-31")), "declarations_new.csv").rescore()
    pd.testing.assert_frame_equal(pd.read_parquet(file), issued)
