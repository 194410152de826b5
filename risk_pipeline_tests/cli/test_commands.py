import contextlib
import os
import re
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from risk_pipeline.cli import main
from risk_pipeline.pipeline.graph import graph
from risk_pipeline_tests.projects import Project, payments

HEAVY = {
    "dagster",
    "pandas",
    "numpy",
    "pyarrow",
    "duckdb",
    "numba",
    "xgboost",
    "sklearn",
    "matplotlib",
    "scipy",
}


def command(project, line, code=0):
    with contextlib.chdir(project.folder):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def imports(project, line):
    arguments = [sys.executable, "-X", "importtime", "-m", "risk_pipeline", *line.split()]
    done = subprocess.run(arguments, cwd=project.folder, capture_output=True, text=True)
    timings = [each for each in done.stderr.splitlines() if each.startswith("import time")]
    return {each.rpartition("|")[2].strip() for each in timings}, done


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"), payments())
    output = command(project, "run")
    assert "Version 1 scores" in output and "data/store/pay/report.html" in output
    return project


def test_help_and_a_mistake_import_nothing_heavy(tmp_path):
    project = Project(tmp_path, entites={})
    modules, done = imports(project, "--help")
    assert not modules & HEAVY and "rescore" in done.stdout
    modules, done = imports(project, "run pay")
    assert not modules & HEAVY and done.returncode == 1
    assert "Did you mean 'entities'?" in done.stderr and "Traceback" not in done.stderr


def test_scoring_one_row_needs_neither_dagster_nor_a_compiler(project):
    project.write(payments().tail(1).drop(columns="fraud"), "one.csv")
    modules, done = imports(project, "score pay data/raw/one.csv --out one.parquet")
    assert done.returncode == 0 and not modules & {"dagster", "numba", "matplotlib", "sklearn.base", "xgboost"}
    assert (
        pd.read_parquet(project.folder / "one.parquet")["probability"][0]
        == project.table("scores")["probability"][6999]
    )


def test_rescore(project):
    assert "nothing to do" in command(project, "rescore pay")
    before = {path.stem: path.stat().st_mtime_ns for path in (project.store / "scores").iterdir()}
    command(project, "rescore pay --months 2024-02..2024-03")
    rewritten = {
        path.stem for path in (project.store / "scores").iterdir() if path.stat().st_mtime_ns != before[path.stem]
    }
    assert rewritten == {"2024-02", "2024-03"}


def test_the_record_can_be_read(project):
    assert "scores" in command(project, "models pay")
    assert '"pyarrow"' in command(project, "models pay 1")
    assert f"probability {project.table('scores')['probability'][5000]:.4g}" in command(project, "explain pay 5000")


def test_keys_proposes_lines_that_run(tmp_path):
    rows = payments().dropna()
    born = rows["card"] // 10 * 3
    rows = rows.assign(fraud=(rows["card"] % 13 == 0) * 1, bank=rows["card"] % 10, age=rows["at"].dt.day_of_year + born)
    project = Project(tmp_path, rows.drop(columns="card"), entities=None, ignore=None, derive=None)
    proposal = yaml.safe_load(command(project, "keys pay").partition("pay.yaml:")[2])
    [key] = proposal["entities"].values()
    found = project.set(**proposal).run("rows").table("rows").groupby(key).ngroup()
    assert found.nunique() == rows.groupby(["card", found.to_numpy()]).ngroups == 150


def test_each_asset_on_request_says_where_its_result_is(project, tmp_path):
    project = project.copy(tmp_path)
    assets = [node.name for node in graph(project.workspace().workflow) if node.runs == "on request"]
    output = command(project, "run pay" + "".join(f" --only {name}" for name in assets))
    paths = dict(re.findall(r"(\w+) is in (\S+)", output))
    assert list(paths) == assets and all((tmp_path / path).exists() for path in paths.values())
    assert "120 days" in (tmp_path / paths["label_delay_cost"]).read_text() and paths["refit"].endswith("models/2")


def test_a_held_back_version_is_said_last(project, tmp_path):
    project = project.copy(tmp_path).set(ignore=["card", "signal", "channel"], entities={"card": ["amount"]})
    assert command(project, "run pay", code=3).splitlines()[-1].endswith("risk-pipeline accept pay 2")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run pai", "Did you mean 'pay'?"),
        ("run pay --only scorez", "Did you mean 'scores'?"),
        ("rescore pay --months 2023-01..2024-02", "pay has 2024-01..2024-06"),
        ("rescore pay --months soon", "is not a range"),
        ("explain pay 1", "has no row with id = 1"),
        ("score pay data/raw/short.csv --out x.csv", "short.csv has no column 'signal'"),
        ("score pay data/raw/payments.csv --out data/raw/payments.csv", "would overwrite"),
        ("score pay data/raw/payments.csv --out x.doc", "x.doc cannot be written"),
    ],
)
def test_bad_input_gets_a_plain_message(project, line, message):
    project.write(payments(3).drop(columns="signal"), "short.csv")
    assert message in command(project, line, code=1)


def test_init_drafts_a_workflow_that_runs_and_overwrites_nothing(tmp_path):
    project = Project(tmp_path, payments())
    command(project, "init data/raw/payments.csv")
    assert "is already there" in command(project, "init data/raw/payments.csv", code=1)
    command(project, "run payments")
    assert len(pd.read_parquet(tmp_path / "data" / "store" / "payments" / "scores")) == 6000


def test_the_head_start_compiles_what_a_large_run_needs(tmp_path):
    def builds(*arguments):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "builds")}
        subprocess.run([sys.executable, "-m", *arguments], cwd=tmp_path, env=environment, check=True)
        return {path.name for path in (tmp_path / "builds").rglob("*.nbc") if path.name.startswith(("loops", "trees"))}

    Project(tmp_path, payments(20_000))
    assert builds("risk_pipeline.cli.warm_up") == builds("risk_pipeline", "run") != set()


def test_a_run_that_is_told_to_stop_says_so_in_a_word(tmp_path):
    Project(tmp_path, payments(), models={"xgboost": {"trees": 200_000, "patience": 0}})
    arguments = [sys.executable, "-m", "risk_pipeline", "run"]
    with subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        next(line for line in run.stdout if "number of trees" in line)
        run.terminate()
        rest = [line for line in run.stdout.read().splitlines() if line and "number of trees" not in line]
    assert rest == ["Aborted!"] and run.returncode == 1
