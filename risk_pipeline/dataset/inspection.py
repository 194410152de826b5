"""Telling a bad night from a normal one, by comparing the inputs with those last accepted."""

from collections.abc import Collection, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from risk_pipeline.core.keys import among, key_hashes, repeated, row_hashes, shown
from risk_pipeline.dataset.column_faults import FEWEST_ROWS, column_faults, label_fault
from risk_pipeline.dataset.retention import BEFORE_MONTHS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.dataset.table_changes import MonthChange, TableChanges, rows_among
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.manifest import MAIN, Manifest, StagedTable
from risk_pipeline.names import TIME, fold

FEW_LOST, MANY_LOST = 5, 0.01  # so many rows, or this share, may leave a joined table as a correction
MANY_TWINS = 0.5  # of the late rows


def input_faults(snapshot: Snapshot, before: Manifest, may_be_edited: bool = False) -> Iterator[str]:
    """What looks broken in the snapshot's tables, against what they held before.

    An edit to the workflow file may rightly change a table's values. It never changes those that a version is fed.
    """
    for role, table in snapshot.inputs.items():
        old, new = before.tables.get(role), snapshot.manifest.tables[role]
        # After an edit a join's number may stand for another table. The rows that a version is fed tell then.
        if old and old.months and old != new and (role == MAIN or old.origin == new.origin):
            is_edited = may_be_edited and old.contract.basis not in ("", new.contract.basis)
            yield from _faults(snapshot, table, old, new, is_edited)


def unscored_delivery(snapshot: Snapshot, before: Manifest) -> Iterator[str]:
    """New rows that lie outside `months`. One stray row is only counted."""
    first, last = snapshot.views.edition.first_month, snapshot.months[-1]
    old, new = before.main, snapshot.manifest.main

    def early(table: StagedTable) -> int:
        return table.set_aside[BEFORE_MONTHS] + sum(table.rows(month) for month in table.months if month < first)

    more = {month: max(new.rows(month) - old.rows(month), 0) for month in new.months}
    inside = sum(rows for month, rows in more.items() if first <= month <= last)
    outside = {
        f"before {first}": (early(new) - early(old), "Check their dates"),
        f"after {last}": (sum(more[month] for month in more if month > last), f"Write `months: {first}..`"),
    }
    for when, (rows, remedy) in outside.items():
        if rows >= FEWEST_ROWS or rows > max(1, inside):
            files = _files(new, old, [month for month in more if not first <= month <= last])
            yield f"{rows:,} new rows{files} are dated {when}, outside `months`, and would get no score. {remedy}"


def _files(one: StagedTable, other: StagedTable, months: Collection[str]) -> str:
    """The files of one edition whose rows in these months differ in the other, to follow a count of rows."""

    def held(table: StagedTable) -> set[tuple[str, str]]:
        return {
            (piece.name, copy.digest)
            for piece in table.pieces
            for month, copy in piece.copies.items()
            if month in months
        }

    names = sorted({name for name, _ in held(one) - held(other)})
    return f" in {', '.join(names[:3])}{', …' * (len(names) > 3)}" if names else ""


def _faults(snapshot: Snapshot, table: Input, old: StagedTable, new: StagedTable, is_edited: bool) -> Iterator[str]:
    watched = _watched(snapshot, old, new)
    lost = dict(_lost_columns(old, new, watched))
    yield from (f"{piece} has lost the column '{column}'" for column, piece in lost.items())
    had, has = (_rows_from(each, snapshot.views.edition.kept_from or "") for each in (old, new))
    for reason in ("no time", "no id"):
        if (more := new.set_aside[reason] - old.set_aside[reason]) >= max(FEWEST_ROWS, has - had):
            yield f"{more:,} new rows of {new.name} have {reason}"
    is_same_kind = old.timing == new.timing or old.reading == new.reading
    if is_same_kind and snapshot.staging.has(old) and all(_is_same_key(name, old, new) for name in table.key):
        yield from _changed_rows(TableChanges(snapshot, table, old, new), set() if is_edited else watched - lost.keys())
    elif has < had:
        yield f"{new.name} has {has:,} rows where it had {had:,}"


def _is_same_key(name: str, old: StagedTable, new: StagedTable) -> bool:
    """A contract that was settled anew may spell a key otherwise, and rows can then only be counted."""
    if {old.types.get(name), new.types[name]} == {"int64", "double"}:
        return True
    return old.types.get(name) == new.types[name] and (
        not old.contract.basis or old.contract.inherited or new.contract.keeps_meaning(name, old.contract)
    )


def _rows_from(table: StagedTable, first: str) -> int:
    return sum(table.rows(month) for month in table.months if month >= first)


def _watched(snapshot: Snapshot, old: StagedTable, new: StagedTable) -> set[str]:
    """The columns in use, and those that would be if they were still there."""
    layout, workflow = snapshot.layout, snapshot.workflow
    used = layout.sources_of(
        [
            *layout.origins,
            *layout.history.reads,
            *layout.context,
            *(key for join in workflow.join for key in join.our_columns),
        ]
    )
    used |= {layout.copy_of[column] for column in used & layout.copy_of.keys()}
    known = {fold(column) for column in (*new.columns, *workflow.ignore)}
    gone = {column for column in old.columns if fold(column) not in known}
    return (used | gone) - {workflow.label.column, workflow.keep_latest, *workflow.id_columns}


def _lost_columns(old: StagedTable, new: StagedTable, watched: set[str]) -> Iterator[tuple[str, str]]:
    before = {piece.name: set(piece.types) for piece in old.pieces if piece.copies}
    everywhere = set.intersection(*before.values())
    for piece in new.pieces:
        present = set(map(fold, piece.types))
        for column in sorted(before.get(piece.name, everywhere) & watched) if piece.copies else ():
            if fold(column) not in present:
                yield column, piece.name


