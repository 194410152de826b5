"""Recursive elimination by a random forest's importances, with the count chosen by cross-validation."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from risk_pipeline.core.compiled import CORES
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart, ReportBlock
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category
from risk_pipeline.evaluation.metrics import Ranking
from risk_pipeline.models.shared.fit_rows import balanced, validation_masks
from risk_pipeline.progress import tracked
from risk_pipeline.selection.forest_elimination_settings import ForestElimination
from risk_pipeline.selection.shared.histograms import discretised, histogram, lifts, row_weights

# Few distinct values make trees quick, and curb impurity's taste for columns with many.
BINS, LEVELS = 32, 20
LEAF_ROWS = 10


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
    everything = np.ones(len(sample), dtype=bool)
    rounds = _rounds(_values(sample, codes, everything), sample, everything, counts, settings)
    for _, (left, forest) in zip(tracked(counts, "Rounds of forest elimination"), rounds, strict=True):
        importance[left], among[left] = forest.feature_importances_, len(left)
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
    folds = zip(*(_held_out(sample, codes, held, counts, settings) for held in masks), strict=True)
    best, rankings = 0, []
    for position in tracked(range(len(counts)), "Cross-validating counts of columns"):
        rankings.append(Ranking(sample.y[rows], np.concatenate(next(folds)), sample.weight[rows]))
        lead = rankings[-1].lead_over(rankings[best])
        if lead.low > 0 if settings.rule == "significant" else lead.value >= 0:
            best = position
        elif lead.high < 0:  # surely worse, so smaller counts are not tried
            break
    return best, [ranking.auc for ranking in rankings]


def _held_out(
    sample: Sample, codes: np.ndarray, held: np.ndarray, counts: list[int], settings: ForestElimination
) -> Iterator[np.ndarray]:
    values = _values(sample, codes, ~held)
    for left, forest in _rounds(values, sample, ~held, counts, settings):
        # One thread adds the trees in one order, so that ties fall the same way in every run.
        yield forest.set_params(n_jobs=1).predict_proba(values[held][:, left])[:, 1]


def _values(sample: Sample, codes: np.ndarray, fitting: np.ndarray) -> np.ndarray:
    """The codes as rows × columns, with a category's levels in the order of their bad rates in `fitting`."""
    values, weight = codes.T.astype(np.float32), row_weights(sample.weight[fitting])
    for position, (_, column) in enumerate(sample.X.items()):
        if is_category(column):
            lift = lifts(histogram(codes[position, fitting], sample.y[fitting], weight, LEVELS + 2))
            values[:, position] = np.argsort(np.argsort(lift, kind="stable"))[codes[position]]
    return values


def _rounds(
    values: np.ndarray, sample: Sample, fitting: np.ndarray, counts: list[int], settings: ForestElimination
) -> Iterator[tuple[np.ndarray, RandomForestClassifier]]:
    """For each count, the columns that are left and a forest on them."""
    values, y, weight = values[fitting], sample.y[fitting], sample.weight[fitting]
    weight = balanced(y, weight)  # or a tree's draw might hold hardly a bad row
    ranked = np.arange(values.shape[1])
    for count in counts:
        left = np.sort(ranked[:count])
        forest = RandomForestClassifier(
            settings.trees,
            min_samples_leaf=LEAF_ROWS,
            max_samples=min(settings.rows_per_tree, len(y)),
            n_jobs=CORES,
            random_state=sample.seed % 2**32,
        ).fit(values[:, left], y, weight)
        ranked = left[np.argsort(-forest.feature_importances_, kind="stable")]
        yield left, forest
