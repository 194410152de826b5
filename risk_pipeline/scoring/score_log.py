"""The record of every score as it was issued. Files are added and never rewritten, except to erase people."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from risk_pipeline.core.keys import among, key_hashes, row_hashes
from risk_pipeline.dataset.snapshot import Snapshot

KEPT = ("model_version", "probability", "score", "band", "flagged", "trained_on")


def files(snapshot: Snapshot, month: str = "*") -> list[Path]:
    """In the order of issue."""
    return sorted((snapshot.store / "log").glob(f"{month}.*.parquet"))


def _hashed(snapshot: Snapshot, scores: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each entry's id, and one of the id with its score."""
    ids = _ids(snapshot, scores)
    return ids, row_hashes(scores.select(["model_version", "probability"]).append_column("id", pa.array(ids)))


def entries(snapshot: Snapshot, month: str, columns: list[str]) -> list[pa.Table]:
    """The month's files, but for those from before a change of `id`, whose rows cannot be matched."""
    wanted = [*snapshot.workflow.id_columns, *columns]
    return [
        pq.read_table(path, columns=wanted)
        for path in files(snapshot, month)
        if set(wanted) <= set(pq.read_schema(path).names)
    ]


def append(snapshot: Snapshot, month: str, scores: pa.Table) -> None:
    """Add the scores that differ from their row's last entry."""
    if earlier := [_hashed(snapshot, part) for part in entries(snapshot, month, ["model_version", "probability"])]:
        ids, issued = (np.concatenate(each)[::-1] for each in zip(*earlier, strict=True))
        last = issued[np.unique(ids, return_index=True)[1]]
        scores = scores.filter(~among(_hashed(snapshot, scores)[1], last))
    if not len(scores):
        return
    reasons = [name for name in scores.column_names if name.startswith("reason_")]
    entry = scores.select([*snapshot.workflow.id_columns, *KEPT, *reasons])
    entry = entry.set_column(entry.column_names.index("score"), "score", entry["score"].cast(pa.float64()))
    entry = entry.append_column("issued_at", pa.repeat(pa.scalar(datetime.now(UTC)), len(entry)))
    number = max((int(path.suffixes[0][1:]) for path in files(snapshot, month)), default=0) + 1
    snapshot.store.write_table(snapshot.store / "log" / f"{month}.{number:06}.parquet", entry, durable=True)


def first_scores(snapshot: Snapshot, month: str, ids: pa.Table) -> pa.Table:
    """For each of these scored rows, its first entry."""
    columns = ["model_version", "probability", "trained_on"]
    parts = entries(snapshot, month, columns)
    if parts[0].select(ids.column_names).equals(ids):
        return parts[0].select(columns)
    logged = pa.chunked_array([_ids(snapshot, part) for part in parts], pa.uint64())
    first = pc.index_in(pa.array(key_hashes(ids)), logged)
    return pa.concat_tables(part.select(columns) for part in parts).take(first)


def _ids(snapshot: Snapshot, scores: pa.Table) -> np.ndarray:
    return key_hashes(scores.select(snapshot.workflow.id_columns))
