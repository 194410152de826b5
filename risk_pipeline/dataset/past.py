"""The stored rows that a row's history sees, for a whole month of rows or for a few new ones."""

import functools
import threading
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from risk_pipeline.core.key_index import hashed
from risk_pipeline.core.keys import to_frame
from risk_pipeline.dataset import current_labels, labelling, past_arrays
from risk_pipeline.dataset.indexed import Indexed
from risk_pipeline.dataset.past_arrays import DECLINED, OWN, Past
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.features import history
from risk_pipeline.features.label_changes import as_verdicts
from risk_pipeline.features.labels import label_columns
from risk_pipeline.features.plans import Feature, Plan
from risk_pipeline.names import LABEL, TIME

DAWN = np.datetime64("1900-01-01", "us")
LATE = np.timedelta64(7, "D")  # rows may come so much earlier than the first did, before more is read for them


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


def stored_past(snapshot: Snapshot, plan: Plan, start: np.datetime64) -> Past:
    """What the plan reads of the stored rows from this instant on. They are read a month at a time, to spare memory."""
    first, main, label = snapshot.clock.month_of(start), snapshot.manifest.main, snapshot.workflow.label
    months = [month for month in snapshot.history_months if month >= first and main.rows(month)]
    may_change = plan.reads_labels and current_labels.can_change(snapshot)
    columns = past_arrays.columns_read(plan, identity(snapshot))
    columns += [*filter(None, [label.column]), *labelling.declined_reads(snapshot)] if may_change else []

    def stored() -> Iterator[pa.Table]:
        for month in months:
            rows = ROWS.read(snapshot, month, columns)
            rows = rows.slice(rows[TIME].to_numpy().searchsorted(start))
            if may_change:
                own = as_verdicts(label_columns(rows, label, snapshot.clock)[LABEL])
                own[labelling.declined(snapshot, rows)] = DECLINED
                rows = rows.append_column(OWN, [own])
            yield rows

    return Past(plan, identity(snapshot), stored(), sum(map(main.rows, months)))


class Reach:
    """How much of the past has been asked for so far: which features, and from which instant on."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, own = snapshot, snapshot.layout.history
        self.plan = own.of(feature for feature in own.features if not feature.looks_ahead)
        self.start: np.datetime64 = np.datetime64("9999-01-01", "us")
        self._earliest: dict[tuple[str, ...], np.datetime64] = {}  # the first row that is served, by what it asks

    def widen(self, plan: Plan, names: tuple[str, ...], first: np.datetime64) -> bool:
        """Whether more must be read for these features of the plan, for rows from `first` on."""
        if names in self._earliest and first >= self._earliest[names]:
            return False
        own = plan.of(plan.by_name[name] for name in names)
        start, is_wider = reach_start(self._snapshot, first, own), not set(names) <= self.plan.by_name.keys()
        if start < self.start:
            self.start, is_wider = start - LATE, True
        self.plan = self.plan.of([*self.plan.features, *own.features]) if is_wider else self.plan
        self._earliest[names] = DAWN if own.reach is None else self.start + np.timedelta64(own.reach)
        return is_wider


def indexed_past(snapshot: Snapshot, first: np.datetime64, plan: Plan | None = None) -> Past:
    """The stored rows that rows from this instant on can see. They are kept, until more are asked for."""
    reach, kept, lock = snapshot.remember("past", lambda: (Reach(snapshot), list[Past](), threading.Lock()))
    with lock:
        plan = plan or reach.plan
        if reach.widen(plan, tuple(each.name for each in plan.features), first) or not kept:
            kept.clear()
            kept.append(stored_past(snapshot, reach.plan, reach.start))
        return kept[0]


def sides_for(snapshot: Snapshot, rows: pa.Table) -> dict[str, pa.Table]:
    """As much of each joined table as gives these rows what the whole would."""
    hashes, found = functools.cache(lambda *key: hashed(rows, key)), dict(snapshot.sides)
    for role, table in snapshot.sides.items():
        if (side := snapshot.inputs[role]).our_key and set(side.our_key) <= set(rows.column_names):
            indexed = snapshot.remember(("side", role), functools.partial(Indexed, table))
            found[role] = indexed.table.take(indexed.index(side.key).positions(hashes(*side.our_key)))
    return found


def history_of_new(snapshot: Snapshot, rows: pa.Table, features: list[Feature]) -> dict[str, np.ndarray]:
    """These history features for new rows, which see each other and the rows that the last night stored."""
    if not features or not len(rows):
        return {feature.name: np.empty(0) for feature in features}
    found = of_whole_table(snapshot, rows, [feature for feature in features if feature.looks_ahead])
    if (plan := snapshot.layout.history.of(feature for feature in features if not feature.looks_ahead)).features:
        past = indexed_past(snapshot, rows[TIME].to_numpy().min(), plan)
        new = past.arrays(rows)
        twins = past.positions(new[past.identity])
        found |= past.features(past.labelled(new, None, twins), tuple(plan.by_name), twins)
    return found


def of_whole_table(snapshot: Snapshot, rows: pa.Table, features: list[Feature]) -> dict[str, np.ndarray]:
    """Features that look ahead, for new rows that join all the stored ones."""
    if not features:
        return {}
    plan, id = snapshot.layout.history.of(features), identity(snapshot)
    reads = list(dict.fromkeys([TIME, *plan.reads]))
    stored = stored_rows(snapshot, snapshot.history_months, [*reads, *id])
    stored = stored.select(reads).filter(~np.isin(hashed(stored, id), hashed(rows, id)))
    context = pa.concat_tables([stored, rows.select(reads)], promote_options="permissive")
    order = np.argsort(context[TIME].to_numpy(), kind="stable")
    return history.compute(plan, to_frame(context.take(order)), np.argsort(order, kind="stable")[len(stored) :])