def _changed_rows(changes: TableChanges, watched: set[str]) -> Iterator[str]:
    table, old, new, key = changes.table, changes.old, changes.new, changes.table.key
    columns = sorted((changes.types.keys() & watched) - {*key, table.time})
    sound, gone, arrived = list(columns), {}, []
    for month in changes.months:
        change = changes.of(month, key or columns)
        arrived.append(change.fresh.select(key))
        if change.rewritten:
            (before, after), files = change.rewritten, _files(old, new, [month])
            if table.role != MAIN:
                yield from _lost_side_rows(changes.snapshot, table, before, after, files)
            elif key:
                gone[month] = before.select(key).filter(~rows_among(before, after, key))
            elif len(after) < len(before):
                yield f"{new.name} has {len(after):,} rows where it had {len(before):,}{files}"
        yield from _broken_values(changes, month, change, sound)
        if table.role == MAIN and columns:
            yield from _delivered_again(changes, month, change, columns)
    # A row whose time was corrected has only moved to another month.
    gone = {month: ids.filter(~rows_among(ids, pa.concat_tables(arrived), key)) for month, ids in gone.items()}
    if lost := {month: ids for month, ids in gone.items() if len(ids)}:
        vanished = sorted(
            {piece.name for piece in old.pieces if lost.keys() & piece.copies} - {piece.name for piece in new.pieces}
        )
        cause = f": {', '.join(vanished[:3])} has vanished" if vanished else _files(old, new, lost)
        when = f" of {', '.join(list(lost)[:6])}" if table.time else ""
        example = shown(next(iter(lost.values())), 0)
        yield f"{new.name} has lost {sum(map(len, lost.values())):,} rows{when}, such as {example}{cause}"


def _broken_values(changes: TableChanges, month: str, change: MonthChange, sound: list[str]) -> Iterator[str]:
    """A column that is found broken leaves `sound`, so that it is named once."""
    (fresh, corrected, _), table, label = change, changes.table, changes.snapshot.workflow.label
    key, is_main, files = table.key, table.role == MAIN, _files(changes.new, changes.old, [month])
    lately, usual_keys = changes.lately_usual(month), changes.usual_keys(month)
    keys = {name: usual_keys[name] for name in table.keys if name in changes.types}
    are_older = changes.are_late(fresh) if changes.is_timed else rows_among(fresh, corrected, key or sound)
    newest = fresh.filter(~are_older)
    # A few sound late rows would hide what the newest lack, so those are judged alone too.
    for rows in [newest] if len(newest) == len(fresh) else [newest, fresh]:
        values = {name: rows[name] for name in sound}
        if len(corrected):  # a row that changed in another column, as by a late label, says nothing about this one
            values = {n: rows[n].filter(~rows_among(rows, corrected, [*key, n] if key else sound)) for n in sound}
        faults = partial(column_faults, fresh=values, usual_keys=keys, are_newest=is_main and rows is newest)
        # The last files may be those of one country or product, so all the usual rows must bear a fault out.
        for name, fault in (faults(lately) and faults(changes.usual(month))).items():
            sound.remove(name)
            yield f"in {len(values[name]):,} new or changed rows{files}, column '{name}' {fault}"
    has_labels = is_main and label.column in changes.types
    if has_labels and (wrong := label_fault(usual_keys[label.column], newest[label.column], label)):
        yield f"in {len(newest):,} new rows{files}, column '{label.column}' {wrong}"


def _delivered_again(changes: TableChanges, month: str, change: MonthChange, columns: list[str]) -> Iterator[str]:
    """Old rows that come again under new ids, or in a copy of their file, would count twice in every history."""
    key, compared = changes.table.key, [*columns, *[TIME] * changes.is_timed]
    added = change.fresh.filter(changes.are_late(change.fresh))
    added = added.filter(~rows_among(added, change.corrected, key)) if key else added
    if len(added) < FEWEST_ROWS or not len(before := changes.before(month).select(compared)):
        return
    hashes = row_hashes(before)
    twins = among(row_hashes(added.select(compared)), hashes).sum()
    if change.rewritten:  # a row that has only been given another id is lost, and said to be
        twins = min(twins, len(change.rewritten[1]) - len(before))
    # In a table of a few coarse columns, many rows are alike by nature.
    if twins >= max(FEWEST_ROWS, len(added) * max(MANY_TWINS, 2 * repeated(hashes).mean())):
        files = _files(changes.new, changes.old, [month])
        yield f"{twins:,} new rows{files} repeat earlier ones{' under other ids' * bool(key)}, and would count twice"


def _lost_side_rows(snapshot: Snapshot, table: Input, before: pa.Table, after: pa.Table, files: str) -> Iterator[str]:
    """A few rows that are taken out of a joined table, or of one of labels, are a correction."""
    if snapshot.views.edition.kept_from and set(table.our_key) <= set(snapshot.manifest.main.types):
        main, zone = snapshot.manifest.main, table.clock.zone
        ours = np.concatenate(
            [key_hashes(snapshot.staging.read(main, month, zone, table.our_key)) for month in main.months]
        )
        before, after = (each.filter(among(key_hashes(each.select(table.key)), ours)) for each in (before, after))
    lost = max(len(before) - len(after), int((~rows_among(before, after, table.key)).sum()) if table.key else 0)
    if lost > max(FEW_LOST, MANY_LOST * len(before)):
        yield f"{table.name} has lost {lost:,} rows of its {len(before):,}{files}"
