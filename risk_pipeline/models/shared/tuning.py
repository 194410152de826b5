"""Fitting a model of any kind, judging it on rows that it did not see, and grid search."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from risk_pipeline.core.cluster import client, spread
from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.outcomes import Fitted, Model
from risk_pipeline.core.report_blocks import Note
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.models.shared.fit_rows import has_both, validation_masks, weighted
from risk_pipeline.workflow.step import ModelSettings

SIDE_BY_SIDE, FEW = ("xgboost", "adaboost"), 4  # so many fits of these kinds share the cores better than one fills them


def trained(sample: Sample, settings: ModelSettings) -> Model:
    """The model alone. A kind's `train` skips the held-out fits, which only early stopping needs."""
    module = settings.code
    if hasattr(module, "train") and not getattr(settings, "patience", 0):
        return module.train(sample, settings)
    earlier: dict[str, Any] = {}
    for name in settings.parts():
        earlier[name] = module.fit_part(name, sample, settings, earlier)
    return module.fit(sample, settings, earlier).model


def held_out(sample: Sample, settings: ModelSettings, weight: np.ndarray | None = None) -> np.ndarray:
    """Each validation row's probability from a fit without its fold, and NaN for other rows.

    `weight` replaces the sample's weights in the fits, and leaves out the rows where it is 0.
    """
    weight = sample.weight if weight is None else weight
    probability = np.full(len(sample), np.nan)
    for mask in validation_masks(sample):
        if has_both(sample, ~mask & (weight > 0)):
            model = trained(weighted(sample, weight * ~mask), settings)
            probability[mask] = model.probability(sample.take(mask).X)
    return probability


def with_held_out(fitted: Fitted, sample: Sample, settings: ModelSettings) -> Fitted:
    """Calibration and the cut-off need held-out predictions, so a model that brings none is cross-validated."""

    def suffice(probability: np.ndarray | None) -> bool:
        return probability is not None and has_both(sample, ~np.isnan(probability))

    if suffice(fitted.held_out):
        return fitted
    if not settings.builds_on() and suffice(found := held_out(sample, settings)):
        return replace(fitted, held_out=found)
    text = f"The {settings.kind} model has no held-out rows, so it is not calibrated and its cut-off may be too high."
    return replace(fitted, blocks=[*fitted.blocks, Note(text, warning=True)])


def grid_search(
    sample: Sample, candidates: Sequence[ModelSettings], weight: np.ndarray
) -> tuple[int, np.ndarray, list[float]]:
    """The best candidate's position, its held-out probabilities, and every candidate's AUC."""
    judge = partial(held_out, sample, weight=weight)
    if candidates[0].kind in SIDE_BY_SIDE and len(candidates) <= FEW and not client():
        tried = in_threads(judge, candidates)
    else:
        tried = spread(judge, candidates, f"Grid search of {candidates[0].kind}")
    judged = ~np.isnan(tried[0])
    aucs = [auc(sample.y[judged], probability[judged], sample.weight[judged]) for probability in tried]
    best = int(np.nan_to_num(aucs).argmax())
    return best, tried[best], aucs
