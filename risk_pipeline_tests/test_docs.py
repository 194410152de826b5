"""Runs the commands and examples of the README and docs/, as they are written."""

import os
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click
import httpx
import pandas as pd
import pytest
import yaml

from risk_pipeline.cli import main
from risk_pipeline.workflow.document import Document
from risk_pipeline.workflow.load import merged, parse
from risk_pipeline_tests.projects import payments

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
SERVERS = ("risk-pipeline ui", "dagster-daemon", "dagster-webserver", "dask ", "risk-pipeline serve", "curl ")
DAGSTERS_OWN = ("# dagster.yaml", "resources:", "type:")  # how the YAML that is no workflow's begins
FRAME = """
recipe: fraud
table: a.csv
id: id
time: t
months: 2020-01..
label: {column: y, known_after: 7d}
amount: amount
entities: {card: [card], device: [device]}
"""


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page], re.M | re.S)
    return [(language, text) for language, text in found if language in languages]


def file_of(text):
    """A block that begins with a comment holding a path is that file."""
    return (named := re.match(r"# (\S+\.(py|yaml))\n", text)) and named[1]


def call(folder, line, **environment):
    done = subprocess.run(line, shell=True, cwd=folder, env=ENVIRONMENT | environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout


def follow(page, folder, **environment):
    for language, text in blocks(page, "sh", "python", "yaml"):
        if name := file_of(text):
            (folder / name).write_text(text)
        elif language == "python":
            (folder / "example.py").write_text(text)
            call(folder, "python example.py", **environment)
        elif language == "sh" and not any(server in text for server in SERVERS):
            call(folder, f"set -e\n{text}", **environment)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(folder, line, **environment):
    process = subprocess.Popen(line, shell=True, cwd=folder, env=ENVIRONMENT | environment, start_new_session=True)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def ask_dagster(port, query, until):
    for _ in range(240):
        with suppress(httpx.TransportError):
            answer = httpx.post(f"http://127.0.0.1:{port}/graphql", json={"query": query}, trust_env=False).text
            if until in answer:
                return answer
        time.sleep(0.5)
    pytest.fail(f"Dagster never said {until}")


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    follow("tutorial", folder := tmp_path_factory.mktemp("tutorial"))
    return folder


def test_the_tutorial_scores_today_as_the_night_does(tutorial):
    stored = pd.read_parquet(tutorial / "data/store/payments/scores").tail(100).set_index("TRANSACTION_ID")
    ahead = pd.read_csv(tutorial / "today_scores.csv", index_col=0, engine="pyarrow")
    assert ahead["probability"].to_dict() == stored["probability"].to_dict()


def test_the_ui_shows_the_tutorials_runs(tutorial):
    port = free_port()
    with serving(tutorial, f"risk-pipeline ui --port {port}"):
        ask_dagster(
            port, "{repositoriesOrError {... on RepositoryConnection {nodes {schedules {name}}}}}", "payments_nightly"
        )
        runs = ask_dagster(port, "{runsOrError {... on Runs {results {jobName status}}}}", "payments_train_and_score")
    assert "SUCCESS" in runs


def test_python(tutorial, tmp_path):
    follow("python", Path(shutil.copytree(tutorial, tmp_path / "project")))


def test_serving(tutorial, tmp_path):
    folder, port = Path(shutil.copytree(tutorial, tmp_path / "project")), free_port()
    serve, requests = (text.replace("8000", str(port)) for _, text in blocks("serving", "sh") if "8000" in text)
    with serving(folder, serve):
        waiting = requests.replace("curl", "curl --noproxy '*' --retry 30 --retry-delay 1 --retry-connrefused")
        assert '"decision"' in call(folder, f"set -e\n{waiting}")
    follow("serving", folder)
    found = pd.read_parquet(folder / "data/store/payments/reconciliation").set_index("TRANSACTION_ID")["finding"]
    assert [found[900_000 + at][:8] for at in range(4)] == ["the same", "the same", "late row", "not in t"]


def test_nights(tutorial, tmp_path):
    follow("nights", folder := Path(shutil.copytree(tutorial, tmp_path / "project")))
    assert not pd.read_parquet(folder / "data/store/payments/features")["CUSTOMER_ID"].isin([7, 12]).any()


def test_versions(tutorial, tmp_path):
    follow("versions", folder := Path(shutil.copytree(tutorial, tmp_path / "project")))
    assert "Signed off" in call(folder, "risk-pipeline models payments")
    assert "retrained monthly" in (folder / "data/store/payments/studies/retraining_value.html").read_text()


def test_production(tutorial, tmp_path, postgresql_url):
    folder = Path(shutil.copytree(tutorial, tmp_path / "project"))
    url = {"DAGSTER_PG_URL": re.sub(r"^\w+(\+\w+)?", "postgresql+psycopg2", postgresql_url)}
    follow("production", folder, **url)
    web, scheduler = free_port(), free_port()
    (_, dagster), (_, dask) = blocks("production", "sh")
    export, daemon, webserver = dagster.splitlines()
    *cluster, address, run = dask.replace("8786", str(scheduler)).splitlines()
    call(folder, f"{export}; dagster instance migrate", **url)
    shutil.rmtree(folder / "data/store/payments/features")
    with ExitStack() as servers:
        for line in (daemon, f"{webserver} --port {web}", *cluster):
            servers.enter_context(serving(folder, f"{export}; {line}", **url))
        ask_dagster(web, "{instance {daemonHealth {allDaemonStatuses {healthy}}}}", "true")
        assert "Version 2 scores" in call(folder, f"{export}; {address}; {run}", **url)
        ask_dagster(web, "{runsOrError {... on Runs {results {status}}}}", "SUCCESS")


@pytest.mark.parametrize("page", sorted(PAGES.keys() - {"tutorial", "dagster", "extending", "python", "serving"}))
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = payments(1000)
    for _, text in blocks(page, "python"):
        exec(text, {"X": rows[["amount", "signal", "channel"]], "y": rows["fraud"]})


@pytest.mark.parametrize("page", sorted(PAGES))
def test_workflow_examples_load_and_commands_and_links_exist(page, tmp_path):
    for _, text in blocks(page, "python") if page != "extending" else ():
        if (name := file_of(text)) and "/" not in name:
            (tmp_path / name).write_text(text)
    for _, text in blocks(page, "yaml"):
        if not text.startswith(DAGSTERS_OWN) and page != "extending":
            keys = Document(text.encode(), page).data
            is_whole = {"recipe", "table", "label"} <= keys.keys()
            frame = yaml.safe_load(FRAME)
            if "supply_chain" in keys:
                frame = Document((ROOT / "workflows/supply_chain.yaml").read_bytes(), "example").data
            if page == "balanced-vote":
                frame["recipe"] = "balanced_vote"
            parse(text if is_whole else yaml.safe_dump(merged(frame, keys)), page, tmp_path)
    for name, rest in re.findall(r"(?:^|`)risk-pipeline ([a-z]+)([^`\n#]*)", PAGES[page], re.M):
        if page != "README" or name in main.commands:
            options = {
                flag for each in main.commands[name].params if isinstance(each, click.Option) for flag in each.opts
            }
            assert set(re.findall(r"--[\w-]+", rest)) <= options | {"--month-first"}
    for target in re.findall(r"]\((?!http|#)([^)#]+)", PAGES[page]):
        assert (ROOT / ("" if page == "README" else "docs") / target).exists()
    for script in re.findall(r"\b(?:benchmarks|scripts)/\w+(?:\.py)?", PAGES[page]):
        assert (ROOT / script).exists()


def test_the_reference_is_up_to_date():
    assert PAGES["reference"] == runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["reference"]()
