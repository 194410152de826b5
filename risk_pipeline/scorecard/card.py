"""The scorecard as a step: its bins and column sets are parts, each fitted once."""

from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Fitted, Part, Selection
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.errors import UserError
from risk_pipeline.reports.text import for_page
from risk_pipeline.scorecard import card_settings as step
from risk_pipeline.scorecard import validator_evidence as evidence
from risk_pipeline.scorecard.binning import fit_bins
from risk_pipeline.scorecard.bins import Bins
from risk_pipeline.scorecard.card_file import CardFile
from risk_pipeline.scorecard.card_fitting import filtered, jointly, pointed, shortens, stepwise, strict
from risk_pipeline.scorecard.fitted_card import Card, PointsModel
from risk_pipeline.scorecard.imported_card import imported_card
from risk_pipeline.scorecard.joint import Joint
from risk_pipeline.scorecard.segmented_card import POOLED, SegmentedCard
from risk_pipeline.scorecard.segments import segmented
from risk_pipeline.scorecard.validator_evidence import SHARES

__all__ = ["Card", "fit", "fit_part"]
RANKED = 30
FAR_OFF = 1.5  # times the bad rate


def fit_part(name: str, sample: Sample, settings: step.Card, earlier: dict[str, Any]) -> Part:
    if name == "bins":
        shortened = shortens(sample, settings)
        return _bins_part(fit_bins(sample, (strict(settings) if shortened else settings).bins), shortened)
    bins, settings = earlier["bins"].state, _in_force(settings, earlier)
    if name == "filtered":
        selection = filtered(sample, bins, settings)
        table = Table("The card's filters", for_page(selection.verdicts))
        return Part(selection, [table], {"columns": len(selection.kept)}, summary=_kept(selection))
    if name == "stepwise":
        chosen = stepwise(sample, bins.keep(earlier["filtered"].state.kept), settings)
        table = Table("Columns after the stepwise search", for_page(chosen.selection.verdicts))
        return Part(
            chosen,
            [*chosen.selection.blocks, table],
            {"columns": len(chosen.selection.kept)},
            summary=_kept(chosen.selection),
        )
    if name == "joint":
        return _joint_part(jointly(sample, bins, earlier["stepwise"].state, settings))
    model = segmented(sample, _pooled(sample, earlier), settings)
    sizes = [(segment, len(card.columns), ", ".join(card.columns)) for segment, card in model.cards.items()]
    note = f"A segment needs 50 bad and 50 good training rows for a card of its own. {POOLED} is the pooled card."
    table = Table("Segments", pd.DataFrame(sizes, columns=["segment", "columns", "names"]), note)
    return Part(model, [table], {"segments": len(sizes) - 1}, summary=f"{len(sizes) - 1} segments, and the pooled card")


def fit(sample: Sample, settings: step.Card, earlier: dict[str, Any]) -> Fitted:
    """Parts that `earlier` lacks are fitted here."""
    if settings.imported:
        return _imported(sample, settings.imported)
    earlier = dict(earlier)
    for name in step.Card.parts(settings):
        earlier[name] = earlier.get(name) or fit_part(name, sample, settings, earlier)
    bins, settings, card = earlier["bins"].state, _in_force(settings, earlier), _pooled(sample, earlier)
    if not card.columns:
        raise UserError(
            f"No column is good enough for the card: the best IV is {max(bins.iv.values(), default=0):.3f}. "
            "Add columns or rows, lower `min_iv`, or name a column under `force_in`."
        )
    model: PointsModel = earlier["segments"].state if settings.segments else card
    predictions = evidence.held_out(sample, settings)
    aucs = evidence.held_out_aucs(sample, predictions)
    costs = evidence.override_costs(sample, bins, settings, aucs)
    blocks: list[ReportBlock] = [*_warnings(card, sample, settings), card_table(model, sample.fills)]
    if card.method == "joint":
        text = "On held-out training rows, the joint fit gives an AUC of {:.4f}, and the classic card {:.4f}."
        blocks.append(Note(text.format(aucs[evidence.POOLED], aucs[evidence.CLASSIC])))
    if isinstance(model, SegmentedCard):
        blocks.append(evidence.segments_compared(sample, model, predictions))
    caveat = "The log-odds of bad on WOE. The errors take the bins as given."
    caveat += " The joint fit starts from this regression." * (card.method == "joint")
    blocks.append(Table("Coefficients", for_page(model.by_card(Card.coefficients)), caveat))
    if len(costs):
        note = "The card's AUC on held-out training rows, against that of a card refitted without the override."
        blocks.append(Table("What the overrides cost", for_page(costs), note))
    blocks += [chart for name, each in model.cards.items() for chart in evidence.bin_charts(each, name)]
    overrides = costs.astype(object).where(costs.notna(), None).to_dict("records")
    return Fitted(
        model, predictions[evidence.AS_SET], blocks, _figures(card) | {"overrides": overrides}, summary=_size(model)
    )


