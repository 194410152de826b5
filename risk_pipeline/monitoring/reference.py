"""What a version's months are compared with. It is small, holds no row, and is kept with the version."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import logit
from risk_pipeline.core.stored import Stored
from risk_pipeline.core.types import is_category
from risk_pipeline.evaluation.drift import Histogram, expected_of
from risk_pipeline.evaluation.metrics import Ranking, effective_rows, mean, ratio, standard_error
from risk_pipeline.monitoring.effects import UsualPoints

Kind = Literal["steady", "history", "calendar"]


@dataclass(frozen=True)
class Baseline(Stored, tag="baseline"):
    histogram: Histogram
    rows: float  # effective ones
    kind: Kind = "steady"


@dataclass(frozen=True)
class Reference(Stored, tag="reference"):
    columns: dict[str, Baseline]
    score: Baseline
    auc: float  # in the test
    auc_error: float
    trained_until: str  # the time of the last training row, or in format 1 its month; empty without time
    key: str  # equal for references with the same bins
    implied_auc: float  # of the test rows
    level: float = 1.0  # the test's observed bad rate over its predicted one
    points: UsualPoints | None = None
    lines: pd.DataFrame | None = None  # of a card, with each one's share of the training period

    @property
    def training_ends(self) -> np.datetime64:
        """The first instant after the training rows, on the workflow's clock."""
        unit: Any = "M" if len(self.trained_until) == len("2024-03") else "us"
        return (np.datetime64(self.trained_until) + np.timedelta64(1, unit)).astype("datetime64[us]")

    def with_test(self, test: Ranking) -> "Reference":
        """The same, with the figures of the version's test."""
        return replace(
            self,
            auc=test.auc,
            auc_error=standard_error(test.influence("auc"), test.cluster) if test.has_both else np.nan,
            implied_auc=implied_auc(test.p, test.weight),
            level=ratio(test.bad_rate.value, mean(test.p, test.weight)),
        )

    def with_test_of(self, parent: "Reference") -> "Reference":
        """The same, for a refit, which is expected to do as well as the version that was tested."""
        tested = {name: getattr(parent, name) for name in ("auc", "auc_error", "implied_auc", "level")}
        return replace(self, **tested)

    def estimated_auc(self, probability: np.ndarray, weight: np.ndarray) -> float:
        """What the probabilities imply, less what that overstated in the test beyond chance."""
        gap, chance = self.implied_auc - self.auc, 2 * self.auc_error
        return min(implied_auc(probability, weight) - (gap - chance**2 / gap if abs(gap) > chance else 0), 1)


def implied_auc(probability: np.ndarray, weight: np.ndarray) -> float:
    """The AUC to expect if probabilities are true: each row counts as partly bad and partly good."""
    step = ((logit(probability) + 28) * 200).astype(np.int64)
    good, bad = np.bincount(step, weight * (1 - probability)), np.bincount(step, weight * probability)
    return ratio((bad * (good.cumsum() - good / 2)).sum(), bad.sum() * good.sum())


def reference(train: Sample, columns: list[str], unseen: Sample, probability: np.ndarray) -> Reference:
    """The usual spread of these columns, and of the score. It has no test figures yet.

    `train` holds the scored rows of the training period, labelled or not. `probability` is of the later rows
    `unseen`, since a model is surer of the rows that it was trained on. Where there are none, pass `train`
    again, and the score is then judged from month to month.
    """
    baselines = dict(zip(columns, in_threads(lambda name: _baseline(name, train, unseen), columns), strict=True))
    bins = [(name, b.histogram.edges, b.histogram.levels) for name, b in baselines.items()]
    kind: Kind = "history" if unseen is train else "steady"
    return Reference(
        baselines,
        Baseline(Histogram.of(probability, unseen.weight), effective_rows(unseen.weight), kind),
        np.nan,
        np.nan,
        "" if train.time is None else str(train.time.max()),
        hashlib.sha256(repr(bins).encode()).hexdigest()[:16],
        np.nan,
    )


def _baseline(name: str, train: Sample, unseen: Sample) -> Baseline:
    origin = train.origins[name]
    # A training row counts towards its own frequency, so only unseen rows show what an encoding usually is.
    is_frequency = origin.kind == "encoding" and not is_category(train.X[name])
    sample = unseen if is_frequency else train
    histogram, rows = expected_of(sample.X[name], sample.weight), effective_rows(sample.weight)
    if origin.is_history or (is_frequency and unseen is train):
        return Baseline(histogram, rows, "history")
    return Baseline(histogram, rows, "calendar" if origin.kind == "calendar" else "steady")
