"""Stores written by released code, which every later release must open.

To add the store of a new format, run `python -m risk_pipeline_tests.pipeline.test_released_stores`.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from risk_pipeline.api import Scorer
from risk_pipeline.cli import main
from risk_pipeline.core.stored import FORMAT
from risk_pipeline.scoring.explanation import explanation
from risk_pipeline_tests.projects import Project, payments

STORES = Path(__file__).parent / "stores"
MEMBERS = {
    "xgboost": {"trees": 5},
    "card": {},
    "staged_logistic": {"trials": 3},
    "balanced_vote": {
        "members": {"xgboost": {"settings": {"trees": 3}}, "adaboost": {"settings": {"trees": 3}}, "naive_bayes": {}}
    },
    "iterative": {
        "max_rounds": 1,
        "bagged": {"sizes": [[40, 20]], "max_trees": 10},
        "boosted": {"max_trees": 10},
        "network": {"units": 3, "penalties": [1]},
    },
}


def test_todays_format_has_its_store():
    assert (STORES / f"format_{FORMAT}.zip").exists()


@pytest.mark.parametrize("archive", sorted(STORES.glob("*.zip")), ids=lambda path: path.stem)
def test_a_released_store_opens_and_scores_as_it_did(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    project = Project.at(tmp_path)
    rows, before, log = pd.read_csv(project.raw("payments.csv")), project.table("scores"), project.table("log")
    assert len(before) == len(project.table("features")) == len(log) == len(rows)
    np.testing.assert_allclose(Scorer("pay", tmp_path).score(rows)["probability"], before["probability"], rtol=1e-6)
    assert len(explanation(project.snapshot(), ["1500"]).issued) == 1
    project.rescore(project.workspace().months, only_stale=False)
    before = before.drop(columns=before.filter(like="reason_"))  # their wording may improve
    pd.testing.assert_frame_equal(project.table("scores")[before.columns], before, rtol=1e-6)
    assert len(pd.read_sql("select * from pay_scores", f"sqlite:///{project.store / 'results.sqlite'}")) == len(rows)


@pytest.mark.parametrize("archive", sorted(STORES.glob("*.tar.xz")), ids=lambda path: path.name.partition(".")[0])
def test_a_released_store_of_each_example_rescores_as_it_did(archive, tmp_path, monkeypatch):
    """Each holds a shipped example on fewer generated rows, with its pages left out."""
    shutil.unpack_archive(archive, tmp_path, filter="data")
    [store] = (tmp_path / "data" / "store").iterdir()
    before, log = pd.read_parquet(store / "scores"), pd.read_parquet(store / "log")
    table = yaml.safe_load((tmp_path / "workflows" / f"{store.name}.yaml").read_text())["table"]
    rows, id = pd.read_parquet(tmp_path / table), before.columns[0]
    scored = Scorer(store.name, tmp_path).score(rows).set_index(id)
    np.testing.assert_allclose(scored.loc[before[id], "probability"], before["probability"], rtol=1e-9)

    shutil.rmtree(store / "scores")
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(main, ["rescore", store.name], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    kept = [name for name in before if not name.startswith("reason_")]  # their wording may improve
    after = pd.read_parquet(store / "scores")
    pd.testing.assert_frame_equal(after[kept], before[kept], rtol=1e-9)
    assert after.filter(like="reason_").notna().equals(before.filter(like="reason_").notna())
    assert len(pd.read_parquet(store / "log")) == len(log)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = payments(1200)
        rows.loc[::9, "signal"] = np.nan
        models = MEMBERS | {"blend": {"of": list(MEMBERS), "weights": [1] * len(MEMBERS)}}
        selection = [{"forest_imputation": {"trees": 3, "keep_telling": False}}, "fill_mean"]
        made = Project(Path(scratch), rows, models=models, model="blend", selection=selection, publish=True)
        shutil.rmtree(made.set(encode={"frequency": ["channel"]}).run().store / "fit")
        for page in Path(scratch).rglob("*.html"):
            page.write_text("Left out, to keep this archive small.")
        shutil.make_archive(str(STORES / f"format_{FORMAT}"), "zip", scratch)
