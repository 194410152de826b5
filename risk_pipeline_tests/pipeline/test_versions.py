import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from risk_pipeline.errors import UserError
from risk_pipeline.scoring.explanation import explanation
from risk_pipeline.training.refit import refit_on_all_rows
from risk_pipeline_tests.projects import payments

BETTER = {"xgboost": {"trees": 16}}


def shown_version(project):
    [scoring] = project.table("scores")["model_version"].unique()
    assert json.loads((project.store / "metrics.json").read_text())["model_version"] == scoring
    return scoring


def test_the_same_inputs_keep_their_version(trained):
    for path in (trained.store / "fit").iterdir():
        path.unlink()
    assert shown_version(trained.run()) == 1


def test_a_new_version_takes_over_and_a_pin_rolls_it_back(original, trained):
    assert shown_version(trained.set(seed=1).run()) == 2
    trained.set(model_version=1, challenger_version=2).rescore()
    scores = trained.table("scores")
    assert shown_version(trained) == 1
    assert scores["probability"].equals(original.table("scores")["probability"])
    trained.set(model_version=None, challenger_version=None).rescore()
    assert scores["challenger_probability"].tolist() == trained.table("scores")["probability"].tolist()
    with pytest.raises(UserError, match="model_version: there is no version 9"):
        trained.set(model_version=9).rescore()


def test_a_clearly_worse_version_does_not_take_over(trained):
    trained.set(selection=[{"columns": {"keep": ["amount", "cents"]}}]).run()
    assert "is held back" in trained.results["evaluation"].problems["not_worse"]
    assert shown_version(trained) == 1
    trained.set(model_version=2).rescore()
    assert shown_version(trained) == 2


def test_a_refit_is_a_version_that_says_it_was_not_tested(trained):
    with trained.running() as run:
        version = refit_on_all_rows(run.snapshot)
    trained.rescore()
    rows = payments()
    assert (shown_version(trained), version.record["refit_of"]) == (2, 1)
    assert (
        trained.table("scores")["trained_on"].tolist() == (rows["at"] <= rows["at"].max() - pd.Timedelta("7D")).tolist()
    )
    assert "no test of its own" in (trained.store / "report.html").read_text()
    assert shown_version(trained.run()) == 2


def test_the_log_keeps_each_score_as_issued(original, trained):
    first = {path.name: path.read_bytes() for path in (trained.store / "log").iterdir()}
    trained.rescore(trained.workspace().months, only_stale=False)
    assert len(trained.table("log")) == 6000
    rows = payments()
    rows.loc[5999, "signal"] = 9
    trained.write(rows).rescore()
    assert all((trained.store / "log" / name).read_bytes() == data for name, data in first.items())
    entries = trained.table("log").loc[[6999]].sort_values("issued_at")["probability"].tolist()
    assert entries == [each.table("scores").loc[6999, "probability"] for each in (original, trained)]
    found = explanation(trained.snapshot(), ["6999"])
    assert found.issued["probability"].tolist() == entries
    assert found.columns.iloc[0][["column", "value"]].tolist() == ["signal", 9]


def test_monitoring_judges_the_first_scores(original, trained):
    def may(project):
        return project.snapshot().store.stamp("monitoring", "2024-05")["figures"]["auc"]

    trained.set(selection=[{"columns": {"keep": ["amount"]}}]).run().set(model_version=2).rescore()
    assert may(trained) == may(original) > 0.7


def test_the_client_mean_is_a_column_of_its_own_from_the_past(original, trained):
    trained.set(client_mean="20d").rescore()
    scores, rows = trained.table("scores"), payments().set_index("id")
    assert_frame_equal(scores.drop(columns="client_probability"), original.table("scores"))
    some = rows.dropna().iloc[3000::400]
    for id, row in some.iterrows():
        seen = (rows["card"] == row["card"]) & rows["at"].between(row["at"] - pd.Timedelta("20D"), row["at"], "neither")
        assert scores.loc[id, "client_probability"] == pytest.approx(
            scores["probability"][seen | (rows.index == id)].mean()
        )
    np.testing.assert_array_equal(
        trained.score(some.reset_index())["client_probability"], scores.loc[some.index, "client_probability"]
    )


def test_a_damaged_or_newer_model_is_named(trained):
    (trained.store / "models" / "1" / "bundle.zip").write_text("damaged")
    with pytest.raises(UserError, match=r"bundle\.zip is missing or damaged"):
        trained.score(payments().head(1))
    (trained.store / "models" / "1" / "record.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="newer release"):
        trained.score(payments().head(1))


def test_slow_labels_cost_accuracy(trained):
    figures = (
        trained.set(history={"label_windows": ["30d"]})
        .run("rows", "features", "label_delay_cost")
        .results["label_delay_cost"]
        .figures
    )
    assert figures["7 days"]["auc"] == figures["as set"]["auc"]
    assert figures["120 days"]["auc"] < figures["7 days"]["auc"] - 0.01
