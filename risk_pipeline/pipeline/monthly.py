"""Tables kept a month a file. Each file is stamped with a signature of all that it was made from."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pyarrow as pa

from risk_pipeline.core.cluster import client, spread
from risk_pipeline.core.compiled import CORES, in_threads
from risk_pipeline.pipeline.session import Session
from risk_pipeline.progress import tracked

Stamp = dict[str, Any]
Built = tuple[pa.Table, Stamp]

CELLS_AT_ONCE = 100_000_000


def _months_at_once(session: Session, months: list[str]) -> int:
    """Making several months at once keeps the cores busy while one is read or written, but costs their memory."""
    rows = max(map(session.manifest.main.rows, months))
    return CELLS_AT_ONCE // (rows * (len(session.layout.schema) + len(session.layout.origins)) + 1)


class _StaleError(Exception):
    pass


@dataclass(frozen=True)
class Monthly:
    """A month is made when it is asked for and is missing or stale, so months can run in any order."""

    name: str
    signature: Callable[[Session, str], str]
    build: Callable[[Session, str], Built]
    build_adjacent: Callable[[Session, list[str]], list[Built]] | None = None  # the same results, for less work
    independent: bool = True  # False where a month is compared with those before it

    def is_fresh(self, session: Session, month: str) -> bool:
        """Makes nothing, so a month counts as stale while the rows within its reach are."""
        session.only_looking = True
        try:
            return session.store.stamp(self.name, month).get("inputs") == self.signature(session, month)
        except _StaleError:
            return False
        finally:
            session.only_looking = False

    def ensure(self, session: Session, month: str, force: bool = False, built: Built | None = None) -> Stamp:
        """The month's stamp, with `rewritten` if this run made it."""

        def checked() -> Stamp:
            inputs, stamp = self.signature(session, month), session.store.stamp(self.name, month)
            if stamp.get("inputs") == inputs and not force:
                return stamp
            if session.only_looking:
                raise _StaleError
            table, stamp = built or self.build(session, month)
            stamp |= {"inputs": inputs, "rows": len(table)}
            if session.read_only:
                session.remember((self.name, month, "unsaved"), lambda: table)
                return stamp | {"unsaved": True}
            session.store.write_table(session.store.month_file(self.name, month), table, stamp)
            return stamp | {"rewritten": True}

        return session.remember((self.name, month), checked)

    def ensure_all(self, session: Session, months: list[str], force: bool = False) -> dict[str, Stamp]:
        if client() and self.independent:
            reopen = session.anew()
            stamps = spread(lambda month: self.ensure(reopen(), month, force), months, self.name)
            for month, stamp in zip(months, stamps, strict=True):
                session.remember((self.name, month), stamp.copy)
        elif self.build_adjacent:
            stale = {month for month in months if force or not self.is_fresh(session, month)}
            size = _months_at_once(session, months) or 1
            runs = [list(run) for is_stale, run in groupby(session.months, stale.__contains__) if is_stale]
            for some in tracked([run[at : at + size] for run in runs for at in range(0, len(run), size)], self.name):
                built = zip(some, self.build_adjacent(session, some), strict=True)
                in_threads(lambda each: self.ensure(session, each[0], force, each[1]), built)
        elif self.independent and _months_at_once(session, months) >= CORES:
            self.ensure(session, months[0], force)  # alone, as it loads and compiles what the others share
            in_threads(lambda month: self.ensure(session, month, force), months[1:])
        return {month: self.ensure(session, month, force) for month in tracked(months, self.name)}

    def read(self, session: Session, month: str, columns: list[str] | None = None) -> pa.Table:
        if self.ensure(session, month).get("unsaved"):
            table = session.remember((self.name, month, "unsaved"), pa.Table)
            return table if columns is None else table.select(list(dict.fromkeys(columns)))
        return session.store.read_month(self.name, month, columns)
