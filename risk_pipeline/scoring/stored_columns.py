"""A stored month's columns and features, under any version's definitions."""

from collections.abc import Callable

import pyarrow as pa

from risk_pipeline.dataset.feature_months import FEATURES, with_features
from risk_pipeline.dataset.past import history_of_stored
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.scoring.alignment import aligned, shared_id

# Gives these columns and features, as a view defines them, of the rows that are being scored.
Fetch = Callable[[Snapshot, list[str]], pa.Table]


def stored_columns(view: Snapshot, month: str, names: list[str]) -> pa.Table:
    layout, names = view.layout, list(dict.fromkeys(names))
    of_features = [name for name in names if name in layout.origins or name in layout.carried]
    of_rows = [name for name in names if name not in of_features and name in layout.schema.names]
    parts = [table.read(view, month, some) for table, some in ((FEATURES, of_features), (ROWS, of_rows)) if some]
    if hidden := [name for name in names if name not in {*of_features, *of_rows}]:  # features that no model may see
        rows = ROWS.read(view, month)
        parts.append(with_features(view, rows, history_of_stored(view, rows, [month]), hidden))
    return pa.table({name: part[name] for part in parts for name in part.column_names}).select(names)


def stored_fetch(snapshot: Snapshot, month: str) -> Fetch:
    """For the snapshot's own rows of a month, in their order."""

    def fetch(view: Snapshot, names: list[str]) -> pa.Table:
        table = stored_columns(view, month, names)
        if view is snapshot:
            return table
        id = shared_id(snapshot, view)
        return aligned(table, ROWS.read(view, month, id), ROWS.read(snapshot, month, id))

    return fetch
