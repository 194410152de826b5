"""Gaussian naive Bayes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Fitted, Model
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.models.naive_bayes_settings import NaiveBayes
from risk_pipeline.models.shared.design import Design

LEAST_SMOOTHING = 1e-9  # a column may be constant in one class


@dataclass(frozen=True)
class Normals(Model, tag="normals"):
    columns: list[str]
    design: Design
    prior: float  # the log-odds of bad before any column is seen
    means: np.ndarray  # (good, bad) × the design's outputs
    variances: np.ndarray

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return expit(sum(self.contributions(X).T, np.full(len(X), self.prior)))

    def contributions(self, X: pd.DataFrame) -> np.ndarray:
        values = self.design.apply(X)

        def deviance(label: int) -> np.ndarray:  # in place, as copies of so wide a matrix take most of the time
            found = values - self.means[label]
            found *= found
            found /= self.variances[label]
            found += np.log(self.variances[label])
            return found

        difference = deviance(0)
        difference -= deviance(1)
        return self.design.by_column(difference) / 2

    def importances(self) -> dict[str, float]:
        """Each column's share of the symmetric divergence between the two classes' normals."""
        apart = (self.variances + np.diff(self.means, axis=0) ** 2) / self.variances[::-1]
        divergence = self.design.by_column(apart.sum(axis=0) - 2)
        return dict(zip(self.columns, (divergence / (divergence.sum() or 1)).tolist(), strict=True))


def fit(sample: Sample, settings: NaiveBayes, earlier: Mapping[str, Any] | None = None) -> Fitted:
    return Fitted(train(sample, settings))


def train(sample: Sample, settings: NaiveBayes) -> Normals:
    design = Design.fit(sample, normal=settings.normal_scores)
    values = design.apply(sample.X)
    weights = np.array([sample.weight * (sample.y == label) for label in (0, 1)])
    good, bad = totals = weights.sum(axis=1, keepdims=True)
    means = weights @ values / totals
    variances = np.maximum(weights @ values**2 / totals - means**2, 0) + max(settings.smoothing, LEAST_SMOOTHING)
    if settings.pool_flags:
        variances[:, design.is_flag] = variances[:, design.is_flag].mean(axis=0)
    return Normals(sample.columns, design, np.log(bad / good).item(), means, variances)
