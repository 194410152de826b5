"""What a model's months are compared with. It is small, and kept with the model."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import logit
from risk_pipeline.core.stored import Stored
from risk_pipeline.core.types import is_category
from risk_pipeline.evaluation.drift import Histogram, expected_of
from risk_pipeline.evaluation.evidence import ranked
from risk_pipeline.evaluation.metrics import effective_rows, ratio, standard_error


@dataclass(frozen=True)
class Baseline(Stored, tag="baseline"):
    histogram: Histogram
    rows: float  # effective ones
    kind: Literal["steady", "history", "calendar"] = "steady"


@dataclass(frozen=True)
class Reference(Stored, tag="reference"):
    columns: dict[str, Baseline]
    score: Baseline  # of the test rows, since a model is surer of the rows that it was trained on
    auc: float
    auc_error: float
    trained_until: str  # the last month with training rows, as 2024-03; empty without time
    key: str  # equal for references with the same bins
    implied_auc: float  # of the test rows

    def estimated_auc(self, probability: np.ndarray, weight: np.ndarray) -> float:
        """What the probabilities imply, less what that overstated in the test beyond chance."""
        gap, chance = self.implied_auc - self.auc, 2 * self.auc_error
        return min(implied_auc(probability, weight) - (gap - chance**2 / gap if abs(gap) > chance else 0), 1)


def implied_auc(probability: np.ndarray, weight: np.ndarray) -> float:
    """The AUC to expect if probabilities are true: each row counts as partly bad and partly good."""
    step = ((logit(probability) + 28) * 200).astype(np.int64)
    good, bad = np.bincount(step, weight * (1 - probability)), np.bincount(step, weight * probability)
    return ratio((bad * (good.cumsum() - good / 2)).sum(), bad.sum() * good.sum())


def reference(train: Sample, columns: list[str], test: Sample, probability: np.ndarray) -> Reference:
    """`columns` are those that the model reads, and `probability` is its output on the test rows."""
    baselines = dict(zip(columns, in_threads(lambda name: _baseline(name, train, test), columns), strict=True))
    ranking = ranked(test, probability)
    bins = [(name, b.histogram.edges, b.histogram.levels) for name, b in baselines.items()]
    return Reference(
        baselines,
        Baseline(Histogram.of(probability, test.weight), effective_rows(test.weight)),
        ranking.auc,
        standard_error(ranking.influence("auc"), ranking.cluster) if ranking.has_both else np.nan,
        "" if train.time is None else str(train.time.max().astype("datetime64[M]")),
        hashlib.sha256(repr(bins).encode()).hexdigest()[:16],
        implied_auc(probability, test.weight),
    )


def _baseline(name: str, train: Sample, test: Sample) -> Baseline:
    origin = train.origins[name]
    # A training row counts towards its own frequency, so only unseen rows show what an encoding usually is.
    sample = test if origin.kind == "encoding" and len(test) and not is_category(train.X[name]) else train
    histogram = expected_of(sample.X[name], sample.weight)
    if origin.is_history:
        return Baseline(histogram, effective_rows(sample.weight), "history")
    return Baseline(histogram, effective_rows(sample.weight), "calendar" if origin.kind == "calendar" else "steady")
