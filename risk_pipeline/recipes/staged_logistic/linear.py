"""The fitted regression: its dense terms, its hashed crosses, and their weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Model
from risk_pipeline.core.scale import expit
from risk_pipeline.core.stored import Stored
from risk_pipeline.models.shared.design import Design
from risk_pipeline.recipes.staged_logistic.curves import Curves
from risk_pipeline.recipes.staged_logistic.hashing import hashed

FLAG_HEIGHT = 0.5  # standardised, a rare level's flag would escape the penalty
BLOCK = 50_000  # rows whose terms are in memory at once


@dataclass(frozen=True)
class Terms(Stored, tag="terms"):
    design: Design
    curves: Curves
    crosses: list[list[str]]
    hash_columns: int

    @property
    def names(self) -> list[str]:
        return [*self.design.names, *(curve.name for curve in self.curves.curves)]

    @property
    def sources(self) -> list[list[str]]:
        """The columns behind each dense term, and then each cross."""
        columns = self.design.columns
        own = [[columns[at]] for at in self.design.source]
        return [*own, *(curve.columns for curve in self.curves.curves), *self.crosses]

    def dense(self, X: pd.DataFrame) -> np.ndarray:
        values, flags = self.design.apply(X), self.design.is_flag
        values[:, flags] *= FLAG_HEIGHT * self.design.scale[flags]
        return np.hstack([values, self.curves.apply(X)]) if self.curves.curves else values


@dataclass(frozen=True)
class Linear(Model, tag="linear"):
    columns: list[str]
    terms: Terms
    intercept: float  # as fitted
    correction: float  # undoes the thinning of good rows and the weight of bad ones
    weights: np.ndarray  # of the dense terms
    deviations: np.ndarray  # of the dense terms and then of each cross's effect, on the training rows
    hashed_columns: np.ndarray  # those that a training row landed in, in order
    hashed_weights: np.ndarray

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return expit(self.log_odds(X))

    def log_odds(self, X: pd.DataFrame) -> np.ndarray:
        def total(effects: np.ndarray) -> np.ndarray:  # term by term, so that a batch's size moves no digit
            return sum(effects.T, np.full(len(effects), self.intercept + self.correction))

        return self._in_blocks(X, total)

    def contributions(self, X: pd.DataFrame) -> np.ndarray:
        return self._in_blocks(X, self._by_column)

    def importances(self) -> dict[str, float]:
        sizes = np.r_[np.abs(self.weights), np.ones(len(self.terms.crosses))] * self.deviations
        return dict(zip(self.columns, self._by_column(sizes[None])[0].tolist(), strict=True))

    def cross_effects(self, X: pd.DataFrame) -> np.ndarray:
        landed = hashed(X, self.terms.crosses, self.terms.hash_columns)
        at = np.searchsorted(self.hashed_columns, landed).clip(max=len(self.hashed_columns) - 1)
        return np.where(self.hashed_columns[at] == landed, self.hashed_weights[at], 0.0)

    def _in_blocks(self, X: pd.DataFrame, summary: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        results = []
        for start in range(0, max(len(X), 1), BLOCK):
            block = X.iloc[start : start + BLOCK]
            effects = self.terms.dense(block)
            effects *= self.weights
            results.append(summary(np.hstack([effects, self.cross_effects(block)]) if self.terms.crosses else effects))
        return np.concatenate(results)

    def _by_column(self, effects: np.ndarray) -> np.ndarray:
        """A term of several columns is shared equally among them."""
        sums = np.zeros((len(effects), len(self.columns)), order="F")
        position = {name: at for at, name in enumerate(self.columns)}
        for effect, sources in zip(effects.T, self.terms.sources, strict=True):
            for name in sources:
                sums[:, position[name]] += effect / len(sources)
        return sums
