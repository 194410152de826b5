"""A few bad days with the real web server and daemon. After each step, GraphQL must say what the store says."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

from risk_pipeline.assets.home import NO_TELEMETRY
from risk_pipeline_tests.assets import truth
from risk_pipeline_tests.assets.server import serving, until
from risk_pipeline_tests.assets.truth import MONTHS, by_month, correct, files, in_store, rewritten

COMMAND = [sys.executable, "-m", "risk_pipeline"]
OF_A_NIGHT = {"sources", "back_test", "review_queue", "monitoring_page", "card"}  # those that have no months
QUICK_QUEUE = "run_queue: {dequeue_interval_seconds: 1}\n"


def not_green(ui, project):
    """The assets without months that are stale or red, once each month has been found as the store has it."""
    shown = ui.shown()
    assert {key: state for key, state in shown.items() if key[1]} == in_store(project)
    return {name for (name, month), (status, _) in shown.items() if not month and status != "FRESH"}


def a_command_shows_under_its_job(ui, project):
    assert [run["status"] for run in ui.runs("pay_train_and_score")] == ["SUCCESS"] and not not_green(ui, project)
    card, page = pd.read_parquet(project.store / "card" / "card.parquet"), ui.page("model_card")
    title, table, *_ = page["details"].split("\n\n")
    assert title == "#### The card" and len(table.splitlines()) >= len(card) + 2
    assert page["path"] == str(project.store / "card") and "bins" in ui.page("card_bins")["summary"]


def a_backfill_leaves_nothing_stale(ui, project):
    before = files(project)
    correct(project, "2024-02"), correct(project, "2024-03")
    status = ui.backfill(["2024-02", "2024-03"], truth.MONTHLY)
    until(lambda: [run for run in ui.runs("__ASSET_JOB") if run["status"] in ("SUCCESS", "FAILURE")])
    assert ("scores", "2024-04") in rewritten(project, before) and ("rows", "2024-04") not in rewritten(project, before)
    assert not_green(ui, project) == {"split", "back_test", "review_queue", "monitoring_page"}
    assert ui.tick() == "" and not_green(ui, project) == {"split"}
    return status


def a_bad_night_leaves_the_months_green(ui, project):
    may = project.raw("payments_2024-05.csv")
    kept = may.rename(may.with_name("kept"))
    project.write(by_month()["2024-05"][:500], may.name)
    error = ui.tick()
    assert all(words in error for words in (may.name, "rows of 2024-05", "`accept: true`")) and "unpin" not in error
    assert not_green(ui, project) == OF_A_NIGHT - {"card"}
    kept.replace(may)
    assert ui.tick() == "" and not not_green(ui, project) and ui.tick() == "No input has changed."


def the_schedule_rolls_back_without_a_reload(ui, project):
    assert ui.launch("pay_retrain") == "" and not not_green(ui, project)
    assert set(project.table("scores")["model_version"]) == {2}
    nights = len(ui.runs("pay_rescore"))
    project.set(model_version=1)
    schedule = ui.start_schedule()
    if shutil.which("chromium"):  # while the daemon waits for the next minute
        the_browser_shows_it(ui, project)
    until(lambda: len(ui.runs("pay_rescore")) > nights)
    ui.stop_schedule(schedule)
    assert ui.error_of(ui.runs("pay_rescore")[0]["id"]) == "" and not not_green(ui, project)
    assert set(project.table("scores")["model_version"]) == {1}


def an_edit_marks_what_it_affects(ui, project):
    project.set(models={"xgboost": {"depth": 2}})
    ui.reload()
    assert not_green(ui, project) == {"model_xgboost", "evaluation"}
    project.set(label={"known_after": "5d"})
    ui.reload()
    assert {"split", "model_card"} <= not_green(ui, project) and ui.shown()["back_test", None][0] == "FRESH"
    assert [ui.shown()[name, MONTHS[0]][0] for name in truth.MONTHLY] == ["STALE", "STALE", "FRESH", "FRESH"]


def a_typo_fails_with_file_and_line(ui, project):
    project.set(entites={})
    assert "workflows/pay.yaml, line" in ui.tick()
    ui.reload()
    assert "workflows/pay.yaml, line" in ui.tick() and ui.shown()["sources", None][0] == "FAILED"
    project.set(entites=None)
    ui.reload()
    assert ui.tick() == "" and not not_green(ui, project) & OF_A_NIGHT


def a_killed_command_fails(ui, project):
    project.set(models={"xgboost": {"trees": 200_000, "patience": 0}})
    with subprocess.Popen([*COMMAND, "run"], cwd=project.folder) as command:
        until(lambda: ui.runs("pay_train_and_score")[0]["status"] == "STARTED")
        command.kill()
    assert "The command was killed" in ui.error_of(ui.runs("pay_train_and_score")[0]["id"])
    assert "evaluation" in not_green(ui, project)


def the_browser_shows_it(ui, project):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route(lambda url: not url.startswith(ui.url), lambda route: route.abort())
        page.set_default_timeout(120_000)
        page.goto(f"{ui.url}/locations/risk_pipeline.definitions/jobs/pay_train_and_score/runs")
        page.get_by_text(ui.runs("pay_train_and_score")[0]["id"][:8]).first.wait_for()
        page.goto(f"{ui.url}/assets/pay/scores")
        page.get_by_text(str(project.store / "scores")).first.wait_for()


def test_the_ui_says_what_the_store_says(tmp_path):
    settings = {"models": {"card": {}}, "model": "card", "schedule": "* * * * *", "retraining": {"refit": False}}
    project = truth.monthly_files(tmp_path, **settings)
    (tmp_path / ".dagster").mkdir()
    (tmp_path / ".dagster" / "dagster.yaml").write_text(NO_TELEMETRY + QUICK_QUEUE)
    subprocess.run([*COMMAND, "run"], cwd=tmp_path, check=True)
    with serving(project) as ui:
        a_command_shows_under_its_job(ui, project)
        a_bad_night_leaves_the_months_green(ui, project)
        backfill = a_backfill_leaves_nothing_stale(ui, project)
        the_schedule_rolls_back_without_a_reload(ui, project)
        an_edit_marks_what_it_affects(ui, project)
        a_typo_fails_with_file_and_line(ui, project)
        a_killed_command_fails(ui, project)
        assert until(lambda: backfill() == "COMPLETED_SUCCESS")
