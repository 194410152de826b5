"""Balanced sets that lose no good row: clusters of good rows, each dealt evenly among the sets."""

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Chart, ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.models.shared.design import Design
from risk_pipeline.models.shared.fit_rows import balanced
from risk_pipeline.recipes.balanced_vote.two_step import two_step

BAD = -1  # the cluster and the set of a bad row, which belongs to every set
TRAITS = 3


def clusters(sample: Sample, count: int | None) -> Part:
    """Its state is each row's cluster."""
    good = sample.take(sample.y == 0)
    found = two_step(good, count)
    cluster = np.full(len(sample), BAD, dtype=np.int16)
    cluster[sample.y == 0] = found.cluster
    sizes = np.bincount(found.cluster)
    table = pd.DataFrame(
        {
            "cluster": np.arange(1, len(sizes) + 1),
            "good rows": sizes,
            "share": sizes / sizes.sum(),
            "stands out by": _traits(good, found.cluster),
        }
    )
    curve = pd.DataFrame({"clusters": np.arange(1, len(found.bic) + 1), "BIC": found.bic, "distance": found.distance})
    note = "The log-likelihood lost by merging down to this many clusters."
    blocks: list[ReportBlock] = [
        Table("Clusters of good rows", table, f"Merged from {found.pre_clusters} pre-clusters.", ["share"]),
        Chart("BIC by count of clusters", "line", curve, "clusters", ["BIC"]),
        Chart("Merge distance", "bar", curve, "clusters", ["distance"], note),
    ]
    summary = f"{len(good):,} good rows in {len(sizes)} cluster{'s' * (len(sizes) > 1)}"
    return Part(cluster, blocks, {"clusters": len(sizes), "pre_clusters": found.pre_clusters}, summary)


def _traits(sample: Sample, cluster: np.ndarray) -> list[str]:
    design = Design.fit(sample, normal=True)
    means = pd.DataFrame(design.apply(sample.X, np.float32)).groupby(cluster).mean().to_numpy()
    words = np.where(design.is_flag, np.where(means > 0, "often ", "seldom "), np.where(means > 0, "high ", "low "))
    names, strongest = design.names, np.argsort(-np.abs(means), axis=1, kind="stable")[:, :TRAITS]
    return [
        ", ".join(words[row, at] + names[at] for at in top if abs(means[row, at]) > 0.1)
        for row, top in enumerate(strongest)
    ]


def set_count(y: np.ndarray, most: int) -> int:
    """The rounded ratio of good rows to bad ones."""
    return int(np.clip(np.floor((y == 0).sum() / y.sum() + 0.5), 1, most))


def dealt(cluster: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each row's set. Any two sets differ by at most one row, in all and within each cluster."""
    good = np.flatnonzero(cluster != BAD)
    order = np.lexsort((np.random.default_rng(seed).permutation(len(good)), cluster[good]))
    sets = np.full(len(cluster), BAD, dtype=np.int16)
    sets[good[order]] = np.arange(len(good)) % count
    return sets


def balanced_sets(sample: Sample, cluster: np.ndarray, count: int) -> Part:
    """Its state is each row's set."""
    sets, good = dealt(cluster, count, sample.seed), cluster != BAD
    table = pd.crosstab(sets[good] + 1, cluster[good] + 1).add_prefix("cluster ").rename_axis(index="set", columns=None)
    table = table.assign(**{"good rows": table.sum(axis=1), "bad rows": (~good).sum()}).reset_index()
    note = "Every set holds all the bad rows. Weights even out what difference is left between the classes."
    summary = f"{len(table)} × about {good.sum() // len(table):,} good rows, each with all {(~good).sum():,} bad"
    return Part(sets, [Table("Balanced sets", table, note)], {"sets": len(table)}, summary)


def set_weights(sample: Sample, sets: np.ndarray, which: int | None) -> np.ndarray:
    """Balanced weights for the rows of one set and 0 for others; for no set, the sample's own."""
    return sample.weight if which is None else balanced(sample.y, sample.weight * np.isin(sets, [BAD, which]))
