"""The record of every score as it was issued. Files are added and never rewritten, except to erase people."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from risk_pipeline.pipeline.session import Session
from risk_pipeline.tables.keys import among, key_hashes, row_hashes

KEPT = ("model_version", "probability", "score", "band", "flagged", "trained_on")


def files(session: Session, month: str = "*") -> list[Path]:
    """In the order of issue."""
    return sorted((session.store / "log").glob(f"{month}.*.parquet"))


def _hashed(session: Session, scores: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each entry's id, and one of the id with its score."""
    ids = _ids(session, scores)
    return ids, row_hashes(scores.select(["model_version", "probability"]).append_column("id", pa.array(ids)))


def entries(session: Session, month: str, columns: list[str]) -> list[pa.Table]:
    """The month's files, but for those from before a change of `id`, whose rows cannot be matched."""
    wanted = [*session.workflow.id_columns, *columns]
    return [
        pq.read_table(path, columns=wanted)
        for path in files(session, month)
        if set(wanted) <= set(pq.read_schema(path).names)
    ]


def append(session: Session, month: str, scores: pa.Table) -> None:
    """Add the scores that differ from their row's last entry."""
    if earlier := [_hashed(session, part) for part in entries(session, month, ["model_version", "probability"])]:
        ids, issued = (np.concatenate(each)[::-1] for each in zip(*earlier, strict=True))
        last = issued[np.unique(ids, return_index=True)[1]]
        scores = scores.filter(~among(_hashed(session, scores)[1], last))
    if not len(scores):
        return
    reasons = [name for name in scores.column_names if name.startswith("reason_")]
    entry = scores.select([*session.workflow.id_columns, *KEPT, *reasons])
    entry = entry.set_column(entry.column_names.index("score"), "score", entry["score"].cast(pa.float64()))
    entry = entry.append_column("issued_at", pa.repeat(pa.scalar(datetime.now(UTC)), len(entry)))
    number = max((int(path.suffixes[0][1:]) for path in files(session, month)), default=0) + 1
    session.store.write_table(session.store / "log" / f"{month}.{number:06}.parquet", entry, durable=True)


def first_scores(session: Session, month: str, ids: pa.Table) -> pa.Table:
    """For each of these scored rows, its first entry."""
    columns = ["model_version", "probability", "trained_on"]
    parts = entries(session, month, columns)
    if parts[0].select(ids.column_names).equals(ids):
        return parts[0].select(columns)
    logged = pa.chunked_array([_ids(session, part) for part in parts], pa.uint64())
    first = pc.index_in(pa.array(key_hashes(ids)), logged)
    return pa.concat_tables(part.select(columns) for part in parts).take(first)


def _ids(session: Session, scores: pa.Table) -> np.ndarray:
    return key_hashes(scores.select(session.workflow.id_columns))
