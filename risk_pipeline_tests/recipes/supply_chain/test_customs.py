import json

import pandas as pd
import yaml

from risk_pipeline_tests import trade
from risk_pipeline_tests.projects import Project


def test_the_card_on_real_declarations(tmp_path, outside_data):
    settings = yaml.safe_load((outside_data.parent / "workflows" / "customs.yaml").read_text())
    project = Project(tmp_path)
    project.settings = {}
    project.raw("customs").symlink_to(outside_data / "customs")
    project.set(**settings).set(models={"challenger": False}).run()
    budgets = json.loads((project.store / "metrics.json").read_text())["budgets"]
    precision = {each["budget"]: each["precision"] for each in budgets}
    assert precision[0.05] >= 0.78 and precision[0.1] >= 0.68

    page, stored = trade.client(project), trade.scores(project)["score"]
    rows = pd.read_csv(
        outside_data / "customs" / "declarations_test.csv", dtype={"HS6 Code": str}, parse_dates=["Date"]
    )
    for _, row in rows.sample(10, random_state=0).iterrows():
        details = row[page.get("/api/about").json()["details"]].to_dict()
        answer = page.post("/api/assess", json=trade.asked(row) | {"details": details}).json()
        assert answer["chains"][0]["score"] == stored[row["Declaration ID"]]
