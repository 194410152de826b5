"""Comparing the features that rows had live with those that the night gives them, and finding why any differ."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.core.key_index import NOBODY, hashed
from risk_pipeline.core.keys import to_frame
from risk_pipeline.dataset.feature_months import FEATURES
from risk_pipeline.dataset.monthly import Built, Monthly
from risk_pipeline.dataset.past import months_in_reach
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.features.plans import Feature, Plan
from risk_pipeline.inputs.contract import WALL
from risk_pipeline.inputs.erased import FILE as ERASED
from risk_pipeline.live import taking_up
from risk_pipeline.live.taking_up import ISSUED_AT, NUMBER, SCORE, SEEN, STORED_UNTIL, VERSION
from risk_pipeline.names import TIME
from risk_pipeline.scoring import score_log, versions
from risk_pipeline.scoring.alignment import differs
from risk_pipeline.store.folder import signature

SAME, WAITING = "the same as live", "not in the tables yet"
LOST, NOT_COMPARED = "missing from the tables", "not compared: its version cannot read today's tables"
OWN_VALUES, JOINED = "the row has other values in the table", "joined rows came late or have changed"
OUT_OF_ORDER, LOST_HISTORY = "earlier rows were sent after it", "earlier rows were sent but are missing from the tables"
CORRECTED_HISTORY, LATE = "earlier rows have other values in the table", "late rows, which were never sent"
LABELS, ERASURE, UNKNOWN = "labels came late", "an erasure", "no cause found"
NOT_STORED = (WAITING, LOST)


@dataclass
class _Sent:
    """Recorded rows of one version, beside the stored ones."""

    snapshot: Snapshot
    month: str
    rows: pa.Table

    @cached_property
    def version(self) -> versions.Version:
        number, in_use = self.rows[VERSION][0].as_py(), versions.scoring(self.snapshot).values()
        other = partial(versions.Version, self.snapshot.store / "models" / str(number))
        return next((each for each in in_use if each.number == number), None) or self.snapshot.remember(
            ("earlier version", number), other
        )

    @cached_property
    def view(self) -> Snapshot | None:
        try:
            view = self.version.view(self.snapshot) if self.version.record else None
        except UserError:
            return None
        return view if view and set(view.workflow.id) <= set(self.rows.column_names) and view.workflow.id else None

    def positions_in(self, month: str) -> np.ndarray:
        """Where each row is among the month's stored ones, or -1."""
        view = self.view or self.snapshot
        if month not in view.months or not set(id := view.workflow.id) <= set(self.rows.column_names):
            return np.full(len(self.rows), -1)
        stored = view.remember(("ids", month), lambda: pd.Index(hashed(ROWS.read(view, month, id))))
        return stored.get_indexer(hashed(self.rows, id))

    @cached_property
    def positions(self) -> np.ndarray:
        return self.positions_in(self.month)

    @cached_property
    def is_stored(self) -> np.ndarray:
        """In this month or, with a corrected time, in one beside it."""
        found, months = self.positions >= 0, self.snapshot.months
        at = bisect_left(months, self.month)
        for month in months[max(at - 1, 0) : at + 2] if not found.all() else ():
            found |= self.positions_in(month) >= 0
        return found

    def stored(self, names: list[str]) -> pa.Table:
        """The night's values for each row, which are empty where it has none."""
        assert self.view
        view, own = self.view, self.view.layout.schema.names

        def read(name: str) -> pa.ChunkedArray:
            some = [each for each in names if (each in own) == (name in own)]
            table = ROWS if name in own else FEATURES
            return view.remember(("to compare", self.month, *some), lambda: table.read(view, self.month, some))[name]

        return pa.table({name: read(name) for name in names}).take(pa.array(self.positions, mask=self.positions < 0))

    def differing(self, names: list[str]) -> dict[str, np.ndarray]:
        """By column, the stored rows in which it differs. Columns that never do are left out."""
        names, is_there = [name for name in names if name in self.rows.column_names], self.positions >= 0
        stored = self.stored(names) if is_there.any() and names else pa.table({})
        masks = {name: is_there & differs(self.rows[name], stored[name]) for name in stored.column_names}
        return {name: mask for name, mask in masks.items() if mask.any()}

    @cached_property
    def features(self) -> list[str]:
        """What the model or a rule has read."""
        layout = self.view.layout if self.view else None
        made = [
            n for n in self.rows.column_names if layout and n in layout.every_origin and n not in layout.schema.names
        ]
        read = [name for name in made if self.rows[name].null_count < len(self.rows)]
        return list(dict.fromkeys([*self.version.bundle.reads, *read])) if layout else []

    @cached_property
    def corrected(self) -> dict[str, np.ndarray]:
        """`differing` for the columns of the rows that the features are made from."""
        if not self.view:
            return {}
        layout = self.view.layout
        read = layout.sources_of([TIME, *self.features, *layout.plan_for(self.features).reads])
        return self.differing([name for name in layout.schema.names if name in read])

    def any_of(self, masks: list[np.ndarray]) -> np.ndarray:
        return np.any([np.zeros(len(self.rows), bool), *masks], axis=0)


