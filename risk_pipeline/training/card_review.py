"""What a validator asks of the scoring model once it is fitted: do its bins last, what reasons does it give, and do
its columns stand in for protected ones? Each answer is an asset and a section of the report."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Note, ReportBlock, Table
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.reports.text import for_page
from risk_pipeline.scorecard import card_settings as step
from risk_pipeline.scorecard.bin_stability import bins_compared, bins_over_time, charts_over_time
from risk_pipeline.scorecard.fitted_card import PointsModel
from risk_pipeline.scorecard.proxies import STRONG, cells_of, proxies
from risk_pipeline.scorecard.reason_codes import check_bin_names, reason_table
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.training.fitting import training
from risk_pipeline.training.sampling import as_sample
from risk_pipeline.training.split import split
from risk_pipeline.workflow.schema import Workflow

CHARTED = 6  # the strongest columns get a chart over time
SAMPLED = 50_000  # training rows
TITLES = {"stability": "Bins in training and test", "reasons": "Reason codes", "proxies": "Proxies"}


def scores_by_card(workflow: Workflow) -> bool:
    return isinstance(workflow.models[workflow.model], step.Card)


def reviews(workflow: Workflow) -> list[str]:
    """The names of those that apply."""
    is_card, by_bin = scores_by_card(workflow), type(workflow.models[workflow.model]) is step.Card
    applies = {"stability": is_card, "reasons": by_bin and workflow.reasons.count, "proxies": workflow.protected}
    return [name for name in TITLES if applies[name]]


def review(snapshot: Snapshot, name: str) -> Part:
    makers: dict[str, Callable[[Snapshot, Bundle], Part]] = {
        "stability": _stability,
        "reasons": _reasons,
        "proxies": _proxies,
    }
    bundle = snapshot.remember("reviewed bundle", lambda: training(snapshot).bundle(snapshot.workflow.model))
    return snapshot.remember(f"review of {name}", lambda: makers[name](snapshot, bundle))


def sections(snapshot: Snapshot) -> dict[str, Part]:
    """The report's sections, by title."""
    return {TITLES[name]: review(snapshot, name) for name in reviews(snapshot.workflow)}


def _stability(snapshot: Snapshot, bundle: Bundle) -> Part:
    fitting, model = training(snapshot), bundle.model
    assert isinstance(model, PointsModel)
    train, (test, _) = fitting.sample, as_sample(snapshot, split(snapshot).test, fitting.typing)
    train_X, test_X = (bundle.transformed(each.X)[model.columns] for each in (train, test))
    # The card's own counts may hold inferred outcomes, which the test rows do not.
    table = bins_compared(model, (test_X, test.y, test.weight), (train_X, train.y, train.weight))
    turned = table[table["reversed"]]
    note = (
        "A bin is reversed if it was safer than its column's average in training and is clearly riskier in the test, "
    )
    note += "or the other way round. Merge such a bin, or set its column's trend."
    shares = [name for name in for_page(table) if name.endswith(("share", "rate"))]
    blocks: list[ReportBlock] = [Table("Bad rates in training and test", for_page(table), note, shares)]
    if len(turned):
        names = ", ".join(turned["column"].unique())
        blocks.insert(0, Note(f"Some bins' bad rates are reversed in the test rows, in: {names}.", warning=True))
    if train.time is not None and test.time is not None:
        X = pd.concat([train_X, test_X], ignore_index=True)
        y, weight, time = (np.r_[getattr(train, name), getattr(test, name)] for name in ("y", "weight", "time"))
        over_time, importances = bins_over_time(model, X, y, weight, time), model.importances()
        strongest = sorted(importances, key=importances.__getitem__, reverse=True)[:CHARTED]
        blocks += charts_over_time(over_time[over_time["column"].isin(strongest)])
        keys = list(over_time.filter(["segment", "column", "bin"]))
        wide = over_time.pivot_table("bad_rate", keys, "period", sort=False).sort_index(axis="columns")
        note = "Training and test rows, by the period in which they happened."
        blocks.append(
            Table("Bad rates over time", for_page(wide.reset_index().rename_axis(columns=None)), note, list(wide))
        )
    figures = {"reversed_bins": turned[["column", "bin"]].to_dict("records")}
    return Part(None, blocks, figures, summary=f"{len(turned)} of {len(table)} bins are reversed in the test rows")


def _reasons(snapshot: Snapshot, bundle: Bundle) -> Part:
    model, settings, sample = bundle.model, snapshot.workflow.reasons, training(snapshot).sample
    assert isinstance(model, PointsModel)
    check_bin_names(settings, model.cuts_by_column(), training(snapshot).typing.types.levels)
    rows = slice(None, None, len(sample) // SAMPLED + 1)
    X, weight = sample.X.iloc[rows].reset_index(drop=True), sample.weight[rows]
    scores = bundle.score_typed(X, settings.model_copy(update={"rows": "all"}))
    flagged = weight * scores["flagged"].to_numpy()
    first = pd.Series(flagged / (flagged.sum() or 1)).groupby(scores["reason_1"]).sum()
    first = first[first > 0].sort_values(ascending=False).rename_axis("reason").reset_index(name="share")
    table = model.by_card(lambda card: reason_table(card, settings))
    note = f"The points that each bin loses against its column's {settings.against}. Bins worded alike add up."
    blocks: list[ReportBlock] = [
        Table("First reasons", first, "Among the training rows that are over the cut-off.", ["share"]),
        Table("Every reason code", for_page(table), note),
    ]
    return Part(None, blocks, summary=f"{table['reason'].nunique()} reasons, against the {settings.against}")


def _proxies(snapshot: Snapshot, bundle: Bundle) -> Part:
    sample, model = training(snapshot).sample, bundle.model
    sample = sample.take(np.arange(0, len(sample), len(sample) // SAMPLED + 1))
    assert sample.context is not None
    X, cuts = bundle.transformed(sample.X), model.cuts_by_column() if isinstance(model, PointsModel) else {}
    cells = {name: cuts[name].index(X[name]) if cuts else cells_of(X[name]) for name in model.columns}
    table = proxies(cells, sample.context[snapshot.layout.protected], sample.weight)
    strong = table[table["association"] >= STRONG]
    blocks: list[ReportBlock] = [
        Note(
            f"{', '.join(own['column'])} may stand in for the protected '{name}'. Justify or ignore it.",
            True,
        )
        for name, own in strong.groupby("protected", sort=False)
    ]
    note = f"Cramér's V between a column's {'bins' if cuts else 'deciles or categories'} and a protected column, "
    note += f"from 0 (unrelated) to 1 (one gives the other). From {STRONG}, it is marked as a likely proxy."
    blocks.append(Table("Columns against protected columns", table, note))
    return Part(None, blocks, {"proxies": strong.to_dict("records")}, summary=f"{len(strong)} likely proxies")
