"""The route from new rows to their scores, for `score`, `Scorer` and the server. Nothing is stored here.

A night takes the same steps (`assemble`, the history engine, `computed`, `scored`) a month at a time.
"""

import threading
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.key_index import hashed
from risk_pipeline.core.keys import to_frame
from risk_pipeline.dataset import current_tables
from risk_pipeline.dataset.recorded_rows import RecordedRows
from risk_pipeline.dataset.snapshot import Snapshot, Workspace
from risk_pipeline.features.labels import with_columns
from risk_pipeline.inputs.contract import INSTANT
from risk_pipeline.inputs.conversion import with_types
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.inputs.repeats import unique_rows
from risk_pipeline.names import TIME
from risk_pipeline.scoring import few_rows, score_months, versions
from risk_pipeline.scoring.answer_frames import Answer, Frames, as_rows, in_iso
from risk_pipeline.scoring.deciding import policy
from risk_pipeline.scoring.new_rows import FEW, NewRows, Read, Reader
from risk_pipeline.scoring.present import PROBABILITY, Batch, Present
from risk_pipeline.scoring.stored_columns import Column


def ready_to_score(workspace: Workspace) -> Snapshot:
    """The accepted inputs, with the versions that score loaded, so that nothing changes under the caller."""
    return versions.champion(workspace.as_accepted())


@dataclass
class Scored:
    columns: dict[str, Column]
    batches: dict[Present, Batch]  # the champion's comes first

    def answers(self) -> list[Answer]:
        return as_rows(self.columns)


