"""Recursive elimination by a random forest's importances, with the count chosen by cross-validation."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart, ReportBlock
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category
from risk_pipeline.evaluation.metrics import Ranking
from risk_pipeline.models.shared.fit_rows import balanced, validation_masks
from risk_pipeline.progress import tracked
from risk_pipeline.selection.forest_elimination_settings import ForestElimination
from risk_pipeline.selection.shared.binned_forest import Forest, grow_forest
from risk_pipeline.selection.shared.histograms import discretised, histogram, lifts, row_weights

# Few distinct values make trees quick, and curb impurity's taste for columns with many.
BINS, LEVELS = 32, 20


def select(sample: Sample, settings: ForestElimination) -> Selection:
    codes, columns = discretised(sample, BINS, LEVELS), sample.columns
    counts = [len(columns)]
    while counts[-1] > (least := settings.count or 1):
        counts.append(max(counts[-1] - max(round(counts[-1] * settings.step), 1), least))
    blocks: list[ReportBlock] = []
    if settings.count is None:
        best, aucs = _cross_validated(sample, codes, counts, settings)
        curve = pd.DataFrame({"columns": counts[: len(aucs)], "AUC": aucs})
        note = f"{counts[best]} columns are kept. Each fold ranks the columns without its own rows."
        blocks.append(Chart("Cross-validated AUC of the forest", "line", curve, "columns", ["AUC"], note))
        counts = counts[: best + 1]
    importance, among = np.zeros(len(columns)), np.zeros(len(columns), dtype=int)
    rounds = _rounds(sample, codes, np.zeros(len(sample), dtype=bool), counts, settings)
    for _, (left, forest) in zip(tracked(counts, "Rounds of forest elimination"), rounds, strict=True):
        importance[left], among[left] = forest.importances, len(left)
    reasons = {
        name: f"among the least important of the last {last} columns"
        for name, last in zip(columns, among, strict=True)
        if last > counts[-1]
    }
    return Selection.dropping(columns, reasons, {"importance": importance}, blocks=blocks)


def _cross_validated(
    sample: Sample, codes: np.ndarray, counts: list[int], settings: ForestElimination
) -> tuple[int, list[float]]:
    """The position of the best count, and the AUC of each count until fewer columns are clearly worse."""
    if not (masks := validation_masks(sample)):
        return 0, []
    rows = np.concatenate([np.flatnonzero(held) for held in masks])
    folds = zip(*(_rounds(sample, codes, held, counts, settings) for held in masks), strict=True)
    best, rankings = 0, []
    for position in tracked(range(len(counts)), "Cross-validating counts of columns"):
        probability = np.concatenate([forest.probability for _, forest in next(folds)])
        rankings.append(Ranking(sample.y[rows], probability, sample.weight[rows]))
        lead = rankings[-1].lead_over(rankings[best])
        if lead.low > 0 if settings.rule == "significant" else lead.value >= 0:
            best = position
        elif lead.high < 0:  # surely worse, so smaller counts are not tried
            break
    return best, [ranking.auc for ranking in rankings]


def _ordered(sample: Sample, codes: np.ndarray, fitting: np.ndarray) -> np.ndarray:
    """The codes, with a category's levels in the order of their bad rates in `fitting`."""
    ordered, weight = codes.copy(), row_weights(sample.weight[fitting])
    for position, (_, column) in enumerate(sample.X.items()):
        if is_category(column):
            lift = lifts(histogram(codes[position, fitting], sample.y[fitting], weight, LEVELS + 2))
            ordered[position] = np.argsort(np.argsort(lift, kind="stable"))[codes[position]]
    return ordered


def _rounds(
    sample: Sample, codes: np.ndarray, held: np.ndarray, counts: list[int], settings: ForestElimination
) -> Iterator[tuple[np.ndarray, Forest]]:
    """For each count, the columns that are left and a forest on them, which predicts the `held` rows unseen."""
    codes, ranked = _ordered(sample, codes, ~held), np.arange(len(codes))
    weight = balanced(sample.y, sample.weight * ~held)  # or a tree's draw might hold hardly a bad row
    draws = min(settings.rows_per_tree, int(np.count_nonzero(~held)))
    for count in counts:
        left = np.sort(ranked[:count])
        forest = grow_forest(codes[left], sample.y, weight, np.flatnonzero(held), settings.trees, draws, sample.seed)
        ranked = left[np.argsort(-forest.importances, kind="stable")]
        yield left, forest
