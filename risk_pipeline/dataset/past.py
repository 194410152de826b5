"""The stored rows that a row's history sees, for a whole month of rows or for a few new ones."""

import functools
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import key_hashes, to_frame
from risk_pipeline.dataset.indexed import NOBODY, Indexed, hashed
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.features import history
from risk_pipeline.features.plans import Feature, Plan
from risk_pipeline.names import ADDED, GOOD_FROM, KNOWN_AT, LABEL, TIME

KEY = "_key"
DAWN = np.datetime64("1900-01-01", "us")


def reach_start(snapshot: Snapshot, instant: np.datetime64) -> np.datetime64:
    """The earliest instant that the history of a row at `instant` can see."""
    reach = snapshot.layout.history.reach
    return DAWN if reach is None else instant - np.timedelta64(reach)


def months_in_reach(snapshot: Snapshot, month: str) -> list[str]:
    """The other months that this one's history reads."""
    plan = snapshot.layout.history
    if not plan.features:
        return []
    if plan.looks_ahead:
        return [other for other in snapshot.months if other != month]
    first = snapshot.clock.month_of(reach_start(snapshot, snapshot.clock.bounds(month)[0]))
    return [other for other in snapshot.months if first <= other < month]


def stored_rows(snapshot: Snapshot, months: list[str], columns: list[str]) -> pa.Table:
    """In time order."""
    empty = snapshot.layout.schema.empty_table().select(list(dict.fromkeys(columns)))
    return pa.concat_tables([empty, *(ROWS.read(snapshot, month, columns) for month in months)])


def history_of_stored(snapshot: Snapshot, rows: pa.Table, months: list[str]) -> dict[str, np.ndarray]:
    """The history features of all the rows of these adjacent months."""
    plan, reads = snapshot.layout.history, snapshot.layout.history_reads
    if not plan.features or not len(rows):
        return {feature.name: np.empty(0) for feature in plan.features}
    others = months_in_reach(snapshot, months[0])
    before = stored_rows(snapshot, [month for month in others if month < months[0]], reads)
    before = before.slice(before[TIME].to_numpy().searchsorted(reach_start(snapshot, rows[TIME][:1].to_numpy()[0])))
    after = stored_rows(snapshot, [month for month in others if month > months[-1]], reads)
    context = to_frame(pa.concat_tables([before, rows.select(reads), after]))
    return history.compute(plan, context, slice(len(before), len(before) + len(rows)))


def identity(snapshot: Snapshot) -> list[str]:
    """The columns that tell when a new row is a stored one, which must not be counted twice."""
    return snapshot.workflow.id or [TIME, *snapshot.layout.history.reads]


def indexed_past(snapshot: Snapshot, first: np.datetime64) -> Indexed:
    """The stored rows that rows from this instant on can see. They are kept, until earlier ones are asked for."""
    kept: dict[str, Indexed] = snapshot.remember("past", dict)
    start = snapshot.clock.month_of(reach_start(snapshot, first))
    if (found := next((past for month, past in list(kept.items()) if month <= start), None)) is None:
        months = [month for month in snapshot.months if month >= start and snapshot.manifest.main.rows(month)]
        found = Indexed(stored_rows(snapshot, months, [*snapshot.layout.history_reads, *identity(snapshot)]))
        kept.clear()
        kept[start] = found
    return found


def sides_for(snapshot: Snapshot, rows: pa.Table) -> dict[str, pa.Table]:
    """As much of each joined table as gives these rows what the whole would."""
    hashes, found = functools.cache(lambda *key: hashed(rows.select(key))), dict(snapshot.sides)
    for role, table in snapshot.sides.items():
        if set((side := snapshot.inputs[role]).our_key) <= set(rows.column_names):
            indexed, timed = snapshot.remember(("side", role), functools.partial(_indexed_side, snapshot, table))
            found[role] = indexed.table.take(np.union1d(indexed.with_hashes(side.key, hashes(*side.our_key)), timed))
    return found


