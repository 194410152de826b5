"""A learner as a model: the probability of bad, each grade's probability, reasons and factors."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Fitted, Model
from risk_pipeline.core.sample import Sample
from risk_pipeline.models.shared import what_if
from risk_pipeline.recipes.iterative.learner import Learner, Member, bad_classes


@dataclass(frozen=True)
class Graded(Model, tag="graded"):
    """A learner as a model. The probability of bad is the sum of the bad classes' probabilities."""

    columns: list[str]
    learner: Learner
    bad: np.ndarray  # a mask of the classes
    grades: list[str]
    reference: dict[str, float]
    calibrated: bool = False  # with grades: recalibrating the probability of bad would part it from theirs
    factors: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, learner: Learner, sample: Sample) -> "Graded":
        grades = [] if sample.grade is None else sample.grades
        return cls(sample.columns, learner, bad_classes(sample), grades, what_if.reference_row(sample), bool(grades))

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return bad_share(self.learner.shares(X), self.bad)

    def probability_and_details(self, X: pd.DataFrame) -> tuple[np.ndarray, dict[str, Any]]:
        shares = self.learner.shares(X)
        details = {f"probability_{grade}": shares[:, at] for at, grade in enumerate(self.grades)}
        if self.grades:
            details["grade"] = pd.array(self.grades, dtype="str")[shares.argmax(axis=1)]
        return bad_share(shares, self.bad), details

    def contributions(self, X: pd.DataFrame) -> np.ndarray:
        return what_if.contributions(self.probability, X, self.reference, self.factors)

    def importances(self) -> dict[str, float]:
        return self.factors

    def with_factors(self, sample: Sample) -> "Graded":
        return replace(self, factors=what_if.factors(self.learner.shares, sample))


def bad_share(shares: np.ndarray, bad: np.ndarray) -> np.ndarray:
    return np.clip(shares[..., bad].sum(axis=-1), 0, 1)


def as_kind(learn: Callable[[Sample, Any], Member]) -> Callable[..., Fitted]:
    """The `fit` that makes a member a kind of model of its own."""

    def fit(sample: Sample, settings: Any, earlier: Any) -> Fitted:
        member = learn(sample, settings)
        model = Graded.of(member.learner, sample).with_factors(sample)
        return Fitted(model, bad_share(member.held_out, model.bad), member.blocks, member.figures)

    return fit
