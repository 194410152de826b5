"""How the rows of an input table differ between two editions. Where files have only been added, little else is read."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from risk_pipeline.core.keys import among, row_hashes
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.manifest import MAIN, StagedPiece, StagedTable
from risk_pipeline.names import TIME

Part = TypeVar("Part")
ENOUGH_ROWS = 5000  # to show what is usual


class MonthChange(NamedTuple):
    fresh: pa.Table  # the new or changed rows
    corrected: pa.Table  # the earlier rows that some of those take the place of
    rewritten: tuple[pa.Table, pa.Table] | None = None  # all rows before and after, unless rows were only added


class TableChanges:
    """Both editions are read in today's types, without the columns that have been given another meaning."""

    def __init__(self, snapshot: Snapshot, table: Input, old: StagedTable, new: StagedTable) -> None:
        self.snapshot, self.table, self.old, self.new = snapshot, table, old, new
        same = (name for name in new.types if name in old.types and new.contract.keeps_meaning(name, old.contract))
        self.types = {name: new.types[name] for name in (*same, *table.key, TIME) if name in new.types}
        self.types |= {name: "double" for name in table.key if old.types[name] == "double"}
        self.is_timed = table.role == MAIN and TIME in self.types
        self._whole: tuple[str, pa.Table] | None = None  # the month that was last read in full
        self._keys: dict[str, pa.Table] = {}
        self._latest: dict[str, pa.Table] = {}  # by the way of reading them, the rows that all small months share

    @property
    def months(self) -> list[str]:
        """Those that differ, and that retention keeps."""
        old, new, kept_from = self.old, self.new, self.snapshot.views.edition.kept_from or ""
        return sorted(m for m in {*old.months, *new.months} if m >= kept_from and old.digests(m) != new.digests(m))

    def of(self, month: str, identity: list[str]) -> MonthChange:
        """A fresh row corrects an earlier one that has its values in the columns of `identity`."""
        if (further := self.new.further_pieces(self.old, month)) is None:
            before, after = self.before(month), self._read(self.new, self.new.pieces, month)
            has_grown = after[: len(before)].equals(before)  # as one long file does
            fresh = after[len(before) :] if has_grown else after.filter(~rows_among(after, before, [*self.types]))
            corrected = before.filter(rows_among(before, fresh, identity))
            return MonthChange(fresh, corrected, None if has_grown else (before, after))
        fresh = self._read(self.new, further, month)
        is_corrected = rows_among(self._keys_before(month) if self.table.key else self.before(month), fresh, identity)
        corrected = self.before(month).filter(is_corrected) if is_corrected.any() else fresh[:0]
        return MonthChange(fresh, corrected)

    def before(self, month: str) -> pa.Table:
        if not self._whole or self._whole[0] != month:
            self._whole = month, self._read(self.old, self.old.pieces, month)
        return self._whole[1]

    def _keys_before(self, month: str) -> pa.Table:
        """The earlier rows' ids, keys, times and labels."""
        if month not in self._keys:
            wanted = (*self.table.key, *self.table.keys, TIME, self.snapshot.workflow.label.column)
            self._keys[month] = self._read(self.old, self.old.pieces, month, [n for n in self.types if n in wanted])
        return self._keys[month]

    def are_late(self, rows: pa.Table) -> np.ndarray:
        """A mask of the rows that are no later than the earlier edition's. Without time, all are."""
        return rows[TIME].to_numpy() <= self._last_time if self.is_timed else np.ones(len(rows), bool)

    @cached_property
    def _last_time(self) -> np.datetime64:
        """A row that is dated in the future does not count."""
        times = np.concatenate([self._keys_before(month)[TIME].to_numpy() for month in self._latest_months])
        return times.max(where=times <= self.snapshot.newest, initial=times.min())

    @cached_property
    def _latest_months(self) -> list[str]:
        return _last_with_enough_rows(self.old.months, self.old.rows)

    def usual(self, month: str) -> pa.Table:
        """The rows that the month had, or the table's latest if those are few."""
        return self._usual(month, self.before)

    def usual_keys(self, month: str) -> pa.Table:
        return self._usual(month, self._keys_before)

    def lately_usual(self, month: str) -> pa.Table:
        """Those of the last files, which are quicker to read."""
        return self._usual(month, self._last_files).combine_chunks()

    def _usual(self, month: str, read: Callable[[str], pa.Table]) -> pa.Table:
        if self.old.rows(month) >= ENOUGH_ROWS:
            return read(month)
        if read.__name__ not in self._latest:
            self._latest[read.__name__] = pa.concat_tables(map(read, self._latest_months), promote_options="permissive")
        return self._latest[read.__name__]

    def _last_files(self, month: str) -> pa.Table:
        pieces = self.old.pieces_of(month)
        last = _last_with_enough_rows(pieces, lambda piece: piece.copies[month].rows)
        return self.before(month) if len(last) == len(pieces) else self._read(self.old, last, month)

    def _read(
        self, edition: StagedTable, pieces: Sequence[StagedPiece], month: str, columns: list[str] | None = None
    ) -> pa.Table:
        some = edition.model_copy(update={"pieces": pieces})
        return self.snapshot.staging.read(some, month, self.table.clock.zone, columns, self.types)


def _last_with_enough_rows(parts: list[Part], rows: Callable[[Part], int]) -> list[Part]:
    return parts[-1 - np.cumsum([rows(part) for part in reversed(parts)]).searchsorted(ENOUGH_ROWS) :]


def rows_among(rows: pa.Table, others: pa.Table, columns: list[str]) -> np.ndarray:
    """A mask of the rows that equal one of the others in these columns."""
    if not (len(rows) and len(others)):
        return np.zeros(len(rows), bool)
    return among(row_hashes(rows.select(columns)), row_hashes(others.select(columns)))
