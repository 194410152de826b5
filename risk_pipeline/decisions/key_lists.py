"""Block and allow lists, as they stood at each row's time."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.key_index import KeyIndex, hashed
from risk_pipeline.core.keys import loose
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.names import TIME
from risk_pipeline.workflow.sections.decisions import KeyList

EARLIEST, LATEST = np.datetime64("0001-01-01", "us"), np.datetime64("9999-12-31", "us")


def as_input(name: str, settings: KeyList, main: Input) -> Input:
    key = settings.their_key or settings.key
    needs = dict.fromkeys([*key, *filter(None, [settings.as_of, settings.until])], f"decisions.lists.{name}")
    return Input(name, name, settings.table, Clock(main.clock.zone), settings.as_of, key, needs, key, [*needs])


def entries(table: Input, until: str | None, project: Path) -> pa.Table:
    """The list's key columns, then `from` and `until` as instants."""
    parts = []
    for piece in table.pieces(project):
        rows = table.prepared(piece.read(table.hints()), piece.name, [])
        if table.time and rows[TIME].null_count:
            raise UserError(f"{piece.name}: {rows[TIME].null_count:,} entries have no '{table.time}'. Fill it in.")
        start = rows[TIME] if table.time else np.full(len(rows), EARLIEST)
        end = pa.nulls(len(rows), pa.timestamp("us"))
        end = table.clock.instants(rows[until], f"{piece.name}: column '{until}'") if until else end
        parts.append(pa.table([*rows.select(table.key).columns, start, end], [*table.key, "from", "until"]))
    return pa.concat_tables(parts, promote_options="permissive")


class Listed:
    """A list's `entries`, by key. An entry that has only a date holds once that day is over."""

    def __init__(self, listed: pa.Table, clock: Clock) -> None:
        self._index = KeyIndex(_hashes(listed.columns[:-2]))
        self._day, self._end = (listed[name].fill_null(LATEST).to_numpy() for name in ("from", "until"))
        self._start = self._day
        if (self._day > EARLIEST).any():
            self._start = self._day + (self._day == clock.midnights(self._day)) * np.timedelta64(1, "D")

    def at(self, keys: list[pa.ChunkedArray], time: np.ndarray | None) -> np.ndarray:
        """Whether each key was listed at its time. A row that has only a date sees the entries of its own day."""
        ours, is_listed = _hashes(keys), np.zeros(len(keys[0]), bool)
        if len(found := self._index.positions(ours)):
            met = (
                pd.DataFrame({"key": ours})
                .reset_index()
                .merge(pd.DataFrame({"key": self._index.hashes[found], "entry": found}))
            )
            row, entry = met["index"].to_numpy(), met["entry"].to_numpy()
            now = EARLIEST if time is None else time[row]
            is_listed[row[((self._start[entry] <= now) | (self._day[entry] == now)) & (now < self._end[entry])]] = True
        return is_listed


def _hashes(columns: list[pa.ChunkedArray]) -> np.ndarray:
    return hashed(pa.table([loose(column) for column in columns], list(map(str, range(len(columns))))))
