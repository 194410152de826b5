import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from risk_pipeline_tests.projects import Project, payments

FEW = {"trees": 6, "rate": 0.3, "depth": 3, "folds": 2}


@pytest.fixture(scope="module")
def rows():
    """Seven months, of which the last has no labels. Payments of 9,000 are all bad, and begin after the test."""
    rows = payments(5000)
    rows["at"] = rows["at"].min() + (rows["at"] - rows["at"].min()) * 1.16
    is_new = (rows["at"] > "2024-05") & (rows["id"] % 10 == 0)
    rows = rows.assign(
        at=rows["at"].dt.floor("h"), amount=rows["amount"].mask(is_new, 9000), fraud=rows["fraud"] | is_new
    )
    return rows.assign(fraud=rows["fraud"].astype(float).mask(rows["at"] >= "2024-07"))


@pytest.fixture(scope="module")
def project(tmp_path_factory, rows):
    project = Project(tmp_path_factory.mktemp("published"), rows, history=None, models=None, months="2024-01..2024-07")
    project.set(published=True, submission=True, encode={"frequency": ["channel"]}, selection=[], client_mean="1h")
    return project.set(models={"xgboost": FEW, "no_history": FEW}).run()


def test_every_step_of_the_method_is_an_asset_that_sums_itself_up(project):
    lines = [project.results[name].summary for name in ("client_key", "encodings", "client_means")]
    assert all(any(map(str.isdigit, line)) for line in lines)
    for scheme, months in {"train2_skip2_test2": "2024-05..2024-06", "train4_skip1_test1": "2024-06"}.items():
        assert project.results[f"validation_{scheme}"].figures["folds"][0]["fold"] == months
    assert project.results["encodings"].blocks[0].frame["column"].tolist() == ["channel_frequency_table"]


def test_the_client_key_and_means_agree_with_pandas(project, rows):
    train = rows[rows["at"] < "2024-03-16"].groupby("card")["fraud"].agg(["size", "mean"]).query("size > 1")
    assert project.results["client_key"].figures["always good"] == pytest.approx((train["mean"] == 0).mean())
    test = rows[rows["at"].dt.month == 4].set_index("id").join(project.table("scores")["client_probability"])
    expected = roc_auc_score(test["fraud"], test["client_probability"])
    assert project.results["client_means"].figures["client_mean_auc"] == pytest.approx(expected)


def test_the_submission_learns_from_months_that_the_tested_model_did_not_see(project, rows):
    july = rows[rows["fraud"].isna()].set_index("id")
    submitted = pd.read_csv(project.store / "submission.csv", index_col="id")["fraud"]
    assert np.array_equal(submitted.index, july.index)
    tested = project.table("scores").loc[july.index, "client_probability"]
    assert roc_auc_score(july["amount"] == 9000, submitted) > 0.9 > roc_auc_score(july["amount"] == 9000, tested)
