"""Fitting a model of any kind, judging it on rows that it did not see, and grid search."""

import importlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from risk_pipeline.core.cluster import spread
from risk_pipeline.core.outcomes import Model
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.workflow.step import ModelSettings

FOLDS = 5
ENOUGH = 1000  # held-out rows of the rarer class, past which a further fold is not worth its time


def has_both(sample: Sample, rows: np.ndarray) -> bool:
    return bool(np.bincount(sample.y[rows], sample.weight[rows], 2).all())


def validation_masks(sample: Sample) -> list[np.ndarray]:
    """The latest fifth of the rows; or without time, as many of five folds as it takes to judge well."""
    if sample.time is not None:
        masks = [sample.held_out(1 / FOLDS)]
    else:
        fold, rarer = sample.folds(FOLDS), max(np.bincount(sample.y, minlength=2).min(), 1)
        masks = [fold == each for each in range(FOLDS) if each * rarer / FOLDS < ENOUGH]
    return [mask for mask in masks if has_both(sample, mask) and has_both(sample, ~mask)]


def trained(sample: Sample, settings: ModelSettings) -> Model:
    """The model alone. A kind's `train` skips the held-out fits, which only early stopping needs."""
    module = importlib.import_module(f"risk_pipeline.models.{settings.kind}")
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


def weighted(sample: Sample, weight: np.ndarray) -> Sample:
    """The rows that have a weight here, with that weight."""
    return replace(sample, weight=weight).take(weight > 0)


def grid_search(
    sample: Sample, candidates: Sequence[ModelSettings], weight: np.ndarray
) -> tuple[int, np.ndarray, list[float]]:
    """The best candidate's position, its held-out probabilities, and every candidate's AUC."""
    tried = spread(partial(held_out, sample, weight=weight), candidates, f"Grid search of {candidates[0].kind}")
    judged = ~np.isnan(tried[0])
    aucs = [auc(sample.y[judged], probability[judged], sample.weight[judged]) for probability in tried]
    best = int(np.nan_to_num(aucs).argmax())
    return best, tried[best], aucs
