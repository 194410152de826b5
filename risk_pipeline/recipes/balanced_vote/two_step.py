"""TwoStep clustering of numbers and categories, which chooses its own count of clusters."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy
from sklearn.cluster import Birch

from risk_pipeline.core.sample import Sample
from risk_pipeline.models.shared.design import Design

TREE_ROWS = 5000  # a random draw of this many rows grows the tree; then every row joins a pre-cluster
PRE_CLUSTERS = 250  # at most
BIC_LEVELS_OFF = 0.04  # a further cluster gains under this share of what the second gained
CLEAR_JUMP = 1.15  # the largest jump in merge distance wins only by this factor over the next


@dataclass(frozen=True)
class Clustering:
    cluster: np.ndarray  # of each row, from 0 for the largest
    pre_clusters: int
    bic: np.ndarray  # for 1, 2, … clusters
    distance: np.ndarray  # the log-likelihood lost by merging down to 1, 2, … clusters


@dataclass(frozen=True)
class Likelihood:
    """A cluster is one row of sums: weight, the numbers, their squares, and the weight of each level."""

    numbers: int
    categories: int

    def cost(self, sums: np.ndarray) -> np.ndarray:
        """The negative log-likelihood, but for a constant, of independent normals and multinomials."""
        weight = sums[..., :1]
        means, squares, levels = np.split(sums[..., 1:] / weight, [self.numbers, 2 * self.numbers], axis=-1)
        # Adding the whole table's variance, which is 1, keeps a cluster of equal rows finite.
        return weight[..., 0] * (np.log1p(squares - means**2).sum(-1) / 2 - xlogy(levels, levels).sum(-1))

    def parameters(self, sums: np.ndarray) -> int:
        return sums.shape[-1] - 1 - self.categories


def two_step(sample: Sample, count: int | None = None, most: int = 15) -> Clustering:
    """Cluster the rows, without their labels, into `count` clusters or else the best count up to `most`."""
    numbers, levels, categories = _encoded(sample)
    pre_cluster = _pre_clusters(np.hstack([numbers, levels]), sample.seed)
    weight = np.maximum(sample.weight / sample.weight.mean(), 1e-9)
    parts = [np.ones(len(sample)), *numbers.T, *np.square(numbers.T), *levels.T]
    sums = np.column_stack([np.bincount(pre_cluster, weight * part) for part in parts])
    likelihood = Likelihood(numbers.shape[1], categories)
    owners, distance = merge_all(sums, likelihood)
    costs = likelihood.cost(sums.sum(0)) - np.append(0, distance.cumsum())
    bic = 2 * costs + np.arange(1, len(sums) + 1) * likelihood.parameters(sums) * np.log(len(sample))
    count = min(count or best_count(bic[: most + 1], distance), len(sums))
    cluster = np.unique(owners[count - 1], return_inverse=True)[1][pre_cluster]
    by_size = np.argsort(np.argsort(-np.bincount(cluster, weight), kind="stable"))
    shown = max(most, count)
    return Clustering(by_size[cluster], len(sums), bic[:shown], np.append(distance, np.nan)[:shown])


def _encoded(sample: Sample) -> tuple[np.ndarray, np.ndarray, int]:
    """Standardised numbers, and a 0 or 1 for every level. A number's being missing is a category too."""
    design = Design.fit(sample, levels=10)
    values, is_flag = design.apply(sample.X, np.float32), design.is_flag
    flags, source = values[:, is_flag] > 0, design.source[is_flag]
    others = [~flags[:, source == column].any(1) for column in np.unique(source)]
    levels = np.column_stack([flags, *(other for other in others if other.any())])
    return values[:, ~is_flag], levels.astype(np.float32), len(others)


def _pre_clusters(points: np.ndarray, seed: int) -> np.ndarray:
    """One pass grows a tree of clustering features. If it gets too large, it restarts with more room."""
    if not points.shape[1]:
        return np.zeros(len(points), dtype=np.int64)
    drawn = points[np.random.default_rng(seed).permutation(len(points))[:TREE_ROWS]].astype(np.float64)
    radius = 0.1 * np.sqrt(drawn.var(0).sum()) + 1e-6
    while True:
        tree = Birch(threshold=radius, n_clusters=None, compute_labels=False)
        for start in range(0, len(drawn), PRE_CLUSTERS + 1):
            if len(tree.partial_fit(drawn[start : start + PRE_CLUSTERS + 1]).subcluster_centers_) > PRE_CLUSTERS:
                break
        else:
            return np.unique(tree.predict(points), return_inverse=True)[1]
        radius *= 1.35 if start <= PRE_CLUSTERS + 1 else 1.1  # a tree that fills at once needs much more room


def merge_all(sums: np.ndarray, likelihood: Likelihood) -> tuple[list[np.ndarray], np.ndarray]:
    """Merge the pairs that lose least. For 1, 2, … clusters: who owns each pre-cluster, and the loss."""
    sums, cost = sums.copy(), likelihood.cost(sums)
    loss, alive = np.full((len(sums), len(sums)), np.inf), np.ones(len(sums), dtype=bool)

    def measure(one: int, others: np.ndarray) -> None:
        merged = likelihood.cost(sums[one] + sums[others])
        loss[one, others] = loss[others, one] = merged - cost[one] - cost[others]

    for one in range(1, len(sums)):
        measure(one, np.arange(one))
    owners, distances = [np.arange(len(sums))], []
    for _ in range(len(sums) - 1):
        kept, gone = divmod(int(loss.argmin()), len(sums))
        distances.append(loss[kept, gone])
        owners.append(np.where(owners[-1] == gone, kept, owners[-1]))
        sums[kept] += sums[gone]
        cost[kept], alive[gone] = likelihood.cost(sums[kept]), False
        loss[gone] = loss[:, gone] = np.inf
        measure(kept, np.flatnonzero(alive & (np.arange(len(sums)) != kept)))
    return owners[::-1], np.array(distances[::-1])


def best_count(bic: np.ndarray, distance: np.ndarray) -> int:
    """BIC gives a ceiling. Below it, take the count from which one more merge would be the largest jump."""
    gain = -np.diff(bic)
    if not len(gain) or gain[0] <= 0:
        return 1
    ceiling = 1 + int(np.argmax(np.append(gain[:-1], 0) < BIC_LEVELS_OFF * gain[0]))
    distance = np.maximum(np.append(distance, 0), 1e-9)
    jump = distance[: ceiling - 1] / distance[1:ceiling]  # for 2, 3, … clusters
    if len(jump) < 2:
        return ceiling
    first, second = np.argsort(-jump, kind="stable")[:2]
    return 2 + int(first if jump[first] > CLEAR_JUMP * jump[second] else max(first, second))
