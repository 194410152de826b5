"""All that a new row sees under one set of definitions: the last night's rows, and what has been recorded since."""

import difflib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property, lru_cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from risk_pipeline.dataset import current_labels, labelling
from risk_pipeline.dataset.current_labels import CurrentLabels
from risk_pipeline.dataset.feature_months import computed
from risk_pipeline.dataset.past import LATE, Reach, of_whole_table, stored_past
from risk_pipeline.dataset.past_arrays import DECLINED, OWN, Arrays, Past
from risk_pipeline.dataset.recorded_rows import RecordedRows, as_table
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.features.assembly import Assembled, assemble
from risk_pipeline.features.label_changes import as_verdicts
from risk_pipeline.features.labels import with_columns
from risk_pipeline.features.plans import Entity, Feature, Plan
from risk_pipeline.inputs import intake
from risk_pipeline.inputs.conversion import with_types
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.inputs.spelling import respelled_values
from risk_pipeline.names import LABEL, TIME
from risk_pipeline.progress import log
from risk_pipeline.scoring import score_months, versions
from risk_pipeline.scoring.joined_rows import JoinedRows
from risk_pipeline.scoring.new_rows import Read, Reader
from risk_pipeline.scoring.stored_columns import Column
from risk_pipeline.store.journal import Record

PROBABILITY = "_probability"


