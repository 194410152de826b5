"""One month of scores against the model's reference. An alarm needs a change both large and beyond chance."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import together
from risk_pipeline.core.stored import Stored
from risk_pipeline.evaluation.bands import observed
from risk_pipeline.evaluation.figures import plain
from risk_pipeline.evaluation.metrics import (
    Ranking,
    clusters,
    mean,
    ratio,
    weights,
)
from risk_pipeline.monitoring.alarms import Rules
from risk_pipeline.monitoring.reference import Reference, reference
from risk_pipeline.monitoring.trends import over_time
from risk_pipeline.workflow.sections.evaluation import Monitoring

__all__ = ["Reference", "Watched", "over_time", "reference", "watch"]
COLUMN_FIGURES = ["column", "psi", "missing", "new_categories", "alarm"]


@dataclass(frozen=True)
class Watched(Stored, tag="watched"):
    figures: dict[str, Any]  # JSON values
    columns: pd.DataFrame  # COLUMN_FIGURES
    bands: pd.DataFrame  # band, share, labelled, predicted, bad_rate
    alarms: list[str]
    key: str  # of the reference
    history_shares: dict[str, list[float]]  # for later months to compare with


def watch(
    reference: Reference,
    month: str,
    X: pd.DataFrame,
    probability: np.ndarray,
    band: Any,
    y: np.ndarray,
    settings: Monitoring,
    earlier: dict[str, Watched] | None = None,
    *,
    weight: np.ndarray | None = None,
    client: np.ndarray | None = None,
    days: float | None = None,
) -> Watched:
    """Judge the rows of `month` (as 2024-03), whose `band` is an ordered category.

    `y` is NaN for every row that is not yet mature, even a reported bad one, or the bad rate would be biased.
    `client` holds codes, -1 for nobody. `days` says how much of the month has passed; by default all.
    """
    before = [result for name, result in sorted((earlier or {}).items()) if name < month and result.figures["rows"]]
    weight, cluster = weights(weight, len(X)), None if client is None else clusters(client)
    rules = Rules(reference, settings, weight, cluster, before)
    known = ~np.isnan(y)
    labelled, estimated_auc, score, *columns = together(
        lambda: Ranking(y[known], probability[known], weight[known], None if cluster is None else cluster[known]),
        lambda: reference.estimated_auc(probability, weight),
        lambda: rules.move(reference.score, probability),
        *(partial(rules.column, name, X[name]) for name in reference.columns),
    )
    figures = {
        "rows": len(X),
        "effective_rows": rules.rows,
        "rows_a_day": ratio(len(X), pd.Period(month).days_in_month if days is None else days),
        "in_training": month <= reference.trained_until,
        "score_psi": score["psi"],
        "estimated_bad_rate": mean(probability, weight),
        "estimated_auc": estimated_auc,
        "labelled": int(known.sum()),
        "predicted": mean(labelled.p, labelled.weight),
        "bad_rate": labelled.bad_rate,
        "auc": labelled.estimate("auc"),
        "test_auc": reference.auc,
    }
    table = pd.DataFrame(columns, columns=COLUMN_FIGURES)
    alarms = [
        rules.volume(figures["rows_a_day"]),
        score["alarm"] and f"The probability of bad {score['alarm']}",
        *(
            f"Column '{row['column']}' {row['alarm']}"
            for row in sorted(columns, key=lambda r: -r["psi"])
            if row["alarm"]
        ),
        rules.ranking(labelled),
        rules.level(labelled),
    ]
    if figures["in_training"]:  # these months are the reference
        alarms, table = [], table.assign(alarm="")
    history = {r["column"]: r["shares"].tolist() for r in columns if reference.columns[r["column"]].kind == "history"}
    bands = _bands(pd.Categorical(band), weight, known, labelled)
    return Watched(plain(figures), table, bands, list(filter(None, alarms)), reference.key, history)


def _bands(band: pd.Categorical, weight: np.ndarray, known: np.ndarray, labelled: Ranking) -> pd.DataFrame:
    records, codes = [], band.codes[known]
    for code, name in enumerate(band.categories):
        seen = observed(labelled, np.flatnonzero(codes == code))
        records.append(
            (
                str(name),
                mean(band.codes == code, weight),
                seen["rows"],
                seen["predicted"],
                seen["bad_rate"].value,
            )
        )
    return pd.DataFrame(records, columns=["band", "share", "labelled", "predicted", "bad_rate"])
