"""How the rows of an input table differ between two editions. Where files have only been added, little else is read."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from risk_pipeline.core.keys import among, row_hashes
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.manifest import MAIN, StagedPiece, StagedTable
from risk_pipeline.names import TIME

FEWEST_USUAL, MOST_USUAL = 5_000, 20_000  # rows, to show what is usual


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
        is_corrected = rows_among(self.before(month, identity), fresh, identity)
        corrected = self.before(month).filter(is_corrected) if is_corrected.any() else fresh[:0]
        return MonthChange(fresh, corrected)

    def before(self, month: str, columns: list[str] | None = None) -> pa.Table:
        if self._whole and self._whole[0] == month:
            return self._whole[1].select([*self.types] if columns is None else columns)
        rows = self._read(self.old, self.old.pieces, month, columns)
        self._whole = self._whole if columns is not None else (month, rows)
        return rows

    def are_late(self, rows: pa.Table) -> np.ndarray:
        """A mask of the rows that are no later than the earlier edition's. Without time, all are."""
        return rows[TIME].to_numpy() <= self._last_time if self.is_timed else np.ones(len(rows), bool)

    @cached_property
    def _last_time(self) -> np.datetime64:
        """A row that is dated in the future does not count."""
        times = pa.concat_tables(self.before(month, [TIME]) for month in self._latest_months)[TIME].to_numpy()
        return times.max(where=times <= self.snapshot.newest, initial=times.min())

    @cached_property
    def _latest_months(self) -> list[str]:
        sizes = np.cumsum([self.old.rows(month) for month in reversed(self.old.months)])
        return self.old.months[-1 - sizes.searchsorted(FEWEST_USUAL) :]

    def _usual_months(self, month: str) -> list[str]:
        return [month] if self.old.rows(month) >= FEWEST_USUAL else self._latest_months

    def usual(self, month: str) -> pa.Table:
        """The last rows that the month had, or that the table had if those are few."""
        last_files = map(self._last_files, self._usual_months(month))
        return pa.concat_tables(last_files, promote_options="permissive")[-MOST_USUAL:].combine_chunks()

    def usual_keys(self, month: str) -> pa.Table:
        """From all of those months, since a client may take weeks to come back."""
        keys = [name for name in self.table.keys if name in self.types]
        parts = (self.before(each, keys) for each in self._usual_months(month))
        return pa.concat_tables(parts, promote_options="permissive")

    def _last_files(self, month: str) -> pa.Table:
        sizes = np.cumsum([copy.rows for copy in reversed(self.old.copies(month))])
        last = self.old.pieces_of(month)[-1 - sizes.searchsorted(FEWEST_USUAL) :]
        return self.before(month) if len(last) == len(sizes) else self._read(self.old, last, month)

    def _read(
        self, edition: StagedTable, pieces: Sequence[StagedPiece], month: str, columns: list[str] | None = None
    ) -> pa.Table:
        some = edition.model_copy(update={"pieces": pieces})
        return self.snapshot.staging.read(some, month, self.table.clock.zone, columns, self.types)


def rows_among(rows: pa.Table, others: pa.Table, columns: list[str]) -> np.ndarray:
    """A mask of the rows that equal one of the others in these columns."""
    if not (len(rows) and len(others)):
        return np.zeros(len(rows), bool)
    return among(row_hashes(rows.select(columns)), row_hashes(others.select(columns)))
