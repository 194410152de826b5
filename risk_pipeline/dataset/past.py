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
from risk_pipeline.names import EARLIER, KNOWN_AT, LABEL, TIME

KEY, PAST_KEY = "_key", "_past_key"
DAWN = np.datetime64("1900-01-01", "us")


def reach_start(snapshot: Snapshot, instant: np.datetime64, plan: Plan | None = None) -> np.datetime64:
    """The earliest instant that a row at `instant` can see: for this plan, or for any feature of the workflow."""
    reach = (plan or snapshot.layout).reach
    return DAWN if reach is None else instant - np.timedelta64(reach)


def months_in_reach(snapshot: Snapshot, month: str, plan: Plan | None = None) -> list[str]:
    """The other months that this one's history reads."""
    if not snapshot.layout.has_history:
        return []
    if snapshot.layout.history.looks_ahead:
        return [other for other in snapshot.history_months if other != month]
    first = snapshot.clock.month_of(reach_start(snapshot, snapshot.clock.bounds(month)[0], plan))
    return [other for other in snapshot.history_months if first <= other < month]


def stored_rows(snapshot: Snapshot, months: list[str], columns: list[str]) -> pa.Table:
    """In time order."""
    empty = snapshot.layout.schema.empty_table().select(list(dict.fromkeys(columns)))
    return pa.concat_tables([empty, *(ROWS.read(snapshot, month, columns) for month in months)])


