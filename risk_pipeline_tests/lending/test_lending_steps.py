import json
import sqlite3
import subprocess
from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

from risk_pipeline.core.report_blocks import Table
from risk_pipeline.core.scale import Scale, expit, logit
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.grade_tests import back_test
from risk_pipeline.pipeline.graph import graph
from risk_pipeline.samples.lending import generate
from risk_pipeline.scoring.versions import chosen
from risk_pipeline.training.fitting import Fitting, training
from risk_pipeline.training.reject_inference import declined_rows, inference, inferred_shares
from risk_pipeline.training.report_status import sections_of
from risk_pipeline.training.split import split
from risk_pipeline.workflow.sections.lending import MasterScale, Rejects
from risk_pipeline_tests.projects import Project

EXAMPLE = yaml.safe_load((Path(__file__).parents[2] / "workflows" / "lending.yaml").read_text())
GRADES = EXAMPLE["master_scale"]["grades"]
TABLES = generate(9000)
APPLICATIONS = TABLES["applications"].rename(columns={"application_id": "id"})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("lender"))
    project.settings = {}
    project.set(**EXAMPLE | {"table": "data/raw/applications.parquet", "id": "id", "join": None})
    project.set(label={"performance": {"table": "data/raw/performance.parquet"}}, models={"challenger": False})
    project.set(document={"purpose": "Loans <b> & \x0b more"})
    return project.write(APPLICATIONS, "applications.parquet").write(TABLES["performance"], "performance.parquet").run()


@pytest.fixture
def project(trained, tmp_path):
    return trained.copy(tmp_path)


def metrics(project):
    return json.loads((project.store / "metrics.json").read_text())


def test_the_waterfall_counts_each_application_once_at_its_first_step(trained):
    rows = APPLICATIONS.merge(TABLES["truth"].rename(columns={"application_id": "id"}))
    steps = {
        "excluded: staff": rows["channel"] == "staff",
        "excluded: confirmed fraud": rows["fraud_confirmed"] == 1,
        "declined": rows["status"] == "declined",
        "no performance in the window": rows["status"] == "not taken up",
        "outcome window not over": rows["applied_on"] >= "2023-07-01",
        "indeterminate": rows["worst_days_past_due"] == 60,
    }
    first = pd.Series(np.select(list(steps.values()), list(steps), "left"))
    found = metrics(trained)["bad_definition"]
    assert found["exclusions"] | {"left": found["left"]} == first.value_counts().to_dict()
    assert found["bad"] == (rows["worst_days_past_due"][first == "left"] >= 90).sum()
    assert found["left"] == sum(side["rows"] for side in metrics(trained)["split"].values())


def test_each_step_is_an_asset_with_a_section_in_the_report(trained):
    after = {node.name: node.after for node in graph(trained.workspace().workflow)}
    assert "reject_inference" in after["card_bins"] and "bad_definition" in after["evaluation"]
    assert {"master_scale", "model_document", "early_arrears", "grade_back_test"} <= after.keys()
    page = (trained.store / "report.html").read_text()
    assert all(title in page for title in ("Vintage curves", "Roll rates", "Reject inference", "Back-test by grade"))


def test_inferred_shares_of_a_worked_example():
    probability, band, weight = np.array([0.2, 0.5, 0.2, 0.8] * 5), np.array([0, 1, 0, 1] * 5), np.ones(20)

    def inferred(method, factor):
        settings = Rejects(when="true", method=method, odds_factor=factor)
        return inferred_shares(settings, probability, weight, band, np.array([0.1, 0.5])[band], seed=0)

    np.testing.assert_allclose(inferred("fuzzy", 4)[:4], [0.5, 0.8, 0.5, 16 / 17])
    assert np.bincount(band, inferred("parcelling", 4)).tolist() == [3, 8]  # odds of 4/9 and 4/1, in ten rows each
    cut = inferred("hard_cutoff", 0.5)  # 6.1 bad rows are expected
    assert cut.sum() == 6 and probability[cut == 1].min() >= probability[cut == 0].max()


def test_models_learn_from_the_declined_of_the_training_period_and_tests_do_not(trained):
    snapshot = trained.snapshot()
    train, scores = split(snapshot).train, trained.table("scores")
    eligible = APPLICATIONS.query("status == 'declined' and channel != 'staff'")
    wanted = eligible[eligible["applied_on"].between(train.time[0], train.time[-1])]
    assert sorted(declined_rows(snapshot, train).read(snapshot, [], ["id"])["id"].to_pylist()) == wanted["id"].tolist()
    sample, _ = training(snapshot)._input("card")
    assert sample.weight.sum() == pytest.approx(len(train) + len(wanted))
    assert sample.y @ sample.weight == pytest.approx(train.y.sum() + inference(training(snapshot)).state.sum())
    assert (np.diff(sample.time) >= np.timedelta64(0)).all()
    assert pd.Series(sample.folds(5)).groupby(sample.context["id"].to_numpy()).nunique().max() == 1
    known = trained.table("rows").query("_label.notna() and not _excluded")
    test = known[known["_time"] > train.time[-1]]
    auc = stats.mannwhitneyu(*(scores["probability"][test.index[test["_label"] == y]] for y in (1, 0))).statistic
    assert metrics(trained)["auc"] == pytest.approx(auc / test["_label"].value_counts().prod())


