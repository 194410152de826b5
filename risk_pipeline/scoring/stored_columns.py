"""A stored month's columns and features, under any version's definitions."""

from collections.abc import Callable

import pyarrow as pa

from risk_pipeline.dataset.feature_months import FEATURES
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.scoring.alignment import aligned, shared_id

# Gives these columns and features, as a view defines them, of the rows that are being scored.
Fetch = Callable[[Snapshot, list[str]], pa.Table]


def stored_fetch(snapshot: Snapshot, month: str) -> Fetch:
    """For the snapshot's own rows of a month, in their order."""

    def fetch(view: Snapshot, names: list[str]) -> pa.Table:
        table = FEATURES.read(view, month, names)
        if view is snapshot:
            return table
        id = shared_id(snapshot, view)
        return aligned(table, ROWS.read(view, month, id), ROWS.read(snapshot, month, id))

    return fetch
