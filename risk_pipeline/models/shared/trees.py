"""The one tree scorer. Trees from scikit-learn or XGBoost are plain arrays, which score without either library."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from risk_pipeline.core.compiled import compiled, in_threads
from risk_pipeline.core.stored import Stored

BLOCK, SHARE = 1024, 16_384  # rows that stay in the cache while every tree visits them; rows for a core at a time
SWEPT = 127  # nodes at the top of a tree, for which asking every row is faster than following each row
PYTHON_WALKS = 30_000  # rows × trees that plain Python walks in about the time that Numba takes to load
_walked = 0


def _walk(
    columns: np.ndarray,
    first: int,
    roots: np.ndarray,
    nodes: np.ndarray,
    edges: np.ndarray,
    level_sets: np.ndarray,
    value: np.ndarray,
    total: np.ndarray,
    pushes: np.ndarray,
) -> None:
    """Add the leaves of the rows from `first` on to `total`, and the steps on their paths to `pushes` if it has rows.

    The loops over rows have no branch that depends on the data. Unsigned indices spare the test for negative ones.
    """
    at, moving = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint32)
    for start in range(0, total.shape[1], BLOCK):
        count, offset = min(BLOCK, total.shape[1] - start), np.uint64(first + start)
        sweep = count > SWEPT and not len(pushes) and level_sets.shape[1] == 1
        for root in roots:
            at[:count] = node = last = root
            while sweep and node <= last and node < root + SWEPT:
                column, left, right, gap_goes_right, level_set = nodes[node]
                x, own, edge, last = (
                    columns[column, first + start :],
                    np.uint32(node),
                    edges[node],
                    max(last, left, right),
                )
                if level_set:
                    bits = level_sets[level_set, 0]
                    for row in range(count):
                        goes_right = x[row] < 64 and bits >> np.uint64(x[row]) & np.uint64(1) > 0
                        goes_right |= (x[row] != x[row]) & (gap_goes_right > 0)
                        at[row] = at[row] if at[row] != own else right if goes_right else left
                elif left != node:
                    for row in range(count):
                        goes_right = (x[row] > edge) | ((x[row] != x[row]) & (gap_goes_right > 0))
                        at[row] = at[row] if at[row] != own else right if goes_right else left
                node += 1
            remaining = count if node <= last else 0
            for row in range(remaining):
                moving[row] = row
            while remaining:
                steps, remaining = remaining, 0
                for step in range(steps):
                    walker = moving[step]
                    here = at[walker]
                    cell = columns[nodes[here, 0], offset + walker]
                    turn = (cell > edges[here]) | ((cell != cell) & (nodes[here, 3] > 0))
                    if nodes[here, 4] and cell == cell:
                        word, bit = int(cell) // 64, np.uint64(int(cell) % 64)
                        turn = word < level_sets.shape[1] and level_sets[nodes[here, 4], word] >> bit & np.uint64(1) > 0
                    at[walker] = there = nodes[here, 1 + int(turn)]
                    if len(pushes):
                        pushes[start + walker, nodes[here, 0]] += value[0, there] - value[0, here]
                    moving[np.uint32(remaining)] = walker
                    remaining += int(nodes[there, 1] != there)
            for output in range(len(value)):
                sums, leaves = total[output, start:], value[output]
                for row in range(count):
                    sums[row] += leaves[at[row]]


@dataclass(frozen=True)
class Trees(Stored, tag="trees"):
    """A weighted sum of trees. The nodes of all trees share one set of arrays, with parents before children."""

    roots: np.ndarray
    children: np.ndarray  # nodes × (left, right)
    feature: np.ndarray  # negative at a leaf
    threshold: np.ndarray
    gap_goes_right: np.ndarray
    value: np.ndarray  # nodes × outputs, already times the tree's weight
    level_splits: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int32))  # (node, code that goes right)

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

    def predict(self, X: np.ndarray, start: float = 0.0) -> np.ndarray:
        """Rows × outputs, added up in the precision of `value`. Both libraries round the inputs to float32 first."""
        return self._added(X, np.empty((0, 0)), start)

    def contributions(self, X: np.ndarray) -> np.ndarray:
        """Rows × columns: how far the splits on each column move the first output, along the row's paths."""
        self._added(X, pushes := np.zeros(X.shape))
        return pushes

    def _added(self, X: np.ndarray, pushes: np.ndarray, start: float = 0.0) -> np.ndarray:
        global _walked
        width, arrays = self._arrays
        if X.shape[1] < width:  # the compiled walk checks no bounds
            raise ValueError(f"the trees read {width} columns, but got {X.shape[1]}")
        _walked += len(X) * len(self.roots)
        walk: Any = compiled(_walk) if _walked > PYTHON_WALKS or "numba" in sys.modules else _walk
        columns, roots = np.require(X.T, np.float32, ["C", "W"]), self.roots.astype(np.int64)

        def share(first: int) -> np.ndarray:
            total = np.full((self.value.shape[1], min(SHARE, len(X) - first)), start, self.value.dtype)
            walk(columns, first, roots, *arrays, total, pushes[first : first + SHARE])
            return total.T

        return np.ascontiguousarray(np.concatenate(in_threads(share, range(0, len(X) or 1, SHARE))))

    @cached_property
    def _arrays(self) -> tuple[int, tuple[np.ndarray, ...]]:
        """The columns that the trees need, and the nodes as `_walk` reads them. A leaf is its own child."""
        own, edges = np.arange(len(self.feature)), self.threshold.astype(np.float32)
        edges = np.where(edges > self.threshold, np.nextafter(edges, -np.inf), edges)
        children = np.where(self.feature < 0, own, self.children.T)
        (splits, codes), level_set = self.level_splits.T, np.zeros_like(own)
        level_set[splits] = np.unique(splits, return_inverse=True)[1] + 1
        level_sets = np.zeros((level_set.max() + 1, codes.max(initial=0) // 64 + 1), np.uint64)  # a bit for each code
        np.bitwise_or.at(level_sets, (level_set[splits], codes // 64), 1 << (codes % 64).astype(np.uint64))
        nodes = np.array([self.feature.clip(0), *children, self.gap_goes_right, level_set], np.uint32).T.copy()
        return max(self.feature.max() + 1, 1), (nodes, edges, level_sets, self.value.T.copy())


def joined(parts: list[Trees]) -> Trees:
    """The sum of several sums of trees."""
    arrays = {name: [getattr(part, name) for part in parts] for name in Trees.__match_args__}
    starts = np.cumsum([0, *map(len, arrays["feature"][:-1])], dtype=np.int32)
    for name in ("roots", "children", "level_splits"):
        moves = np.outer(starts, [1, 0]) if name == "level_splits" else starts
        arrays[name] = [array + move for array, move in zip(arrays[name], moves, strict=True)]
    return Trees(**{name: np.concatenate(each) for name, each in arrays.items()})


def load_walk() -> None:
    """Compile or load the walk for boosted trees now, so that no later call waits for it."""
    zero, leaf = np.zeros(1, np.float32), np.full((1, 2), -1)
    Trees(zero, leaf, leaf[:, 0], zero, zero, zero[:, None]).predict(np.zeros((PYTHON_WALKS + 1, 1)))
