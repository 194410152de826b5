"""A network with one tanh hidden layer and a softmax. The mean of the folds' networks scores."""

import itertools
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import CORES, in_threads
from risk_pipeline.core.report_blocks import Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.stored import Stored
from risk_pipeline.models.shared.design import Design
from risk_pipeline.models.shared.fit_rows import fold_masks, in_row_units, thinned
from risk_pipeline.progress import tracked
from risk_pipeline.recipes.iterative import learner
from risk_pipeline.recipes.iterative.graded import as_kind
from risk_pipeline.recipes.iterative.network_settings import NetworkOptions

NEVER = -50.0  # the score of a class that the fit never saw


@dataclass(frozen=True)
class Layers(Stored, tag="layers"):
    hidden: np.ndarray
    hidden_bias: np.ndarray
    output: np.ndarray
    output_bias: np.ndarray

    @classmethod
    def of(cls, network: Any, classes: int) -> "Layers":
        """From scikit-learn's, which for two classes has only the second one's output."""
        output, bias = np.zeros((len(network.coefs_[1]), classes)), np.full(classes, NEVER)
        bias[network.classes_] = 0
        scored = network.classes_[-network.n_outputs_ :]
        output[:, scored], bias[scored] = network.coefs_[1], network.intercepts_[1]
        return cls(network.coefs_[0], network.intercepts_[0], output, bias)

    def shares(self, inputs: np.ndarray) -> np.ndarray:
        hidden = np.tanh(learner.product(inputs, self.hidden) + self.hidden_bias)
        return learner.softmax(learner.product(hidden, self.output) + self.output_bias)


@dataclass(frozen=True)
class Networks(learner.Learner, tag="networks"):
    design: Design
    folds: list[Layers]

    def shares(self, X: pd.DataFrame) -> np.ndarray:
        inputs = learner.points(self.design, X)
        return np.mean([layers.shares(inputs) for layers in self.folds], axis=0)


def _trained(design: Design, sample: Sample, units: int, penalty: float, options: NetworkOptions) -> Layers:
    from sklearn.neural_network import MLPClassifier

    sample = in_row_units(thinned(sample, options.max_rows))
    batch = min(200, len(sample))
    network = MLPClassifier(
        [units],
        activation="tanh",
        solver="lbfgs" if options.solver == "lbfgs" else "sgd",
        alpha=penalty if options.solver == "lbfgs" else penalty * batch / len(sample),  # counted once a batch
        batch_size=batch,
        learning_rate="adaptive",
        learning_rate_init=options.rate,
        tol=options.tolerance,
        max_iter=options.max_passes,
        random_state=sample.seed,
    )
    network.fit(learner.points(design, sample.X), learner.classes(sample), sample.weight)
    return Layers.of(network, len(learner.class_names(sample)))


def _all_trained(design: Design, tasks: list[tuple[Sample, int, float]], options: NetworkOptions) -> list[Layers]:
    """A network a core: the matrices are so small that BLAS's own threads would slow each one down."""
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    trained = []
    # The limit on passes is meant, so scikit-learn need not warn of it.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for start in tracked(range(0, len(tasks), CORES), "Batches of networks"):
            trained += in_threads(lambda task: _trained(design, *task, options), tasks[start : start + CORES])
    return trained


def learn(sample: Sample, options: NetworkOptions) -> learner.Member:
    design = Design.fit(sample, normal=True)  # it sees no label
    first, *others = masks = fold_masks(sample)
    train, test = sample.take(~first), sample.take(first)
    grid = list(itertools.product(options.units, options.penalties))
    tried = _all_trained(design, [(train, *each) for each in grid], options)
    errors = [learner.squared_error(layers.shares(learner.points(design, test.X)), test) for layers in tried]
    best = int(np.argmin(errors))
    rest = [replace(sample.take(~held), seed=sample.seed + at) for at, held in enumerate(others, 1)]
    folds = [tried[best], *_all_trained(design, [(each, *grid[best]) for each in rest], options)]
    held_out = np.empty((len(sample), len(learner.class_names(sample))))
    for held, layers in zip(masks, folds, strict=True):
        held_out[held] = layers.shares(learner.points(design, sample.X[held]))
    table = pd.DataFrame(grid, columns=["hidden units", "penalty"])
    table = table.assign(**{"squared error": errors, "chosen": table.index == best})
    note = f"{len(design.names)} inputs and {held_out.shape[1]} outputs. Errors are on the first fold."
    figures = {"inputs": len(design.names), "units": grid[best][0], "penalty": grid[best][1]}
    return learner.Member(Networks(design, folds), held_out, [Table("Network size", table, note)], figures)


fit = as_kind(learn)
