"""Models judged on the test rows: the figures of metrics.json, and the report's blocks."""

from dataclasses import dataclass
from typing import Any

from risk_pipeline.core.report_blocks import ReportBlock
from risk_pipeline.core.stored import Stored
from risk_pipeline.evaluation import bands, comparison, groups, performance, queue, stability
from risk_pipeline.evaluation.back_test import back_test
from risk_pipeline.evaluation.decided import Decided
from risk_pipeline.evaluation.evidence import Evidence, Finding, Predictions
from risk_pipeline.evaluation.fairness import fairness
from risk_pipeline.evaluation.figures import Record, between, fine_form, plain, share_form, words
from risk_pipeline.evaluation.single_column import best_single_column

__all__ = ["Evidence", "Judgement", "Predictions", "judge"]


@dataclass(frozen=True)
class Judgement(Stored, tag="judgement"):
    metrics: dict[str, Any]  # JSON values
    headline: list[tuple[str, str, str]]  # label, value, and an interval or remark
    sections: dict[str, list[ReportBlock]]


def policy_findings(decided: Decided, titles: list[str]) -> dict[str, Finding]:
    """These of the sections that a change of policy changes."""
    makers = {"Decisions": back_test, "Review queue": queue.savings, "Protected groups": fairness}
    return {title: makers[title](decided) for title in titles}


def judge(evidence: Evidence, of_policy: dict[str, Any] | None = None) -> Judgement:
    """`of_policy` holds the blocks that stand where `policy_findings` will go."""
    columns = stability.column_records(evidence)
    simplest = best_single_column(evidence, [record["column"] for record in columns])
    findings = {
        "Performance": performance.performance(evidence),
        "Grades": comparison.grades(evidence),
        "Models compared": comparison.comparison(evidence) + simplest,
        **{title: Finding(blocks) for title, blocks in (of_policy or {}).items()},
        "Calibration and bands": bands.calibration(evidence),
        "Time and clients": groups.over_time(evidence) + groups.clients(evidence),
        "Columns and stability": stability.columns_and_stability(evidence, columns),
    }
    metrics: Record = {"model": evidence.workflow.model}
    for finding in findings.values():
        metrics |= finding.metrics
    sections = {name: finding.blocks for name, finding in findings.items() if finding.blocks}
    return Judgement(plain(metrics), _headline(metrics), sections)


def _interval(ends: str) -> str:
    return "95% interval: " + ends.replace(" ", "\N{NO-BREAK SPACE}")


def _headline(metrics: Record) -> list[tuple[str, str, str]]:
    labels = {"auc": "AUC", "average_precision": "Average precision", "ks": "KS", "gini": "Gini"}
    tiles = [
        (label, words(metrics[key].value, fine_form(metrics[key])), _interval(between(metrics[key])))
        for key, label in labels.items()
    ]
    if accuracy := metrics.get("grade_accuracy"):
        tiles.append(("Grade accuracy", words(accuracy.value, ".1%"), _interval(between(accuracy, ".1%"))))
    else:
        tiles.append(("Score PSI", words(metrics["score_psi"]), "training to test"))
    rate = metrics["bad_rate"].value
    return [*tiles, ("Test rows", f"{metrics['rows']:,}", f"{metrics['bad']:,} bad, {words(rate, share_form(rate))}")]
