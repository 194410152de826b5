"""Fitted scikit-learn trees as plain arrays, which score without scikit-learn and save without pickle."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from risk_pipeline.core.compiled import compiled, in_threads
from risk_pipeline.core.stored import Stored

FEW_WALKS = 20_000  # up to this many rows × trees, plain Python is done before Numba has loaded
BLOCK = 4096  # rows that stay in the cache while every tree visits them


def _add_leaves(
    X: np.ndarray,
    roots: np.ndarray,
    children: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    gap_goes_right: np.ndarray,
    value: np.ndarray,
    total: np.ndarray,
) -> None:
    for root in roots:
        for row in range(len(X)):
            node = root
            while feature[node] >= 0:
                x = X[row, feature[node]]
                right = gap_goes_right[node] if x != x else x > threshold[node]
                node = children[node, int(right)]
            for output in range(value.shape[1]):
                total[row, output] += value[node, output]


@dataclass(frozen=True)
class Trees(Stored, tag="trees"):
    """A weighted sum of trees. The nodes of all trees share one set of arrays."""

    roots: np.ndarray
    children: np.ndarray  # nodes × (left, right)
    feature: np.ndarray  # negative at a leaf
    threshold: np.ndarray
    gap_goes_right: np.ndarray
    value: np.ndarray  # nodes × outputs, already times the tree's weight

    @classmethod
    def of(cls, estimator: Any, classes: int | None = None) -> "Trees":
        """A tree, or the mean of a random or extra-trees forest.

        The outputs are a regressor's targets or a classifier's probabilities. With `classes`, the labels
        must be 0 to `classes` - 1, and one that the fit never saw gets a column of zeros.
        """
        trees = getattr(estimator, "estimators_", [estimator])
        values = [tree.tree_.value.reshape(tree.tree_.node_count, -1) / len(trees) for tree in trees]
        if classes is not None:
            places = np.eye(classes)[estimator.classes_.astype(int)]
            values = [value @ places for value in values]
        return cls.summing(trees, values)

    @classmethod
    def summing(cls, trees: Sequence[Any], values: Sequence[np.ndarray]) -> "Trees":
        """The sum of these trees, each with new values (nodes × outputs), as boosting needs."""
        shapes = [tree.tree_ for tree in trees]
        roots = np.cumsum([0, *(shape.node_count for shape in shapes[:-1])])
        children = [np.column_stack([shape.children_left, shape.children_right]) for shape in shapes]
        return cls(
            roots.astype(np.int32),
            np.concatenate([each + root for each, root in zip(children, roots, strict=True)], dtype=np.int32),
            np.concatenate([shape.feature for shape in shapes], dtype=np.int32),
            np.concatenate([shape.threshold for shape in shapes]),
            np.concatenate([shape.missing_go_to_left == 0 for shape in shapes]),
            np.concatenate([value.reshape(len(value), -1) for value in values], dtype=np.float64),
        )

    def __len__(self) -> int:
        return len(self.roots)

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Rows × outputs. Like scikit-learn, it rounds the inputs to float32 first."""
        if X.shape[1] <= self.feature.max():  # the compiled walk checks no bounds
            raise ValueError(f"the trees read {self.feature.max() + 1} columns, but got {X.shape[1]}")
        total = np.zeros((len(X), self.value.shape[1]))
        nodes = (self.roots, self.children, self.feature, self.threshold, self.gap_goes_right, self.value)
        if len(X) * len(self) <= FEW_WALKS:
            _add_leaves(X.astype(np.float32), *nodes, total)
        else:
            walk = compiled(_add_leaves)
            blocks = [slice(start, start + BLOCK) for start in range(0, len(X), BLOCK)]
            in_threads(lambda rows: walk(np.array(X[rows], np.float32, order="C"), *nodes, total[rows]), blocks)
        return total


def joined(parts: list[Trees]) -> Trees:
    """The sum of several sums of trees."""
    arrays = {f.name: [getattr(part, f.name) for part in parts] for f in fields(Trees)}
    starts = np.cumsum([0, *(len(part.feature) for part in parts[:-1])], dtype=np.int32)
    for name in ("roots", "children"):
        arrays[name] = [array + start for array, start in zip(arrays[name], starts, strict=True)]
    return Trees(**{name: np.concatenate(each) for name, each in arrays.items()})
