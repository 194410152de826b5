"""Boosted trees over all classes. XGBoost grows them, and they are kept as plain arrays."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.core.sample import Sample
from risk_pipeline.models.shared.boosted_model import read_trees
from risk_pipeline.models.shared.booster import Booster, Matrix, as_matrix, threads
from risk_pipeline.models.shared.fit_rows import FOLDS, fold_masks, in_row_units
from risk_pipeline.models.shared.tree_inputs import TreeInputs, averaged
from risk_pipeline.models.shared.trees import Trees
from risk_pipeline.progress import tracked
from risk_pipeline.recipes.iterative import learner
from risk_pipeline.recipes.iterative.boosted_trees_settings import BoostedOptions
from risk_pipeline.recipes.iterative.graded import as_kind

STEP = 10  # rounds between looks at the held-out rows
PATIENCE = 2  # looks without a gain
GAIN = 0.002  # the least share of the loss that counts as one


@dataclass(frozen=True)
class Boosted(learner.Learner, tag="boosted"):
    inputs: TreeInputs
    trees: Trees
    start: np.ndarray  # the classes' log shares

    def shares(self, X: pd.DataFrame) -> np.ndarray:
        return learner.softmax(self.start + self.trees.predict(self.inputs.apply(X)))


def as_trees(saved: bytes, classes: int) -> Trees:
    """An XGBoost model's trees, with an output for each class. Two classes share one score, the second's."""
    trees = read_trees(saved, 0)[0]
    tree = np.searchsorted(trees.roots, np.arange(len(trees.value)), "right") - 1  # of each node
    return replace(trees, value=trees.value * np.eye(classes)[1 if classes == 2 else tree % classes])


class _Fold:
    def __init__(self, sample: Sample, held: np.ndarray, start: np.ndarray, options: BoostedOptions) -> None:
        def matrix(part: Sample, like: Matrix = None) -> Matrix:
            margin = np.tile(start if len(start) > 2 else start[1] - start[0], (len(part), 1))
            values, labels = self.inputs.apply(part.X), learner.classes(part)
            return as_matrix(
                values, label=labels, weight=part.weight, base_margin=margin, ref=like, nthread=threads(values.size)
            )

        train = sample.take(~held)
        self.held, self.inputs = held, TreeInputs.fit(train, learner.classes(train))
        shares = np.exp(start)
        several = {"objective": "multi:softprob", "num_class": len(start)}
        settings = {
            "eta": options.rate,
            "max_depth": options.depth,
            "min_child_weight": options.child_rows * float(np.mean(shares * (1 - shares))),
            "gamma": options.prune,
            "nthread": threads(len(train) * len(train.columns), FOLDS),
            "subsample": 0.8,
            "colsample_bynode": 0.6,
            "seed": sample.seed + int(held.argmax()),
            **(several if len(start) > 2 else {"objective": "binary:logistic"}),
        }
        rows = matrix(train)
        self.booster = Booster(settings, rows, matrix(sample.take(held), rows))

    def advance(self, rounds: int) -> np.ndarray:
        """Add so many rounds, and give the held-out rows' probability of each class."""
        shares = self.booster.grow(rounds).held_probability()
        return shares if shares.ndim == 2 else np.column_stack([1 - shares, shares])


def learn(sample: Sample, options: BoostedOptions) -> learner.Member:
    sample = in_row_units(sample)
    truth = learner.indicators(sample)
    start = np.log((sample.weight @ truth + 0.5) / (len(sample) + truth.shape[1] / 2))
    folds = [_Fold(sample, held, start, options) for held in fold_masks(sample)]
    losses: dict[int, float] = {}
    best, held_out = 0, truth
    for done in tracked(range(0, options.max_trees, STEP), "Boosting trees"):
        rounds, shares = range(done, min(done + STEP, options.max_trees)), np.empty_like(truth)
        for fold, own in zip(folds, in_threads(partial(_Fold.advance, rounds=len(rounds)), folds), strict=True):
            shares[fold.held] = own
        chance = np.maximum((shares * truth).sum(axis=1), 1e-15)
        losses[rounds.stop] = float(np.average(-np.log(chance), weights=sample.weight))
        if not best or losses[rounds.stop] < losses[best] * (1 - GAIN * options.rate / 0.1):
            best, held_out = rounds.stop, shares
        elif rounds.stop - best >= PATIENCE * STEP:
            break
    inputs, trees = averaged([(fold.inputs, as_trees(fold.booster.saved(best), len(start))) for fold in folds])
    curve = pd.DataFrame({"rounds": list(losses), "out-of-fold log loss": list(losses.values())})
    chart = Chart("Number of boosted trees", "line", curve, "rounds", [curve.columns[1]], f"Chosen: {best}.")
    return learner.Member(Boosted(inputs, trees, start), held_out, [chart], {"rounds": best})


fit = as_kind(learn)