def _sent(snapshot: Snapshot, month: str) -> list[_Sent]:
    def read() -> Iterator[_Sent]:
        for path in taking_up.files(snapshot, month):
            rows = pq.read_table(path, partitioning=None)
            numbers = rows[VERSION].to_numpy()
            yield from (_Sent(snapshot, month, rows.filter(numbers == each)) for each in np.unique(numbers))

    return snapshot.remember(("sent", month), lambda: list(read()))


def _unlike_live(sent: _Sent, key: tuple[str, ...], wanted: np.ndarray) -> dict[str, pd.DataFrame]:
    """By cause, the rows with these hashes of a key that history may have seen otherwise live, in time order.

    `known` says from when it saw them as the night does: a number in the journal, an instant, or never.
    """
    assert sent.view
    found: dict[str, list[pd.DataFrame]] = {each: [] for each in (OUT_OF_ORDER, LOST_HISTORY, CORRECTED_HISTORY, LATE)}
    view, never = sent.view, np.iinfo(np.int64).max

    def note(cause: str, rows: pa.Table, mask: np.ndarray, known: np.ndarray | int) -> None:
        if {*key, TIME} <= set(rows.column_names):
            part = pd.DataFrame({"key": hashed(rows, key), "time": rows[TIME].to_numpy(), "known": known})
            found[cause].append(part[mask & part["key"].isin(wanted).to_numpy()])

    for month in [*months_in_reach(view, sent.month), sent.month]:
        stored = ROWS.read(view, month, [*view.workflow.id, *key, TIME])
        was_sent, was_corrected = np.zeros((2, len(stored)), bool)
        for each in _sent(sent.snapshot, month):
            is_corrected = each.any_of([*each.corrected.values()])
            note(OUT_OF_ORDER, each.rows, each.is_stored, each.rows[NUMBER].to_numpy())
            note(LOST_HISTORY, each.rows, ~each.is_stored, never)
            note(CORRECTED_HISTORY, each.rows, is_corrected, never)
            if each.view is view:
                was_sent[each.positions[each.positions >= 0]] = True
                was_corrected[each.positions[is_corrected]] = True
        note(CORRECTED_HISTORY, stored, was_corrected, never)
        logged = score_log.last_entries(view, month, stored.select(view.workflow.id), ["issued_at"])["issued_at"]
        note(LATE, stored, ~was_sent, logged.cast(pa.int64()).fill_null(never).to_numpy())
    return {cause: pd.concat(parts).sort_values("time") for cause, parts in found.items() if parts}