def history_of_stored(
    snapshot: Snapshot, plan: Plan, rows: pa.Table, months: list[str], wanted: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The plan's history features for the rows of these adjacent months: all of them, or those at `wanted`."""
    if not plan.features or not len(rows):
        return {feature.name: np.empty(0) for feature in plan.features}
    others, reads = months_in_reach(snapshot, months[0], plan), _reads(snapshot, plan)
    before = stored_rows(snapshot, [month for month in others if month < months[0]], reads)
    start = reach_start(snapshot, rows[TIME][:1].to_numpy()[0], plan)
    before = before.slice(before[TIME].to_numpy().searchsorted(start))
    after = stored_rows(snapshot, [month for month in others if month > months[-1]], reads)
    context = to_frame(pa.concat_tables([before, rows.select(reads), after]))
    first = len(before)
    return history.compute(plan, context, slice(first, first + len(rows)) if wanted is None else first + wanted)


def _reads(snapshot: Snapshot, plan: Plan) -> list[str]:
    timing = snapshot.layout.timing if plan.reads_labels else [TIME]
    return list(dict.fromkeys([*timing, *plan.reads]))


def identity(snapshot: Snapshot) -> list[str]:
    """The columns that tell when a new row is a stored one, which must not be counted twice."""
    return snapshot.workflow.id or [TIME, *snapshot.layout.history.reads]


def indexed_past(snapshot: Snapshot, first: np.datetime64, plan: Plan | None = None) -> Indexed:
    """The stored rows that rows from this instant on can see. They are kept, until more are asked for."""
    kept: dict[str, Indexed] = snapshot.remember("past", dict)
    start = snapshot.clock.month_of(reach_start(snapshot, first, plan or snapshot.layout.history))
    reads = [
        *snapshot.layout.timing,
        *snapshot.layout.history.reads,
        *(plan.reads if plan else ()),
        *identity(snapshot),
    ]
    for month, past in list(kept.items()):
        if month <= start and set(reads) <= set(past.table.column_names):
            return past
        start, reads = min(start, month), [*reads, *past.table.column_names]
    months = [month for month in snapshot.history_months if month >= start and snapshot.manifest.main.rows(month)]
    found = Indexed(stored_rows(snapshot, months, reads))
    kept.clear()
    kept[start] = found
    return found


def sides_for(snapshot: Snapshot, rows: pa.Table) -> dict[str, pa.Table]:
    """As much of each joined table as gives these rows what the whole would."""
    hashes, found = functools.cache(lambda *key: hashed(rows.select(key))), dict(snapshot.sides)
    for role, table in snapshot.sides.items():
        if (side := snapshot.inputs[role]).our_key and set(side.our_key) <= set(rows.column_names):
            indexed = snapshot.remember(("side", role), functools.partial(Indexed, table))
            found[role] = indexed.table.take(indexed.with_hashes(side.key, hashes(*side.our_key)))
    return found


def history_of_new(snapshot: Snapshot, rows: pa.Table, features: list[Feature]) -> dict[str, np.ndarray]:
    """These history features for new rows, which see each other and the stored past.

    Each key's features come from its own rows alone, so that one busy key does not slow the others.
    """
    if not features or not len(rows):
        return {feature.name: np.empty(0) for feature in features}
    past = indexed_past(snapshot, rows[TIME].to_numpy().min(), snapshot.layout.history.of(features))
    repeated = past.positions(rows.select(identity(snapshot)))
    rows = _with_stored_labels(rows, past.table.take(repeated), identity(snapshot))
    by_key = defaultdict(list)
    found: dict[str, np.ndarray] = {}
    for feature in features:
        by_key[feature.entity.key, feature.past_key].append(feature)
    for (key, past_key), own in by_key.items():
        if (is_nobody := (hashes := hashed(rows.select(key))) == NOBODY).all():
            found |= {feature.name: np.full(len(rows), np.nan, np.float32) for feature in own}
            continue
        plan = snapshot.layout.history.of(map(_by_hashes, own))
        reads = [name for name in _reads(snapshot, plan) if name not in (KEY, PAST_KEY)]
        seen = _seen(past, plan, past.with_hashes(past_key, hashes), rows)
        seen = np.setdiff1d(seen, repeated, assume_unique=True) if len(repeated) else seen
        context = pa.concat_tables(
            [past.table.select(reads).take(seen), rows.select(reads)], promote_options="permissive"
        )
        if EARLIER in reads and context[EARLIER].null_count == len(context):
            context = context.drop_columns(EARLIER)
        of_seen = past.index(past_key)[0][seen]
        context = context.append_column(KEY, [np.append(of_seen, hashes)])
        if past_key != key:
            context = context.append_column(PAST_KEY, [np.append(of_seen, hashed(rows.select(past_key)))])
        order = np.argsort(context[TIME].to_numpy(), kind="stable")
        if (order[1:] < order[:-1]).any():
            context = context.take(order)
        wanted = np.argsort(order, kind="stable")[len(seen) :]
        computed = history.compute(plan, to_frame(context), wanted).values()
        found |= {f.name: np.where(is_nobody, np.float32("nan"), each) for f, each in zip(own, computed, strict=True)}
    return found


def _by_hashes(feature: Feature) -> Feature:
    """A key's hash stands in for its columns, since text is slow to fetch and to group by."""
    role = feature.role and replace(feature.role, key=(PAST_KEY,))
    return replace(feature, entity=replace(feature.entity, key=(KEY,)), role=role)


def _with_stored_labels(rows: pa.Table, stored: pa.Table, id: list[str]) -> pa.Table:
    """A stored row that comes again without its label keeps the label that it has."""
    if not len(stored):
        return rows
    twin = pc.index_in(pa.array(key_hashes(rows.select(id))), pa.array(key_hashes(stored.select(id))))
    inherits = pc.and_(twin.is_valid(), pc.is_nan(rows[LABEL]))
    for name in {LABEL, KNOWN_AT, EARLIER} & set(rows.column_names):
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
    partners = {(f.of.entity.key, f.of.past_key) for f in plan.features if isinstance(f.of, Feature)}
    met = [
        past.with_hashes(past_key, np.append(past.index(key)[0][own], hashed(rows.select(key))))
        for key, past_key in partners
    ]
    return np.unique(np.concatenate([own, *map(in_reach, met)])) if met else own
