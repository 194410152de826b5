"""Telling a bad night from a normal one, by comparing the inputs with those last accepted."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from risk_pipeline.pipeline.inputs import Input
from risk_pipeline.pipeline.manifest import MAIN, StagedTable
from risk_pipeline.pipeline.staging import Staging
from risk_pipeline.tables.keys import among, row_hashes, shown

FEWEST_ROWS = 30  # fewer new rows say too little about a column
CHANCE = 1e-9
UNIT_FACTOR = 7  # under the 10 of the nearest metric unit, and far over ordinary drift


def faults(
    staging: Staging, table: Input, old: StagedTable, new: StagedTable, watched: set[str], label: str | None
) -> Iterator[str]:
    """What looks broken: lost rows or labels, and `watched` columns that are lost, empty or in another unit."""
    changed = [month for month in {*old.months, *new.months} if old.digests(month) != new.digests(month)]
    if not changed or not old.months or old.origin != new.origin:
        return
    lost = dict(_lost_columns(old, new, watched))
    yield from (f"{piece} has lost the column '{column}'" for column, piece in lost.items())
    if (old.reading, old.erased) != (new.reading, new.erased) or not staging.has(old):
        return
    zone, types = table.clock.zone, new.types
    types = {column: name for column, name in types.items() if column in old.types}
    baseline = staging.read(old, old.months[-1], zone, types=types)
    gone, arrived = [], []
    for month in sorted(changed):
        before, after = (staging.read(each, month, zone, types=types) for each in (old, new))
        fresh = after.filter(~among(row_hashes(after), row_hashes(before)))
        if table.key:
            gone.append(before.select(table.key).filter(~_has_key(before, after, table.key)))
            arrived.append(fresh.select(table.key))
        if len(after) < len(before) and (not table.key or (table.role != MAIN and not len(gone[-1]))):
            yield f"{new.name} has {len(after):,} rows where it had {len(before):,}"
        if label in types:
            had, has = (len(each) - each[label].null_count for each in (before, after))
            if had - has >= FEWEST_ROWS + max(len(before) - len(after), 0):
                yield f"{new.name} has {has:,} labels in column '{label}' where it had {had:,}"
        for column in sorted((types.keys() & watched) - lost.keys() - {*table.key, table.time}):
            if fault := _column_fault((before if len(before) >= len(baseline) else baseline)[column], fresh[column]):
                lost[column] = new.name
                yield f"in the {len(fresh):,} new or changed rows of {new.name}, column '{column}' {fault}"
    if table.key:
        missing = pa.concat_tables(gone)
        missing = missing.filter(~_has_key(missing, pa.concat_tables(arrived), table.key))
        if len(missing):
            vanished = sorted({piece.name for piece in old.pieces} - {piece.name for piece in new.pieces})
            cause = f" ({', '.join(vanished[:3])} has vanished)" if vanished else ""
            yield f"{new.name} has lost {len(missing):,} rows, such as {shown(missing, 0)}{cause}"


def _has_key(rows: pa.Table, others: pa.Table, key: list[str]) -> np.ndarray:
    return among(row_hashes(rows.select(key)), row_hashes(others.select(key)))


def _lost_columns(old: StagedTable, new: StagedTable, watched: set[str]) -> Iterator[tuple[str, str]]:
    before = {piece.name: set(piece.types) for piece in old.pieces}
    everywhere = set.intersection(*before.values())
    for piece in new.pieces:
        if piece.copies:
            for column in sorted((before.get(piece.name, everywhere) & watched) - piece.types.keys()):
                yield column, piece.name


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
