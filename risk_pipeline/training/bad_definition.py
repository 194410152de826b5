"""The evidence for a definition of bad: who is left to learn from, vintage curves and roll rates."""

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.dataset import labelling
from risk_pipeline.dataset.conditions import DECLINED, columns_of, holds
from risk_pipeline.dataset.row_months import ROWS, accounts
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.features import label_performance as arrears
from risk_pipeline.features.label_performance import Book
from risk_pipeline.features.label_vintages import later_outcomes, roll_counts, vintages
from risk_pipeline.names import EXCLUDED, LABEL, TIME
from risk_pipeline.workflow.schema import Workflow

AGE = "month on book"
MOST_CURVES = 8
FEWEST_ACCOUNTS = 30
LOOK_AHEAD = 6  # months after which it is asked what became of arrears


def has_definition(workflow: Workflow) -> bool:
    """Whether there is more to the definition of bad than a column."""
    return workflow.label.has_window or bool(workflow.rejects) or isinstance(workflow.exclude, dict)


def bad_definition(snapshot: Snapshot) -> Part:
    """Its state holds the whole tables, by the names of their files."""
    return snapshot.remember("bad definition", lambda: _worked_out(snapshot))


def _worked_out(snapshot: Snapshot) -> Part:
    workflow, rows = snapshot.workflow, _rows(snapshot)
    steps, left = _waterfall(snapshot, rows)
    bad = int((rows[LABEL].to_numpy()[left] == 1).sum())
    note = f"A row is counted at the first step that takes it out. Of those left, {bad:,} are bad"
    note += f" ({bad / left.sum():.1%})." if left.any() else "."
    blocks: list[ReportBlock] = [Note(workflow.label.definition), Table("Exclusions", steps, note, ["share of all"])]
    tables = {"exclusions": steps}
    if workflow.label.performance:
        book, chosen = booked_accounts(snapshot, rows)
        curves, rolls = vintages(book, chosen, book.settings.bad), roll_counts(book, chosen)
        if book.missing_months:
            months = ", ".join(map(str, month_names(book, np.array(book.missing_months[:6]))))
            text = f"The performance table has no record for {months}, so arrears of that time are not seen. Add them."
            blocks.append(Note(text, warning=True))
        blocks += [*_vintage_blocks(book, curves), *_roll_blocks(book, chosen, rolls)]
        tables["vintages"] = curves.assign(opened=month_names(book, curves["opened"].to_numpy()))
        tables["roll_rates"] = rolls.rename_axis("from").reset_index()
    figures = {"exclusions": dict(zip(steps["step"][1:], steps["taken out"][1:].astype(int).tolist(), strict=True))}
    return Part(tables, blocks, {"bad_definition": figures | {"left": int(left.sum()), "bad": bad}})


def _conditions(workflow: Workflow) -> dict[str, tuple[str, str]]:
    """By the name of its step, each condition with its key in the workflow file."""
    named = {f"excluded: {name}": (text, f"exclude.{name}") for name, text in workflow.exclusions.items()}
    if isinstance(workflow.exclude, str):
        named = {"excluded": (workflow.exclude, "exclude")}
    return named | ({"declined": (workflow.rejects.when, DECLINED)} if workflow.rejects else {})


def _rows(snapshot: Snapshot) -> pa.Table:
    workflow = snapshot.workflow
    columns = [LABEL, EXCLUDED, *[TIME] * bool(workflow.time), *filter(None, [workflow.weight])]
    columns += [name for each in _conditions(workflow).values() for name in columns_of(snapshot, *each)]
    columns += labelling.account_key(snapshot) if workflow.label.performance else []
    return pa.concat_tables(ROWS.read(snapshot, month, columns) for month in snapshot.months)


def booked_accounts(snapshot: Snapshot, rows: pa.Table) -> tuple[Book, np.ndarray]:
    """The arrears, with a mask of the accounts of those rows that are not excluded."""
    book = labelling.performance(snapshot)
    chosen = np.zeros(len(book.opened), bool)
    chosen[labelling.accounts_of(snapshot, rows)[~rows[EXCLUDED].to_numpy()]] = True
    return book, chosen


