"""The `features` stage: a month's own columns, its calendar and its history. Nothing here is fitted."""

from collections.abc import Iterable, Mapping
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from risk_pipeline.dataset.monthly import Built, Monthly
from risk_pipeline.dataset.past import history_of_stored, months_in_reach, reach_start
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.features import calendar
from risk_pipeline.names import TIME
from risk_pipeline.store.folder import signature


def _signature(snapshot: Snapshot, month: str) -> str:
    layout, days = snapshot.layout, []
    if others := months_in_reach(snapshot, month):
        first_day = str(reach_start(snapshot, snapshot.clock.bounds(month)[0]).astype("datetime64[D]"))
        days = [
            each for other in others for each in ROWS.ensure(snapshot, other)["days"].items() if each[0] >= first_day
        ]
    return signature(ROWS.signature(snapshot, month), layout.carried, list(layout.origins), days)


def with_features(
    snapshot: Snapshot, rows: pa.Table, histories: Mapping[str, np.ndarray], names: Iterable[str]
) -> pa.Table:
    """These columns for the rows: their own, their calendar and their history."""
    made = {**histories}
    if snapshot.workflow.time:
        made |= calendar.calendar(snapshot.clock.local(rows[TIME].to_numpy()))
    own = set(rows.column_names)
    columns = {name: rows[name] if name in own else pa.array(made[name], pa.float32()) for name in names}
    # Computed columns hold NaN and never null. Saying so makes them faster to write.
    return pa.table(columns, pa.schema(pa.field(name, each.type, name in own) for name, each in columns.items()))


def _build_adjacent(snapshot: Snapshot, months: list[str]) -> list[Built]:
    """Months in a row share most of their past, which is then read and sorted once."""
    layout, own = snapshot.layout, [ROWS.read(snapshot, month) for month in months]
    rows = pa.concat_tables(own)
    histories = history_of_stored(snapshot, rows, months)
    features = with_features(snapshot, rows, histories, dict.fromkeys([*layout.carried, *layout.origins]))
    return [(features[start:end], {}) for start, end in pairwise(accumulate(map(len, own), initial=0))]


def _build(snapshot: Snapshot, month: str) -> Built:
    return _build_adjacent(snapshot, [month])[0]


FEATURES = Monthly("features", _signature, _build, _build_adjacent)
