"""Block and allow lists, as they stood at each row's time."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import key_codes, loose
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


def on_list(keys: pa.Table, time: np.ndarray | None, listed: pa.Table, clock: Clock) -> np.ndarray:
    """Whether each key was listed at its time. An entry that has only a date holds once that day is over."""
    pairs = zip(keys.columns, listed.columns, strict=False)
    columns = [pa.chunked_array([*loose(ours).chunks, *loose(theirs).chunks], pa.string()) for ours, theirs in pairs]
    codes = key_codes(pa.table(columns, keys.column_names))
    start, end = (listed[name].fill_null(LATEST).to_numpy() for name in ("from", "until"))
    time = np.full(len(keys), EARLIEST) if time is None else time
    spans = pd.DataFrame({"code": codes[len(keys) :], "start": start, "end": end, "whole_day": start})
    ours = pd.DataFrame({"code": codes[: len(keys)], "time": time}).reset_index()
    if (start > EARLIEST).any():  # a row that has only a date sees the entries of its own day
        spans["start"] += (start == clock.midnights(start)) * np.timedelta64(1, "D")
    met = ours.merge(spans.query("code >= 0"))
    has_begun = (met["start"] <= met["time"]) | (met["whole_day"] == met["time"])
    return np.isin(np.arange(len(keys)), met["index"][has_begun & (met["time"] < met["end"])])
