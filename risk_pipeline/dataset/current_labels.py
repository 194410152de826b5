"""Reports and recorded labels as they are now, with those that no night has taken up yet."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from risk_pipeline.core.key_index import MIX, KeyIndex, hashed
from risk_pipeline.dataset import labelling
from risk_pipeline.dataset.current_tables import Current
from risk_pipeline.dataset.recorded_labels import RecordedLabels
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.features.label_events import Events, with_reports
from risk_pipeline.names import KNOWN_AT, LABEL, TIME
from risk_pipeline.store.folder import WHOLE

ID = "_id"  # a hash of the row's id
NO_IDS = np.empty(0, np.int64)


@dataclass(frozen=True)
class _Source:
    events: Events  # whose keys are the one column ID
    index: KeyIndex

    @classmethod
    def of(cls, events: Events) -> "_Source":
        ids = hashed(events.keys)
        return cls(replace(events, keys=pa.table({ID: ids})), KeyIndex(ids))

    def about(self, ids: np.ndarray) -> Events | None:
        if not len(found := self.index.positions(ids)):
            return None
        events = self.events
        some = {name: getattr(events, name)[found] for name in ("verdict", "at", "seen_from")}
        return replace(events, keys=events.keys.take(found), **some)

    def ids_unlike(self, other: "_Source") -> np.ndarray:
        """Those of the reports that only one of the two has."""
        ours, theirs = (
            (s.index.hashes * MIX + s.events.at.view(np.int64)) * MIX + s.events.verdict for s in (self, other)
        )
        return np.append(self.index.hashes[~np.isin(ours, theirs)], other.index.hashes[~np.isin(theirs, ours)])


def can_change(view: Snapshot) -> bool:
    """Labels from performance change only at night, so that scoring never reads that table."""
    return bool(view.workflow.id and view.workflow.time and not view.workflow.label.performance)


class CurrentLabels:
    def __init__(self, view: Snapshot) -> None:
        self._view, self._recorded = view, RecordedLabels(view)
        self._tables: dict[str, Current[_Source]] = {}
        self._sources: dict[str, _Source] = {}
        for role in view.workflow.label.report_tables:
            table, staged = view.inputs[role], view.manifest.tables[role]
            self._sources[role] = self._source(role, view.staging.read(staged, WHOLE, view.clock.zone))
            read = partial(lambda role, *known: self._source(role, view.staging.current(*known)), role, table, staged)
            self._tables[role] = Current(view, table, read, partial(self._sources.__getitem__, role))
        self._count = 0
        self._add_recorded(view.manifest.labels.recorded)
        self.changed = NO_IDS  # the rows whose reports are not those that the last night saw

    def _source(self, role: str, table: pa.Table) -> _Source:
        return _Source.of(labelling.table_events(self._view, role, table))

    def _add_recorded(self, upto: int) -> np.ndarray:
        if upto <= self._count:
            return NO_IDS
        new = _Source.of(labelling.recorded_events(self._view, self._recorded.table(self._count, upto)))
        ids, old = new.index.hashes, self._sources.get(labelling.RECORDED)
        if old:
            both: dict[str, Any] = {
                n: np.append(getattr(old.events, n), getattr(new.events, n)) for n in ("verdict", "at", "seen_from")
            }
            new = _Source.of(replace(new.events, keys=pa.concat_tables([old.events.keys, new.events.keys]), **both))
        self._sources[labelling.RECORDED], self._count = new, upto
        return ids

    def news(self) -> np.ndarray:
        """Take up what has come since the last call, and give the ids that it is about."""
        ids = self._add_recorded(self._recorded.count())
        for role, table in self._tables.items():
            if (source := table()) is not self._sources[role]:
                ids, self._sources[role] = np.append(ids, source.ids_unlike(self._sources[role])), source
        self.changed = np.append(self.changed, ids) if len(ids) else self.changed
        return ids

    def labels(self, ids: np.ndarray, time: np.ndarray, own: np.ndarray) -> pa.Table | None:
        """LABEL, KNOWN_AT and EARLIER for rows that have these labels of their own, or None if nothing adds to them."""
        label, reports = self._view.workflow.label, [each.about(ids) for each in self._sources.values()]
        if not (self._tables or any(reports)):
            return None
        rows = pa.table({ID: ids, TIME: time, LABEL: own, KNOWN_AT: time + np.timedelta64(label.delay)})
        return with_reports(rows, [ID], [each for each in reports if each], label, self._view.clock)
