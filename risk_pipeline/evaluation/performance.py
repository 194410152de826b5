"""How well the scoring model puts bad rows first."""

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock
from risk_pipeline.evaluation.cutoff import at_stake
from risk_pipeline.evaluation.evidence import Evidence, Finding, ranked
from risk_pipeline.evaluation.figures import Record, by, summary, table
from risk_pipeline.evaluation.metrics import Estimate, Ranking, brier, log_loss, mean, ratio, share

FEW = 30


def overall(ranking: Ranking) -> Record:
    figures = summary(ranking) | {name: ranking.estimate(name) for name in ("average_precision", "ks")}
    return figures | {
        "bad_rate": ranking.bad_rate,
        "gini": Estimate(*(2 * value - 1 for value in figures["auc"])),
        "log_loss": log_loss(ranking.y, ranking.p, ranking.weight),
        "brier": brier(ranking.y, ranking.p, ranking.weight),
    }


def performance(evidence: Evidence) -> Finding:
    ranking = evidence.ranking
    blocks: list[ReportBlock] = _curves(ranking) if ranking.has_both else []
    bad, good = int(ranking.y.sum()), int((~ranking.y).sum())
    if min(bad, good) < FEW:
        advice = f"The test has {bad} bad and {good} good rows, too few to judge a model by. Widen the test."
        blocks.insert(0, Note(advice, warning=True))
    return Finding(blocks, overall(ranking)) + _periods(evidence) + _budgets(evidence) + _gains(ranking)


def _steps(ranking: Ranking) -> np.ndarray:
    """A few hundred steps that trace any of the curves: even in bad rows, and in good ones."""
    marks = np.linspace(0, 1, 151)[1:]
    at = [np.searchsorted(total, marks * total[-1]) for total in (ranking.caught, ranking.refused)]
    return np.unique(np.concatenate(at))


def roc(ranking: Ranking) -> pd.DataFrame:
    at = _steps(ranking)
    return pd.DataFrame(
        {
            "good rows flagged": np.append(0, ranking.refused[at] / ranking.refused[-1]),
            "bad rows caught": np.append(0, ranking.caught[at] / ranking.caught[-1]),
        }
    )


def _curves(ranking: Ranking) -> list[ReportBlock]:
    curve = roc(ranking)
    good, bad = (curve[name].to_numpy() for name in curve)
    rate = ranking.bad_rate.value
    flagged = bad * rate + good * (1 - rate)
    precision = pd.DataFrame({"recall": bad[1:], "precision": bad[1:] * rate / flagged[1:]})
    gains = pd.DataFrame({"rows flagged": flagged, "bad rows": bad, "good rows": good})
    lift = pd.DataFrame({"rows flagged": flagged[1:], "lift": bad[1:] / flagged[1:]})
    return [
        Chart(
            "ROC curve",
            "line",
            curve,
            "good rows flagged",
            ["bad rows caught"],
            f"The area under it (AUC) is {ranking.auc:.3f}.",
            diagonal=True,
            percent=list(curve),
        ),
        Chart(
            "Precision against recall",
            "line",
            precision,
            "recall",
            ["precision"],
            f"Average precision is {ranking.average_precision:.3f}; chance would give {rate:.3f}.",
            percent=list(precision),
        ),
        Chart(
            "Gains and KS",
            "line",
            gains,
            "rows flagged",
            ["bad rows", "good rows"],
            f"The share of each class that is flagged. The widest gap (KS) is {ranking.ks:.3f}.",
            percent=list(gains),
        ),
        Chart(
            "Lift",
            "line",
            lift,
            "rows flagged",
            ["lift"],
            "The bad rate among flagged rows, over that of all rows.",
            percent=["rows flagged"],
        ),
    ]


def _periods(evidence: Evidence) -> Finding:
    train, held_out = evidence.train, evidence.scoring.held_out
    rankings = {"training": ranked(train, evidence.train_scores["probability"].to_numpy(), evidence.train_rows)}
    if held_out is not None and (rows := ~np.isnan(held_out)).any():
        rankings["hold-out within training"] = ranked(train, held_out[rows], rows)
    records = [{"part": name} | summary(r) for name, r in (rankings | {"test": evidence.ranking}).items()]
    note = "Training figures flatter, since the model saw those rows"
    note += " (a random part is shown)." if len(evidence.train_rows) < len(train) else "."
    note += " The test comes later in time." if train.time is not None else ""
    return Finding([table("Training, hold-out and test", records, note)], {"parts": by("part", records)})


def _budgets(evidence: Evidence) -> Finding:
    ranking, records = evidence.ranking, []
    y, weight, cluster = ranking.y, ranking.weight, ranking.cluster
    for budget in sorted(evidence.workflow.evaluation.budgets):
        whole_rows = max(round(budget * len(y)), 1) / len(y) if len(y) and (weight == weight[0]).all() else budget
        taken = ranking.riskiest(whole_rows)
        record = {
            "budget": budget,
            "rows": round(taken.sum()),
            "precision": share(y, weight * taken, cluster),
            "recall": share(taken, weight * y, cluster),
            "lift": ratio(mean(y, weight * taken), ranking.bad_rate.value),
        }
        if evidence.amount is not None:
            record["bad_amount_caught"] = mean(taken, weight * y * at_stake(evidence.amount))
        records.append(record)
    note = "What is found by reviewing this share of the test rows, riskiest first."
    note += " Rows with equal scores share the last places." * (len(ranking.thresholds) < 0.9 * len(y))
    return Finding([table("Review budgets", records, note, ("bad_amount_caught",))], {"budgets": records})


def _gains(ranking: Ranking) -> Finding:
    if not ranking.has_both:
        return Finding()
    tenths = np.linspace(0, 1, 11)
    reach = np.append(0, ranking.caught + ranking.refused) / (ranking.all_bad + ranking.all_good)
    caught = np.interp(tenths, reach, np.append(0, ranking.caught / ranking.all_bad))
    records = [
        {
            "tenth": at,
            "bad_rate": lift * ranking.bad_rate.value,
            "lift": lift,
            "bad_rows_so_far": caught[at],
            "lift_so_far": caught[at] / tenths[at],
        }
        for at, lift in enumerate(np.diff(caught) * 10, 1)
    ]
    return Finding(
        [table("Lift and gains", records, "Tenths of the test rows, riskiest first.", ("bad_rows_so_far",), True)],
        {"gains": records},
    )
