"""Issuing scores: each row is scored, kept with its features and its answer, and added to the past."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from risk_pipeline.dataset.journals import move_to_database
from risk_pipeline.dataset.latest import state_of
from risk_pipeline.dataset.recorded_labels import RecordedLabels
from risk_pipeline.dataset.recorded_rows import as_table, key_of
from risk_pipeline.errors import UserError
from risk_pipeline.features import history
from risk_pipeline.inputs.erased import FILE as ERASED
from risk_pipeline.inputs.erased import Entry, Erased
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.models.shared.trees import load_walk
from risk_pipeline.names import ADDED, TIME, suggestion
from risk_pipeline.scoring.answer_frames import Answer, as_rows, features_as_rows
from risk_pipeline.scoring.new_rows import NewRows
from risk_pipeline.scoring.route import Route
from risk_pipeline.store.journal import KeyTaken

LABEL_FIELDS = ("verdict", "at", "by", "note")
AHEAD = np.timedelta64(1, "D")  # which allows for a wrong clock or time zone


def issuer(route: Route) -> "Issuer":
    """The route's own, which is made when the first row is to be recorded."""
    with route.lock:
        return route.snapshot.remember("issuer", lambda: Issuer(route))


class Issuer:
    def __init__(self, route: Route) -> None:
        self.route, snapshot = route, route.snapshot
        if snapshot.workflow.looks_ahead:
            raise UserError(
                f"{snapshot.name} reads the whole table, later rows too, so no row can be scored as it happens. "
                "Remove `whole_table`, or use `score`."
            )
        move_to_database(snapshot)
        layout = snapshot.layout
        own = {*snapshot.manifest.main.types, *layout.copy_of, *snapshot.workflow.derive} - {*ADDED} | {TIME}
        self._kept = [name for name in layout.schema.names if name in own]
        first, last, clock = snapshot.months[0], snapshot.months[-1], snapshot.clock
        self._span = (clock.bounds(first)[0], clock.bounds(last)[1]) if snapshot.workflow.time else None
        self._journal, self._labels = route.recorded.journal, RecordedLabels(snapshot)
        self._erased: tuple[object, Erased, list[Entry]] | None = None
        self._list_of_erased = str(snapshot.staging.erased.folder / ERASED)
        self.repeats = 0  # how many rows have got an earlier answer
        history.is_worth_compiling(history.COMPILE_FROM)  # that much work lies ahead
        load_walk()
        route.prepare()
        self._journal.append([])  # a journal that cannot be written is found now

    def record(self, new: NewRows) -> list[Answer]:
        """An answer for each row. All are on the disk when this returns, or none is."""
        with self.route.lock:
            while True:
                try:
                    return self._recorded(new)
                except KeyTaken:  # another server has just answered one of these ids
                    continue

    def _recorded(self, new: NewRows) -> list[Answer]:
        rows, id = self.route.read(new), self.route.snapshot.workflow.id
        if self._span:
            self._refuse_strays(rows[TIME].to_numpy(), *self._span, new.where)
        if not id:
            return self._issued(new, None, [None] * len(rows)) if len(rows) else []
        keys = [key_of(row, id) for row in as_rows({name: rows[name] for name in id})]
        answers = {key: record["answer"] for key, record in self._journal.with_keys(keys).items()}
        first = {key: at for at, key in reversed([*enumerate(keys)]) if key not in answers}
        if fresh := sorted(first, key=first.__getitem__):
            keep = None if len(fresh) == len(keys) else np.isin(np.arange(len(keys)), list(first.values()))
            answers |= zip(fresh, self._issued(new, keep, fresh), strict=True)
        self.repeats += len(keys) - len(fresh)
        return [answers[key] for key in keys]

    def _refuse_strays(self, times: np.ndarray, first: np.datetime64, end: np.datetime64, where: str) -> None:
        """A mistyped time would stay in the journal for good, since no night could store its row."""
        for time in times[(times < first) | (times >= end)]:
            if time < first or time > np.datetime64("now") + AHEAD:
                column, months = self.route.snapshot.inputs[MAIN].time, self.route.snapshot.months
                fault = f"is before {months[0]}, the first month that is scored" if time < first else "is still to come"
                raise UserError(f"{where}, column '{column}': {time.astype('M8[s]')} UTC {fault}. Correct it.")

    def _issued(self, new: NewRows, keep: np.ndarray | None, keys: Sequence[str | None]) -> list[Answer]:
        scored = self.route.scored(new, keep, may_repeat=False)
        answers, batch = scored.answers(), scored.batches[self.route.champion]
        rows = as_rows({name: batch.rows[name] for name in self._kept})
        shared = {"issued_at": datetime.now(UTC).isoformat(timespec="microseconds"), "seen": self.route.champion.seen}
        records = [
            shared | {"row": row, "features": features, "answer": answer}
            for row, features, answer in zip(rows, features_as_rows(batch.features, len(rows)), answers, strict=True)
        ]
        if (is_erased := self._is_erased(batch.rows)) is None:
            first = self._journal.append(records, keys)
            for present, each in scored.batches.items():
                present.remember(each, first)
        elif kept := np.flatnonzero(~is_erased).tolist():  # history reads these from the journal
            self._journal.append([records[at] for at in kept], [keys[at] for at in kept])
        return answers

    def _is_erased(self, rows: pa.Table) -> np.ndarray | None:
        """A mask of the rows of erased people, or None if there are none. The list counts from when it is written."""
        if not self._erased or self._erased[0] != state_of(self._list_of_erased):
            state, own = state_of(self._list_of_erased), self.route.snapshot.staging.erased
            erased = Erased(own.store, self.route.snapshot.project, own.names)
            self._erased = state, erased, _merged(erased.entries)
        _, erased, entries = self._erased
        return mask if entries and (mask := erased.mask(rows, None, entries)).any() else None

    def record_labels(self, labels: Sequence[Mapping[str, Any]]) -> None:
        """Each has the id's columns and `verdict`, and may have `at`, `by` and `note`. All are kept, or none is."""
        id, types, records = self.route.snapshot.workflow.id, self.route.snapshot.manifest.main.types, []
        for label in labels:
            for name in label.keys() - {*id, *LABEL_FIELDS} if id else ():
                raise UserError(f"A label has no field '{name}'. {suggestion(name, [*id, *LABEL_FIELDS])}")
            if not isinstance(label.get("verdict"), str):
                raise UserError("A label needs a 'verdict'. Write bad, good or reversed.")
            given = {name: label[name] for name in LABEL_FIELDS if label.get(name) is not None}
            records.append(self._labels.checked(label, **given))
            for name, text in json.loads(records[-1]["id"]).items():
                if types[name] == "int64" and not re.fullmatch(r"-?[0-9]+", text):
                    raise UserError(f"A label's '{name}' must be a whole number, as the rows' ids are. Correct it.")
        with self.route.lock:
            is_erased = (
                self._is_erased(as_table([{n: str(label[n]) for n in id} for label in labels])) if records else None
            )
        self._labels.record_all([each for at, each in enumerate(records) if is_erased is None or not is_erased[at]])


def _merged(entries: list[Entry]) -> list[Entry]:
    """One entry for each key, so that a row's cost does not grow with each erasure."""
    hashes: dict[str, list[int]] = {}
    for entry in entries:
        hashes.setdefault(entry.model_copy(update={"hashes": []}).model_dump_json(), []).extend(entry.hashes)
    return [Entry.model_validate_json(kind).model_copy(update={"hashes": own}) for kind, own in hashes.items()]
