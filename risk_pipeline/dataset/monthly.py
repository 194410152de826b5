"""Tables kept a month a file. Each file is stamped with a signature of all that it was made from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import pyarrow as pa

from risk_pipeline.core.cluster import client, spread
from risk_pipeline.core.compiled import CORES, in_threads
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.progress import tracked
from risk_pipeline.store.folder import Store

Stamp = dict[str, Any]
Built = tuple[pa.Table, Stamp]

CELLS_AT_ONCE = 100_000_000


def _months_at_once(snapshot: Snapshot, months: list[str]) -> int:
    """Making several months at once keeps the cores busy while one is read or written, but costs their memory."""
    rows = max(map(snapshot.manifest.main.rows, months))
    return CELLS_AT_ONCE // (rows * (len(snapshot.layout.schema) + len(snapshot.layout.origins)) + 1)


class _StaleError(Exception):
    pass


@dataclass(frozen=True)
class Monthly:
    """A month is made when it is asked for and is missing or stale, so months can run in any order."""

    name: str
    signature: Callable[[Snapshot, str], str]
    build: Callable[[Snapshot, str], Built]
    build_adjacent: Callable[[Snapshot, list[str]], list[Built]] | None = None  # the same results, for less work
    independent: bool = True  # False where a month is compared with those before it
    before_writing: Callable[[Snapshot, str, pa.Table], None] | None = None

    def store(self, snapshot: Snapshot) -> Store:
        return snapshot.tables if self.name in ("rows", "features") else snapshot.store

    def is_fresh(self, snapshot: Snapshot, month: str) -> bool:
        """Makes nothing, so a month counts as stale while the rows within its reach are."""
        try:
            return self.store(snapshot).stamp(self.name, month).get("inputs") == self.signature(
                snapshot.as_stored, month
            )
        except _StaleError:
            return False

    def ensure(self, snapshot: Snapshot, month: str, force: bool = False, built: Built | None = None) -> Stamp:
        """The month's stamp, with `rewritten` if this run made it."""

        def checked() -> Stamp:
            inputs, stamp = self.signature(snapshot, month), self.store(snapshot).stamp(self.name, month)
            if stamp.get("inputs") == inputs and not force:
                return stamp
            if snapshot.only_stored:
                raise _StaleError
            table, stamp = built or self.build(snapshot, month)
            stamp |= {"inputs": inputs, "rows": len(table)}
            if not snapshot.store.writable:
                snapshot.remember((self.name, month, "unsaved"), lambda: table)
                return stamp | {"unsaved": True}
            if self.before_writing:
                self.before_writing(snapshot, month, table)
            snapshot.store.write_table(self.store(snapshot).month_file(self.name, month), table, stamp)
            return stamp | {"rewritten": True}

        return snapshot.remember((self.name, month), checked)

    def ensure_all(self, snapshot: Snapshot, months: list[str], force: bool = False) -> dict[str, Stamp]:
        if client() and self.independent:
            stamps = spread(lambda month: self.ensure(replace(snapshot), month, force), months, self.name)
            for month, stamp in zip(months, stamps, strict=True):
                snapshot.remember((self.name, month), stamp.copy)
        elif self.build_adjacent:
            stale = {month for month in months if force or not self.is_fresh(snapshot, month)}
            size = _months_at_once(snapshot, months) or 1
            runs = [list(run) for is_stale, run in groupby(snapshot.months, stale.__contains__) if is_stale]
            for some in tracked([run[at : at + size] for run in runs for at in range(0, len(run), size)], self.name):
                built = zip(some, self.build_adjacent(snapshot, some), strict=True)
                in_threads(lambda each: self.ensure(snapshot, each[0], force, each[1]), built)
        elif self.independent and _months_at_once(snapshot, months) >= CORES:
            self.ensure(snapshot, months[0], force)  # alone, as it loads and compiles what the others share
            in_threads(lambda month: self.ensure(snapshot, month, force), months[1:])
        return {month: self.ensure(snapshot, month, force) for month in tracked(months, self.name)}

    def read(self, snapshot: Snapshot, month: str, columns: list[str] | None = None) -> pa.Table:
        if (stamp := self.ensure(snapshot, month)).get("unsaved"):
            table = snapshot.remember((self.name, month, "unsaved"), pa.Table)
            return table if columns is None else table.select(list(dict.fromkeys(columns)))
        return self.store(snapshot).read_month(self.name, month, columns, stamp["inputs"])
