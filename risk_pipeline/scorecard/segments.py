"""Fitting a card for each segment."""

from dataclasses import replace

import numpy as np

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category
from risk_pipeline.errors import UserError
from risk_pipeline.scorecard import card_settings as step
from risk_pipeline.scorecard.binning import check_named, fit_bins
from risk_pipeline.scorecard.bins import Cuts
from risk_pipeline.scorecard.card_fitting import fit_card
from risk_pipeline.scorecard.fitted_card import Card, PointsModel
from risk_pipeline.scorecard.segmented_card import POOLED, SegmentedCard

MOST_SEGMENTS = 10
FEWEST = 50  # rows of each class, for a card of one's own


def segment_cuts(sample: Sample, segments: step.Segments) -> Cuts:
    if segments.column not in sample.X:
        raise UserError(
            f"segments: '{segments.column}' does not reach the card, as it is ignored or protected, or a selection "
            "step dropped it. Loosen that, or choose another column."
        )
    column = sample.X[segments.column]
    if (segments.edges is not None) if is_category(column) else segments.groups:
        holds, key = ("categories", "groups") if is_category(column) else ("numbers", "edges")
        raise UserError(f"segments: '{segments.column}' holds {holds}. Give `{key}`.")
    if segments.groups:
        check_named("segments.groups", [level for group in segments.groups for level in group], column)
        return Cuts(groups=segments.groups)
    if segments.edges is not None:
        return Cuts(segments.edges, sorted(sample.special_values.get(segments.column, [])))
    values = list(column.cat.categories[:-1]) if is_category(column) else np.unique(column.dropna()).tolist()
    if len(values) > MOST_SEGMENTS:
        key = "groups" if is_category(column) else "edges"
        raise UserError(
            f"segments: '{segments.column}' has {len(values):,} values. Give `{key}` to make fewer segments."
        )
    return Cuts(groups=[[each] for each in values]) if is_category(column) else Cuts(values[1:])


def segmented(sample: Sample, pooled: Card, settings: step.Card) -> PointsModel:
    """Each segment gets its own bins, columns and points. One with too few rows, and a new one, use the pooled card."""
    if not settings.segments:
        return pooled
    name, cuts = settings.segments.column, segment_cuts(sample, settings.segments)
    index, cards, homes = cuts.index(sample.X[name]), dict[str, Card](), np.full(cuts.missing + 1, -1)
    for at, label in enumerate(cuts.labels()):
        rows = (index == at) & (sample.weight > 0)
        if np.bincount(sample.y[rows], sample.weight[rows] if sample.counts_rows else None, 2).min() >= FEWEST:
            own = replace(sample, context=None).take(rows)
            homes[at], cards[label] = len(cards), fit_card(own, fit_bins(own, settings.bins), settings)
    homes[homes < 0], cards[POOLED] = len(cards), pooled
    columns = list(dict.fromkeys([name, *(column for card in cards.values() for column in card.columns)]))
    return SegmentedCard(name, cuts, homes, cards, columns, sample.scale)