def _history_causes(sent: _Sent, differing: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """By cause, the rows in whose windows there is a row to explain what differs."""
    assert sent.view
    rows, layout, found = sent.rows, sent.view.layout, dict[str, np.ndarray]()
    scopes: dict[tuple[tuple[str, ...], tuple[str, ...]], tuple[list[Feature], list[np.ndarray]]] = {}
    for name, mask in differing.items():
        for feature in layout.plan_for([name]).features:
            features, masks = scopes.setdefault((feature.entity.key, feature.past_key), ([], []))
            features.append(feature)
            masks.append(mask)
    for (key, past_key), (features, masks) in scopes.items():
        ours = pd.DataFrame({"key": hashed(rows, key), "time": rows[TIME].to_numpy()}).reset_index()
        ours = ours[sent.any_of(masks) & (ours["key"] != NOBODY)].sort_values("time")
        reach, at = Plan(features, layout.history.delay).reach, ours["index"].to_numpy()
        for cause, others in _unlike_live(sent, past_key, ours["key"].to_numpy()).items():
            others = others.assign(known=others.groupby("key")["known"].cummax().astype("Int64"), latest=others["time"])
            met = pd.merge_asof(ours, others, "time", by="key", tolerance=reach, allow_exact_matches=False)
            then = rows[SEEN if cause == OUT_OF_ORDER else ISSUED_AT].cast(pa.int64()).to_numpy()[at]
            explains = (met["known"] > then).fillna(False).to_numpy(bool)
            if cause == LATE:  # the night may have stored them before the server had taken it up
                explains = explains | (met["latest"].to_numpy() > rows[STORED_UNTIL].cast(WALL).to_numpy()[at])
            found.setdefault(cause, np.zeros(len(rows), bool))[at[explains]] = True
    return found


def _compared(sent: _Sent) -> pa.Table:
    snapshot, rows, view = sent.snapshot, sent.rows, sent.view
    time, score = taking_up.times(rows), rows[SCORE].to_numpy()
    is_due = (time <= snapshot.newest) & (sent.month in snapshot.months)
    causes = {LOST: ~sent.is_stored & is_due, WAITING: ~sent.is_stored, NOT_COMPARED: np.full(len(rows), not view)}
    differing, night_score = sent.differing(sent.features), np.where(sent.positions < 0, np.nan, score)
    causes[OWN_VALUES] = sent.is_stored & (sent.positions < 0)
    if view and (is_off := sent.any_of([*differing.values()])).any():
        layout, bundle = view.layout, sent.version.bundle
        own = [mask for name, mask in sent.corrected.items() if name in view.manifest.main.types]
        causes[OWN_VALUES] |= is_off & sent.any_of(own)
        causes[JOINED] = is_off & sent.any_of([*sent.corrected.values()])
        of_labels = {name for name in differing if layout.plan_for([name]).reads_labels}
        of_rows = {name: mask for name, mask in differing.items() if name not in of_labels}
        causes |= _history_causes(sent, of_rows)
        erased = snapshot.store / ERASED
        erased_at = np.datetime64(erased.stat().st_mtime_ns // 1000 if erased.exists() else 0, "us")
        causes[ERASURE] = (
            is_off & (rows[ISSUED_AT].cast(WALL).to_numpy() < erased_at) & sent.any_of([*of_rows.values()])
        )
        causes[UNKNOWN], causes[LABELS] = sent.any_of([*of_rows.values()]), is_off
        typed = bundle.typed(to_frame(sent.stored(bundle.reads).filter(is_off)))
        night_score[is_off] = bundle.probability_and_points(bundle.transformed(typed))[1]
    marks = np.array([np.zeros(len(rows), bool), *differing.values()]).T
    kinds, kind = np.unique(np.packbits(marks, axis=1), axis=0, return_index=True, return_inverse=True)[1:]
    names = [", ".join(np.array(["", *differing])[marks[at]]) or None for at in kinds]
    id = {name: rows[name] for name in snapshot.workflow.id if name in rows.column_names}
    return pa.table(
        id
        | {"time": time, "model_version": rows[VERSION]}
        | {"finding": pa.array([*causes, SAME]).take(np.argmax([*causes.values(), np.ones(len(rows), bool)], axis=0))}
        | {"features_that_differ": marks.sum(axis=1), "features": pa.array(names, pa.string()).take(kind)}
        | {"live_score": score, "night_score": night_score, NUMBER: rows[NUMBER]}
    )


def _signature(snapshot: Snapshot, month: str) -> str:
    parts = [(path.name, path.stat().st_size) for path in taking_up.files(snapshot, month)]
    if month not in snapshot.months:
        return signature(parts)
    newest = np.clip(snapshot.newest, *snapshot.clock.bounds(month)) if snapshot.workflow.time else None
    return signature(parts, FEATURES.signature(snapshot, month), newest)


def _build(snapshot: Snapshot, month: str) -> Built:
    parts = list(map(_compared, _sent(snapshot, month)))
    table = pa.concat_tables(parts, promote_options="permissive") if parts else pa.table({})
    findings = table["finding"].to_pandas() if parts else pd.Series([], dtype="str")
    snapshot.remember.forget("to compare")
    return table, {"findings": findings.value_counts().to_dict()}


RECONCILIATION = Monthly("reconciliation", _signature, _build, independent=False)
