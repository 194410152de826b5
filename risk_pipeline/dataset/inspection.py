"""Telling a bad night from a normal one, by comparing the inputs with those last accepted."""

import functools
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import among, key_hashes, row_hashes, shown
from risk_pipeline.dataset.column_faults import FEWEST_ROWS, column_fault, label_fault
from risk_pipeline.dataset.retention import BEFORE_MONTHS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.manifest import MAIN, Manifest, StagedTable
from risk_pipeline.names import TIME, fold

FEW_LOST, MANY_LOST = 5, 0.01  # so many rows, or this share, may leave a joined table as a correction
ENOUGH_ROWS = 5000  # to show what is usual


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
        yield from _changed_rows(snapshot, table, old, new, set() if is_edited else watched - lost.keys())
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


def _changed_rows(
    snapshot: Snapshot, table: Input, old: StagedTable, new: StagedTable, watched: set[str]
) -> Iterator[str]:
    types = {
        name: kind
        for name, kind in new.types.items()
        if name in old.types and new.contract.keeps_meaning(name, old.contract)
    }
    types |= {name: new.types[name] for name in (*table.key, TIME) if name in new.types}
    types |= {name: "double" for name in table.key if old.types[name] == "double"}
    key, columns = table.key, sorted((types.keys() & watched) - {*table.key, table.time})

    def read(edition: StagedTable, month: str) -> pa.Table:
        return snapshot.staging.read(edition, month, table.clock.zone, types=types)

    @functools.cache
    def latest() -> pa.Table:
        sizes = np.cumsum([old.rows(month) for month in reversed(old.months)])
        return pa.concat_tables(read(old, month) for month in old.months[-1 - sizes.searchsorted(ENOUGH_ROWS) :])

    @functools.cache
    def last_time() -> pa.Scalar:
        """Of the earlier rows. One that is dated in the future does not count."""
        times = latest()[TIME]
        return pc.max(times.filter(times.to_numpy() <= snapshot.newest))

    kept_from = snapshot.views.edition.kept_from or ""
    months = sorted(m for m in {*old.months, *new.months} if m >= kept_from and old.digests(m) != new.digests(m))
    gone, arrived = {}, []
    for month in months:
        before = read(old, month)
        if old.digests(month) == new.digests(month)[: len(old.digests(month))]:  # only further files have come
            further = [piece for piece in new.pieces if month in piece.copies][len(old.digests(month)) :]
            more = read(new.model_copy(update={"pieces": further}), month)
            after = pa.concat_tables([before, more], promote_options="permissive")
        else:
            after = read(new, month)
        usual = before if len(before) >= ENOUGH_ROWS else latest()
        has_only_grown = after[: len(before)].equals(before)  # as on most nights, and far quicker to see
        fresh = after[len(before) :] if has_only_grown else after.filter(~_among(after, before, before.column_names))
        if has_only_grown:
            arrived.append(fresh.select(key))
        elif table.role != MAIN:
            yield from _lost_side_rows(snapshot, table, before, after, _files(old, new, [month]))
        elif key:
            gone[month] = before.select(key).filter(~_among(before, after, key))
            arrived.append(fresh.select(key))
        elif len(after) < len(before):
            yield f"{new.name} has {len(after):,} rows where it had {len(before):,}{_files(old, new, [month])}"
        corrected = before.filter(_among(before, fresh, key or columns))
        files, label = _files(new, old, [month]), snapshot.workflow.label
        if table.role == MAIN and TIME in types:
            newest = fresh.filter(pc.greater(fresh[TIME], last_time()))
        else:
            newest = fresh.filter(~_among(fresh, corrected, key or columns))
        # A few sound late rows would hide what the newest lack, so those are judged alone too.
        for rows in [newest] if len(newest) == len(fresh) else [newest, fresh]:
            for column in list(columns):
                # A row that changed in another column, as by a late label, says nothing about this one.
                values = rows[column].filter(~_among(rows, corrected, [*key, column] if key else columns))
                are_newest = rows is newest and table.role == MAIN
                if fault := column_fault(usual, column, values, column in table.keys, are_newest):
                    columns.remove(column)
                    yield f"in {len(values):,} new or changed rows{files}, column '{column}' {fault}"
        has_labels = table.role == MAIN and label.column in types
        if has_labels and (fault := label_fault(usual[label.column], newest[label.column], label)):
            yield f"in {len(newest):,} new rows{files}, column '{label.column}' {fault}"
    # A row whose time was corrected has only moved to another month.
    gone = {month: ids.filter(~_among(ids, pa.concat_tables(arrived), key)) for month, ids in gone.items()}
    if lost := {month: ids for month, ids in gone.items() if len(ids)}:
        vanished = sorted(
            {piece.name for piece in old.pieces if lost.keys() & piece.copies} - {piece.name for piece in new.pieces}
        )
        cause = f": {', '.join(vanished[:3])} has vanished" if vanished else _files(old, new, lost)
        when = f" of {', '.join(list(lost)[:6])}" if table.time else ""
        example = shown(next(iter(lost.values())), 0)
        yield f"{new.name} has lost {sum(map(len, lost.values())):,} rows{when}, such as {example}{cause}"


def _lost_side_rows(snapshot: Snapshot, table: Input, before: pa.Table, after: pa.Table, files: str) -> Iterator[str]:
    """A few rows that are taken out of a joined table, or of one of labels, are a correction."""
    if snapshot.views.edition.kept_from and set(table.our_key) <= set(snapshot.manifest.main.types):
        main, zone = snapshot.manifest.main, table.clock.zone
        ours = np.concatenate(
            [key_hashes(snapshot.staging.read(main, month, zone, table.our_key)) for month in main.months]
        )
        before, after = (each.filter(among(key_hashes(each.select(table.key)), ours)) for each in (before, after))
    lost = max(len(before) - len(after), int((~_among(before, after, table.key)).sum()) if table.key else 0)
    if lost > max(FEW_LOST, MANY_LOST * len(before)):
        yield f"{table.name} has lost {lost:,} rows of its {len(before):,}{files}"


def _among(rows: pa.Table, others: pa.Table, columns: list[str]) -> np.ndarray:
    if not (len(rows) and len(others)):
        return np.zeros(len(rows), bool)
    return among(row_hashes(rows.select(columns)), row_hashes(others.select(columns)))