class Route:
    """One night's results and versions, ready for new rows."""

    def __init__(self, workspace: Workspace, is_followed: bool = False) -> None:
        """`is_followed` says that a thread of the caller's looks at the tables that may change before the night."""
        self.recorded = RecordedRows(workspace)  # first, since its note of what waits must not be of a later night
        self.snapshot = snapshot = ready_to_score(workspace)
        if is_followed:
            current_tables.follow(snapshot.views)
        self.lock = threading.RLock()  # calls take turns, since each may add to the past
        self._reasons = snapshot.workflow.reasons.model_copy(update={"rows": "all"})
        self._wanted = score_months.columns_read(snapshot)
        for version in versions.scoring(snapshot).values():
            self._wanted += [*version.bundle.reads, *policy(snapshot, version).reads]
        lists = snapshot.workflow.decisions.lists
        self._wanted += [column for name in lists.keys() & self._wanted for column in lists[name].key]
        self._wanted += score_months.client_key(snapshot) * bool(snapshot.workflow.client_mean)
        self._presents: dict[Snapshot, Present] = {}
        self.champion = self._present(snapshot)

    def _present(self, view: Snapshot) -> Present:
        if view not in self._presents:
            self._presents[view] = Present(view, self.recorded, self._wanted)
        return self._presents[view]

    def score(self, new: NewRows) -> tuple[pd.DataFrame, dict[str, int]]:
        """Scores in the order given, and the rows set aside by reason."""
        with self.lock:
            rows, workflow, keep, set_aside = self.read(new), self.snapshot.workflow, None, Counter[str]()
            if len(rows) > 1:
                keep, set_aside = unique_rows(rows, workflow.id, workflow.keep_latest, new.where)
            scored = self.scored(new, keep if set_aside else None)
            is_few = any(isinstance(column, list) for column in scored.columns.values())
            return self.frames(scored.answers()) if is_few else to_frame(pa.table(scored.columns)), dict(set_aside)

    def read(self, new: NewRows) -> pa.Table:
        """The rows under the contract of the version that scores."""
        return new.under(self.champion.reader).rows

    def scored(self, new: NewRows, keep: np.ndarray | None = None, may_repeat: bool = True) -> Scored:
        """Of the rows under the mask `keep`. Without `may_repeat`, none of them has been recorded."""
        snapshot, batches = self.snapshot, {}

        def batch_of(present: Present) -> Batch:
            if present not in batches:
                batches[present] = present.batch(new.under(present.reader).kept(keep), new.where, may_repeat)
            return batches[present]

        def fetch(view: Snapshot, wanted: list[str]) -> dict[str, Column]:
            return self._present(view).columns(batch_of(self._present(view)), wanted)

        batch = batch_of(self.champion)
        count = len(batch.rows)
        by_version = few_rows.scores if (is_few := 0 < count <= FEW) else score_months.in_batches
        columns = score_months.scored(snapshot, fetch, self._reasons, by_version=by_version)
        if window := snapshot.workflow.client_mean:
            fetch(snapshot, score_months.client_key(snapshot))
            columns["client_probability"] = self._client_means(batch, np.asarray(columns["probability"]), window)
        if self.champion.joins_read:
            columns["no_rows_in"] = self._unmet(batch)
        for name, at in self.freshness().items():
            columns[name] = [in_iso(at)] * count if is_few else pa.array(np.full(count, at), INSTANT)
        return Scored(columns, batches)

    def _client_means(self, batch: Batch, probability: np.ndarray, window: timedelta | str) -> np.ndarray:
        if not len(batch.rows):
            return np.empty(0, np.float32)
        if isinstance(window, timedelta):
            return self.champion.client_means(batch, probability, window)
        snapshot, rows = self.snapshot, batch.rows.append_column(PROBABILITY, [probability])
        columns = [*dict.fromkeys([*score_months.client_key(snapshot), TIME])]
        stored = pa.concat_tables(score_months.client_rows(snapshot, month) for month in snapshot.history_months)
        id = snapshot.workflow.id or columns
        stored = stored.filter(~np.isin(hashed(stored, id), hashed(rows, id)))
        both = pa.concat_tables(
            [e.select([*columns, PROBABILITY]) for e in (stored, rows)], promote_options="permissive"
        )
        return score_months.client_means(snapshot, both)[len(stored) :]

    def _unmet(self, batch: Batch) -> pa.Array:
        """For each row, the names of the joined tables in which it found nothing, among those that are read."""
        snapshot, given, roles = self.snapshot, batch.read.joined or pa.table({}), self.champion.joins_read
        is_unmet = np.zeros((len(batch.rows), len(roles)), bool)
        for at, role in enumerate(roles):
            own = [name for name in given.column_names if snapshot.layout.joined_from[name] == role]
            is_unmet[:, at] = ~np.any([batch.met[role], *(given[name].is_valid() for name in own)], axis=0)
        kinds, position = (is_unmet, None) if len(is_unmet) < 2 else np.unique(is_unmet, axis=0, return_inverse=True)
        names = np.array([snapshot.workflow.joins[role].name or snapshot.inputs[role].name for role in roles])
        texts = pa.array([", ".join(dict.fromkeys(names[kind].tolist())) or None for kind in kinds], pa.string())
        return texts if position is None else texts.take(position)

    def freshness(self) -> dict[str, int]:
        """In microseconds: how far history has come, and how far the rows of the last night had."""
        if not self.snapshot.workflow.time:
            return {}
        return {
            "history_until": max(self._stored_until, self.champion.newest_recorded),
            "stored_until": self._stored_until,
        }

    @cached_property
    def _stored_until(self) -> int:
        snapshot = self.snapshot
        return int(np.fmin(snapshot.newest, snapshot.clock.bounds(snapshot.history_months[-1])[1]).astype(np.int64))

    def required(self) -> dict[str, set[str]]:
        """By input, the columns that a row or a child row must bring."""
        found: dict[str, set[str]] = defaultdict(set)
        for present in list(self._presents.values()):
            for role, columns in present.required().items():
                found[role] |= columns if role == MAIN or present is self.champion else set()
        return found

    def catch_up(self) -> None:
        """Take in the rows and labels that others have recorded, which the next row would otherwise wait for."""
        with self.lock:
            self.recorded.journal.last()  # which fails if the journal is out of reach
            for present in self._presents.values():
                present.catch_up()

    @cached_property
    def frames(self) -> Frames:
        """Makes data frames of answers. Their types are those that the route gives for no rows at all."""
        with self.lock:
            return Frames(to_frame(pa.table(self.scored(_Stored(0)).columns)))

    def prepare(self) -> None:
        """Score a stored row, so that all that a row needs is read and compiled before the first one comes."""
        with self.lock:
            self.frames(self.scored(_Stored(1)).answers())
            for present in self._presents.values():
                present.prepare()


class _Stored(NewRows):
    """No rows, or the last stored one as if it were the newest."""

    def __init__(self, count: int) -> None:
        super().__init__([], where="a stored row")
        self._count = count

    def under(self, reader: Reader) -> Read:
        view, rows = reader.view, pa.table({})
        main = view.manifest.main
        for piece in [piece for piece in main.pieces if main.months[-1] in piece.copies][-1:] if self._count else ():
            rows = view.staging.load(piece, piece.copies[main.months[-1]]).take([0])
            rows = with_columns(rows, {TIME: np.array([view.newest])} if view.workflow.time else {})
        rows = with_types(rows, main.contract.types, self.where, view.clock.zone)
        return Read(rows, None, set(rows.column_names), {})
