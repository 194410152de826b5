"""The commands' runs in Dagster's history, when things go wrong too, and what the history may hold."""

import os
import resource
import signal
import subprocess
import sys

import dagster as dg
import pandas as pd
import psutil
import pytest

from risk_pipeline import api
from risk_pipeline.assets import history
from risk_pipeline.assets.home import home_of
from risk_pipeline.assets.project import project_definitions
from risk_pipeline.errors import UserError
from risk_pipeline_tests.assets.server import until
from risk_pipeline_tests.projects import Project, payments

SLOW = {"xgboost": {"trees": 200_000, "patience": 0}}


def start(project, line, **options):
    arguments = [sys.executable, "-m", "risk_pipeline", *line.split()]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(arguments, cwd=project.folder, **output, **options)


def runs(project):
    with history.open_instance(home_of(project.folder)) as instance:
        return [(run.job_name, run.status.value) for run in reversed(instance.get_runs())]


def held(project, text):
    """The files of the history that have the text."""
    paths = filter(os.path.isfile, (project.folder / ".dagster").rglob("*"))
    return [path.name for path in paths if text.encode() in path.read_bytes()]


def test_two_first_runs_at_once_both_show_under_their_jobs(tmp_path):
    project = Project(tmp_path, payments(2000))
    (tmp_path / "workflows" / "twin.yaml").write_text((tmp_path / "workflows" / "pay.yaml").read_text())
    both = [start(project, "run pay"), start(project, "retrain twin")]
    outputs = [each.communicate()[0] for each in both]
    assert [each.returncode for each in both] == [0, 0], outputs
    with history.open_instance(home_of(tmp_path)) as instance:
        found = instance.get_runs(dg.RunsFilter(tags={".dagster/repository": history.OWN_LOCATION}))
    assert {(run.job_name, run.is_success) for run in found} == {("pay_train_and_score", True), ("twin_retrain", True)}


@pytest.mark.parametrize("with_its_recorder", [False, True])
def test_a_killed_command_is_marked_failed(tmp_path, with_its_recorder):
    project = Project(tmp_path, payments(2000), models=SLOW)
    with start(project, "run") as command:
        assert until(lambda: runs(project) == [("pay_train_and_score", "STARTED")])
        for process in [*psutil.Process(command.pid).children() * with_its_recorder, command]:
            process.send_signal(signal.SIGKILL)
    if with_its_recorder:
        assert runs(project) == [("pay_train_and_score", "STARTED")]
        with history.open_instance(home_of(tmp_path)) as instance:
            sensor = project_definitions(tmp_path).resolve_sensor_def("pay_status")
            sensor.evaluate_tick(dg.build_sensor_context(instance))
    assert until(lambda: runs(project) == [("pay_train_and_score", "FAILURE")])


@pytest.mark.parametrize(("limit", "words"), [(20_000, "The store"), (150_000, "Dagster's history")])
def test_a_full_disk_gives_one_line(tmp_path, limit, words):
    """No file may grow past the limit. The larger one holds every file of the store, but not Dagster's database."""
    project = Project(tmp_path, payments(2000)).run()
    line = "rescore pay --months 2024-01..2024-06"
    with start(project, line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))) as command:
        output = command.stdout.read()
    [error] = output[output.index("Error: ") :].splitlines()
    assert command.returncode == 1 and words in error and "Traceback" not in output
    api.rescore("pay", tmp_path)
    assert runs(project)[-1] == ("pay_rescore", "SUCCESS")


def test_the_history_holds_no_row_and_forgets_what_it_had_to_quote(tmp_path):
    rows = payments(3000)
    rows = rows.assign(id="ref" + rows["id"].astype(str), card="holder" + rows["card"].astype("Int64").astype(str))
    rows["channel"] = rows["channel"].replace({"web": "Zebediah_Shop"})
    project = Project(tmp_path, rows, models={"card": {}}, model="card", selection=[])
    api.run("pay", tmp_path)
    assert not held(project, "ref10") and not held(project, "holder") and held(project, "Zebediah")

    project.write(rows[5:])
    with pytest.raises(UserError, match="ref1000"):
        api.rescore("pay", tmp_path)
    api.rescore("pay", tmp_path, accept=True)
    assert history.forget(home_of(tmp_path), ["other"], ["Zebediah_Shop"]) == 0 and held(project, "ref1000")
    assert history.forget(home_of(tmp_path), ["pay"], []) == 1 and not held(project, "ref1000")
    assert runs(project) == [("pay_train_and_score", "SUCCESS"), ("pay_rescore", "SUCCESS")]  # both show the card
    assert history.forget(home_of(tmp_path), ["pay"], ["zebediah_shop"]) == 2 and not held(project, "Zebediah")
    assert not runs(project) and len(pd.read_parquet(project.store / "scores")) == 2995
