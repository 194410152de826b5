"""The record of every score as it was issued. Files are added and never rewritten, except to erase people."""

import re
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.core.keys import among, key_hashes
from risk_pipeline.core.migrations import with_decisions
from risk_pipeline.core.types import as_text
from risk_pipeline.dataset.snapshot import Snapshot, Workspace
from risk_pipeline.scoring.alignment import aligned, differs
from risk_pipeline.scoring.versions import CHALLENGER

TEXT = pa.dictionary(pa.int32(), pa.string())
SHARED = {
    "model_version": pa.int64(),
    "probability": pa.float64(),
    "score": pa.float64(),
    "decision": TEXT,
    "rule": TEXT,
}
OWN = {
    "band": pa.dictionary(pa.int32(), pa.string(), True),
    "flagged": pa.bool_(),
    "trained_on": pa.bool_(),
    "live": pa.bool_(),
}
REASONS = {"reason_": pa.string(), "code_": TEXT}
LIVE = "live"  # whether the entry was issued by `record` or the server, and not by a night
COMPARED = [
    prefix + name for prefix in ("", CHALLENGER) for name in ("model_version", "probability", "decision", "rule")
]


def files(snapshot: Snapshot, month: str = "*") -> list[Path]:
    """In the order of issue."""
    return sorted((snapshot.store / "log").glob(f"{month}.*.parquet"))


def entries(snapshot: Snapshot, month: str, columns: list[str]) -> pa.Table:
    """The month's ids and these columns, in the order of issue. A column that an entry lacks is empty.

    Entries from before a change of `id` are left out, since their rows cannot be matched.
    """
    id, parts = snapshot.workflow.id_columns, []
    for path in files(snapshot, month):
        with pq.ParquetFile(path) as file:
            names = file.schema_arrow.names
            if set(id) <= set(names):
                part = with_decisions(
                    file.read([name for name in names if name in (*id, *columns, "flagged", "decision")])
                )
                parts.append(_with_columns(part, [*id, *columns]))
    if len({part.select(id).schema for part in parts}) > 1:
        parts = [pa.table({n: as_text(part[n]) if n in id else part[n] for n in part.column_names}) for part in parts]
    return pa.concat_tables(parts or [_with_columns(pa.table({}), [*id, *columns])], promote_options="permissive")


def _with_columns(table: pa.Table, names: list[str]) -> pa.Table:
    def column(name: str) -> pa.ChunkedArray | pa.Array:
        kind = (SHARED | REASONS | OWN).get(re.sub(rf"^{CHALLENGER}|(?<=_)\d+$", "", name))
        if name not in table.column_names:
            return pa.nulls(len(table), kind)
        return table[name].cast(kind) if kind else table[name]

    return pa.table({name: column(name) for name in names})


def first_scores(snapshot: Snapshot, month: str, ids: pa.Table, columns: list[str] | None = None) -> pa.Table:
    """For each of these rows, its first entry that has a value in the first of these columns."""
    columns = columns or ["model_version", "probability", "trained_on"]
    found = entries(snapshot, month, columns)
    found = found.filter(found[columns[0]].is_valid()) if found[columns[0]].null_count else found
    return aligned(found.select(columns), found.select(ids.column_names), ids)


def last_entries(snapshot: Snapshot, month: str, ids: pa.Table, columns: list[str]) -> pa.Table:
    found = entries(snapshot, month, columns)
    found = found.take(np.arange(len(found))[::-1]) if len(files(snapshot, month)) > 1 else found
    return aligned(found.select(columns), found.select(ids.column_names), ids)


def were_live(snapshot: Snapshot, month: str, ids: pa.Table) -> np.ndarray:
    """A mask of the rows that have an entry that was issued live."""
    if not any(snapshot.store.stamp("log", path.stem).get(LIVE) for path in files(snapshot, month)):
        return np.zeros(len(ids), bool)
    found = entries(snapshot, month, [LIVE])
    return among(key_hashes(ids), key_hashes(found.filter(found[LIVE]).select(ids.column_names)))


def append(snapshot: Snapshot, month: str, scores: pa.Table) -> None:
    """Add the scores that differ from their row's last entry."""
    id, earlier = snapshot.workflow.id_columns, files(snapshot, month)
    if earlier:
        last, now = last_entries(snapshot, month, scores.select(id), COMPARED), _with_columns(scores, COMPARED)
        compared = COMPARED if f"{CHALLENGER}probability" in scores.column_names else COMPARED[: len(COMPARED) // 2]
        scores = scores.filter(np.any([differs(last[name], now[name]) for name in compared], axis=0))
    if len(scores):
        now = pa.repeat(pa.scalar(datetime.now(UTC)), len(scores))
        add_file(snapshot, "log", month, as_entries(scores, id, now, is_live=False))


def as_entries(scores: pa.Table, id: list[str], issued_at: pa.Array, is_live: bool) -> pa.Table:
    """The challenger's columns are always there, so that the log's files read as one table."""
    own = [*SHARED, *(name for name in scores.column_names if re.fullmatch(r"(reason|code)_\d+", name))]
    entry = _with_columns(scores, [*id, *own, "band", "flagged", "trained_on", *(CHALLENGER + name for name in own)])
    return entry.append_column("issued_at", issued_at).append_column(LIVE, pa.repeat(is_live, len(entry)))


def add_file(workspace: Workspace, folder: str, month: str, table: pa.Table, is_live: bool = False) -> None:
    earlier = (workspace.store / folder).glob(f"{month}.*.parquet")
    number = max((int(path.suffixes[0][1:]) for path in earlier), default=0) + 1
    target = workspace.store / folder / f"{month}.{number:06}.parquet"
    workspace.store.write_table(target, table, {LIVE: is_live}, durable=True)
