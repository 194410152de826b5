"""Tables kept a month a file. Each file is stamped with a signature of all that it was made from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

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
            stamp = self.ensure(snapshot.in_mode("look"), month)
        except _StaleError:
            return False
        return not stamp.keys() & {"prepared", "unsaved"}

    def ensure(self, snapshot: Snapshot, month: str, force: bool = False, built: Built | None = None) -> Stamp:
        """The month's stamp, with `rewritten` if this run made it."""

        def found_or_made() -> Stamp:
            inputs, stamp = self.signature(snapshot, month), self.store(snapshot).stamp(self.name, month)
            return stamp if stamp.get("inputs") == inputs and not force else self._made(snapshot, month, built)

        def put_in_place() -> None:
            if self.before_writing:
                self.before_writing(snapshot, month, self.read(snapshot.in_mode("prepare"), month))
            target = self.store(snapshot).month_file(self.name, month)
            target.parent.mkdir(parents=True, exist_ok=True)
            Path(stamp["prepared"]).replace(target)
            stamp["rewritten"] = bool(stamp.pop("prepared"))

        stamp = snapshot.remember((self.name, month), found_or_made)
        if force and not stamp.get("rewritten"):
            stamp.pop("prepared", None)
            stamp.update(self._made(snapshot, month, built))
        if snapshot.mode == "write" and "prepared" in stamp:
            snapshot.remember((self.name, month, "in place"), put_in_place)
        return stamp

    def _made(self, snapshot: Snapshot, month: str, built: Built | None) -> Stamp:
        if snapshot.mode == "look":
            raise _StaleError
        table, stamp = built or self.build(snapshot, month)
        stamp |= {"inputs": self.signature(snapshot, month), "rows": len(table)}
        if not snapshot.store.writable:
            snapshot.remember((self.name, month, "unsaved"), lambda: table)
            return stamp | {"unsaved": True}
        if snapshot.mode == "prepare":
            path = snapshot.store.scratch()
            snapshot.store.write_table(path, table, stamp)
            return stamp | {"prepared": str(path)}
        if self.before_writing:
            self.before_writing(snapshot, month, table)
        snapshot.store.write_table(self.store(snapshot).month_file(self.name, month), table, stamp)
        return stamp | {"rewritten": True}

    def ensure_all(self, snapshot: Snapshot, months: list[str], force: bool = False) -> dict[str, Stamp]:
        def is_due(month: str) -> bool:
            return force or not (self.is_fresh(snapshot, month) or (self.name, month) in snapshot.remember)

        due = list(filter(is_due, months))
        if due and client() and self.independent:
            stamps = spread(lambda month: self.ensure(replace(snapshot), month, force), due, self.name)
            for month, stamp in zip(due, stamps, strict=True):
                snapshot.remember((self.name, month), stamp.copy).update(stamp)
        elif due and self.build_adjacent:
            size = _months_at_once(snapshot, due) or 1
            runs = [list(run) for is_stale, run in groupby(snapshot.months, due.__contains__) if is_stale]
            for some in tracked([run[at : at + size] for run in runs for at in range(0, len(run), size)], self.name):
                built = zip(some, self.build_adjacent(snapshot, some), strict=True)
                in_threads(lambda each: self.ensure(snapshot, each[0], force, each[1]), built)
        elif due and self.independent and _months_at_once(snapshot, due) >= CORES:
            self.ensure(snapshot, due[0], force)  # alone, as it loads and compiles what the others share
            in_threads(lambda month: self.ensure(snapshot, month, force), due[1:])
        return {month: self.ensure(snapshot, month, force) for month in tracked(months, self.name)}

    def read(self, snapshot: Snapshot, month: str, columns: list[str] | None = None) -> pa.Table:
        stamp, wanted = self.ensure(snapshot, month), None if columns is None else list(dict.fromkeys(columns))
        if stamp.get("unsaved"):
            table = snapshot.remember((self.name, month, "unsaved"), pa.Table)
            return table if wanted is None else table.select(wanted)
        if path := stamp.get("prepared"):
            return pq.read_table(path, columns=wanted, partitioning=None).replace_schema_metadata()
        return self.store(snapshot).read_month(self.name, month, columns, stamp["inputs"])
