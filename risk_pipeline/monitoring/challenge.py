"""The champion against the challenger, on the same rows, as their labels mature."""

import math

import numpy as np

from risk_pipeline.evaluation.figures import Record, between, fine_form
from risk_pipeline.evaluation.metrics import UNKNOWN, Estimate, Ranking, mean

MEASURES = {"auc": "AUC", "average_precision": "average precision"}
FEWEST = 5  # rows of each class, for a month's difference to have a usable interval


def paired(champion: Ranking, probability: np.ndarray) -> Record:
    """`probability` is the challenger's, on the labelled rows of `champion`. Neither was trained on them."""
    challenger, bad = champion.alike(probability), int(champion.y.sum())
    usable = min(bad, len(champion.y) - bad) >= FEWEST
    figures: Record = {"labelled": len(champion.y), "bad": bad}
    for key in MEASURES:
        figures |= {
            f"champion_{key}": getattr(champion, key) if usable else math.nan,
            f"challenger_{key}": getattr(challenger, key) if usable else math.nan,
            f"{key}_lead": challenger.lead_over(champion, key) if usable else UNKNOWN,
        }
    return figures


def disagreement(champion: np.ndarray, challenger: np.ndarray, weight: np.ndarray) -> Record:
    """The shares of all rows that one of the two flags and the other approves. It needs no labels."""
    return {
        "only_champion_flags": mean(champion & ~challenger, weight),
        "only_challenger_flags": mean(challenger & ~champion, weight),
    }


def pooled(months: list[Record], key: str) -> Estimate:
    """The challenger's lead over all months, each counting by its bad rows."""
    usable = [month for month in months if month[f"{key}_lead"] is not None]
    if not usable:
        return UNKNOWN
    share = np.array([month["bad"] for month in usable]) / sum(month["bad"] for month in usable)
    lead = float(share @ [month[f"{key}_lead"] for month in usable])
    reach = float(np.linalg.norm(share * [np.ptp(month["intervals"][f"{key}_lead"]) / 2 for month in usable]))
    return Estimate(lead, lead - reach, lead + reach)


def verdict(months: list[Record]) -> str:
    """Who leads so far, in a sentence."""
    name, leads = f"Version {months[-1]['version']}, the challenger,", {key: pooled(months, key) for key in MEASURES}
    if math.isnan(leads["auc"].value):
        return f"{name} cannot be judged yet: too few rows that neither version was trained on have a mature label."
    ahead, behind = any(lead.low > 0 for lead in leads.values()), any(lead.high < 0 for lead in leads.values())
    outcome = {
        (True, False): "is better than the champion",
        (False, True): "is worse than the champion",
        (True, True): "is better by one measure and worse by the other",
        (False, False): "cannot be told from the champion so far",
    }[ahead, behind]
    figures = " and ".join(
        f"{lead.value:+{fine_form(lead)}} in {MEASURES[key]} (95% interval {between(lead)})"
        for key, lead in leads.items()
    )
    rows = sum(month["labelled"] for month in months if month["auc_lead"] is not None)
    return f"{name} {outcome}: {figures}, on the same {rows:,} rows."
