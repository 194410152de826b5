"""What the cut-off does: approvals, costs, and who is treated otherwise than today."""

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock
from risk_pipeline.evaluation.comparison import lead_in_words
from risk_pipeline.evaluation.cutoff import cost_curve
from risk_pipeline.evaluation.evidence import Evidence, Finding
from risk_pipeline.evaluation.figures import by, table, words
from risk_pipeline.evaluation.metrics import Ranking, decision_rates, mean, share

FLAGGED = (0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def decisions(evidence: Evidence) -> Finding:
    ranking, cutoff = evidence.ranking, evidence.scoring.cutoff
    rates = decision_rates(ranking.y, evidence.flagged, ranking.weight)
    finding = Finding(metrics={"cutoff": cutoff, "at_cutoff": rates})
    if not ranking.has_both:
        return finding
    aim = "the lowest cost" if evidence.workflow.evaluation.costs else "the best F1, as no costs are set"
    text = (
        f"Rows are flagged from a probability of {cutoff:.3g}, chosen on training rows for {aim}. On the test"
        f" that flags {rates['flagged']:.1%} of rows and catches {rates['recall']:.1%} of the bad ones."
    )
    return finding + Finding([Note(text)]) + _approvals(evidence) + _swaps(evidence)


def _approvals(evidence: Evidence) -> Finding:
    ranking, costs = evidence.ranking, evidence.workflow.evaluation.costs
    caught, refused = np.append(0, ranking.caught), np.append(0, ranking.refused)
    left = caught[-1] + refused[-1] - (caught + refused)
    score = np.empty(len(ranking.thresholds))
    score[ranking.step] = evidence.scores["score"].to_numpy(np.float64)
    steps = {  # nothing flagged, then each threshold
        "approved": left / left[0],
        "cutoff": np.append(np.nan, ranking.thresholds),
        "score": np.append(np.nan, score.round()),
        "bad_rate_of_approved": (caught[-1] - caught) / np.where(left > 0, left, np.nan),
        "bad_rows_caught": caught / caught[-1],
        "good_rows_flagged": refused / refused[-1],
    }
    chosen = int((ranking.thresholds >= evidence.scoring.cutoff).sum())
    marks, metrics = {chosen: "chosen"}, {}
    if costs:
        cost = steps["cost"] = cost_curve(ranking, evidence.amount, costs)
        marks = {int(cost.argmin()): "cheapest in hindsight"} | marks
        metrics["cost"] = {"at_cutoff": cost[chosen], "flagging_none": cost[0], "least": cost.min()}

    def nearest(flagged: np.ndarray) -> list[int]:
        return np.interp(flagged, 1 - steps["approved"], np.arange(len(left))).round().astype(int).tolist()

    records = [
        {key: values[at] for key, values in steps.items()} | {"remark": marks.get(at, "")}
        for at in sorted({*nearest(np.array(FLAGGED)), *marks})
    ]
    at = sorted({*nearest(np.linspace(0, 1, 120) ** 2), *marks})
    curves = {"bad rate of approved rows": steps["bad_rate_of_approved"]} | ({"cost": cost} if costs else {})
    frame = pd.DataFrame({"rows approved": steps["approved"][at]} | {k: v[at] for k, v in curves.items()})
    titles = ("Bad rate against approval rate", "Cost against approval rate")
    charts: list[ReportBlock] = [
        Chart(title, "line", frame, "rows approved", [name], percent=list(frame)[:2])
        for title, name in zip(titles, curves, strict=False)
    ]
    note = "Test rows at the cut-off's probability and score, or riskier, are flagged. The others are approved."
    shown = table("Cut-offs", records, note, ("bad_rate_of_approved", "bad_rows_caught", "good_rows_flagged"))
    return Finding([*charts, shown], metrics | {"approvals": records})


def _swaps(evidence: Evidence) -> Finding:
    finding = Finding()
    if evidence.previous is not None:
        finding += _swap(evidence, "previous", "the previous version", evidence.previous)
    if existing := evidence.workflow.evaluation.existing_score:
        risk = evidence.numbers(existing.column) * (-1 if existing.higher_is == "safer" else 1)
        finding += _swap(evidence, "existing_score", existing.column, risk)
    return finding


def _swap(evidence: Evidence, key: str, name: str, risk: np.ndarray) -> Finding:
    known = ~np.isnan(risk)
    ours = evidence.ranking if known.all() else evidence.ranking.take(known)
    if not ours.has_both:
        return Finding([Note(f"Too few test rows have a score from {name} for a comparison.")])
    theirs: Ranking = ours.alike(risk[known])
    now = evidence.flagged[known]
    before = theirs.riskiest(mean(now, ours.weight)).round(9)
    sets = {
        "approved by both": ~now * (1 - before),
        "swapped in: approved only now": ~now * before,
        "swapped out: flagged only now": now * (1 - before),
        "flagged by both": now * before,
    }
    records = [
        {
            "set": title,
            "rows": round(part.sum()),
            "share": mean(part, ours.weight),
            "bad_rate": share(ours.y, ours.weight * part, ours.cluster),
        }
        for title, part in sets.items()
    ]
    lead = ours.lead_over(theirs)
    note = f"Both approve the same share of rows. The AUC of {name} is {words(theirs.auc)}."
    note += "" if known.all() else f" {(~known).sum():,} rows that it does not score are left out."
    blocks: list[ReportBlock] = [
        Note(lead_in_words("This model", name, lead)),
        table(f"Swap sets against {name}", records, note),
    ]
    return Finding(blocks, {key: {"auc": theirs.auc, "auc_lead": lead, "swap_sets": by("set", records)}})
