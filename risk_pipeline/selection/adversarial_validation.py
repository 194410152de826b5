"""Columns by which a model can tell later rows from earlier ones."""

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Note, ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.metrics import Ranking, clusters
from risk_pipeline.progress import tracked
from risk_pipeline.selection.adversarial_validation_settings import AdversarialValidation
from risk_pipeline.selection.shared.histograms import row_weights
from risk_pipeline.selection.shared.tree_trials import Judge
from risk_pipeline.selection.shared.verdicts import SAW_SCORING_ROWS, untested

MIN_ROWS = 20


def select(sample: Sample, settings: AdversarialValidation) -> Selection:
    contest = _against_scoring(sample) if settings.sees_scoring_rows else _against_latest(sample)
    if contest is None or np.bincount(contest.y, minlength=2).min() < MIN_ROWS:
        return untested(sample, f"there are too few {settings.against} rows to compare with, or no `time`")
    columns = sample.columns
    judge = Judge(contest, [[name] for name in columns], settings)
    most = min(max(1, int(settings.max_share * len(columns))), len(columns) - 1)
    reasons: dict[str, str] = {}
    alive, rounds = list(range(len(columns))), []
    gain_share = np.zeros(len(columns))
    for _ in tracked(range(most + 1), "Adversarial round"):
        _, log_odds, _, gains = judge.fit(alive)
        auc = Ranking(judge.y, log_odds, judge.weight, judge.cluster).estimate("auc")
        gain_share[alive] = gains[alive]
        told_apart = auc.value > settings.above and auc.low > 0.5
        leaders = [int(at) for at in np.argsort(-gains, kind="stable") if gains[at] > gains.max() / 2]
        leaving = leaders[: most - len(reasons)] if told_apart else []
        rounds.append((len(alive), auc.value, ", ".join(columns[at] for at in leaving)))
        if not leaving:
            break
        for at in leaving:
            reasons[columns[at]] = f"tells the periods apart: {gain_share[at]:.0%} of a model of AUC {auc.value:.3f}"
            alive.remove(at)
    table = pd.DataFrame(rounds, columns=["columns", "AUC", "then dropped"])
    blocks: list[ReportBlock] = [Table(f"Telling the {settings.against} rows from earlier ones", table)]
    if told_apart:
        text = f"Adversarial validation reached `max_share`, and the periods still differ (AUC {auc.value:.3f})."
        blocks.append(Note(text, warning=True))
    if settings.sees_scoring_rows:
        blocks.append(SAW_SCORING_ROWS)
    return Selection.dropping(columns, reasons, {"gain_share": gain_share}, blocks=blocks)


def _against_latest(sample: Sample) -> Sample | None:
    if sample.time is None:
        return None
    later = (sample.time >= sample.time[2 * len(sample) // 3]).astype(np.int8)
    # A client stays on one side, or the model would tell the periods apart by recognising clients.
    group = None if sample.client is None else clusters(sample.client)
    return Sample(sample.X, later, sample.weight, sample.origins, group=group, seed=sample.seed)


def _against_scoring(sample: Sample) -> Sample | None:
    if sample.scoring_X is None:
        return None
    X = pd.concat([sample.X, sample.scoring_X[sample.columns]], ignore_index=True)
    later = (np.arange(len(X)) >= len(sample)).astype(np.int8)
    weight = np.r_[row_weights(sample.weight), np.ones(len(sample.scoring_X))]
    return Sample(X, later, weight, sample.origins, seed=sample.seed)
