"""Boosted trees over all classes. XGBoost grows them, and they are kept as plain arrays."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Fitted
from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.core.sample import Sample
from risk_pipeline.models.shared.fit_rows import fold_masks, in_row_units
from risk_pipeline.models.shared.tree_inputs import TreeInputs, averaged
from risk_pipeline.models.shared.trees import Trees, joined
from risk_pipeline.progress import tracked
from risk_pipeline.recipes.iterative import learner
from risk_pipeline.recipes.iterative.boosted_trees_settings import BoostedOptions
from risk_pipeline.recipes.iterative.graded import as_fitted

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


def as_trees(booster: Any, classes: int) -> Trees:
    """An XGBoost model's trees, with an output for each class. Two classes share one score, the second's."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    parts = []
    for tree, output in zip(model["trees"], model["tree_info"], strict=True):
        children = np.array([tree["left_children"], tree["right_children"]], dtype=np.int32).T
        numbers = np.array(tree["split_conditions"], dtype=np.float32)  # a leaf's is its value
        leaf = children[:, 0] < 0
        value = np.zeros((len(leaf), classes))
        value[leaf, 1 if classes == 2 else output] = numbers[leaf]
        feature = np.where(leaf, -1, tree["split_indices"]).astype(np.int32)
        threshold = np.nextafter(numbers, -np.inf).astype(np.float64)  # XGBoost sends equal values right
        gap_goes_right = np.array(tree["default_left"]) == 0
        parts.append(Trees(np.zeros(1, np.int32), children.copy(), feature, threshold, gap_goes_right, value))
    return joined(parts)


class _Fold:
    def __init__(self, sample: Sample, held: np.ndarray, start: np.ndarray, options: BoostedOptions) -> None:
        import xgboost

        def matrix(part: Sample, like: Any = None) -> Any:
            margin = np.tile(start if len(start) > 2 else start[1] - start[0], (len(part), 1))
            values, labels = self.inputs.apply(part.X), learner.classes(part)
            return xgboost.QuantileDMatrix(values, labels, weight=part.weight, base_margin=margin, ref=like)

        train = sample.take(~held)
        self.held, self.inputs = held, TreeInputs.fit(train, learner.classes(train))
        self.train = matrix(train)
        self.test = matrix(sample.take(held), self.train)
        shares = np.exp(start)
        several = {"objective": "multi:softprob", "num_class": len(start)}
        settings = {
            "eta": options.rate,
            "max_depth": options.depth,
            "min_child_weight": options.child_rows * float(np.mean(shares * (1 - shares))),
            "gamma": options.prune,
            "subsample": 0.8,
            "colsample_bynode": 0.6,
            "seed": sample.seed + int(held.argmax()),
            **(several if len(start) > 2 else {"objective": "binary:logistic"}),
        }
        self.booster = xgboost.Booster(settings, [self.train, self.test])

    def advance(self, rounds: range) -> np.ndarray:
        """Add these rounds, and give the held-out rows' shares."""
        for number in rounds:
            self.booster.update(self.train, number)
        shares = self.booster.predict(self.test).astype(np.float64)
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
        for fold in folds:
            shares[fold.held] = fold.advance(rounds)
        chance = np.maximum((shares * truth).sum(axis=1), 1e-15)
        losses[rounds.stop] = float(np.average(-np.log(chance), weights=sample.weight))
        if not best or losses[rounds.stop] < losses[best] * (1 - GAIN * options.rate / 0.1):
            best, held_out = rounds.stop, shares
        elif rounds.stop - best >= PATIENCE * STEP:
            break
    inputs, trees = averaged([(fold.inputs, as_trees(fold.booster[:best], len(start))) for fold in folds])
    curve = pd.DataFrame({"rounds": list(losses), "out-of-fold log loss": list(losses.values())})
    chart = Chart("Number of boosted trees", "line", curve, "rounds", [curve.columns[1]], f"Chosen: {best}.")
    return learner.Member(Boosted(inputs, trees, start), held_out, [chart], {"rounds": best})


def fit(sample: Sample, settings: BoostedOptions, earlier: dict[str, Any]) -> Fitted:
    return as_fitted(learn(sample, settings), sample)
