import json

import pandas as pd

from risk_pipeline_tests import trade


def test_the_card_on_outside_declarations(customs, outside_data):
    project = customs
    budgets = json.loads((project.store / "metrics.json").read_text())["budgets"]
    precision = {each["budget"]: each["precision"] for each in budgets}
    assert precision[0.05] >= 0.78 and precision[0.1] >= 0.68

    page, stored = trade.client(project), trade.scores(project)["score"]
    rows = pd.read_csv(
        outside_data / "customs" / "declarations_test.csv", dtype={"HS6 Code": str}, parse_dates=["Date"]
    )
    for _, row in rows[(rows["Item Price"] > 0) & (rows["Net Mass"] > 0)].sample(10, random_state=0).iterrows():
        details = row[page.get("/api/about").json()["details"]].to_dict()
        answer = page.post("/api/assess", json=trade.asked(row) | {"details": details}).json()
        assert answer["chains"][0]["score"] == stored[row["Declaration ID"]]


def test_reasons_are_sentences_with_no_set_up(customs):
    reasons = trade.scores(customs).filter(like="reason_").stack().dropna()
    assert reasons.str.split().str.len().min() >= 3
    assert reasons.str.startswith("No declaration of these goods from this origin has passed inspection").any()
    assert reasons.str.match(r"heading is \d{4}, in a group where \d+% of inspections ended in a seizure").any()
