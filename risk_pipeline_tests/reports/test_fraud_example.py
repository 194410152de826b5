"""The shipped fraud example's report, as a reader gets it."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from risk_pipeline.scoring import versions
from risk_pipeline.training.report import look_ahead
from risk_pipeline_tests.projects import Project

EXAMPLE = Path(__file__).parents[2] / "workflows" / "fraud.yaml"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    (folder / "workflows").mkdir()
    shutil.copy(EXAMPLE, folder / "workflows" / "pay.yaml")
    return Project.at(folder).run()


def test_it_opens_with_the_verdict_and_has_no_slips(example):
    page = re.sub(r"(?s)<style.*?</style>|<nav.*?</nav>|<[^>]+>", " ", (example.store / "report.html").read_text())
    text = " ".join(html.unescape(page).split())
    opening = text[: text.index("Decisions")]
    assert all(words in opening for words in ("Version 1 scores.", "2018-04-01", "'isFraud'", "'DeviceInfo'"))
    assert not re.search(r"-0\.0+\b(?!\.)|\de-\d|\bnan\b", text)


def test_the_chosen_line_is_the_cut_off_in_use(example):
    metrics = json.loads((example.store / "metrics.json").read_text())
    [chosen] = [line for line in metrics["approvals"] if line["remark"] == "chosen"]
    assert chosen["cutoff"] == versions.chosen(example.workspace()).bundle.cutoff
    bands, rate = metrics["bands"], metrics["bad_rate"]
    assert bands["low"]["predicted"] < rate < bands["high"]["predicted"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium prints the page")
def test_it_prints_to_eight_pages_or_fewer(example, tmp_path):
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}"]
    command = ["chromium", *flags, f"--print-to-pdf={tmp_path / 'a.pdf'}", (example.store / "report.html").as_uri()]
    subprocess.run(command, capture_output=True, check=True, timeout=120)
    assert 2 < len(re.findall(rb"/Type /Page\b", (tmp_path / "a.pdf").read_bytes())) <= 8


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"client_mean": "whole_table"}, "later rows"),
        ({"split": {"gap": "0d"}}, "no gap"),
        ({"split": {"gap": "0d"}, "history": {"label_windows": []}}, None),
    ],
)
def test_what_looks_ahead(example, tmp_path, settings, words):
    mark = look_ahead(example.copy(tmp_path).set(**settings).snapshot())
    assert words in mark if words else mark is None
