import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as peer

from risk_pipeline.core.report_blocks import Note
from risk_pipeline.core.stored import dumps, loads
from risk_pipeline.evaluation.comparison import lead_in_words
from risk_pipeline.evaluation.figures import plain
from risk_pipeline.evaluation.metrics import Estimate
from risk_pipeline.evaluation.results import Predictions, judge, policy_findings
from risk_pipeline.reports.page import render
from risk_pipeline.workflow.step import ModelSettings

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@pytest.fixture(scope="module")
def evidence(evidence_of):
    return evidence_of()


@pytest.fixture(scope="module")
def figures(evidence):
    return json.loads(json.dumps(loads(dumps(judge(evidence))).metrics, allow_nan=False))


def notes(judgement):
    return " ".join(e.text for part in judgement.sections.values() for e in part if isinstance(e, Note))


def test_figures_of_all_rows_and_of_groups_equal_scikit_learn(evidence, figures):
    test, p = evidence.test, evidence.scoring.test
    groups = [
        (figures, slice(None)),
        (figures["by_month"]["2024-04"], test.time >= np.datetime64("2024-04-01")),
        (figures["by_client"]["new"], ~evidence.returning),
    ]
    for found, rows in groups:
        assert found["auc"] == pytest.approx(peer.roc_auc_score(test.y[rows], p[rows], sample_weight=test.weight[rows]))
        assert found["bad_rate"] == pytest.approx(np.average(test.y[rows], weights=test.weight[rows]))
    assert figures["gini"] == pytest.approx(2 * figures["auc"] - 1)
    assert figures["intervals"]["auc"][0] < figures["auc"] < figures["intervals"]["auc"][1]
    assert figures["parts"]["hold-out within training"]["rows"] == 600


def test_budgets_and_gains_equal_repeated_rows(evidence, figures):
    test = evidence.test
    frame = pd.DataFrame({"y": test.y, "p": evidence.scoring.test})
    frame = frame.loc[frame.index.repeat(test.weight)].reset_index(drop=True)
    top = frame.nlargest(len(frame) // 10, "p")
    budget = next(record for record in figures["budgets"] if record["budget"] == 0.1)
    assert budget["precision"] == pytest.approx(top["y"].mean(), abs=0.002)
    assert budget["recall"] == pytest.approx(top["y"].sum() / frame["y"].sum(), abs=0.002)
    assert figures["gains"][0]["lift"] == pytest.approx(budget["lift"])


def test_a_budget_is_a_whole_number_of_rows(evidence_of):
    for record in judge(evidence_of(516, weighted=False)).metrics["budgets"]:
        assert record["precision"] * record["rows"] == pytest.approx(round(record["precision"] * record["rows"]))


def test_the_best_single_column_is_found_without_the_test_rows(evidence, figures):
    test = evidence.test
    assert figures["single_column"]["name"] == "a"
    assert figures["single_column"]["auc"] == pytest.approx(
        peer.roc_auc_score(test.y, test.X["a"], sample_weight=test.weight)
    )
    flipped = judge(replace(evidence, test=replace(test, y=1 - test.y))).metrics["single_column"]
    assert flipped["auc"] == pytest.approx(1 - figures["single_column"]["auc"])


def test_miscalibration_is_said(evidence, figures):
    assert figures["calibration_error"] < 0.02
    low = judge(replace(evidence, models={"xgboost": Predictions(evidence.scoring.test / 2, 0.1)}))
    assert "probabilities run low" in notes(low) and low.metrics["calibration_error"] > 0.035


class Vote(ModelSettings):
    kind = "vote"


@pytest.mark.parametrize(("noise", "words"), [(0.2, "it is behind by"), (0, "is within chance")])
def test_a_model_that_does_not_beat_xgboost_is_told_so(evidence, noise, words):
    p = evidence.scoring.test
    workflow = evidence.workflow.model_copy(
        update={"model": "vote", "models": evidence.workflow.models | {"vote": Vote()}}
    )
    vote = Predictions(p * (1 - noise) + noise * np.random.default_rng(0).random(len(p)), 0.2)
    judgement = judge(replace(evidence, workflow=workflow, models=evidence.models | {"vote": vote}))
    verdict, history = (note.text for note in judgement.sections["Models compared"][:2])
    assert verdict.startswith("vote does not beat plain XGBoost") and words in verdict
    assert history.startswith("History buys +0.0")


def test_a_tiny_lead_is_not_printed_as_zero():
    assert lead_in_words("a", "b", Estimate(0.00031, 0.00012, 0.0005)) == (
        "a beats b by 0.0003 of AUC (95% interval 0.0001 to 0.0005)."
    )


def test_grades(evidence):
    names = np.array(["A-优", "B", "C"])
    truth, guess = np.random.default_rng(0).integers(3, size=(2, len(evidence.test)))
    test = replace(evidence.test, grade=truth, grades=names.tolist())
    found = judge(
        replace(evidence, test=test, models={"xgboost": replace(evidence.scoring, grade=names[guess])})
    ).metrics
    assert found["grade_accuracy"] == pytest.approx(peer.accuracy_score(truth, guess, sample_weight=test.weight))
    assert found["grades"]["confusion"] == peer.confusion_matrix(truth, guess, sample_weight=test.weight).tolist()


@pytest.mark.parametrize("case", ["none", "one", "two", "all good", "all bad", "constant", "bare", "weightless"])
def test_degenerate_tests_still_give_a_page(evidence_of, decided_of, case):
    evidence = evidence_of({"none": 0, "one": 1, "two": 2}.get(case, 40))
    test, rows = evidence.test, len(evidence.test)
    changes = {
        "two": {"test": replace(test, y=np.arange(rows) % 2)},
        "all good": {"test": replace(test, y=test.y * 0)},
        "all bad": {"test": replace(test, y=test.y * 0 + 1)},
        "constant": {"models": {"xgboost": Predictions(np.zeros(rows), 0.5)}, "columns": []},
        "bare": {"test": replace(test, time=None, client=None, context=test.context.map(lambda _: np.nan))},
        "weightless": {"test": replace(test, weight=1.0 * (np.arange(rows) % 5 == 0))},
    }
    evidence = replace(evidence, **changes.get(case, {}))
    findings = policy_findings(decided_of(evidence), ["Decisions", "Review queue", "Protected groups"])
    judgement = loads(dumps(judge(evidence, {title: finding.blocks for title, finding in findings.items()})))
    json.dumps([judgement.metrics, *(plain(finding.metrics) for finding in findings.values())], allow_nan=False)
    page = render("t", "", judgement.headline, judgement.sections, [])
    assert "too few to judge" in page and ">nan" not in page and " nan" not in page


def test_nothing_heavy_is_imported():
    modules = "risk_pipeline.evaluation.results, risk_pipeline.monitoring.watching, risk_pipeline.reports.page"
    code = f"import sys, {modules}; print(*{{'sklearn', 'scipy', 'matplotlib'}} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