def card_table(model: PointsModel, fills: dict[str, float]) -> Table:
    scale = model.scale
    rule = (
        f"A score is the base points plus those of one bin in each column. {scale.base:g} points mean "
        f"{scale.odds:g} good rows for each bad one, and {scale.double:g} more (the PDO) make a row twice as "
        f"{'safe' if scale.higher_is == 'safer' else 'risky'} in odds."
    )
    if any(card.tables for card in model.cards.values()):
        rule += " A two-way table, named A × B, adds its points when the bins of A and of B meet its condition."
    return Table("The card", for_page(model.table(fills)), rule, SHARES)


def _kept(selection: Selection) -> str:
    return f"{len(selection.kept)} of {len(selection.verdicts)} columns kept"


def _size(model: PointsModel) -> str:
    return f"{len(model.table())} lines"


def _in_force(settings: step.Card, earlier: dict[str, Any]) -> step.Card:
    return strict(settings) if earlier["bins"].figures.get("shortened") else settings


def _pooled(sample: Sample, earlier: dict[str, Any]) -> Card:
    joint = earlier["joint"].state if "joint" in earlier else None
    return pointed(sample, earlier["bins"].state, earlier["stepwise"].state, joint)


def _figures(card: Card) -> dict[str, Any]:
    return {"columns": len(card.columns), "base_points": card.base_points, "method": card.method, "iv": card.bins.iv}


def _imported(sample: Sample, file: CardFile) -> Fitted:
    """The card has seen none of these rows, so all count as held out."""
    card = imported_card(sample, file)
    probability = card.probability(sample.X)
    expected, found = (np.average(each, weights=sample.weight) for each in (probability, sample.y))
    texts = [
        f"{file.path} has no line for {bins.cuts.labels()[at]} in '{name}', so {rows:,.0f} training rows get its "
        "riskiest points. Add the line."
        for name, bins in card.bins.by_column.items()
        for at, rows in enumerate(bins.good + bins.bad)
        if rows and file.columns[name].points[at] is None
    ]
    if max(expected / found, found / expected) > FAR_OFF:
        texts.append(
            f"On the scale under `points`, the imported card expects {expected:.1%} bad rows, and {found:.1%} are bad. "
            "Check `base`, `odds` and `double`."
        )
    blocks: list[ReportBlock] = [*(Note(text, warning=True) for text in texts), card_table(card, sample.fills)]
    return Fitted(
        card,
        probability,
        [*blocks, *evidence.bin_charts(card)],
        _figures(card) | {"overrides": []},
        summary=_size(card),
    )


def _joint_part(joint: Joint) -> Part:
    if joint.gain is None:
        text = "The joint fit needs 50 rows of each class and under 1,000 bins, so the classic card stands."
    elif not joint.values:
        text = "The joint fit gained too little on held-out rows, so the classic card stands."
    else:
        tables = ", ".join(table.name for table, _ in joint.tables) or "none"
        text = f"The joint fit gained a chi-square of {joint.gain:,.0f} on held-out rows. Two-way tables: {tables}."
    summary = f"fitted jointly, with {len(joint.tables)} two-way tables" if joint.values else "the classic card stands"
    return Part(joint, [Note(text)], {"used": bool(joint.values), "two_way_tables": len(joint.tables)}, summary=summary)


def _bins_part(bins: Bins, shortened: bool) -> Part:
    rows = [(name, each.iv, each.cuts.regular, each.trend) for name, each in bins.by_column.items()]
    summary = pd.DataFrame(rows, columns=["column", "iv", "bins", "trend"])
    summary = summary.sort_values("iv", ascending=False, kind="stable", ignore_index=True)
    ranking = Chart("Information value", "ranking", for_page(summary.head(RANKED)), "column", ["IV"])
    blocks: list[ReportBlock] = [ranking, Table("Bins of every column", for_page(bins.table()), percent=SHARES)]
    if shortened:
        text = "Stricter tests of bins and columns did about as well on the latest training rows, so they are used."
        blocks.insert(0, Note(f"{text} `shorten: false` gives the longer card."))
    return Part(
        bins, blocks, {"shortened": shortened}, summary=f"{summary['bins'].sum()} bins in {len(summary)} columns"
    )


def _warnings(card: Card, sample: Sample, settings: step.Card) -> list[Note]:
    idle = [name for name in settings.force_in if not np.any(card.bin_points[name])]
    absent = [name for name in settings.bins.columns if name not in sample.X]
    texts = [f"'{name}' is forced in, but adds nothing of the right sign: it has no points." for name in idle]
    texts += [f"The bins set for '{name}' are unused, as it does not reach the card." for name in absent]
    return [Note(text, warning=True) for text in texts]
