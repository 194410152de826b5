"""Logistic regression on WOE. With grades, each step down the scale gets its own bins and regression."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.stored import Stored
from risk_pipeline.models.shared.fit_rows import fold_masks
from risk_pipeline.models.shared.newton import Logistic, fit_logistic
from risk_pipeline.progress import tracked
from risk_pipeline.recipes.iterative import learner
from risk_pipeline.recipes.iterative.graded import as_kind
from risk_pipeline.scorecard.bins import Bins
from risk_pipeline.scorecard.regression_settings import Method, RegressionOptions


@dataclass(frozen=True)
class Step(Stored, tag="step"):
    """The probability of one class or a worse one."""

    bins: Bins
    regression: Logistic

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return self.regression.probability(self.bins.woe(X))


@dataclass(frozen=True)
class Ladder(learner.Learner, tag="ladder"):
    steps: list[Step | float]  # a number where all training rows lie on one side

    def shares(self, X: pd.DataFrame) -> np.ndarray:
        steps = [1.0, *self.steps, 0.0]
        worse = [step.probability(X) if isinstance(step, Step) else np.full(len(X), step) for step in steps]
        return np.diff(np.sort(worse, axis=0), axis=0)[::-1].T  # separate fits can cross, and sorting mends it


def _sides(sample: Sample) -> list[Sample]:
    classes = learner.classes(sample)
    steps = range(1, len(learner.class_names(sample)))
    return [replace(sample, y=(classes >= step).astype(np.int8)) for step in steps]


def _step(
    side: Sample, options: RegressionOptions, method: Method | None = None
) -> tuple[Step | float, Method, pd.DataFrame]:
    """The step by this method; without one, by the best of the five, with their comparison."""
    from risk_pipeline.scorecard.regression import Candidates  # scoring needs none of it

    table = pd.DataFrame()
    if (rate := float(np.average(side.y, weights=side.weight))) in (0, 1):
        return rate, "enter", table
    candidates = Candidates.of(side, options)
    search = candidates.search
    if method is None:
        table, method = search.compared()
    columns = list(search.chosen(method))
    regression = fit_logistic(search.X[:, columns], side.y, search.weight)
    return (Step(candidates.bins.keep([candidates.bins.columns[at] for at in columns]), regression), method, table)


def learn(sample: Sample, options: RegressionOptions) -> learner.Member:
    from risk_pipeline.scorecard.regression import NOTE

    steps, methods, tables = zip(*(_step(side, options) for side in _sides(sample)), strict=True)
    held_out = np.empty((len(sample), len(steps) + 1))
    for held in tracked(fold_masks(sample), "Logistic folds"):
        pairs = zip(_sides(sample.take(~held)), methods, strict=True)
        held_out[held] = Ladder([_step(side, options, method)[0] for side, method in pairs]).shares(sample.X[held])
    blocks: list[ReportBlock] = []
    for name, step, table in zip(learner.class_names(sample)[1:], steps, tables, strict=True):
        if isinstance(step, Step):
            target = "" if sample.grade is None else f": {name} or worse"
            kept = f"Kept: {', '.join(step.bins.columns) or 'no column'}."
            blocks.append(Table(f"Five regression selections{target}", table, f"{NOTE} {kept}"))
    return learner.Member(Ladder(list(steps)), held_out, blocks, {"selections": list(methods)})


fit = as_kind(learn)