@pytest.mark.parametrize(("model", "method"), [("card", "parcelling"), ("trees", "fuzzy")])
def test_a_higher_odds_factor_raises_the_pds_of_the_declined(project, model, method):
    project.set(models={"trees": {"kind": "xgboost", "trees": 30, "rate": 0.2}}, model=model, master_scale=None)
    snapshot, means = project.snapshot(), []
    declined = project.table("features").loc[APPLICATIONS.query("status == 'declined'")["id"]]
    for factor in (1, 4):
        fitting = Fitting(snapshot, split(snapshot).train)
        rejects = Rejects(when="status = 'declined'", method=method, odds_factor=factor)
        fitting.workflow = snapshot.workflow.model_copy(update={"rejects": rejects})
        means.append(fitting.bundle(model).predict(declined).mean())
    assert means[1] > 1.5 * means[0]


def untimed(folder, rows, **settings):
    project = Project(folder, rows.drop(columns="applied_on"))
    project.settings = {}
    project.set(recipe="scorecard", table="data/raw/payments.csv", id="id", label="bad", models={"challenger": False})
    return project.set(rejects="status = 'declined'", **settings)


def with_labels():
    """As files often have it, with 0 for the declined."""
    rows, worst = APPLICATIONS[:3000], TABLES["truth"]["worst_days_past_due"][:3000]
    return rows.assign(bad=((worst >= 90) & (rows["status"] != "declined")).astype(int)).query(
        "status != 'not taken up'"
    )


def test_a_declined_applicant_has_no_label_and_the_old_decision_is_no_input(tmp_path):
    project = untimed(tmp_path, rows := with_labels()).run()
    assert project.table("rows")["_label"].isna().tolist() == (rows["status"] == "declined").tolist()
    assert "status" not in training(project.snapshot()).bundle("card").model.columns


def test_a_column_that_only_booked_loans_have_is_refused(tmp_path):
    rows = with_labels()
    rate = (5 + 2 * rows["bad"] + np.random.default_rng(0).normal(0, 3, len(rows))).mask(rows["status"] == "declined")
    with pytest.raises(UserError, match="no declined applicant has a value in 'rate'"):
        untimed(tmp_path, rows.assign(rate=rate)).run()


def test_anchoring_moves_a_card_by_base_points_and_everything_still_agrees(project):
    before, fits = (
        project.table("scores"),
        {path: path.stat().st_mtime_ns for path in project.store.rglob("model.*.zip")},
    )
    scores = project.set(master_scale={"long_run_rate": 0.12}).run().table("scores")
    assert fits and all(path.stat().st_mtime_ns == written for path, written in fits.items())
    assert (scores["score"] - before["score"]).nunique() == 1 and (scores["model_version"] == 2).all()
    assert scores.query("trained_on")["probability"].mean() == pytest.approx(0.12, rel=0.02)
    np.testing.assert_allclose(scores["probability"], Scale().probability(scores["score"]))
    grade = pd.cut(scores["probability"], [0, *GRADES.values()], labels=list(GRADES))
    assert scores["band"].astype(str).tolist() == grade.astype(str).tolist()
    assert ((scores["decision"] == "decline") == (scores["probability"] >= 0.16)).all()
    shown = next(block for block in sections_of(chosen(project.snapshot()))["The card"] if isinstance(block, Table))
    assert shown.frame["points"].tolist() == pd.read_csv(project.store / "card" / "card.csv")["points"].tolist()
    with sqlite3.connect(":memory:") as database:
        APPLICATIONS.to_sql("input_rows", database)
        query = next(project.store.glob("card/*sqlite*")).read_text()
        exported = pd.read_sql(query, database).set_index("id").sort_index()
    for column in ("score", "band", "decision"):
        assert exported[column].tolist() == scores[column].tolist()


@pytest.mark.parametrize("higher_is", ["safer", "riskier"])
def test_any_model_is_anchored_exactly_and_graded_by_its_pd(project, higher_is):
    project.set(models={"trees": {"kind": "xgboost", "trees": 20, "rate": 0.2}}, points={"higher_is": higher_is})
    snapshot = project.set(rejects={"method": "none"}).run("sources", "rows", "features").snapshot()
    fitting = Fitting(snapshot, split(snapshot).train)
    scores = fitting.bundle("trees").score_typed(fitting.sample.X, snapshot.workflow.reasons)
    assert scores["probability"].mean() == pytest.approx(EXAMPLE["master_scale"]["long_run_rate"])
    grade = pd.cut(scores["probability"], [0, *GRADES.values()], labels=list(GRADES))
    assert scores["band"].astype(str).tolist() == grade.astype(str).tolist()


