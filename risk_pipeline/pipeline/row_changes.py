"""How a month's issued rows differ from before, and whether that is too much for a correction."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.names import LABEL, TIME
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.alignment import aligned, differs

FEW_ROWS, MANY_ROWS = 30, 0.2  # a correction touches at most so many rows, or this share of a month's
FEW_BAD, MANY_BAD = 5, 0.1  # and takes back at most so many bad labels, or this share of all


@dataclass(frozen=True)
class RowChanges:
    rows: int  # that were there before, and still are
    corrected: np.ndarray  # a mask of today's rows, whose own or joined values differ
    replaced: Counter[str]  # by column, the values that changed or went. One that fills a gap is merely late
    bad: int  # labels, as they were
    good: int
    labels: Counter[str]  # how many became "not bad", "bad" after being good, or "unlabelled"

    @classmethod
    def between(cls, before: Snapshot, now: Snapshot, month: str) -> "RowChanges":
        id, columns = now.workflow.id_columns, _columns_in_use(before, now)
        if _has_only_further_rows(before, now, month):
            columns = [name for name in columns if name in now.layout.joined_from]
        old, new = (ROWS.read(each, month, [*id, *columns, LABEL]) for each in (before, now))
        if new[: len(old)].select([*id, *columns]).equals(old.select([*id, *columns])):
            old, columns = old.select([*id, LABEL]), []  # the month has only grown, as on most nights
        old = aligned(old.append_column("_there", [np.ones(len(old), bool)]), old.select(id), new.select(id))
        there = old["_there"].is_valid().to_numpy()
        corrected, replaced = np.zeros(len(new), bool), Counter[str]()
        for name in columns:
            changed = there & differs(old[name], new[name])
            corrected |= changed
            replaced[name] = int((changed & ~pc.is_null(old[name], nan_is_null=True).to_numpy()).sum())
        was, is_now = old[LABEL].to_numpy()[there], new[LABEL].to_numpy()[there]
        moves = {
            "not bad": (was == 1) & (is_now != 1),
            "bad": (was == 0) & (is_now == 1),
            "unlabelled": ~np.isnan(was) & np.isnan(is_now),
        }
        labels = Counter({name: int(mask.sum()) for name, mask in moves.items()})
        return cls(int(there.sum()), corrected, +replaced, int((was == 1).sum()), int((was == 0).sum()), labels)


def _has_only_further_rows(before: Snapshot, now: Snapshot, month: str) -> bool:
    """Whether the main table has gained files, none of which replaces a row. Its own columns are then as they were."""
    old, new = (
        (each.manifest.main.types, each.manifest.superseded.get(month), ROWS.ensure(each, month)["set_aside"])
        for each in (before, now)
    )
    return old == new and now.manifest.main.further_pieces(before.manifest.main, month) is not None


def _columns_in_use(before: Snapshot, now: Snapshot) -> list[str]:
    """The columns that the champion's scores are made from, but for derived ones, which follow the others."""
    layout, reads = now.layout, versions.scoring(now)[""].bundle.reads
    inputs = [column for name in reads if name in layout.every_origin for column in layout.every_origin[name].inputs]
    used = layout.sources_of([*reads, *inputs, TIME]) - {*layout.made_from, *now.workflow.id_columns}
    return [name for name in layout.schema.names if name in used and name in before.layout.schema.names]


def oversized(now: Snapshot, changes: dict[str, RowChanges], usual_rows: float) -> Iterator[str]:
    """The changes that are too large to be corrections."""
    months: dict[str, list[str]] = {}
    for month, change in changes.items():
        for name, rows in change.replaced.items():
            if rows > max(FEW_ROWS, MANY_ROWS * max(change.rows, usual_rows)):
                months.setdefault(name, []).append(month)
    for name, some in list(months.items())[:5]:
        shown = now.inputs["table"].time if name == TIME else name
        origin = "joined column" if name in now.layout.copy_of else "column"
        total = sum(changes[month].replaced[name] for month in some)
        yield f"the {origin} '{shown}' would change in {total:,} rows of {_span(some)} that already have scores"

    def count(kind: str, some: list[str]) -> str:
        return f"{sum(changes[month].labels[kind] for month in some):,} rows of {_span(some)}"

    touched = [month for month, each in changes.items() if each.labels["not bad"]]
    all_bad = sum(now.tables.stamp("rows", month).get("bad", 0) for month in now.months) or sum(
        each.bad for each in changes.values()
    )
    taken_back = sum(each.labels["not bad"] for each in changes.values())
    if taken_back > max(FEW_BAD, MANY_BAD * all_bad) or any(
        each.labels["not bad"] > max(FEW_BAD, each.bad / 2) for each in changes.values()
    ):
        yield f"{count('not bad', touched)} would lose their bad labels"
    if some := [
        month for month, each in changes.items() if each.labels["unlabelled"] - each.labels["not bad"] > FEW_ROWS
    ]:
        yield f"{count('unlabelled', some)} would lose their labels"
    if some := [
        month for month, each in changes.items() if each.labels["bad"] > max(FEW_ROWS, max(each.good, usual_rows) / 2)
    ]:
        yield f"{count('bad', some)} that were good would be bad"


def _span(months: list[str]) -> str:
    return "the table" if months == ["all"] else months[0] if len(months) == 1 else f"{months[0]} to {months[-1]}"
