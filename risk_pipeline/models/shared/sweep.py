"""Shallow boosted trees on many rows. Asking every row every split's question takes vector instructions and no
branch, and is several times as fast as XGBoost's walk. The sums are XGBoost's to the last bit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from risk_pipeline.core.compiled import compiled, in_threads

MOST_NODES = 128  # in the mean tree; past it, a walk is faster
MOST_LEVELS = 63  # a split's set of levels is the bits of one integer
BLOCK, SHARE = 1024, 32_768  # rows that stay in the cache; rows that a core takes at a time


def _add_leaves(
    columns: np.ndarray, first: int, nodes: np.ndarray, value: np.ndarray, at: np.ndarray, total: np.ndarray
) -> None:
    for start in range(0, len(total), BLOCK):
        sums = total[start : start + BLOCK]
        for node in range(len(nodes)):
            column, gap_goes_left, levels = nodes[node, 0], nodes[node, 1] == 1, nodes[node, 2]
            own, left, right = np.uint32(node), np.uint32(nodes[node, 3]), np.uint32(nodes[node, 4])
            x, edge = columns[column, first + start :], value[node]
            if nodes[node, 5]:  # a root
                for row in range(len(sums)):
                    at[row] = own
            if left and levels:
                for row in range(len(sums)):
                    goes_left = gap_goes_left if x[row] != x[row] else not levels >> np.int32(x[row]) & 1
                    at[row] = at[row] if at[row] != own else left if goes_left else right
            elif left:
                for row in range(len(sums)):
                    goes_left = (x[row] < edge) | (gap_goes_left & (x[row] != x[row]))
                    at[row] = at[row] if at[row] != own else left if goes_left else right
            if node + 1 == len(nodes) or nodes[node + 1, 5]:
                for row in range(len(sums)):
                    sums[row] += value[at[row]]


@dataclass(frozen=True)
class Sweep:
    nodes: np.ndarray  # column, whether gaps go left, the levels that go right, both children, whether a root
    value: np.ndarray  # a split's edge, or a leaf's log-odds

    @classmethod
    def of(cls, trees: list[dict[str, Any]]) -> "Sweep | None":
        """From the trees of XGBoost's JSON model, where parents come before children. None if they do not suit."""
        sizes = [len(tree["parents"]) for tree in trees]
        if np.mean(sizes) > MOST_NODES or any(level >= MOST_LEVELS for tree in trees for level in tree["categories"]):
            return None
        parts = []
        for tree, root in zip(trees, np.cumsum([0, *sizes]), strict=False):
            levels = np.zeros(len(tree["parents"]), np.int64)
            owners = np.repeat(tree["categories_nodes"], tree["categories_sizes"]).astype(int)
            np.add.at(levels, owners, 1 << np.array(tree["categories"], np.int64))
            children = np.array([tree["left_children"], tree["right_children"]])
            children = np.where(children < 0, 0, children + root)
            is_root = np.arange(len(levels)) == 0
            parts.append(np.column_stack([tree["split_indices"], tree["default_left"], levels, *children, is_root]))
        return cls(np.concatenate(parts), np.concatenate([t["split_conditions"] for t in trees], dtype=np.float32))

    def margins(self, values: np.ndarray) -> np.ndarray:
        """The sum of the leaves, for column-major float32 rows."""
        total, add = np.zeros(len(values), np.float32), compiled(_add_leaves)

        def share(first: int) -> None:
            add(values.T, first, self.nodes, self.value, np.empty(BLOCK, np.uint32), total[first : first + SHARE])

        in_threads(share, range(0, len(values), SHARE))
        return total
