"""Learners of classes, which are the grades or else good and bad."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import ReportBlock
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.stored import Stored
from risk_pipeline.models.shared.design import Design
from risk_pipeline.models.shared.fit_rows import classes


class Learner(Stored):
    def shares(self, X: pd.DataFrame) -> np.ndarray:
        """Rows × classes: the probability of each class, from best to worst."""
        raise NotImplementedError


@dataclass(frozen=True)
class Member(Stored, tag="member"):
    """The result of a member's `learn(sample, options)`."""

    learner: Learner
    held_out: np.ndarray  # each training row's shares, from a fit that did not see its label
    blocks: list[ReportBlock] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)


def class_names(sample: Sample) -> list[str]:
    return ["good", "bad"] if sample.grade is None else sample.grades


def indicators(sample: Sample) -> np.ndarray:
    return np.eye(len(class_names(sample)))[classes(sample)]


def bad_classes(sample: Sample) -> np.ndarray:
    return np.bincount(classes(sample), sample.y, len(class_names(sample))) > 0


def squared_error(shares: np.ndarray, sample: Sample) -> float:
    return float(np.average(np.square(shares - indicators(sample)).sum(axis=1), weights=sample.weight))


def softmax(scores: np.ndarray) -> np.ndarray:
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def product(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A matrix product in which a row gets the same digits whatever the size of its batch, unlike BLAS's."""
    return np.einsum("ij,jk->ik", np.ascontiguousarray(rows), np.ascontiguousarray(weights))


def points(design: Design, X: pd.DataFrame) -> np.ndarray:
    """The design, but flags keep their unit step: standardised, a rare level would lie far from the rest."""
    return design.apply(X) * np.where(design.is_flag, design.scale, 1)
