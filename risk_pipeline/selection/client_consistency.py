"""Columns that predict only by recognising clients who were in training."""

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.folds import stratified_folds
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.metrics import clusters, effective_rows
from risk_pipeline.selection.client_consistency_settings import ClientConsistency
from risk_pipeline.selection.shared.histograms import binned, cross_fitted_auc, row_weights
from risk_pipeline.selection.shared.verdicts import untested

FOLDS = 5


def select(sample: Sample, settings: ClientConsistency) -> Selection:
    if sample.client is None:
        return untested(sample, "the workflow has no `entities`")
    client = clusters(sample.client)
    by_row, by_client = (stratified_folds(sample.y, group, FOLDS, sample.seed) for group in (None, client))
    weight = row_weights(sample.weight)

    def judge(name: str) -> list[float]:
        # Ranges carry over to new clients; exact values are how deep trees recognise old ones.
        views = binned(sample.X[name]), pd.factorize(sample.X[name])[0] + 1
        return [max(cross_fitted_auc(codes, sample.y, weight, fold) for codes in views) for fold in (by_row, by_client)]

    found = pd.DataFrame(in_threads(judge, sample.columns), sample.columns, ["seen_auc", "unseen_auc"])
    clients = [effective_rows(np.bincount(client, weight * (sample.y == label))) for label in (0, 1)]
    chance = settings.errors * np.sqrt(sum(1 / max(count, 1) for count in clients) / 12)
    seen, unseen = found["seen_auc"], found["unseen_auc"]
    failed = (seen >= settings.min_auc) & (unseen < 0.5 + chance) & (seen - unseen > chance)
    reasons = {
        name: f"only recognises clients: AUC {seen[name]:.3f} on seen ones, {unseen[name]:.3f} on unseen ones"
        for name in found.index[failed]
    }
    points = found.assign(verdict=np.where(failed, "dropped", "kept")).reset_index(drop=True)
    chart = Chart("Each column alone", "scatter", points, "seen_auc", ["unseen_auc"], series="verdict")
    return Selection.dropping(sample.columns, reasons, found.to_dict("list"), blocks=[chart])