@pytest.mark.parametrize(("test", "reference"), [
    ("jeffreys", lambda rows, defaults, pd: stats.beta.cdf(pd, defaults + 0.5, rows - defaults + 0.5)),
    ("binomial", lambda rows, defaults, pd: stats.binomtest(defaults, rows, pd, "greater").pvalue),
])  # fmt: skip
def test_back_tests_equal_scipys(test, reference):
    cases = [(200, 0, 0.01), (200, 8, 0.02), (500, 60, 0.05), (3, 3, 0.9)]
    rows = pd.concat(
        pd.DataFrame({"grade": grade, "y": np.arange(size) < bad, "probability": probability, "weight": 7.0})
        for grade, (size, bad, probability) in enumerate(cases)
    )
    table = back_test(rows, ["grade"], MasterScale(test=test))
    np.testing.assert_allclose(table["p-value"], [reference(*case) for case in cases])
    assert table["result"].tolist() == ["pass", "watch", "PD too low", "pass"]


def test_right_pds_seldom_fail_anywhere_in_a_table():
    random, probability = np.random.default_rng(0), expit(logit(0.05) + np.linspace(-2, 2, 10)).repeat(300)
    rows = pd.DataFrame({"grade": np.arange(10).repeat(300), "probability": probability, "weight": 1.0})
    tables = (back_test(rows.assign(y=random.random(3000) < probability), ["grade"], MasterScale()) for _ in range(60))
    assert sum((table["result"] == "PD too low").any() for table in tables) <= 7


def test_early_arrears_are_counted_by_vintage_and_a_bad_vintage_raises_the_alarm(project, trained):
    assert not trained.results["early_arrears"].problems and not trained.results["grade_back_test"].problems
    records = TABLES["performance"].merge(TABLES["applications"].query("channel != 'staff' and fraud_confirmed == 0"))
    vintage = records["applied_on"].dt.to_period("M")
    early = records[(records["month"].dt.to_period("M") <= vintage + 3) & (vintage <= "2024-03")]
    wanted = (early.groupby([vintage, "application_id"])["days_past_due"].max() >= 30).groupby(level=0).mean()
    table = pd.read_csv(project.store / "studies" / "early_arrears.csv").query("`month on book` == 3")
    np.testing.assert_allclose(table["in arrears"], wanted)
    worse = TABLES["performance"].copy()
    loans = APPLICATIONS.query("'2024-03-01' <= applied_on < '2024-04-01'")["id"][::8]
    worse.loc[worse["application_id"].isin(loans) & (worse["month"] > "2024-06"), "days_past_due"] = 30
    project.write(worse, "performance.parquet").rescore()
    assert (
        "loans of 2024-03 were 30 days past due by month 3"
        in project.results["early_arrears"].problems["no_early_arrears"]
    )


def text_of(path):
    document = docx.Document(path)
    cells = (cell.text for table in document.tables for row in table.rows for cell in row.cells)
    return "\n".join([*(paragraph.text for paragraph in document.paragraphs), *cells])


def test_the_document_holds_what_a_validator_signs_and_keeps_an_edited_copy(project):
    path = project.store / "documents" / "version_1.docx"
    text = text_of(path)
    reason = EXAMPLE["models"]["card"]["bins"]["columns"]["years_employed"]["reason"]
    wanted = ("Loans <b> &   more", "90 or more days past due", "excluded: staff", reason, "AUC lost", "Signature")
    assert [each for each in (*wanted, f"{metrics(project)['auc']:.3f}") if each not in text] == []
    edited = docx.Document(path)
    edited.add_paragraph("The validator's remark")
    edited.save(path)
    assert "remark" in text_of(project.run("model_document").store / "documents" / path.name)
    project.set(document={"owner": "Retail risk"}).run("model_document")
    [kept] = path.parent.glob("*edited*")
    assert "validator's remark" in text_of(kept) and "Retail risk" in text_of(path)


@pytest.mark.skipif(
    not Path("/usr/lib/libreoffice/program/libswlo.so").exists(), reason="LibreOffice Writer is not installed"
)
def test_libreoffice_opens_the_document(trained, tmp_path):
    profile, path = (
        f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}",
        trained.store / "documents/version_1.docx",
    )
    subprocess.run(["soffice", profile, "--headless", "--convert-to", "txt", "--outdir", tmp_path, path], check=True)
    assert "Sign-off" in (tmp_path / "version_1.txt").read_text()