class Growing:
    """A past that takes in the journal's rows as they come."""

    def __init__(
        self, past: Past, start: np.datetime64, recorded: RecordedRows, arrays: Callable[[Past, list[Record]], Arrays]
    ) -> None:
        self.past, self.start, self._journal, self._arrays = past, start, recorded.journal, arrays
        self.newest = 0  # the time of the latest recorded row, in microseconds
        waiting, self.seen = recorded.waiting()
        for part in waiting:
            self._take(part)

    def catch_up(self) -> None:
        for part in self._journal.parts(self.seen):
            self._take(part)
            self.seen = max(part)

    def _take(self, part: dict[int, Record]) -> None:
        start = str(self.start)
        in_reach = (record for record in part.values() if record["row"].get(TIME, "") >= start)
        for _, records in groupby(in_reach, lambda record: record["answer"]["model_version"]):
            self._take_alike(list(records))

    def _take_alike(self, records: list[Record]) -> None:
        """A column that had no type yet when a row came may hold anything. Such a row must not stop all later ones."""
        try:
            self._add(self._arrays(self.past, records))
        except UserError as error:
            if len(records) > 1:
                self._take_alike(records[: len(records) // 2])
                self._take_alike(records[len(records) // 2 :])
            else:
                text = "History leaves out a recorded row until the tables have it."
                log.warning("%s %s", text, error, extra={"without_rows": text})

    def add(self, new: Arrays, first: int) -> None:
        """Rows that this process has appended. If another's came between, both are read from the journal later."""
        if first <= self.seen + 1:  # less where the journal was deleted, and has begun again
            self._add(new)
            self.seen = first + len(new[TIME]) - 1

    def _add(self, new: Arrays) -> None:
        self.past.add(new)
        now = (np.datetime64("now", "us") + np.timedelta64(5, "m")).astype(np.int64).item()
        self.newest = max([self.newest, *(time for time in new[TIME].tolist() if time <= now)])


@dataclass
class Batch:
    """Whole new rows, with what has been worked out for them."""

    rows: pa.Table
    met: dict[str, np.ndarray]
    read: Read
    where: str
    may_repeat: bool  # whether they may be among the recorded rows
    features: dict[str, np.ndarray] = field(default_factory=dict)
    arrays: dict[Growing, tuple[Arrays, np.ndarray]] = field(default_factory=dict)  # with the positions of their twins


class _Asked(NamedTuple):
    plan: Plan
    of_past: tuple[str, ...]
    of_whole_table: list[Feature]
    needs: dict[str, set[str]]  # the columns that must come, by input


class Present:
    """Its methods need a caller's lock."""

    def __init__(self, view: Snapshot, recorded: RecordedRows, wanted: list[str]) -> None:
        """`wanted` are all the columns and features that may be asked for."""
        self.view, self.reader, self._recorded, self._sides = view, Reader(view), recorded, JoinedRows(view)
        layout, label = view.layout, view.workflow.label.column or ""
        self._needed = self._sources([*wanted, label, *labelling.declined_reads(view)])
        self._label_sources = layout.sources_of([label]) & view.manifest.main.types.keys()
        self._wanted, self._columns, main = wanted, set(layout.schema.names), view.inputs[MAIN]
        self._unread = {name for name in main.contract.columns if not main.rule(name)} - self._needed - {TIME}
        self._reach, self._asked = Reach(view), lru_cache(None)(self._worked_out)
        self._history: Growing | None = None
        self._clients: Growing | None = None
        read = self._sources(wanted)
        self.joins_read = [role for role in view.workflow.joins if role in map(layout.joined_from.get, read)]

    def _sources(self, wanted: list[str]) -> set[str]:
        """These columns and features, with all that they are made from or joined by."""
        layout, joins = self.view.layout, self.view.workflow.joins
        inputs = [
            column for name in wanted if name in layout.every_origin for column in layout.every_origin[name].inputs
        ]
        found = layout.sources_of([*wanted, *inputs])
        for role in reversed(joins):
            if role in map(layout.joined_from.get, found):
                found |= layout.sources_of(joins[role].our_columns)
        return found

    def _worked_out(self, wanted: tuple[str, ...]) -> _Asked:
        layout, sources = self.view.layout, self._sources(list(wanted))
        plan, needs = layout.plan_for(wanted), {MAIN: sources & self.view.manifest.main.types.keys()}
        for name in sources & layout.copy_of.keys():
            role = layout.joined_from[name]
            needs.setdefault(role, set()).update({layout.copy_of[name]} & self.view.manifest.tables[role].types.keys())
        of_past = tuple(feature.name for feature in plan.features if not feature.looks_ahead)
        return _Asked(plan, of_past, [feature for feature in plan.features if feature.looks_ahead], needs)

    def batch(self, read: Read, where: str, may_repeat: bool) -> Batch:
        done = self._assembled(read)
        return Batch(done.rows, done.met, read, where, may_repeat)

    def _assembled(self, read: Read) -> Assembled:
        """The rows as the `rows` stage would make them, but for reports."""
        view, count = self.view, len(read.rows)
        sides = self._sides.met_by(read.children)
        done = assemble(read.rows, sides, view.workflow, view.inputs, read.joined, self._needed)
        is_derived = view.workflow.label.column in done.made_from
        if is_derived and any(read.rows[name].null_count == count for name in self._label_sources):
            # What a derived label makes of no value at all is no label.
            done.rows = with_columns(done.rows, {LABEL: np.full(count, np.nan, np.float32)})
        if view.workflow.rejects and self._reach.plan.reads_labels:
            own = np.where(labelling.declined(view, done.rows), DECLINED, as_verdicts(done.rows[LABEL].to_numpy()))
            label = np.where(own == DECLINED, np.float32("nan"), done.rows[LABEL].to_numpy())
            done.rows = with_columns(done.rows, {OWN: own.astype(np.int8), LABEL: label})
        return done

    def columns(self, batch: Batch, wanted: list[str]) -> dict[str, Column]:
        """These columns and features of the rows, which see each other too."""
        asked, rows = self._asked(tuple(wanted)), batch.rows
        _refuse_absent(asked.needs[MAIN], batch.read.present, batch.where)
        for role, children in batch.read.children.items():
            where = f"{batch.where}: a row of {self.view.inputs[role].name}"
            _refuse_absent(asked.needs.get(role, set()), set(children.column_names), where)
        if not len(rows):
            histories = {feature.name: np.empty(0, np.float32) for feature in asked.plan.features}
        else:
            histories = of_whole_table(self.view, rows, asked.of_whole_table)
            if asked.of_past:
                history = self._history_for(asked, rows[TIME].to_numpy().min())
                new, twins = self._arrays(history, batch)
                histories |= history.past.features(new, asked.of_past, twins)
        made = computed(self.view, rows, histories, asked.plan)
        batch.features |= {name: made[name] for name in wanted if name not in self._columns}
        return {name: rows[name] if name in self._columns else made[name] for name in wanted}

    @cached_property
    def _labels(self) -> CurrentLabels | None:
        is_read = self._reach.plan.reads_labels or self.view.workflow.history.search
        return CurrentLabels(self.view) if is_read and current_labels.can_change(self.view) else None

    def _history_for(self, asked: _Asked, first: np.datetime64) -> Growing:
        labels, reach = self._labels, self._reach
        if reach.widen(asked.plan, asked.of_past, first) or not self._history:
            self._history = None  # so that both are never in memory
            past = stored_past(self.view, reach.plan, reach.start)
            if labels:
                past.relabel(labels.changed, labels)
            self._history = Growing(past, reach.start, self._recorded, self._of_records)
        return self._history

    def catch_up(self) -> None:
        if self._history:
            if (labels := self._labels) and len(news := labels.news()):
                self._history.past.relabel(news, labels)
            self._history.catch_up()
        if self._clients:
            self._clients.catch_up()

    def required(self) -> dict[str, set[str]]:
        return self._asked(tuple(self._wanted)).needs

    def _arrays(self, history: Growing, batch: Batch) -> tuple[Arrays, np.ndarray]:
        if history not in batch.arrays:
            self.catch_up()
            past = history.past
            twins = past.positions((new := past.arrays(batch.rows))[past.identity], batch.may_repeat)
            batch.arrays[history] = past.labelled(new, self._labels, twins), twins
        return batch.arrays[history]

    def _of_records(self, past: Past, records: list[Record]) -> Arrays:
        return past.labelled(past.arrays(self._whole_again(records)), self._labels)

    def _whole_again(self, records: list[Record]) -> pa.Table:
        """Rows that one version recorded, under this view's contract and definitions."""
        view, number = self.view, records[0]["answer"]["model_version"]
        main, zone, where = view.inputs[MAIN], view.clock.zone, "the journal"
        theirs = versions.Version(view.store / "models" / str(number)).contracts.get(MAIN, main.contract)
        table = as_table([record["row"] for record in records], view.layout.schema)
        table = table.drop_columns([name for name in table.column_names if name in self._unread])
        rows = table.select([name for name in table.column_names if name in main.contract.columns])
        if not main.contract.grew_from(theirs):
            rows = intake.translated(with_types(table, theirs.types, where, zone), theirs, main)
        rows = with_types(rows, main.contract.types, where, zone)
        for name in rows.column_names:  # which also tells the speller how a new key was first written
            if (rule := main.rule(name)) and rule.spelling and rule.spelling.first_seen and rule.type == "string":
                rows = with_columns(rows, {name: respelled_values(rows[name], rule.spelling, main.speller(name))})
        types = {name: kind for name, kind in self.reader.joined_types.items() if name in table.column_names}
        return self._assembled(Read(rows, with_types(table, types, where, zone) if types else None, set(), {})).rows

    def client_means(self, batch: Batch, probability: np.ndarray, window: timedelta) -> np.ndarray:
        """Each row's probability averaged with its client's earlier ones, stored or recorded."""
        view, first = self.view, batch.rows[TIME].to_numpy().min() - np.timedelta64(window)
        feature = Feature(Entity.of(*score_months.client_key(view)), "mean", window, PROBABILITY)
        if not self._clients or first < self._clients.start:
            months = [month for month in view.history_months if month >= view.clock.month_of(first - LATE)]
            stored: Iterator[pa.Table] = map(partial(score_months.client_rows, view), months)
            id = view.workflow.id or [*feature.entity.key, TIME]
            past = Past(Plan([feature]), id, stored, sum(map(view.manifest.main.rows, months)))
            self._clients = Growing(past, first - LATE, self._recorded, self._with_probabilities)
        self._clients.catch_up()
        past = self._clients.past
        new = past.arrays(batch.rows.append_column(PROBABILITY, [probability]))
        batch.arrays[self._clients] = new, (twins := past.positions(new[past.identity], batch.may_repeat))
        [mean] = past.features(new, (feature.name,), twins).values()
        return np.where(np.isnan(mean), probability, mean).astype(np.float32)

    def _with_probabilities(self, past: Past, records: list[Record]) -> Arrays:
        probability = [record["answer"]["probability"] for record in records]
        return past.arrays(self._whole_again(records).append_column(PROBABILITY, [probability]))

    @property
    def seen(self) -> int:
        """The number of the last record that history has taken in."""
        return self._history.seen if self._history else 0

    @property
    def newest_recorded(self) -> int:
        return self._history.newest if self._history else 0

    def remember(self, batch: Batch, first: int) -> None:
        """The batch is in the journal, from this number on."""
        for growing, (new, _) in batch.arrays.items():
            growing.add(new, first)

    def prepare(self) -> None:
        """Do now what would otherwise slow a later row."""
        for growing in filter(None, (self._history, self._clients)):
            growing.past.prepare()
        for table in self.view.inputs.values():
            for name, rule in table.contract.columns.items():
                if rule.spelling and rule.spelling.first_seen:
                    table.seen.of(rule.key or name)
        self.view.remember.forget(ROWS.name, "client rows")


def _refuse_absent(needed: set[str], present: set[str], where: str) -> None:
    if not needed <= present:
        column = min(needed - present)
        alike = difflib.get_close_matches(column, present - needed, n=1)
        remedy = f"Is it '{alike[0]}'? Then rename that." if alike else "Add it, though its value may be missing."
        raise UserError(f"{where} has no column '{column}', which the model or a rule needs. {remedy}")
