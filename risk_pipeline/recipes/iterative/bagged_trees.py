"""Pruned Gini trees on bootstrap draws. The trees of all folds together are the forest that scores."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.report_blocks import Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.models.shared.fit_rows import fold_masks
from risk_pipeline.models.shared.tree_inputs import TreeInputs, averaged
from risk_pipeline.models.shared.trees import Trees, joined
from risk_pipeline.progress import tracked
from risk_pipeline.recipes.iterative import learner
from risk_pipeline.recipes.iterative.bagged_trees_settings import BaggedOptions
from risk_pipeline.recipes.iterative.graded import as_kind

PILOT = 3  # trees a fold that try each pair of sizes
EXCESS = 0.025  # there are trees enough when endlessly many would remove only this share of the error


@dataclass(frozen=True)
class Forest(learner.Learner, tag="forest"):
    inputs: TreeInputs
    trees: Trees

    def shares(self, X: pd.DataFrame) -> np.ndarray:
        return self.trees.predict(self.inputs.apply(X))


class _Fold:
    def __init__(self, sample: Sample, held: np.ndarray, options: BaggedOptions, number: int) -> None:
        train = sample.take(~held)
        self.held, self.options, self.seed = held, options, (sample.seed, number)
        self.inputs = TreeInputs.fit(train, learner.classes(train))
        values = self.inputs.apply(sample.X)
        self.train, self.test = values[~held], values[held]
        self.has_missing = bool(np.isnan(self.train).any())  # scikit-learn looks for missing values only as it checks
        self.classes, self.weight = learner.classes(train), train.weight
        self.class_count = len(learner.class_names(sample))
        share = options.column_share or min(0.35, 3 / math.sqrt(len(sample.columns)))
        self.split_columns = math.ceil(share * len(sample.columns))

    def grow(self, sizes: tuple[int, int], numbers: range) -> list[tuple[Trees, np.ndarray]]:
        """Trees, each with its shares for the held-out rows."""
        return in_threads(lambda number: self._tree(*sizes, number), numbers)

    def _tree(self, parent: int, child: int, number: int) -> tuple[Trees, np.ndarray]:
        from sklearn.tree import DecisionTreeClassifier

        rng = np.random.default_rng([*self.seed, number])
        draws = min(len(self.weight), self.options.max_rows)
        drawn = rng.choice(len(self.weight), draws, p=self.weight / self.weight.sum())
        rows, times = np.unique(drawn, return_counts=True)
        tree = DecisionTreeClassifier(
            min_samples_split=parent,
            min_samples_leaf=child,
            max_features=self.split_columns,
            ccp_alpha=self.options.prune / draws,
            random_state=int(rng.integers(2**31)),
        ).fit(self.train[rows], self.classes[rows], times, check_input=self.has_missing)
        stored = Trees.of(tree, self.class_count)
        return stored, stored.value[tree.apply(self.test, check_input=False)]


def endless_error(shares: np.ndarray, sample: Sample) -> tuple[float, float]:
    """From a few trees: the error e of endlessly many, and the v with which T trees have e + v / T."""
    spread = float(np.average(shares.var(axis=0, ddof=1).sum(axis=1), weights=sample.weight))
    return max(learner.squared_error(shares.mean(axis=0), sample) - spread / len(shares), 1e-9), spread


def learn(sample: Sample, options: BaggedOptions) -> learner.Member:
    folds = [_Fold(sample, held, options, at) for at, held in enumerate(fold_masks(sample))]
    shape = (len(sample), folds[0].class_count)
    trials, pilots = [], {}
    for sizes in tracked(options.sizes, "Trying tree sizes"):
        shares = np.empty((PILOT, *shape))
        for fold in folds:
            pilots[fold, sizes] = fold.grow(sizes, range(PILOT))
            shares[:, fold.held] = [each for _, each in pilots[fold, sizes]]
        error, spread = endless_error(shares, sample)
        count = min(max(math.ceil(spread / (EXCESS * error)), PILOT), options.max_trees)
        trials.append((*sizes, count, error + spread / count))
    table = pd.DataFrame(trials, columns=["parent rows", "child rows", "trees a fold", "squared error"])
    parent, child, count, _ = best = min(trials, key=lambda trial: trial[-1])

    held_out, forests = np.empty(shape), []
    for fold in tracked(folds, "Growing bagged trees"):
        grown = pilots[fold, (parent, child)][:count] + fold.grow((parent, child), range(PILOT, count))
        held_out[fold.held] = sum(each for _, each in grown) / count
        trees = joined([tree for tree, _ in grown])
        forests.append((fold.inputs, replace(trees, value=trees.value / count)))
    table["chosen"] = [trial is best for trial in trials]
    note = "Errors are out of fold, and worked out from the spread among a few trees of each size."
    figures = {"parent_rows": parent, "child_rows": child, "trees": count * len(folds)}
    return learner.Member(Forest(*averaged(forests)), held_out, [Table("Sizes of bagged trees", table, note)], figures)


fit = as_kind(learn)