def _waterfall(snapshot: Snapshot, rows: pa.Table) -> tuple[pd.DataFrame, np.ndarray]:
    """The steps from the rows that were read to those with a known outcome, and a mask of the latter."""
    workflow, read = snapshot.workflow, accounts(snapshot)
    masks = {name: holds(snapshot, *each, rows) for name, each in _conditions(workflow).items()}
    if workflow.label.performance:
        outcome = labelling.performance(snapshot).outcomes[labelling.accounts_of(snapshot, rows)]
        for each in (arrears.NO_PERFORMANCE, arrears.IMMATURE, arrears.INDETERMINATE):
            masks[arrears.OUTCOMES[each]] = (outcome == each) & np.isnan(rows[LABEL].to_numpy())
    if workflow.time:
        too_young = rows[TIME].to_numpy() + np.timedelta64(workflow.label.known_after or 0, "us") > snapshot.as_of
        masks[arrears.OUTCOMES[arrears.IMMATURE]] = too_young | masks.get(arrears.OUTCOMES[arrears.IMMATURE], False)
    masks["no label"] = np.isnan(rows[LABEL].to_numpy())
    if workflow.weight:
        masks["no weight"] = rows[workflow.weight].fill_null(0).to_numpy() <= 0
    counts, left = {f"set aside: {why}": count for why, count in read["set_aside"].items()}, np.ones(len(rows), bool)
    for name, mask in masks.items():
        if (count := int((mask & left).sum())) or name in _conditions(workflow):
            counts[name] = count
        left &= ~mask
    out = np.array([np.nan, *counts.values()])
    steps = {
        "step": ["rows read", *counts],
        "taken out": pd.array(out, "Int64"),
        "share of all": out / max(read["read"], 1),
    }
    return pd.DataFrame(steps | {"left": read["read"] - np.nancumsum(out).astype(int)}), left


def month_names(book: Book, months: np.ndarray) -> np.ndarray:
    return months.astype("datetime64[M]").astype(str) if book.is_dated else months


def _vintage_blocks(book: Book, curves: pd.DataFrame) -> list[ReportBlock]:
    if curves.empty:
        return []
    settings, opened = book.settings, curves["opened"].to_numpy()
    size = next((months for months in (1, 3, 6, 12) if len(np.unique(opened // months)) <= MOST_CURVES), 24)
    first = opened // size * size
    names = np.char.add("from " if size > 1 else "", month_names(book, first).astype(str))
    groups = curves.assign(first=first, vintage=names).groupby(["first", "vintage", AGE])[["accounts", "bad"]].sum()
    # A curve ends where its youngest accounts do, or it would fall when they drop out.
    whole = groups["accounts"] == groups.groupby("first")["accounts"].transform("max")
    lines = (groups[whole] if book.last_month is not None else groups).reset_index()
    lines = lines[
        (lines.groupby("first")[AGE].transform("max") >= min(3, lines[AGE].max()))
    ]  # too young to show anything
    share = f"ever {settings.bad}+ days past due"
    lines[share] = lines["bad"] / lines["accounts"]
    note = f"Each curve follows the accounts opened in {size} month{'s' * (size > 1)}. A closed account stays in it."
    blocks: list[ReportBlock] = [
        Chart("Vintage curves", "line", lines[["vintage", AGE, share]], AGE, [share], note, "vintage", percent=[share])
    ]
    return blocks + _window_table(book, curves, share)


def _window_table(book: Book, curves: pd.DataFrame, share: str) -> list[ReportBlock]:
    """What each window would catch, among the accounts that are old enough to show it."""
    window, by_age = book.settings.window, curves.groupby(AGE)["accounts"].sum()
    old_enough = by_age[by_age >= max(FEWEST_ACCOUNTS, by_age.max() / 5)].index
    if not len(old_enough) or old_enough.max() <= window:
        return []
    horizon = int(min(old_enough.max(), 3 * window))
    oldest = curves[curves["opened"].isin(curves.loc[curves[AGE] == horizon, "opened"])]
    sums = oldest.groupby(AGE)[["accounts", "bad"]].sum()
    rate, ages = (
        sums["bad"] / sums["accounts"],
        sorted({*range(6, horizon, 3 if horizon <= 24 else 6), window, horizon}),
    )
    caught = f"share of the bad by month {horizon}"
    table = pd.DataFrame({"window": ages, share: rate[ages].to_numpy(), "accounts old enough": by_age[ages].to_numpy()})
    table.insert(2, caught, table[share] / (rate[horizon] or np.nan))
    note = f"Rates are of the accounts that have reached month {horizon}. A longer window catches more, of older loans."
    return [Table("What each outcome window catches", table, note, [share, caught])]


def _roll_blocks(book: Book, chosen: np.ndarray, counts: pd.DataFrame) -> list[ReportBlock]:
    seen = counts.index[counts.sum(axis=1) > 0]
    counts = counts.loc[seen, [name for name in counts if name in seen or counts[name].any()]]
    rates = counts.div(counts.sum(axis=1), axis=0).assign(**{"account-months": counts.sum(axis=1)})
    note = "Where accounts are a month later, by their days past due. 'No record' is mostly closed accounts."
    later = later_outcomes(book, chosen, LOOK_AHEAD).query("accounts > 0 and bucket in @seen")
    shares = {f"{book.settings.bad}+ days past due": later["bad"], "current again": later["current"]}
    table = pd.DataFrame({"first reached": later["bucket"], "accounts": later["accounts"]})
    return [
        Table("Roll rates", rates.rename_axis("from").reset_index(), note, list(counts)),
        Table(
            f"Arrears {LOOK_AHEAD} months on",
            table.assign(**{name: each / later["accounts"] for name, each in shares.items()}),
            "Bad should begin where few accounts recover. An account that has closed keeps its last state.",
            list(shares),
        ),
    ]
