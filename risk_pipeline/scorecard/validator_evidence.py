"""What a validator reads: each column's bins, and what each choice gains or costs on held-out rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.models.shared.fit_rows import has_both, validation_masks
from risk_pipeline.progress import tracked
from risk_pipeline.reports.text import for_page
from risk_pipeline.scorecard import card_settings as step
from risk_pipeline.scorecard.binning import fit_bins
from risk_pipeline.scorecard.bins import Bins
from risk_pipeline.scorecard.card_fitting import chosen_columns, jointly, pointed
from risk_pipeline.scorecard.fitted_card import Card
from risk_pipeline.scorecard.segmented_card import SegmentedCard
from risk_pipeline.scorecard.segments import segmented

SHARES = ["share", "bad rate"]
Decision = tuple[str, str]  # a column, and what the modeller decided about it
Predictions = dict[Decision, np.ndarray]
AS_SET, POOLED, CLASSIC = ("", "as set"), ("", "pooled"), ("", "classic")
NO_OVERRIDES, FROZEN = ("(all)", "every override"), ("(all)", "frozen")


def bin_charts(card: Card, segment: str = "") -> Iterator[Chart]:
    for name, column in card.bins.by_column.items():
        table = column.table().assign(points=card.bin_points[name]).query("rows > 0").reset_index(drop=True)
        shape = f"Trend: {column.trend}." if column.cuts.groups is None else ""
        held_out = " on held-out rows" * (column.held_out_iv is not None)
        note, title = f"IV {column.iv:.3f}{held_out}. {shape}".strip(), f"Bins of {name}{segment and ' in '}{segment}"
        yield Chart(title, "bins", for_page(table, 60), "bin", SHARES, note, percent=SHARES)


def held_out(sample: Sample, settings: step.Card) -> Predictions:
    """Probabilities from cards, bins included, that did not see the row; NaN for rows never held out.

    They are given for the settings as they are, for their pooled and their classic card, and with each of the
    modeller's decisions undone.
    """
    variants = {AS_SET: settings} | _undone(settings, sample.columns)
    found = {decision: np.full(len(sample), np.nan) for decision in (*variants, POOLED, CLASSIC)}
    for held in validation_masks(sample):
        train, X = sample.take(~held), sample.X[held]
        as_set = fit_bins(train, settings.bins)
        for decision, variant in tracked(variants.items(), "Cards for held-out rows"):
            bins = _changed(train, as_set, settings, variant)
            chosen = chosen_columns(train, bins, variant)
            card = pointed(train, bins, chosen, jointly(train, bins, chosen, variant))
            found[decision][held] = segmented(train, card, variant).probability(X)
            if decision == AS_SET:
                found[POOLED][held] = card.probability(X)
                found[CLASSIC][held] = pointed(train, bins, chosen).probability(X)
    return found


def held_out_aucs(sample: Sample, predictions: Predictions, among: np.ndarray | bool = True) -> dict[Decision, float]:
    rows = ~np.isnan(predictions[AS_SET]) & among
    if not has_both(sample, rows):
        return dict.fromkeys(predictions, np.nan)
    return {key: auc(sample.y[rows], each[rows], sample.weight[rows]) for key, each in predictions.items()}


def override_costs(sample: Sample, bins: Bins, settings: step.Card, aucs: dict[Decision, float]) -> pd.DataFrame:
    """A line for each of the modeller's decisions, with the stated reason."""
    rows, ours = [], aucs[AS_SET]
    for (name, what), variant in _undone(settings, sample.columns).items():
        free = _changed(sample.keep([name]), bins, settings, variant).iv[name] if name in sample.X else np.nan
        reason, without = getattr(settings.bins.columns.get(name), "reason", None) or "", aucs[name, what]
        rows.append((name, what, reason, bins.iv.get(name, np.nan), free, ours, without, without - ours))
    return pd.DataFrame(
        rows, columns=["column", "override", "reason", "iv", "iv_without", "auc", "auc_without", "auc_lost"]
    )


def segments_compared(sample: Sample, model: SegmentedCard, predictions: Predictions) -> Table:
    segment, rows = model.segment_of(sample.X), []
    masks = {name: segment == at for at, name in enumerate(model.cards)} | {"(all rows)": segment >= 0}
    for name, inside in masks.items():
        aucs, weight = held_out_aucs(sample, predictions, inside), sample.weight[inside]
        rows.append(
            (name, weight.sum(), weight @ sample.y[inside], aucs[POOLED], aucs[AS_SET], aucs[AS_SET] - aucs[POOLED])
        )
    table = pd.DataFrame(rows, columns=["segment", "rows", "bad", "pooled_auc", "segmented_auc", "auc_gained"])
    note = "AUC on held-out training rows. The last line says whether the segments are worth their further cards."
    return Table("Segments against the pooled card", for_page(table.query("rows > 0")), note)


def _changed(sample: Sample, bins: Bins, settings: step.Card, variant: step.Card) -> Bins:
    """The bins under `variant`. Only the columns whose settings differ are binned again."""
    old, new = settings.bins, variant.bins
    thawed = old.frozen.columns if old.frozen and not new.frozen else {}
    differing = [name for name in sample.columns if name in thawed or old.columns.get(name) != new.columns.get(name)]
    return Bins(bins.by_column | fit_bins(sample.keep(differing), new).by_column) if differing else bins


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
        if (override := settings.bins.columns.get(name)) and override.decisions:
            variants[name, " and ".join(override.decisions)] = without(name, keys=("bins",))
        for key in ("force_in", "force_out"):
            if name in getattr(settings, key):
                variants[name, key] = without(name, keys=(key,))
    if len(variants) > 1:
        variants[NO_OVERRIDES] = without(*columns, keys=("bins", "force_in", "force_out"))
    if settings.bins.frozen:
        variants[FROZEN] = settings.model_copy(update={"bins": settings.bins.model_copy(update={"frozen": None})})
    return variants
