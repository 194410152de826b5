"""Versions are whole, and none scores before it has earned its place."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

from risk_pipeline.cli import main
from risk_pipeline.errors import HeldBack
from risk_pipeline_tests.projects import UNTIMED, Project, payments

EDITS = [
    {"derive": {"cents": "amount * 2"}},
    {"label": {"known_after": "3d"}},
    {"label": {"bad": 0, "good": 1}},
    {"ignore": ["signal", "channel"]},
    {"history": {"windows": ["2d"], "label_windows": ["60d"]}},
    {"entities": {"card": ["card", "channel"]}},
    {"categories": ["card"], "time": {"column": "at", "zone": "Asia/Tokyo"}, "months": "2024-01..2024-07"},
    {"table": {"path": "data/raw/payments*", "missing": ["", "web"]}},
    {"months": "2024-02..2024-06"},
    {"recipe": "scorecard", "models": {"xgboost": False, "challenger": False}},
]


def command(project, monkeypatch, *arguments):
    monkeypatch.chdir(project.folder)
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def record(project, number):
    return json.loads((project.store / "models" / str(number) / "record.json").read_text())


@pytest.mark.parametrize("edit", EDITS, ids=str)
def test_after_any_edit_an_earlier_version_gives_its_earlier_scores(original, trained, edit):
    kept = ["probability", "score", "decision", "model_version"]
    before = original.table("scores")[kept]
    trained.set(**edit).rescore(trained.workspace().months, only_stale=False)
    assert_frame_equal(trained.table("scores")[kept], before)
    trained.run().set(model_version=2).rescore()
    assert 2 in set(trained.table("scores")["model_version"])
    trained.set(model_version=1).rescore()
    assert_frame_equal(trained.table("scores")[kept], before)
    assert_frame_equal(trained.score(payments().tail(50)).set_index("id")[kept], before.tail(50))


def test_a_version_follows_its_tables_when_they_move_and_keeps_one_that_the_file_drops(tmp_path):
    rows, devices = payments(3000), "data/raw/devices.csv"
    project = Project(tmp_path, rows.drop(columns="signal"), join=[{"table": devices, "key": "id"}])
    before = project.write(rows[["id", "signal"]], "devices.csv").run().table("scores")
    shutil.move(project.raw("payments.csv"), project.raw("moved.csv"))
    project.write(rows[["id"]].assign(other=1), "other.csv")
    project.set(table="data/raw/moved.csv", join=[{"table": "data/raw/other.csv", "key": "id"}])
    project.rescore(project.workspace().months, only_stale=False)
    assert_frame_equal(project.table("scores"), before)


def test_a_worse_version_with_other_features_is_held_back_until_accepted(trained, monkeypatch):
    done = command(trained.set(ignore=["card", "signal", "channel"]), monkeypatch, "run")
    assert done.exit_code == 3 and done.output.rstrip().endswith("risk-pipeline accept pay 2")
    assert "where version 1 has" in done.output and set(trained.table("scores")["model_version"]) == {1}
    assert command(trained, monkeypatch, "run").exit_code == 3
    assert command(trained, monkeypatch, "accept", "pay", 2, "--note", "Signal may not be used").exit_code == 0
    trained.rescore()
    assert set(trained.table("scores")["model_version"]) == {2}
    assert "Signal may not be used" in command(trained, monkeypatch, "models", "pay").output
    lines = [
        " ".join(line.split()) for line in command(trained, monkeypatch, "models", "pay", 1, 2).output.splitlines()
    ]
    assert 'setting ignore ["card"] ["card", "signal", "channel"]' in lines and "feature signal used –" in lines
    assert any(line.startswith("figure auc on the same") for line in lines)


def test_a_first_model_that_knows_nothing_does_not_score(tmp_path):
    rows = payments(3000)  # each has a twin with the other label
    project = Project(tmp_path, pd.concat([rows, rows.assign(id=rows["id"] + 10_000, fraud=1 - rows["fraud"])]))
    with pytest.raises(HeldBack, match=r"no better than chance.*accept pay 1"):
        project.run()
    assert not (project.store / "scores").exists()


def test_a_fall_in_average_precision_alone_holds_a_version_back(tmp_path):
    rows, random = payments(), np.random.default_rng(0)
    rows["fraud"] = (random.random(len(rows)) < 0.08).astype(int)
    rows["sure"] = 1 * (
        random.random(len(rows)) < np.where(rows["fraud"], 0.45, 0.01)
    )  # it finds a part of the bad rows
    rows["signal"] += rows["fraud"]
    project = Project(tmp_path, rows, ignore=["card", "signal"], **UNTIMED, entities=None).run()
    project.set(ignore=["card", "sure"]).run()
    gate = record(project, 2)["gate"]
    assert gate["rows"] > 0.9 * record(project, 2)["figures"]["rows"]  # though the test was drawn anew
    assert gate["measures"]["auc"]["new"] > gate["measures"]["auc"]["old"]
    assert [each[:24] for each in gate["objections"]] == ["Its average precision is"]
    project.set(ignore=["card"], promotion={"measures": "accuracy"}).run()
    assert "could not be compared" in record(project, 3)["gate"]["objections"][-1]


def test_a_fall_in_the_accuracy_of_grades_holds_a_version_back(tmp_path):
    rows = payments(1000)
    rows["fraud"] = np.where(rows["fraud"], "C", np.where(rows["amount"] > 20, "B", "A"))
    label = {"grades": ["A", "B", "C"], "known_after": None}
    project = Project(tmp_path, rows, label=label, **UNTIMED, entities=None, derive=None, amount=None, models=None)
    project.set(recipe="iterative", models={"xgboost": False, "iterative": {"max_rounds": 1}}).run()
    project.set(ignore=["card", "amount"]).run()
    assert [each[:15] for each in record(project, 2)["gate"]["objections"]] == ["Its accuracy is"]


def test_a_version_that_wins_by_a_likely_leak_is_held_back(tmp_path):
    rows = payments()
    rows["refund"] = rows["fraud"] + np.random.default_rng(0).normal(0, 0.4, len(rows))
    project = Project(tmp_path, rows, ignore=["card", "refund"]).run().set(ignore=["card"]).run()
    gate = record(project, 2)["gate"]
    assert gate["rows"] > 0.9 * record(project, 2)["figures"]["rows"]  # though the test was drawn anew
    assert gate["measures"]["auc"]["new"] > gate["measures"]["auc"]["old"] and "'refund'" in gate["objections"][0]
    assert set(project.table("scores")["model_version"]) == {1}


def test_a_version_that_cannot_be_compared_is_held_back(trained):
    (trained.store / "models" / "1" / "trained.zip").write_text("damaged")
    trained.set(seed=1).run("sources", "evaluation")
    assert "could not be compared with version 1" in record(trained, 2)["gate"]["objections"][0]


def test_a_challenger_with_other_windows_is_scored_and_logged(original, trained):
    trained.set(history={"windows": ["3d"]}).run().set(model_version=2).rescore()
    second = trained.table("scores")
    trained.set(model_version=1, challenger_version=2).rescore()
    log = trained.table("log").sort_values("issued_at").groupby("id").tail(1).sort_index()
    for scores in (trained.table("scores"), log, trained.score(payments()).set_index("id")):
        assert scores["probability"].equals(original.table("scores")["probability"])
        assert scores["challenger_probability"].equals(second["probability"])
        assert scores["challenger_decision"].tolist() == second["decision"].tolist()
        assert (
            scores["challenger_reason_1"][second["flagged"]].tolist() == second["reason_1"][second["flagged"]].tolist()
        )


def test_retraining_learns_from_the_latest_rows_and_passes_the_gate_first(trained, monkeypatch):
    assert command(trained.set(models={"xgboost": {"trees": 30}}), monkeypatch, "retrain", "pay").exit_code == 0
    assert (record(trained, 2)["gate"]["against"], record(trained, 3)["refit_of"]) == (1, 2)
    scores, rows = trained.table("scores"), payments()
    assert set(scores["model_version"]) == {3}
    assert scores["trained_on"].tolist() == (rows["at"] <= rows["at"].max() - pd.Timedelta("7D")).tolist()
    assert command(trained, monkeypatch, "retrain", "pay").exit_code == 0
    assert len(list((trained.store / "models").iterdir())) == 3