def _indexed_side(snapshot: Snapshot, table: pa.Table) -> tuple[Indexed, np.ndarray]:
    """With one row that has a time of day, since a table that holds only dates is joined by whole days."""
    time = table[TIME].to_numpy() if TIME in table.column_names else np.empty(0, "datetime64[us]")
    return Indexed(table), np.flatnonzero(time > snapshot.clock.midnights(time))[:1]


def history_of_new(snapshot: Snapshot, rows: pa.Table, features: list[Feature]) -> dict[str, np.ndarray]:
    """These history features for new rows, which see each other and the stored past.

    Each key's features come from its own rows alone, so that one busy key does not slow the others.
    """
    if not features or not len(rows):
        return {feature.name: np.empty(0) for feature in features}
    past = indexed_past(snapshot, rows[TIME].to_numpy().min())
    repeated = past.positions(rows.select(identity(snapshot)))
    rows = _with_stored_labels(rows, past.table.take(repeated), identity(snapshot))
    timing = [name for name in snapshot.layout.history_reads if name in ADDED]
    by_key = defaultdict(list)
    found: dict[str, np.ndarray] = {}
    for feature in features:
        by_key[feature.entity.key].append(feature)
    for key, own in by_key.items():
        # The key's hash stands in for its columns, since text is slow to fetch and to group by.
        plan = replace(
            snapshot.layout.history, features=[replace(f, entity=replace(f.entity, key=(KEY,))) for f in own]
        )
        hashes, reads = hashed(rows.select(key)), [name for name in (*timing, *plan.reads) if name != KEY]
        if (hashes == NOBODY).all():
            found |= {feature.name: np.full(len(rows), np.nan, np.float32) for feature in own}
            continue
        seen = _seen(past, plan, past.with_hashes(key, hashes), rows)
        seen = np.setdiff1d(seen, repeated, assume_unique=True) if len(repeated) else seen
        context = pa.concat_tables(
            [past.table.select(reads).take(seen), rows.select(reads)], promote_options="permissive"
        )
        hashes = np.concatenate([past.index(key)[0][seen], hashes])
        context, order = context.append_column(KEY, [hashes]), np.argsort(context[TIME].to_numpy(), kind="stable")
        if (order[1:] < order[:-1]).any():
            context = context.take(order)
        wanted = np.argsort(order, kind="stable")[len(seen) :]
        for name, values in history.compute(plan, to_frame(context), wanted).items():
            found[name] = np.where(hashes[len(seen) :] == NOBODY, np.float32("nan"), values)
    return found


def _with_stored_labels(rows: pa.Table, stored: pa.Table, id: list[str]) -> pa.Table:
    """A stored row that comes again without its label keeps the label that it has."""
    if not len(stored):
        return rows
    twin = pc.index_in(pa.array(key_hashes(rows.select(id))), pa.array(key_hashes(stored.select(id))))
    inherits = pc.and_(twin.is_valid(), pc.is_nan(rows[LABEL]))
    for name in {LABEL, KNOWN_AT, GOOD_FROM} & set(rows.column_names):
        values = pc.if_else(inherits, stored[name].take(twin), rows[name])
        rows = rows.set_column(rows.column_names.index(name), name, values)
    return rows


def _seen(past: Indexed, plan: Plan, own: np.ndarray, rows: pa.Table) -> np.ndarray:
    """The positions of the stored rows that these rows can see. Those at `own` share their key."""
    if plan.looks_ahead:
        return np.arange(len(past))
    time, now = past.table[TIME].to_numpy(), rows[TIME].to_numpy()
    ends = time.searchsorted([now.min() - np.timedelta64(plan.reach) if plan.reach else DAWN, now.max()])

    def in_reach(positions: np.ndarray) -> np.ndarray:
        return positions[slice(*positions.searchsorted(ends))]

    own = in_reach(own)
    met = [past.with_hashes(key, np.append(past.index(key)[0][own], hashed(rows.select(key)))) for _, key in plan.links]
    return np.unique(np.concatenate([own, *map(in_reach, met)])) if met else own
