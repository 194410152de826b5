"""What the data held: rows read and set aside, labels by month, and the split."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import shown
from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Note, ReportBlock, Table
from risk_pipeline.dataset.join_counts import join_counts
from risk_pipeline.dataset.row_months import ROWS, accounts
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.features.labels import never_seen
from risk_pipeline.names import TIME
from risk_pipeline.training.row_set import RowSet
from risk_pipeline.training.split import entities_on_both_sides, first_instant, split
from risk_pipeline.workflow.values import format_duration

MANY_SET_ASIDE = 0.01


def coverage(snapshot: Snapshot) -> Part:
    """Its state is the split in a few words."""
    return snapshot.remember("coverage", lambda: _coverage(snapshot))


def _coverage(snapshot: Snapshot) -> Part:
    chosen, rows = split(snapshot), accounts(snapshot)
    sides = {"train": _side(snapshot, chosen.train), "test": _side(snapshot, chosen.test)}
    months = [_month(snapshot, index, chosen.train, chosen.test) for index in range(len(snapshot.months))]
    fates = {"read": rows["read"], "scored": rows["kept"]} | {
        f"set aside: {why}": n for why, n in rows["set_aside"].items()
    }
    blocks: list[ReportBlock] = [
        Table(
            "The split",
            pd.DataFrame([{"side": name, **side} for name, side in sides.items()]),
            percent=["bad rate"],
        ),
        Table("Rows", pd.DataFrame(fates.items(), columns=["fate", "rows"])),
        Table("Label coverage", pd.DataFrame(months), percent=["labelled"], fold=True),
    ]
    if rows["kept"] < rows["read"] * (1 - MANY_SET_ASIDE):
        reasons = ", ".join(f"{count:,} {why}" for why, count in rows["set_aside"].items())
        blocks.append(Note(f"Of {rows['read']:,} rows read, these are set aside: {reasons}.", warning=True))
    figures: dict[str, Any] = {"input_rows": rows, "split": sides, "label_coverage": months}
    if snapshot.workflow.join:
        joins = join_counts(snapshot)
        blocks += [Table("Joins", joins), *(Note(text, warning=True) for text in _joins(snapshot, joins))]
        figures["joins"] = joins.to_dict("records")
    if told := snapshot.manifest.labels.fates:
        figures["label_tables"] = {_table_name(snapshot, role): counts for role, counts in told.items()}
        counts = [(_table_name(snapshot, role), *each) for role in told for each in told[role].items()]
        blocks.append(Table("Label tables", pd.DataFrame(counts, columns=["table", "fate", "rows"])))
    if (share := _short_history(snapshot, chosen.train)) is not None:
        figures["short_history_share"] = share
        text = f"{share:.0%} of training rows have a window that reaches back before the data begins."
        blocks.append(Note(text + " `split.warm_up` leaves the first of them out." * (share > 0)))
    blocks += [Note(text, warning=True) for text in (*_likely_slips(snapshot), *_on_the_gap(snapshot))]
    words = (
        f"{name} {side['first day']} to {side['last day']}" if chosen.periods else f"{side['rows']:,} {name} rows"
        for name, side in sides.items()
    )
    return Part(", ".join(words), blocks, figures)


def _table_name(snapshot: Snapshot, role: str) -> str:
    """A file that is listed twice is told apart by its role."""
    names = {each: snapshot.inputs[each].name for each in snapshot.workflow.label.tables}
    return role if list(names.values()).count(names.get(role, "")) != 1 else names[role]


def _side(snapshot: Snapshot, rows: RowSet) -> dict[str, Any]:
    side = {
        "rows": len(rows),
        "bad": int(rows.y.sum()),
        "bad rate": float(np.average(rows.y, weights=rows.weight)),
    }
    if rows.time is None:
        return side
    first, last = snapshot.clock.local(rows.time[[0, -1]]).astype("datetime64[D]")
    return side | {"first day": str(first), "last day": str(last)}


def _month(snapshot: Snapshot, index: int, train: RowSet, test: RowSet) -> dict[str, Any]:
    stamp = ROWS.ensure(snapshot, snapshot.months[index])
    return {
        "month": snapshot.months[index],
        **{name: stamp[name] for name in ("rows", "good", "bad")},
        "labelled": (stamp["good"] + stamp["bad"]) / stamp["rows"] if stamp["rows"] else np.nan,
        "train": int((train.month == index).sum()),
        "test": int((test.month == index).sum()),
    }


def _short_history(snapshot: Snapshot, train: RowSet) -> float | None:
    plan = snapshot.layout.history
    if train.time is None or not plan.features:
        return None
    return (
        1.0 if plan.reach is None else float(np.mean(train.time - np.timedelta64(plan.reach) < first_instant(snapshot)))
    )


def _likely_slips(snapshot: Snapshot) -> Iterator[str]:
    workflow, manifest = snapshot.workflow, snapshot.manifest
    label = workflow.label
    of_rows = label.column in snapshot.layout.schema.names and workflow.learns_from_rows
    if of_rows and (label.bad or label.good or label.grades):
        values = pa.concat_tables(ROWS.read(snapshot, month, [str(label.column)]) for month in snapshot.months)
        if unseen := never_seen(values[0], label):
            yield f"No row's label is {' or '.join(map(repr, unseen))}. Check the spelling under `label`."
    for entity in entities_on_both_sides(snapshot):
        yield (
            f"The entity '{entity}' ties nearly all rows together, so its rows are on both sides of the split. "
            "The test says nothing about new ones."
        )
    for role, fates in manifest.labels.fates.items():
        lost = {fate: fates[fate] for fate in ("meets no row", "has no time") if fate in fates}
        if sum(lost.values()) > MANY_SET_ASIDE * sum(fates.values()):
            counts = ", ".join(f"{fate}: {count:,}" for fate, count in lost.items())
            name = _table_name(snapshot, role)
            yield f"Of the {sum(fates.values()):,} rows of {name}, some label nothing ({counts})."


def _joins(snapshot: Snapshot, counts: pd.DataFrame) -> Iterator[str]:
    sides = [snapshot.inputs[role] for role in snapshot.workflow.joins]
    # A table that is joined for several roles need meet only one.
    met = {side.origin for side, count in zip(sides, counts["our rows that met"], strict=True) if count}
    for side in {side.origin: side for side in sides}.values():
        table = snapshot.sides[side.role]
        if len(table) and side.origin not in met:
            keys = f", whose keys look like {shown(table.select(side.key), 0)}" if side.key else ""
            yield f"No row meets the table {side.name}{keys}. Check the key."
        if side.time and (undated := table[TIME].null_count):
            yield f"{undated:,} rows of {side.name} have no '{side.time}', so they never count. Fill it in."


def _on_the_gap(snapshot: Snapshot) -> Iterator[str]:
    workflow, periods = snapshot.workflow, split(snapshot).periods
    gap, wait = format_duration(workflow.gap), workflow.label.known_after
    reads_labels = any(feature.reads_labels for feature in snapshot.layout.history.features)
    if periods and wait and workflow.gap < wait and (reads_labels or not workflow.label.has_window):
        yield f"The gap before the test is shortened to {gap}, though labels take {format_duration(wait)}."
    if periods and workflow.split.train and periods.train[1] < snapshot.clock.days(workflow.split.train)[1]:
        yield f"Training ends before `split.train` does, to leave {gap} before the test."
