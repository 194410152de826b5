"""A learner as a model: the probability of bad, each grade's probability, reasons and factors."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Fitted, Model
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import logit
from risk_pipeline.core.types import is_category
from risk_pipeline.models.shared.fit_rows import balanced
from risk_pipeline.recipes.iterative.learner import Learner, Member, bad_classes

COMMON = 0.05  # the share of rows that a level needs to be the one that others are compared with
MOST_REASONS = 50  # columns that can be a reason: each costs a prediction for every explained row
FACTOR_PREDICTIONS = 15_000  # shared among the columns


def reference_row(sample: Sample) -> dict[str, float]:
    """What reasons compare with: each number's median among good rows, each category's safest common code."""
    row = {}
    for name, column in sample.X.items():
        if is_category(column):
            codes = column.array.codes.astype(np.intp) + 1
            weight, bad = np.bincount(codes, sample.weight), np.bincount(codes, sample.weight * sample.y)
            common = np.flatnonzero(weight >= min(COMMON * weight.sum(), weight.max()))
            row[str(name)] = float(common[(bad[common] / weight[common]).argmin()] - 1)
        else:
            row[str(name)] = float(column[sample.y == 0].median())
    return row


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
        return cls(sample.columns, learner, bad_classes(sample), grades, reference_row(sample), bool(grades))

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return bad_share(self.learner.shares(X), self.bad)

    def details(self, X: pd.DataFrame) -> dict[str, Any]:
        if not self.grades:
            return {}
        shares = self.learner.shares(X)
        each = {f"probability_{grade}": shares[:, at] for at, grade in enumerate(self.grades)}
        return each | {"grade": pd.array(self.grades, dtype="str")[shares.argmax(axis=1)]}

    def contributions(self, X: pd.DataFrame) -> np.ndarray:
        """How far the log-odds of bad would fall if the value were the reference row's."""
        tried = sorted(self.columns, key=lambda name: -self.factors.get(name, 0))[:MOST_REASONS]
        log_odds = logit(bad_share(self.each_replaced(X, self._reference_like(X), tried), self.bad))
        pushes = np.zeros((len(X), len(self.columns)))
        pushes[:, pd.Index(self.columns).get_indexer(tried)] = (log_odds[-1] - log_odds[:-1]).T
        return pushes

    def importances(self) -> dict[str, float]:
        return self.factors

    def with_factors(self, sample: Sample) -> "Graded":
        """A column's factor is how much probability moves between classes when its values are shuffled."""
        rng, rows = np.random.default_rng(sample.seed), np.clip(FACTOR_PREDICTIONS // len(self.columns), 50, 300)
        chances = balanced(sample.y, sample.weight) / sample.weight.sum()  # or rare bad rows would never be drawn
        X, others = (sample.take(rng.choice(len(sample), rows, p=chances)).X for _ in range(2))
        shares = self.each_replaced(X, others, self.columns)
        moved = np.abs(shares[:-1] - shares[-1]).sum(axis=2).mean(axis=1) / 2
        return replace(self, factors=dict(zip(self.columns, moved.tolist(), strict=True)))

    def each_replaced(self, X: pd.DataFrame, others: pd.DataFrame, names: list[str]) -> np.ndarray:
        """Turns × rows × classes: each named column in turn is taken from `others`, and lastly none."""
        turns = np.array([*names, None])
        both = pd.concat([X[self.columns], others[self.columns]], ignore_index=True)
        shares = np.empty((len(turns), len(X), len(self.bad)))
        block = max(1, 4_000_000 // (len(turns) * len(self.columns)))  # rows whose copies fit in a few dozen megabytes
        for start in range(0, len(X), block):
            rows = np.arange(start, min(start + block, len(X)))
            copies = {
                name: both[name].array[(rows + len(X) * (turns[:, None] == name)).ravel()] for name in self.columns
            }
            shares[:, rows] = self.learner.shares(pd.DataFrame(copies)).reshape(len(turns), len(rows), -1)
        return shares

    def _reference_like(self, X: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        for name, value in self.reference.items():
            values, dtype = np.full(len(X), value), X[name].dtype
            category = is_category(X[name])
            columns[name] = pd.Categorical.from_codes(values.astype(int), dtype=dtype) if category else values
        return pd.DataFrame(columns)


def bad_share(shares: np.ndarray, bad: np.ndarray) -> np.ndarray:
    return np.clip(shares[..., bad].sum(axis=-1), 0, 1)


def as_kind(learn: Callable[[Sample, Any], Member]) -> Callable[..., Fitted]:
    """The `fit` that makes a member a kind of model of its own."""

    def fit(sample: Sample, settings: Any, earlier: Any) -> Fitted:
        member = learn(sample, settings)
        model = Graded.of(member.learner, sample).with_factors(sample)
        return Fitted(model, bad_share(member.held_out, model.bad), member.blocks, member.figures)

    return fit
