"""A stored month's columns and features, under any version's definitions."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from risk_pipeline.dataset.feature_months import FEATURES
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.scoring.alignment import aligned, shared_id

Column: TypeAlias = pa.ChunkedArray | pa.Array | np.ndarray | list[Any]
Columns: TypeAlias = pa.Table | dict[str, Column]  # a table would cost a few rows more than their scores do
# Gives these columns and features, as a view defines them, of the rows that are being scored.
Fetch: TypeAlias = Callable[[Snapshot, list[str]], Columns]


def table_of(columns: Columns) -> pa.Table:
    return pa.table(columns) if isinstance(columns, dict) else columns


def stored_fetch(snapshot: Snapshot, month: str) -> Callable[[Snapshot, list[str]], pa.Table]:
    """For the snapshot's own rows of a month, in their order."""

    def fetch(view: Snapshot, names: list[str]) -> pa.Table:
        table = FEATURES.read(view, month, names)
        if view is snapshot:
            return table
        id = shared_id(snapshot, view)
        return aligned(table, ROWS.read(view, month, id), ROWS.read(snapshot, month, id))

    return fetch
