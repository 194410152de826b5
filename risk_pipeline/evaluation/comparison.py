"""Every model on the same test rows."""

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock
from risk_pipeline.evaluation.evidence import Evidence, Finding
from risk_pipeline.evaluation.figures import Record, between, bounded, by, fine_form, table
from risk_pipeline.evaluation.metrics import UNKNOWN, Estimate, decision_rates, log_loss, share
from risk_pipeline.evaluation.performance import roc

MOST_CURVES = 6


def comparison(evidence: Evidence) -> Finding:
    scorer = evidence.workflow.model
    figures: dict[str, Record] = {}
    for name, ranking in evidence.rankings.items():
        cutoff = evidence.models[name].cutoff
        figures[name] = {
            "about": evidence.models[name].about,
            "auc": ranking.estimate("auc"),
            "auc_difference": ranking.lead_over(evidence.ranking),
            "average_precision": ranking.estimate("average_precision"),
            "average_precision_difference": ranking.lead_over(evidence.ranking, "average_precision"),
            "ks": ranking.ks,
            "log_loss": log_loss(ranking.y, ranking.p, ranking.weight),
            "cutoff": cutoff,
            "at_half": decision_rates(ranking.y, ranking.p >= 0.5, ranking.weight),
            "at_cutoff": decision_rates(ranking.y, ranking.p >= cutoff, ranking.weight),
        }
    blocks: list[ReportBlock] = []
    if len(figures) > 1 and evidence.ranking.has_both:
        note = f"Differences are from {scorer}, which scores. Their intervals are paired, row by row."
        records = [
            {
                "model": name,
                "what_it_is": f["about"],
                "auc": f["auc"].value,
                "auc_difference": UNKNOWN if name == scorer else f["auc_difference"],
                "average_precision": f["average_precision"].value,
                "precision_difference": UNKNOWN if name == scorer else f["average_precision_difference"],
                "ks": f["ks"],
            }
            for name, f in figures.items()
        ]
        blocks = [*_verdicts(evidence), *_charts(evidence, figures), table("Ranking", records, note)]
    return Finding([*blocks, _decisions(figures)], {"models": figures})


def lead_in_words(name: str, other: str, lead: Estimate) -> str:
    form = fine_form(lead)
    if lead.low > 0:
        return f"{name} beats {other} by {lead.value:{form}} of AUC (95% interval {between(lead)})."
    if lead.high < 0:
        behind = Estimate(-lead.value, -lead.high, -lead.low)
        gap = f"{behind.value:{form}} of AUC (95% interval {between(behind)})"
        return f"{name} does not beat {other}: it is behind by {gap}."
    difference = f"{lead.value:+z{form}} (95% interval {between(lead)})"
    return f"{name} does not beat {other}: the difference in AUC, {difference}, is within chance."


def _verdicts(evidence: Evidence) -> list[ReportBlock]:
    scorer, rankings = evidence.workflow.model, evidence.rankings
    models = {name: evidence.workflow.models[name] for name in rankings if name in evidence.workflow.models}
    notes: list[ReportBlock] = []
    trees = [name for name, model in models.items() if model.kind == "xgboost" and model.history]
    if trees and models[scorer].kind != "xgboost":
        best = max(trees, key=lambda name: rankings[name].auc)
        notes.append(Note(lead_in_words(scorer, f"plain XGBoost ({best})", evidence.ranking.lead_over(rankings[best]))))
    has_history = any(origin.is_history for origin in evidence.train.origins.values())
    for name, model in models.items():
        twins = [twin for twin, other in models.items() if other.kind == model.kind and other.history]
        if has_history and twins and not model.history:
            auc, precision = (rankings[twins[0]].lead_over(rankings[name], m) for m in ("auc", "average_precision"))
            text = f"History buys {auc.value:+z.3f} of AUC (95% interval {between(auc)}) and {precision.value:+z.3f} of"
            notes.append(Note(f"{text} average precision ({between(precision)}): {twins[0]} against {name}."))
    return notes


def _charts(evidence: Evidence, figures: dict[str, Record]) -> list[ReportBlock]:
    scorer = evidence.workflow.model
    leads = bounded("model", figures, "difference in AUC", [f["auc_difference"] for f in figures.values()])
    first = list(evidence.rankings.items())[:MOST_CURVES]
    curves = pd.concat([roc(ranking).assign(model=name) for name, ranking in first], ignore_index=True)
    x, y = list(curves)[:2]
    shown = f"The first {len(first)} of {len(figures)} models." * (len(first) < len(figures))
    note = "A model whose 95% interval crosses zero cannot be told from it on these rows."
    return [
        Chart(
            f"AUC against {scorer}",
            "intervals",
            leads,
            "model",
            ["difference in AUC"],
            note,
            low="low",
            high="high",
        ),
        Chart("ROC curves", "line", curves, x, [y], shown, series="model", diagonal=True, percent=[x, y]),
    ]


def _decisions(figures: dict[str, Record]) -> ReportBlock:
    keys = ("accuracy", "f1", "miss_rate")
    records = [
        {"model": name}
        | {f"{key}_at_0.5": f["at_half"][key] for key in keys}
        | {"tuned_cutoff": f["cutoff"]}
        | {key: f["at_cutoff"][key] for key in keys}
        for name, f in figures.items()
    ]
    note = "The miss rate is the share of bad rows let through. Each model's cut-off was tuned on training rows."
    return table(
        "At 0.5 and at the tuned cut-off", records, note, ("accuracy_at_0.5", "miss_rate_at_0.5"), len(records) > 1
    )


def grades(evidence: Evidence) -> Finding:
    test, ranking = evidence.test, evidence.ranking
    names = pd.Index(test.grades)
    guesses = {n: names.get_indexer(m.grade) for n, m in evidence.models.items() if m.grade is not None}
    if test.grade is None or not guesses:
        return Finding()
    weight = ranking.weight * (test.grade >= 0)
    records = [
        {
            "model": name,
            "accuracy": share(guess == test.grade, weight, ranking.cluster),
            "within_one_grade": share(np.abs(guess - test.grade) <= 1, weight).value,
        }
        for name, guess in guesses.items()
    ]
    finding = Finding([table("Accuracy of the likeliest grade", records, shares=("within_one_grade",))])
    finding.metrics["grades"] = {"models": by("model", records)}
    if (guess := guesses.get(evidence.workflow.model)) is not None:
        counts = np.zeros((len(names), len(names)))
        np.add.at(counts, (test.grade, guess), weight)
        frame = pd.DataFrame(counts.round(), columns=names).assign(**{"true grade": names})
        note = "Rows are the true grades, and columns the predicted ones."
        finding.blocks.append(Chart("Confusion", "heat", frame, "true grade", test.grades, note))
        finding.metrics["grades"] |= {"names": test.grades, "confusion": counts.tolist()}
        finding.metrics["grade_accuracy"] = by("model", records)[evidence.workflow.model]["accuracy"]
    return finding
