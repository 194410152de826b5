"""Telling a bad night from a normal one, by comparing the inputs with those last accepted."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from risk_pipeline.core.keys import among, row_hashes, shown
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.features.labels import meanings
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.manifest import MAIN, StagedTable
from risk_pipeline.names import fold
from risk_pipeline.workflow.sections.label import Label

FEWEST_ROWS = 30  # fewer new rows say too little about a column
CHANCE = 1e-9
UNIT_FACTOR = 7  # under the 10 of the nearest metric unit, and far over ordinary drift


def faults(snapshot: Snapshot, table: Input, old: StagedTable) -> Iterator[str]:
    """What looks broken in the snapshot's edition of a table, against the old one."""
    new = snapshot.manifest.tables[table.role]
    if not old.months or old.origin != new.origin or old == new:
        return
    watched = _watched(snapshot, old, new)
    lost = dict(_lost_columns(old, new, watched))
    yield from (f"{piece} has lost the column '{column}'" for column, piece in lost.items())
    if (old.reading, old.erased) != (new.reading, new.erased) or not snapshot.staging.has(old):
        return
    for reason in ("no time", "no id"):
        if (more := new.set_aside[reason] - old.set_aside[reason]) >= max(FEWEST_ROWS, _kept(new) - _kept(old)):
            yield f"{more:,} new rows of {new.name} have {reason}"
    yield from _changed_rows(snapshot, table, old, new, watched - lost.keys())


def _kept(table: StagedTable) -> int:
    return sum(map(table.rows, table.months))


def _watched(snapshot: Snapshot, old: StagedTable, new: StagedTable) -> set[str]:
    """The columns in use, and those that would be if they were still there."""
    layout, workflow = snapshot.layout, snapshot.workflow
    used = layout.sources_of([*layout.origins, *layout.history.reads, *layout.context])
    used |= {layout.copy_of[column] for column in used & layout.copy_of.keys()}
    known = {fold(column) for column in (*new.columns, *workflow.ignore)}
    gone = {column for column in old.columns if fold(column) not in known}
    return (used | gone) - {workflow.label.column, workflow.keep_latest, *workflow.id_columns}


def _lost_columns(old: StagedTable, new: StagedTable, watched: set[str]) -> Iterator[tuple[str, str]]:
    before = {piece.name: set(piece.types) for piece in old.pieces}
    everywhere = set.intersection(*before.values())
    for piece in new.pieces:
        present = set(map(fold, piece.types))
        for column in sorted(before.get(piece.name, everywhere) & watched) if piece.copies else ():
            if fold(column) not in present:
                yield column, piece.name


def _changed_rows(
    snapshot: Snapshot, table: Input, old: StagedTable, new: StagedTable, watched: set[str]
) -> Iterator[str]:
    types = {column: name for column, name in new.types.items() if column in old.types}
    key, label = table.key, snapshot.workflow.label
    columns = sorted((types.keys() & watched) - {*key, table.time})

    def read(edition: StagedTable, month: str) -> pa.Table:
        return snapshot.staging.read(edition, month, table.clock.zone, types=types)

    gone, arrived = [], []
    for month in sorted(month for month in {*old.months, *new.months} if old.digests(month) != new.digests(month)):
        before, after = read(old, month), read(new, month)
        usual = before if len(before) >= old.rows(old.months[-1]) else read(old, old.months[-1])
        fresh = after.filter(~_among(after, before, before.column_names))
        if key:
            gone.append(before.select(key).filter(~_among(before, after, key)))
            arrived.append(fresh.select(key))
        if len(after) < len(before) and (not key or (table.role != MAIN and not len(gone[-1]))):
            yield f"{new.name} has {len(after):,} rows where it had {len(before):,}"
        elif label.column in types:
            yield from _lost_labels(before, after, label, new.name)
        corrected = before.filter(_among(before, fresh, key or columns))
        for column in list(columns):
            # A row that changed in another column, as by a late label, says nothing about this one.
            values = fresh[column].filter(~_among(fresh, corrected, [*key, column] if key else columns))
            if fault := _column_fault(usual[column], values):
                columns.remove(column)
                yield f"in {len(values):,} new or changed rows of {new.name}, column '{column}' {fault}"
    if gone:
        missing = pa.concat_tables(gone)
        if len(missing := missing.filter(~_among(missing, pa.concat_tables(arrived), key))):
            vanished = sorted({piece.name for piece in old.pieces} - {piece.name for piece in new.pieces})
            cause = f" ({', '.join(vanished[:3])} has vanished)" if vanished else ""
            yield f"{new.name} has lost {len(missing):,} rows, such as {shown(missing, 0)}{cause}"


def _among(rows: pa.Table, others: pa.Table, columns: list[str]) -> np.ndarray:
    return among(row_hashes(rows.select(columns)), row_hashes(others.select(columns)))


def _lost_labels(before: pa.Table, after: pa.Table, label: Label, name: str) -> Iterator[str]:
    old, new = (meanings(each[label.column], label)[0] for each in (before, after))
    had, has = (np.count_nonzero(~np.isnan(each)) for each in (old, new))
    had_bad, has_bad = (np.count_nonzero(each == 1) for each in (old, new))
    if len(after) >= len(before) and had - has >= FEWEST_ROWS:
        yield f"{name} has {has:,} labels in column '{label.column}' where it had {had:,}"
    elif len(after) >= len(before) and had_bad - has_bad >= max(FEWEST_ROWS, had_bad / 2):
        yield f"{name} has {has_bad:,} bad labels in column '{label.column}' where it had {had_bad:,}"


def _column_fault(before: pa.ChunkedArray, fresh: pa.ChunkedArray) -> str | None:
    if min(len(before), len(fresh)) < FEWEST_ROWS:
        return None
    empty_share = before.null_count / len(before)
    if fresh.null_count == len(fresh):
        is_chance = empty_share > 0.95 or empty_share ** len(fresh) > CHANCE
        return None if is_chance else f"is empty, where {1 - empty_share:.0%} of rows had a value"
    if not (pa.types.is_integer(fresh.type) or pa.types.is_floating(fresh.type)):
        return None
    sizes = [np.abs(column.drop_null().to_numpy()) for column in (before, fresh)]
    if min(np.count_nonzero(each) for each in sizes) < FEWEST_ROWS:
        return None
    # A new unit moves every quantile by one factor; a new mix of rows seldom does.
    old, new = (np.quantile(each[each > 0], [0.1, 0.5, 0.9]) for each in sizes)
    if (new / old).min() > UNIT_FACTOR or (old / new).min() > UNIT_FACTOR:
        return f"seems to have changed unit: its median size is {new[1]:.4g}, where it was {old[1]:.4g}"
    return None
