"""What a validator reads: each column's bins, held-out predictions, and what the overrides cost."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.models.shared.fit_rows import validation_masks
from risk_pipeline.progress import tracked
from risk_pipeline.reports.text import for_page
from risk_pipeline.scorecard import card_settings as step
from risk_pipeline.scorecard.binning import fit_bins
from risk_pipeline.scorecard.bins import Bins
from risk_pipeline.scorecard.card_fitting import fit_card
from risk_pipeline.scorecard.fitted_card import Card

SHARES = ["share", "bad rate"]
AS_SET, NO_OVERRIDES = ("", "as set"), ("(all)", "every override")
Decision = tuple[str, str]  # a column, and what the modeller decided about it


def bin_charts(card: Card) -> Iterator[Chart]:
    for name, column in card.bins.by_column.items():
        table = column.table().assign(points=card.bin_points[name]).query("rows > 0").reset_index(drop=True)
        shape = f"Trend: {column.trend}." if column.cuts.groups is None else ""
        held_out = " on held-out rows" * (column.held_out_iv is not None)
        note = f"IV {column.iv:.3f}{held_out}. {shape}".strip()
        yield Chart(f"Bins of {name}", "bins", for_page(table, 60), "bin", SHARES, note, percent=SHARES)


def held_out(sample: Sample, settings: step.Card) -> dict[Decision, np.ndarray]:
    """Probabilities from cards, bins included, that did not see the row; NaN for rows never held out.

    They are given for the settings as they are, and with each of the modeller's decisions undone.
    """
    variants = {AS_SET: settings} | _undone(settings, sample.columns)
    found = {decision: np.full(len(sample), np.nan) for decision in variants}
    for held in validation_masks(sample):
        train, X = sample.take(~held), sample.X[held]
        as_set, free = fit_bins(train, settings.bins).by_column, _free_bins(train, settings).by_column
        for decision, variant in tracked(variants.items(), "Cards for held-out rows"):
            bins = as_set | {name: each for name, each in free.items() if name not in variant.bins.columns}
            found[decision][held] = fit_card(train, Bins(bins), variant).probability(X)
    return found


def override_costs(sample: Sample, bins: Bins, settings: step.Card, predictions: dict[Decision, np.ndarray]) -> Table:
    held = ~np.isnan(predictions[AS_SET])
    aucs = {key: auc(sample.y[held], p[held], sample.weight[held]) for key, p in predictions.items()}
    ours, iv, free = aucs.pop(AS_SET), bins.iv, _free_bins(sample, settings).iv
    rows = [
        (name, what, iv.get(name, np.nan), (iv | free).get(name, np.nan), ours, without, without - ours)
        for (name, what), without in aucs.items()
    ]
    names = ["column", "override", "iv", "iv_without", "auc", "auc_without", "auc_lost"]
    note = "The card's AUC on held-out training rows, against that of a card refitted without the override."
    return Table("What the overrides cost", for_page(pd.DataFrame(rows, columns=names)), note)


def _free_bins(sample: Sample, settings: step.Card) -> Bins:
    """The bins that the overridden columns would have had."""
    overridden = [name for name in sample.columns if name in settings.bins.columns]
    return fit_bins(sample.keep(overridden), settings.bins.model_copy(update={"columns": {}}))


def _undone(settings: step.Card, columns: list[str]) -> dict[Decision, step.Card]:
    def without(*names: str, keys: tuple[str, ...]) -> step.Card:
        overrides = {name: each for name, each in settings.bins.columns.items() if name not in names}
        changed = {
            "bins": settings.bins.model_copy(update={"columns": overrides}),
            "force_in": [name for name in settings.force_in if name not in names],
            "force_out": [name for name in settings.force_out if name not in names],
        }
        return settings.model_copy(update={key: changed[key] for key in keys})

    variants = {}
    for name in columns:
        if override := settings.bins.columns.get(name):
            variants[name, " and ".join(override.model_dump(exclude_none=True))] = without(name, keys=("bins",))
        for key in ("force_in", "force_out"):
            if name in getattr(settings, key):
                variants[name, key] = without(name, keys=(key,))
    if len(variants) > 1:
        variants[NO_OVERRIDES] = without(*columns, keys=("bins", "force_in", "force_out"))
    return variants
