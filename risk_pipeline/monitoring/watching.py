"""One month of a version's scores against its reference."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import together
from risk_pipeline.evaluation.bands import observed
from risk_pipeline.evaluation.drift import MISSING, NEW
from risk_pipeline.evaluation.figures import Record, plain
from risk_pipeline.evaluation.metrics import Ranking, clusters, mean, ratio, weights
from risk_pipeline.monitoring.alarms import SCORE, Alarm, Move, Rules
from risk_pipeline.monitoring.causes import Lineage, by_cause
from risk_pipeline.monitoring.reference import Reference
from risk_pipeline.workflow.sections.evaluation import Monitoring

NOTICEABLE = 2  # points: a cause that moves the score less comes after the alarms about the score itself


@dataclass(frozen=True)
class Scored:
    """Some rows of a month, with one version's scores."""

    X: pd.DataFrame  # typed
    probability: np.ndarray
    band: Any  # an ordered category
    y: np.ndarray  # NaN for every row that is not yet mature, even a reported bad one, or the bad rate would be biased
    weight: np.ndarray | None = None
    client: np.ndarray | None = None  # codes, -1 for nobody


@dataclass(frozen=True)
class Watched:
    figures: Record  # JSON values
    columns: pd.DataFrame  # column, psi, missing, new_categories, alarm, excuse
    bands: pd.DataFrame  # band, share, labelled, predicted, bad_rate
    alarms: list[Alarm]  # the most pressing first
    key: str  # of the reference
    settled: dict[str, list[float]]  # the shares that later months compare history features with
    issued: list[Record] = field(default_factory=list)  # how the scores that were first issued did, by version
    challenger: Record = field(default_factory=dict)
    line_shares: list[float] = field(default_factory=list)  # of a card


def watch(
    reference: Reference,
    month: str,
    scored: Scored,
    settings: Monitoring,
    earlier: dict[str, Watched] | None = None,
    *,
    in_training: bool = False,
    rows: int | None = None,
    days: float | None = None,
    lineage: Lineage | None = None,
    effects: Callable[[], dict[str, float]] = dict,
) -> Watched:
    """Judge the rows of `month` (as 2024-03). A month that is wholly `in_training` raises no alarm.

    `rows` counts all the month's rows, where `scored` leaves out those of the training period. `days` says how much
    of the month has passed; by default all. `effects` measures how far each column has moved the score.
    """
    before = [result for name, result in sorted((earlier or {}).items()) if name < month and result.figures["rows"]]
    X, probability, known = scored.X, scored.probability, ~np.isnan(scored.y)
    weight, cluster = weights(scored.weight, len(X)), None if scored.client is None else clusters(scored.client)
    rules, rows = Rules(reference, settings, weight, cluster, before), len(X) if rows is None else rows
    labelled, estimated_auc, score, *moves = together(
        lambda: labelled_ranking(scored.y, probability, weight, cluster),
        lambda: reference.estimated_auc(probability, weight),
        lambda: rules.move(SCORE, probability, in_training),
        *(partial(rules.move, name, X[name], in_training) for name in reference.columns),
    )
    figures = performance(labelled, reference.auc) | {
        "rows": rows,
        "effective_rows": rules.rows,
        "rows_a_day": ratio(rows, pd.Period(month).days_in_month if days is None else days),
        "in_training": in_training,
        "score_psi": score.psi,
        "score_excuse": score.excuse,
        "estimated_bad_rate": mean(probability, weight),
        "estimated_auc": estimated_auc,
    }
    alarms = []
    if not in_training:
        raised = [move for move in moves if move.alarm]
        causes = by_cause(raised, X, weight, reference, settings, lineage or Lineage(), effects)
        outcomes = [rules.ranking(labelled), rules.level(labelled)]
        alarms = _in_order(rules.volume(rows, figures["rows_a_day"]), causes, score, outcomes)
    kinds = {SCORE: reference.score.kind} | {name: baseline.kind for name, baseline in reference.columns.items()}
    # A jump stays an alarm for as long as it lasts, since later months are compared with the months before it.
    settled = {m.name: m.expected if m.alarm else m.shares for m in [score, *moves] if kinds[m.name] == "history"}
    return Watched(
        plain(figures),
        _columns(moves),
        _bands(pd.Categorical(scored.band), weight, known, labelled),
        alarms,
        reference.key,
        {name: shares.tolist() for name, shares in settled.items()},
    )


def labelled_ranking(y: np.ndarray, probability: np.ndarray, weight: np.ndarray, cluster: np.ndarray | None) -> Ranking:
    known = ~np.isnan(y)
    return Ranking(y[known], probability[known], weight[known], None if cluster is None else cluster[known])


def performance(labelled: Ranking, test_auc: float) -> Record:
    return {
        "labelled": len(labelled.y),
        "predicted": mean(labelled.p, labelled.weight),
        "bad_rate": labelled.bad_rate,
        "auc": labelled.estimate("auc"),
        "test_auc": test_auc,
    }


def _in_order(volume: Alarm | None, causes: list[Alarm], score: Move, outcomes: list[Alarm | None]) -> list[Alarm]:
    """Causes come before their consequences, unless they hardly move the score."""
    strong = [cause for cause in causes if cause.effect is None or cause.effect >= NOTICEABLE]
    moved = score.alarm
    if moved and strong:  # a score cannot move unless its columns do, so this is no alarm of its own
        strong[0] = replace(strong[0], text=f"{strong[0].text} The score has moved with it (PSI {score.psi:.2f}).")
        moved = None
    return list(filter(None, [volume, *strong, moved, *outcomes, *causes[len(strong) :]]))


def _columns(moves: list[Move]) -> pd.DataFrame:
    records = [
        (m.name, m.psi, m.shares[MISSING], m.shares[NEW], m.alarm.text if m.alarm else "", m.excuse) for m in moves
    ]
    return pd.DataFrame(records, columns=["column", "psi", "missing", "new_categories", "alarm", "excuse"])


def _bands(band: pd.Categorical, weight: np.ndarray, known: np.ndarray, labelled: Ranking) -> pd.DataFrame:
    records, codes = [], band.codes[known]
    for code, name in enumerate(band.categories):
        seen, share = observed(labelled, np.flatnonzero(codes == code)), mean(band.codes == code, weight)
        records.append((str(name), share, seen["rows"], seen["predicted"], seen["bad_rate"].value))
    return pd.DataFrame(records, columns=["band", "share", "labelled", "predicted", "bad_rate"])
