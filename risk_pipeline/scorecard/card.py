"""The scorecard as a step: its bins and column sets are parts, each fitted once."""

from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Fitted, Part
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.errors import UserError
from risk_pipeline.reports.text import for_page
from risk_pipeline.scorecard import card_settings as step
from risk_pipeline.scorecard.binning import fit_bins
from risk_pipeline.scorecard.bins import Bins
from risk_pipeline.scorecard.card_fitting import filtered, pointed, stepwise
from risk_pipeline.scorecard.fitted_card import Card
from risk_pipeline.scorecard.validator_evidence import AS_SET, SHARES, bin_charts, held_out, override_costs

__all__ = ["Card", "fit", "fit_part"]
RANKED = 30


def fit_part(name: str, sample: Sample, settings: step.Card, earlier: dict[str, Any]) -> Part:
    if name == "bins":
        return _bins_part(fit_bins(sample, settings.bins))
    bins: Bins = earlier["bins"].state
    if name == "filtered":
        selection = filtered(sample, bins, settings)
        table = Table("The card's filters", for_page(selection.verdicts))
        return Part(selection, [table], {"columns": len(selection.kept)})
    chosen = stepwise(sample, bins.keep(earlier["filtered"].state.kept), settings)
    table = Table("Columns after the stepwise search", for_page(chosen.selection.verdicts))
    return Part(chosen, [*chosen.selection.blocks, table], {"columns": len(chosen.selection.kept)})


def fit(sample: Sample, settings: step.Card, earlier: dict[str, Any]) -> Fitted:
    """Parts that `earlier` lacks are fitted here."""
    earlier = dict(earlier)
    for name in step.Card.parts(settings):
        earlier[name] = earlier.get(name) or fit_part(name, sample, settings, earlier)
    bins = earlier["bins"].state
    card = pointed(sample, bins, earlier["stepwise"].state)
    if not card.columns:
        raise UserError(
            f"No column is good enough for the card: the best IV is {max(bins.iv.values(), default=0):.3f}. "
            "Add columns or rows, lower `min_iv`, or name a column under `force_in`."
        )
    predictions = held_out(sample, settings)
    scale = card.scale
    rule = (
        f"A score is the base points plus those of one bin in each column. {scale.base:g} points mean "
        f"{scale.odds:g} good rows for each bad one, and {scale.double:g} more make a row twice as "
        f"{'safe' if scale.higher_is == 'safer' else 'risky'} in odds."
    )
    caveat = "The log-odds of bad on WOE, so all are negative. The errors take the bins as given."
    blocks: list[ReportBlock] = [
        *_warnings(card, sample, settings),
        Table("The card", for_page(card.table(sample.fills)), rule, SHARES),
        Table("Coefficients", for_page(card.coefficients()), caveat),
        *([override_costs(sample, bins, settings, predictions)] if len(predictions) > 1 else []),
        *bin_charts(card),
    ]
    figures = {"columns": len(card.columns), "base_points": card.base_points, "iv": card.bins.iv}
    return Fitted(card, predictions[AS_SET], blocks, figures)


def _bins_part(bins: Bins) -> Part:
    rows = [(name, each.iv, each.cuts.regular, each.trend) for name, each in bins.by_column.items()]
    summary = pd.DataFrame(rows, columns=["column", "iv", "bins", "trend"])
    summary = summary.sort_values("iv", ascending=False, kind="stable", ignore_index=True)
    ranking = Chart("Information value", "ranking", for_page(summary.head(RANKED)), "column", ["IV"])
    return Part(bins, [ranking, Table("Bins of every column", for_page(bins.table()), percent=SHARES)])


def _warnings(card: Card, sample: Sample, settings: step.Card) -> list[Note]:
    idle = [name for name in settings.force_in if not np.any(card.bin_points[name])]
    absent = [name for name in settings.bins.columns if name not in sample.X]
    texts = [f"'{name}' is forced in, but adds nothing of the right sign: it has no points." for name in idle]
    texts += [f"The bins set for '{name}' are unused, as it does not reach the card." for name in absent]
    return [Note(text, warning=True) for text in texts]
