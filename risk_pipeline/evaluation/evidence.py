"""What a judgement is made from, and what each of its parts returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import ReportBlock
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.decided import numbers
from risk_pipeline.evaluation.metrics import Ranking, clusters
from risk_pipeline.workflow.schema import Workflow


@dataclass
class Predictions:
    test: np.ndarray  # the probability of each test row
    cutoff: float
    held_out: np.ndarray | None = None  # of each training row; NaN where it was not held out
    grade: np.ndarray | None = None  # the name of each test row's likeliest grade
    importances: dict[str, float] = field(default_factory=dict)
    about: str = ""  # what kind of model it is, in a few words


@dataclass
class Evidence:
    workflow: Workflow
    train: Sample
    test: Sample
    models: dict[str, Predictions]  # the workflow's, and their rivals as "model: rival"
    columns: list[str]  # those that the scoring model reads
    scores: pd.DataFrame  # its probability, score and band (lowest risk first) on the test rows
    train_scores: pd.DataFrame  # the same on a random part of the training rows
    train_rows: np.ndarray  # the positions of that part
    returning: np.ndarray | None = None  # test rows whose client is in the training rows

    @property
    def scoring(self) -> Predictions:
        return self.models[self.workflow.model]

    @cached_property
    def ranking(self) -> Ranking:
        """The test rows under the scoring model."""
        return ranked(self.test, self.scoring.test)

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        """Under every model, the scoring one first and the models' own rivals last."""
        others = sorted(self.models.keys() - {self.workflow.model}, key=[*self.workflow.models, *self.models].index)
        return {self.workflow.model: self.ranking} | {n: self.ranking.alike(self.models[n].test) for n in others}

    @cached_property
    def amount(self) -> np.ndarray | None:
        assert self.test.context is not None
        return numbers(self.test.context, self.workflow.amount) if self.workflow.amount else None


@dataclass
class Finding:
    blocks: list[ReportBlock] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)

    def __add__(self, other: "Finding") -> "Finding":
        return Finding(self.blocks + other.blocks, self.metrics | other.metrics)


def ranked(sample: Sample, probability: np.ndarray, rows: Any = slice(None)) -> Ranking:
    """`probability` belongs to `rows`. A client's rows are one cluster, since they tend to share a label."""
    codes = sample.group if sample.client is None else sample.client
    cluster = None if codes is None else clusters(pd.factorize(np.where(codes < 0, np.nan, codes)[rows])[0])
    return Ranking(sample.y[rows], probability, sample.weight[rows], cluster)
