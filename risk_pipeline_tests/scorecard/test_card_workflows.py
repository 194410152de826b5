"""Cards through a whole workflow: their assets, report and files."""

import json
import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from risk_pipeline.cli import main
from risk_pipeline.samples.credit import generate

WORKFLOW = {
    "recipe": "scorecard",
    "table": "loans.csv",
    "id": "id",
    "label": {"column": "BAD"},
    "protected": ["age"],
    "derive": {"loan_to_value": "(LOAN + MORTDUE) / VALUE"},
    "reasons": {
        "wording": {"DELINQ": "Late payments", "DEROG": "Late payments"},
        "bins": {"DEBTINC": {"missing": "No debts"}},
    },
    "decisions": {
        "rules": [{"name": "large", "when": "loan_to_value > 1.1", "then": "decline"}],
        "review": {"share": 0.2},
    },
}


def run(folder, name, card, **keys):
    (folder / "workflows").mkdir(exist_ok=True)
    text = yaml.safe_dump(WORKFLOW | {"models": {"card": card, "challenger": False}} | keys)
    (folder / "workflows" / f"{name}.yaml").write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        done = CliRunner().invoke(main, ["run", name], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return folder / "data" / "store" / name


@pytest.fixture
def folder(tmp_path):
    loans = generate(3000)["loans"]
    age = 20 + loans["CLAGE"].fillna(100) // 12 + np.arange(3000) % 5
    loans.assign(id=range(3000), age=age).to_csv(tmp_path / "loans.csv", index=False)
    return tmp_path


def test_a_segmented_cards_query_gives_the_stored_scores(folder):
    store = run(folder, "loans", {"segments": {"column": "REASON"}})
    stored = pd.read_parquet(store / "scores").set_index("id").sort_index()
    rows = duckdb.connect().execute(f"CREATE TABLE input_rows AS FROM '{folder / 'loans.csv'}'")
    got = rows.execute((store / "card" / "card.duckdb.sql").read_text()).df().set_index("id").sort_index()
    same = ["score", "band", "segment", "decision", "rule", "reason_1", "reason_3", "code_2", "model_version"]
    pd.testing.assert_frame_equal(got[same].astype("str"), stored[same].astype("str"), check_index_type=False)
    assert {"Late payments", "No debts"} < set(stored["reason_1"]) and stored["segment"].nunique() > 1
    assert [each["column"] for each in json.loads((store / "metrics.json").read_text())["proxies"]] == ["CLAGE"]
    report = (store / "report.html").read_text()
    assert all(
        title in report for title in ("Segments against the pooled", "Bad rates in training and test", "First reasons")
    )


def test_an_imported_card_scores_as_the_one_that_was_exported(folder):
    first = run(folder, "first", {})
    shutil.copy(first / "card" / "card.csv", folder / "approved.csv")
    second = run(folder, "second", {"imported": "approved.csv"}, seed=5)
    assert pd.read_parquet(second / "scores")["score"].equals(pd.read_parquet(first / "scores")["score"])
