"""Monitoring, the queue and the report's status, through whole runs."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from risk_pipeline.cli import main
from risk_pipeline.monitoring.monitored_months import alarms_of
from risk_pipeline.training.refit import refit_on_all_rows
from risk_pipeline_tests.projects import UNTIMED, Project, payments

CARD = {"recipe": "scorecard", "entities": None, "history": None, "models": {"challenger": False}}


def text_of(path):
    page = re.sub(r"(?s)<style.*?</style>|<[^>]+>", " ", path.read_text())
    return " ".join(html.unescape(page).split())


def metrics(project):
    return json.loads((project.store / "metrics.json").read_text())


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Trained on five months, with card numbers of sixteen digits."""
    rows = with_card_numbers(payments(9000))
    return Project(tmp_path_factory.mktemp("watched"), rows[rows["at"] < "2024-06-01"], categories=["card"]).run()


@pytest.fixture
def project(original, tmp_path):
    return original.copy(tmp_path / "project")


def with_card_numbers(rows):
    return rows.assign(card=(rows["card"].astype("Int64") + 4111_1111_1111_0000).astype("string"))


def june(**changes):
    rows = with_card_numbers(payments(9000))
    return rows[rows["at"] >= "2024-06-01"].assign(**changes)


def test_an_alarm_fails_the_check_until_it_is_acknowledged(project, monkeypatch):
    drifted = june(
        signal=lambda rows: rows["signal"] + 1, channel=lambda rows: rows["channel"].where(rows["id"] % 8 > 0)
    )
    project.write(drifted, "payments_june.csv").rescore()
    first, second = alarms_of(project.workspace())
    assert first.alarm.columns == ["signal"] and first.alarm.effect > 3 * second.alarm.effect
    project.rescore(["2024-02"])
    assert "2024-06: Column 'signal'" in project.results["monitoring"].problems["no_drift"]
    monkeypatch.chdir(project.folder)
    assert "2  2024-06: Column 'channel'" in CliRunner().invoke(main, ["acknowledge", "pay"]).output
    assert "There is no alarm 3" in CliRunner().invoke(main, ["acknowledge", "pay", "3"]).output
    done = CliRunner().invoke(main, ["acknowledge", "pay", "1", "--note", "a new <campaign>"])
    assert done.exit_code == 0, done.output
    page = text_of(project.store / "monitoring.html")
    assert "One alarm stands in 2024-06, and 1 acknowledged" in page and "a new <campaign>" in page
    project.rescore(["2024-06"])
    assert "'signal'" not in project.results["monitoring"].problems["no_drift"]


def test_a_refit_is_compared_with_its_own_scores(project):
    with project.running() as run:
        assert refit_on_all_rows(run.snapshot).number == 2
    project.write(june(), "payments_june.csv").rescore()
    assert alarms_of(project.workspace()) == []
    assert project.snapshot().store.stamp("monitoring", "2024-06")["figures"]["score_psi"] < 0.1
    assert "Monitoring of version 2" in text_of(project.store / "monitoring.html")


def test_a_weaker_version_is_held_back_and_then_judged_as_the_challenger(project):
    project.set(ignore=["card", "signal"]).run()
    page = text_of(project.store / "models/2/report.html")
    assert "Version 2 is held back. Version 1 scores instead." in page and "Worse than version 1" in page
    assert "risk-pipeline accept pay 2" in page and "Version 1 scores." in text_of(project.store / "report.html")
    project.set(challenger_version=2).rescore()
    may = project.table("scores").join(project.table("rows")[["at", "fraud"]])
    may = may[may["at"].between("2024-05-01", may["at"].max() - pd.Timedelta("7D"))]
    lead = roc_auc_score(may["fraud"], may["challenger_probability"]) - roc_auc_score(may["fraud"], may["probability"])
    found = project.snapshot().store.stamp("monitoring", "2024-05")["watched"]["challenger"]
    assert found["auc_lead"] == pytest.approx(lead)
    assert "Version 2, the challenger, is worse than the champion" in text_of(project.store / "monitoring.html")
    project.set(challenger_version=None, model_version=2).rescore()
    assert "Version 2 scores, because it is pinned, though it failed" in text_of(project.store / "report.html")
    assert "Version 1 does not score." in text_of(project.store / "models/1/report.html")
    assert alarms_of(project.workspace()) == []
    [issued] = project.snapshot().store.stamp("monitoring", "2024-05")["watched"]["issued"]
    assert issued["version"] == 1 and issued["auc"] == pytest.approx(roc_auc_score(may["fraud"], may["probability"]))


def test_the_queue_holds_flagged_rows_and_no_card_number(original):
    queue = pd.read_csv(original.store / "queue.csv", dtype={"card": str})
    assert original.table("scores").loc[queue["id"], "flagged"].all() and queue["reason_1"].notna().all()
    assert queue["card"].dropna().str.fullmatch(r"…0\d{3}").all()
    assert "41111111" not in (original.store / "queue.csv").read_text()


def test_the_back_test_follows_a_new_policy_without_training(project):
    before = metrics(project)
    rule = {"name": "large by phone", "when": "channel = 'phone' and amount > 60", "then": "decline"}
    project.set(decisions={"rules": [rule], "review": {"probability": 0.3}}).rescore()
    rows = project.table("rows").join(project.table("scores")[["probability"]])
    rows = rows[rows["at"].dt.strftime("%m") == "04"]
    hits, after = (rows["channel"] == "phone") & (rows["amount"] > 60), metrics(project)
    assert after["rules"]["large by phone"]["hits"] == hits.sum()
    assert after["strategy"]["review"]["rows"] == (~hits & (rows["probability"] >= 0.3)).sum()
    assert after["auc"] == before["auc"] and "large by phone" in text_of(project.store / "report.html")
    project.set(decisions=None).rescore()
    assert metrics(project) == before


def declined():
    """Applicants of one group have a higher signal, and most with a high signal were declined."""
    rows = payments(12000).assign(group=lambda rows: np.where(rows["id"] % 3, "a", "b"))
    rows["signal"] += rows["group"] == "b"
    return rows.assign(fraud=rows["fraud"].where(rows["signal"] + np.sin(rows["id"]) < 1.2))


def test_declined_applicants_are_part_of_what_is_usual(tmp_path):
    project = Project(tmp_path, declined(), **CARD).set(models={"xgboost": False, "no_history": False}).run()
    assert alarms_of(project.workspace()) == []
    score, at = project.table("scores")["score"], project.table("rows")["at"]
    shift = score[at >= "2024-06-01"].mean() - score[at < "2024-03-16"].mean()
    said = re.search(r"the mean score is (\S+) points", text_of(project.store / "monitoring.html"))
    assert float(said[1]) == pytest.approx(shift, abs=0.07)


def test_approvals_count_declined_applicants_before_and_after_a_change_of_policy(tmp_path):
    project = Project(tmp_path, declined(), protected=["group"], **UNTIMED, entities=None).run()
    for decisions in (None, {"decline": {"share": 0.3}}):
        project.set(decisions=decisions).rescore()
        under = project.table("scores")["probability"] < metrics(project)["cutoff"]
        approved = under.groupby(project.table("rows")["group"], observed=True).mean()
        found = metrics(project)["protected"]["group"]
        assert "Counting only rows that have a label" in text_of(project.store / "report.html")
        assert found["b"]["rows"] > 1.5 * found["b"]["labelled"]
        assert [found[group]["approved"] for group in "ab"] == pytest.approx(approved.tolist(), abs=0.03)
