"""Columns whose link to the label reverses over time."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.keys import group_codes
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.core.sample import Sample
from risk_pipeline.selection.shared.groups import grouped, title
from risk_pipeline.selection.shared.histograms import binned, binned_auc, histogram, lifts, mid_ranks, row_weights
from risk_pipeline.selection.shared.verdicts import untested
from risk_pipeline.selection.time_consistency_settings import TimeConsistency

JOINT_CELLS = 256


def select(sample: Sample, settings: TimeConsistency) -> Selection:
    if sample.time is None:
        return untested(sample, "the workflow has no `time`")
    months = _first_and_last_month(sample.time)
    if settings.rule == "published" and months[0] == months[1]:
        return untested(sample, "the published rule needs two training months")
    weight = row_weights(sample.weight)

    def judge(group: list[str]) -> tuple[float, float, float]:
        codes = _joint_bins(sample.X, group)
        early, late = months if settings.rule == "published" else _outer_thirds(codes)
        size = int(codes.max()) + 1
        before, after = (histogram(codes[rows], sample.y[rows], weight[rows], size) for rows in (early, late))
        early_auc, late_auc = binned_auc(lifts(before), before), binned_auc(lifts(before), after)
        if not (late_auc < 0.5 and early_auc > 0.5):
            return early_auc, late_auc, np.nan
        # Each period must contradict the other: a column that was noise and came to matter has not reversed.
        forward = _p_value(lifts(before), after, codes, late, sample)
        if forward >= settings.significance:
            return early_auc, late_auc, forward
        return early_auc, late_auc, max(forward, _p_value(lifts(after), before, codes, early, sample))

    groups, blocks = grouped(sample.X, settings.groups)
    units = [[name] for name in sample.columns] + [group for group in groups if len(group) > 1]
    found = pd.DataFrame(in_threads(judge, units), columns=["early_auc", "late_auc", "p_value"], dtype=float)
    if settings.rule == "published":
        failed = (found["early_auc"] <= 0.5) | (found["late_auc"] <= 0.5)
    else:
        failed = found["p_value"] < settings.significance
    reasons: dict[str, str] = {}
    for position, early_auc, late_auc, _ in found[failed].itertuples():
        together = f" in the group {title(units[position])}" if len(units[position]) > 1 else ""
        reason = f"inconsistent over time{together}: AUC {early_auc:.3f} early, then {late_auc:.3f}"
        reasons = dict.fromkeys(units[position], reason) | reasons
    points = found.assign(verdict=np.where(failed, "dropped", "kept")).dropna(subset=["early_auc", "late_auc"])
    blocks.append(
        Chart("Each column alone, learned early", "scatter", points, "early_auc", ["late_auc"], series="verdict")
    )
    figures = found[: len(sample.columns)].to_dict("list")
    return Selection.dropping(sample.columns, reasons, figures, blocks=blocks)


def _first_and_last_month(time: np.ndarray) -> tuple[slice, slice]:
    first, last = time[[0, -1]].astype("datetime64[M]")
    end, start = np.searchsorted(time, np.array([first + 1, last]).astype(time.dtype))
    return slice(0, int(end)), slice(int(start), len(time))


def _outer_thirds(codes: np.ndarray) -> tuple[slice, slice]:
    """The stretches that hold the first and last thirds of the values, with the gaps among them."""
    present = range(len(codes)) if codes.all() else np.flatnonzero(codes > 0)
    third = len(present) // 3
    if third == 0:
        return slice(0), slice(0)
    return slice(present[0], present[third]), slice(present[-third], present[-1] + 1)


def _joint_bins(X: pd.DataFrame, group: list[str]) -> np.ndarray:
    """A bin for each combination of the columns' coarse bins, and 0 where all are missing."""
    if len(group) == 1:
        return binned(X[group[0]])
    bins = max(2, round(JOINT_CELLS ** (1 / len(group))))
    coarse = pd.DataFrame({name: binned(X[name], bins) for name in group})
    return group_codes(coarse.where(coarse > 0), group)


def _p_value(scores: np.ndarray, counts: np.ndarray, codes: np.ndarray, rows: slice, sample: Sample) -> float:
    """The chance of an AUC this far below 0.5 if the scores were unrelated to these rows' labels."""
    y, weight = sample.y[rows], sample.weight[rows]
    class_factor = np.array([-1, 1]) / np.bincount(y, weight)
    # These terms sum to AUC - 0.5.
    terms = (mid_ranks(scores, counts.sum(axis=1)) - 0.5).take(codes[rows]) * weight * class_factor.take(y)
    variance = np.square(terms).sum()
    if sample.client is not None:  # a client's rows share their label, so they are one piece of evidence
        by_client = np.bincount(sample.client[rows] + 1, terms)[1:]
        variance = max(variance, np.square(by_client).sum() + np.square(terms[sample.client[rows] < 0]).sum())
    return NormalDist().cdf(terms.sum() / np.sqrt(variance)) if variance > 0 else 1.0
