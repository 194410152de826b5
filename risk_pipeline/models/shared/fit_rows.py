"""The rows that a fit gets: their classes, weights, thinning and folds."""

from dataclasses import replace

import numpy as np

from risk_pipeline.core.sample import Sample

FOLDS = 5
ENOUGH = 1000  # held-out rows of the rarer class, past which a further fold is not worth its time


def classes(sample: Sample) -> np.ndarray:
    """Each row's grade, or without grades its label."""
    return (sample.y if sample.grade is None else sample.grade).astype(np.intp)


def has_both(sample: Sample, rows: np.ndarray) -> bool:
    return bool(np.bincount(sample.y[rows], sample.weight[rows], 2).all())


def weighted(sample: Sample, weight: np.ndarray) -> Sample:
    """The rows that have a weight here, with that weight."""
    return replace(sample, weight=weight).take(weight > 0)


def in_row_units(sample: Sample) -> Sample:
    """Weights with a mean of one, so that penalties and tests do not depend on their unit."""
    return replace(sample, weight=sample.weight / sample.weight.mean())


def balanced(y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weights under which each class has half of the total."""
    return weight * (weight.sum() / 2 / np.maximum(np.bincount(y, weight, 2), 1e-300))[y]


def thinning(classes: np.ndarray, rows: int, seed: int) -> np.ndarray:
    """How many rows each stands for once about `rows` are left, or 0 if it goes. Small classes stay whole."""
    if len(classes) <= rows:
        return np.ones(len(classes))
    sizes = np.bincount(classes)
    ordered = np.sort(sizes)
    cap = ((rows - ordered.cumsum() + ordered) / np.arange(len(sizes), 0, -1)).max()
    chance = np.minimum(1, cap / sizes[classes])
    return (np.random.default_rng(seed).random(len(classes)) < chance) / chance


def thinned(sample: Sample, rows: int) -> Sample:
    if len(sample) <= rows:
        return sample
    return weighted(sample, sample.weight * thinning(classes(sample), rows, sample.seed))


def validation_masks(sample: Sample) -> list[np.ndarray]:
    """The latest fifth of the rows; or without time, as many of five folds as it takes to judge well."""
    if sample.time is not None:
        masks = [sample.held_out(1 / FOLDS)]
    else:
        fold, rarer = sample.folds(FOLDS), max(np.bincount(sample.y, minlength=2).min(), 1)
        masks = [fold == each for each in range(FOLDS) if each * rarer / FOLDS < ENOUGH]
    return [mask for mask in masks if has_both(sample, mask) and has_both(sample, ~mask)]


def fold_masks(sample: Sample) -> list[np.ndarray]:
    """Folds that hold out every row once. With time they are stretches, since neighbours share their history."""
    fold = np.arange(len(sample)) * FOLDS // len(sample)
    if sample.time is None or any(len(np.unique(sample.y[fold == at])) < 2 for at in range(FOLDS)):
        fold = sample.folds(FOLDS)
    return [fold == at for at in np.unique(fold)]
