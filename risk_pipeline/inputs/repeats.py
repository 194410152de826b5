"""Rows that share an id."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import key_codes, repeated, row_hashes, shown
from risk_pipeline.errors import CheckFailed

SUPERSEDED = "replaced by a later row with its id"


def unique_rows(rows: pa.Table, id: list[str], keep_latest: str | None, where: str) -> tuple[np.ndarray, Counter[str]]:
    """A mask that keeps one row an id, and how many it drops for each reason."""
    keep = ~repeated(row_hashes(rows.select(id))) if id else np.ones(len(rows), bool)
    suspects = np.flatnonzero(~keep)
    if not suspects.size:
        return keep, Counter()
    distinct = suspects[np.unique(key_codes(rows.take(suspects)), return_index=True)[1]]
    latest = distinct
    if keep_latest:
        rank = pc.rank(rows[keep_latest].take(distinct), tiebreaker="dense").to_numpy().astype(np.int64)
        rank[rows[keep_latest].take(distinct).is_null().to_numpy()] = 0
        codes = key_codes(rows.select(id).take(distinct))
        best = np.zeros(codes.max() + 1, np.int64)
        np.maximum.at(best, codes, rank)
        latest = distinct[rank == best[codes]]
    ids = rows.select(id).take(latest)
    if (clashes := np.flatnonzero(repeated(key_codes(ids)))).size:
        remedy = f"They also tie in '{keep_latest}'" if keep_latest else "Set `keep_latest: COLUMN` to choose"
        raise CheckFailed(
            "unique_ids",
            f"{where}: {len(clashes):,} different rows share their id with another, such as {shown(ids, clashes[0])}. "
            f"{remedy}; or add a column to `id`.",
        )
    keep[latest] = True
    return keep, +Counter({"exact repeat": len(suspects) - len(distinct), SUPERSEDED: len(distinct) - len(latest)})
