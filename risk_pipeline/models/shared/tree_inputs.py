"""Typed columns as the numbers that trees split on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.stored import Stored
from risk_pipeline.core.types import is_category, matrix
from risk_pipeline.models.shared.trees import Trees, joined

FEWEST_ROWS = 20  # rarer levels are pooled, or a tree could read a row's label off its level
LARGEST = float(np.finfo(np.float32).max) / 1e9  # scikit-learn sums a column in float32 to look for gaps


@dataclass(frozen=True)
class TreeInputs(Stored, tag="tree_inputs"):
    """Numbers stay as they are, gaps too. A category's levels are put in the order of a target's mean."""

    columns: list[str]
    places: dict[int, np.ndarray]  # by position in `columns`, then by code; the last code is the gap's

    @classmethod
    def fit(cls, sample: Sample, target: np.ndarray) -> "TreeInputs":
        places, overall = {}, np.average(target, weights=sample.weight)
        for at, (_, column) in enumerate(sample.X.items()):
            if is_category(column):
                size = len(column.cat.categories) + 1
                codes = column.array.codes.astype(np.intp) % size
                weight = np.bincount(codes, sample.weight, size)
                common = (np.bincount(codes, minlength=size) >= FEWEST_ROWS) & (weight > 0)
                total = np.bincount(codes, sample.weight * target, size)
                places[at] = np.divide(total, weight, out=np.full(size, overall), where=common)
        return cls(sample.columns, places)

    def apply(self, X: pd.DataFrame) -> np.ndarray:
        values = matrix(X[self.columns], np.float64)
        for at, places in self.places.items():
            values[:, at] = places[X[self.columns[at]].array.codes]
        return np.clip(values, -LARGEST, LARGEST).astype(np.float32)


def averaged(folds: list[tuple[TreeInputs, Trees]]) -> tuple[TreeInputs, Trees]:
    """The mean of the folds' trees as one sum. They share numbers, and each brings its own categories."""
    first = folds[0][0]
    columns, places, parts = list(first.columns), dict(first.places), [folds[0][1]]
    for inputs, trees in folds[1:]:
        moved = np.arange(len(inputs.columns), dtype=np.int32)
        for at, own in inputs.places.items():
            moved[at], places[len(columns)] = len(columns), own
            columns.append(inputs.columns[at])
        parts.append(replace(trees, feature=np.where(trees.feature < 0, -1, moved[trees.feature.clip(0)])))
    total = joined(parts)
    return TreeInputs(columns, places), replace(total, value=total.value / len(folds))
