"""k-means++ clusters, each of which predicts the mix of classes among its training rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.models.shared.design import Design
from risk_pipeline.models.shared.fit_rows import fold_masks, in_row_units
from risk_pipeline.progress import tracked
from risk_pipeline.recipes.iterative import learner
from risk_pipeline.recipes.iterative.graded import as_kind
from risk_pipeline.recipes.iterative.k_means_settings import ClusterOptions

FIT_ROWS = 10_000
SILHOUETTE_ROWS = 1500  # it needs every pair's distance
PURE_ROWS = 20  # a smaller cluster of one class is no finding


@dataclass(frozen=True)
class Clusters(learner.Learner, tag="clusters"):
    design: Design
    centres: np.ndarray
    mix: np.ndarray  # clusters × classes

    def cluster(self, X: pd.DataFrame) -> np.ndarray:
        return _nearest(learner.points(self.design, X), self.centres)

    def shares(self, X: pd.DataFrame) -> np.ndarray:
        return self.mix[self.cluster(X)]


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (np.square(centres).sum(axis=1) - 2 * learner.product(points, centres.T)).argmin(axis=1)


def _search(points: np.ndarray, weight: np.ndarray, most: int, seed: int) -> dict[int, tuple[float, np.ndarray]]:
    """The silhouette and the centres of each count of clusters."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import pairwise_distances, silhouette_score

    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(weight))[:FIT_ROWS]
    points, weight = points[rows], weight[rows]
    judged = points[:SILHOUETTE_ROWS]
    counts = range(2, min(most, len(np.unique(judged, axis=0)), len(judged) - 1) + 1)
    found, distances = {}, pairwise_distances(judged) if counts else None
    for count in tracked(counts, "Trying counts of clusters"):
        centres = KMeans(count, n_init=2, random_state=seed).fit(points, sample_weight=weight).cluster_centers_
        centres = centres.round(9)  # threads add up in any order
        if len(np.unique(cluster := _nearest(judged, centres))) > 1:
            found[count] = float(silhouette_score(distances, cluster, metric="precomputed")), centres
    return found or {1: (0.0, points[:1])}


def _mix(cluster: np.ndarray, count: int, sample: Sample) -> np.ndarray:
    """Each cluster's shares of the classes, drawn towards the overall ones by one row."""
    totals = np.zeros((count, len(learner.class_names(sample))))
    np.add.at(totals, (cluster, learner.classes(sample)), sample.weight)
    totals += totals.sum(axis=0) / totals.sum()
    return totals / totals.sum(axis=1, keepdims=True)


def _described(clusters: Clusters, cluster: np.ndarray, sample: Sample) -> list[ReportBlock]:
    names, count = learner.class_names(sample), len(clusters.centres)
    rows = np.zeros((count, len(names)), dtype=int)
    np.add.at(rows, (cluster, learner.classes(sample)), 1)
    marks = [
        ", ".join(
            f"{clusters.design.names[at]} {'↑' if centre[at] > 0 else '↓'}" for at in np.argsort(-np.abs(centre))[:3]
        )
        for centre in clusters.centres
    ]
    shares = {f"share {name}": clusters.mix[:, at] for at, name in enumerate(names)}
    table = pd.DataFrame({"cluster": range(1, count + 1), "rows": rows.sum(axis=1), **shares, "marked by": marks})
    pure = [
        Note(f"Cluster {at} separates fully: all its {own.sum():,} rows are {names[own.argmax()]}.")
        for at, own in enumerate(rows, 1)
        if own.max() == own.sum() >= PURE_ROWS
    ]
    return [Table("Clusters", table, percent=list(shares)), *pure]


def learn(sample: Sample, options: ClusterOptions) -> learner.Member:
    sample = in_row_units(sample)
    design = Design.fit(sample, normal=True)
    points = learner.points(design, sample.X)
    found = _search(points, sample.weight, options.max_clusters, sample.seed)
    count = max(found, key=lambda each: found[each][0])
    silhouette, centres = found[count]
    cluster = _nearest(points, centres)
    clusters = Clusters(design, centres, _mix(cluster, count, sample))
    held_out = np.empty((len(sample), clusters.mix.shape[1]))
    for held in fold_masks(sample):  # the centres saw no label, so only the mix needs folds
        held_out[held] = _mix(cluster[~held], count, sample.take(~held))[cluster[held]]
    curve = pd.DataFrame({"clusters": list(found), "silhouette": [each for each, _ in found.values()]})
    chart = Chart("Count of clusters", "line", curve, "clusters", ["silhouette"], f"Chosen: {count}.")
    blocks = [chart, *_described(clusters, cluster, sample)]
    return learner.Member(clusters, held_out, blocks, {"clusters": count, "silhouette": silhouette})


fit = as_kind(learn)
