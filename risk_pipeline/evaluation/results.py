"""Models judged on the test rows: the figures of metrics.json, and the report's blocks."""

from dataclasses import dataclass
from typing import Any

from risk_pipeline.core.report_blocks import ReportBlock
from risk_pipeline.core.stored import Stored
from risk_pipeline.evaluation import bands, comparison, decisions, groups, performance, queue, stability
from risk_pipeline.evaluation.evidence import Evidence, Predictions
from risk_pipeline.evaluation.figures import Record, between, fine_form, plain, share_form, words

__all__ = ["Evidence", "Judgement", "Predictions", "judge"]


@dataclass(frozen=True)
class Judgement(Stored, tag="judgement"):
    metrics: dict[str, Any]  # JSON values
    headline: list[tuple[str, str, str]]  # label, value, and an interval or remark
    sections: dict[str, list[ReportBlock]]


def judge(evidence: Evidence) -> Judgement:
    columns = stability.column_records(evidence)
    findings = {
        "Performance": performance.performance(evidence),
        "Grades": comparison.grades(evidence),
        "Models compared": comparison.comparison(evidence),
        "Calibration and bands": bands.calibration(evidence),
        "Decisions": decisions.decisions(evidence),
        "Review queue": queue.savings(evidence),
        "Time and clients": groups.over_time(evidence) + groups.clients(evidence),
        "Protected groups": groups.protected(evidence),
        "Stability": stability.stability(evidence, columns),
        "Columns": stability.columns(columns),
    }
    metrics: Record = {"model": evidence.workflow.model}
    for finding in findings.values():
        metrics |= finding.metrics
    sections = {name: finding.blocks for name, finding in findings.items() if finding.blocks}
    return Judgement(plain(metrics), _headline(metrics), sections)


def _headline(metrics: Record) -> list[tuple[str, str, str]]:
    labels = {"auc": "AUC", "average_precision": "Average precision", "ks": "KS", "gini": "Gini"}
    tiles = [
        (label, words(metrics[key].value, fine_form(metrics[key])), between(metrics[key]))
        for key, label in labels.items()
    ]
    if accuracy := metrics.get("grade_accuracy"):
        tiles.append(("Grade accuracy", words(accuracy.value, ".1%"), between(accuracy, ".1%")))
    elif (saved := metrics.get("review_queue")) and saved["share_of_clients"] < 0.25:  # or any order would do
        remark = f"reviewing {saved['share_of_clients']:.1%} of each day's clients"
        tiles.append(("Bad amount caught", words(saved["share_of_bad_amount"], ".1%"), remark))
    else:
        tiles.append(("Score PSI", words(metrics["score_psi"]), "training to test"))
    rate = metrics["bad_rate"].value
    return [
        *tiles,
        ("Test rows", f"{metrics['rows']:,}", f"{metrics['bad']:,} bad, {words(rate, share_form(rate))}"),
    ]
