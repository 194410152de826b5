"""The `features` stage: a month's own columns, its calendar and its history. Nothing here is fitted.

Searched features are not stored, since the choice among them belongs to a version. They are computed when read.
"""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from risk_pipeline.dataset.monthly import CELLS_AT_ONCE, Built, Monthly
from risk_pipeline.dataset.past import history_of_new, history_of_stored, months_in_reach, reach_start, stored_rows
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.features import calendar
from risk_pipeline.features.plans import Plan
from risk_pipeline.names import TIME
from risk_pipeline.store.folder import signature


def features_of_new(snapshot: Snapshot, rows: pa.Table, names: Iterable[str]) -> pa.Table:
    """These features and columns of assembled rows, which see each other and the stored past."""
    plan = snapshot.layout.plan_for(names := list(dict.fromkeys(names)))
    return with_features(snapshot, rows, history_of_new(snapshot, rows, plan.features), names, plan)


def features_of_stored(
    snapshot: Snapshot, months: list[str], names: list[str], wanted: np.ndarray | None = None
) -> pa.Table:
    """These features and columns, computed for the rows of adjacent months: all of them, or those at `wanted`."""
    layout, plan = snapshot.layout, snapshot.layout.plan_for(names)
    read = {*layout.timing, *names, *plan.reads, *(name for each in plan.formulas for name in each.columns)}
    rows = stored_rows(snapshot, months, [name for name in layout.schema.names if name in read])
    histories = history_of_stored(snapshot, plan, rows, months, wanted)
    return with_features(snapshot, rows if wanted is None else rows.take(wanted), histories, names, plan)


def with_features(
    snapshot: Snapshot,
    rows: pa.Table,
    histories: Mapping[str, np.ndarray],
    names: Iterable[str],
    plan: Plan | None = None,
) -> pa.Table:
    """These columns for the rows: their own, their calendar, their history and the plan's formulas."""
    made, own = computed(snapshot, rows, histories, plan), set(rows.column_names)
    columns = {name: rows[name] if name in own else pa.array(made[name], pa.float32()) for name in names}
    # Computed columns hold NaN and never null. Saying so makes them faster to write.
    return pa.table(columns, pa.schema(pa.field(name, each.type, name in own) for name, each in columns.items()))


def computed(
    snapshot: Snapshot, rows: pa.Table, histories: Mapping[str, np.ndarray], plan: Plan | None
) -> dict[str, np.ndarray]:
    """The history features, with the rows' calendar and the plan's formulas."""
    made = {**histories}
    if snapshot.workflow.time:
        made |= calendar.calendar(snapshot.clock.local(rows[TIME].to_numpy()))
    if plan and plan.formulas:
        from risk_pipeline.features.history_formulas import formula_values  # it imports DuckDB

        made |= formula_values(plan.formulas, rows, histories, snapshot.clock.zone)
    return made


def _signature(snapshot: Snapshot, month: str) -> str:
    layout, days = snapshot.layout, []
    if others := months_in_reach(snapshot, month):
        first_day = str(reach_start(snapshot, snapshot.clock.bounds(month)[0]).astype("datetime64[D]"))
        days = [
            each for other in others for each in ROWS.ensure(snapshot, other)["days"].items() if each[0] >= first_day
        ]
    return signature(ROWS.signature(snapshot, month), layout.carried, list(layout.origins), days)


def _stored(snapshot: Snapshot) -> list[str]:
    return list(dict.fromkeys([*snapshot.layout.carried, *snapshot.layout.origins]))


def _by_month(snapshot: Snapshot, months: list[str], names: list[str]) -> list[pa.Table]:
    """Months in a row share most of their past, which is then read and sorted once."""
    features = features_of_stored(snapshot, months, names)
    sizes = [ROWS.ensure(snapshot, month)["rows"] for month in months]
    return [features[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]


def _build_adjacent(snapshot: Snapshot, months: list[str]) -> list[Built]:
    return [(table, {}) for table in _by_month(snapshot, months, _stored(snapshot))]


def _build(snapshot: Snapshot, month: str) -> Built:
    return _build_adjacent(snapshot, [month])[0]


@dataclass
class _Unstored:
    """The features that were last computed, by month. Readers go forward in time, so later months are made too."""

    months: dict[str, pa.Table] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def read(self, snapshot: Snapshot, month: str, names: list[str]) -> pa.Table:
        with self.lock:
            if month not in self.months or not set(names) <= set(self.months[month].column_names):
                later = snapshot.history_months[snapshot.history_months.index(month) :]
                cells = np.cumsum([snapshot.manifest.main.rows(each) * len(names) for each in later])
                months = later[: max(1, int(cells.searchsorted(CELLS_AT_ONCE)))]
                self.months = dict(zip(months, _by_month(snapshot, months, names), strict=True))
            return self.months[month].select(names)


class _Features(Monthly):
    def read(self, snapshot: Snapshot, month: str, columns: list[str] | None = None) -> pa.Table:
        """The stored columns, or these by name. A searched feature or any column of the rows may be among them."""
        stored = set(snapshot.remember("stored features", lambda: _stored(snapshot)))
        if columns is None or stored.issuperset(columns):
            return super().read(snapshot, month, columns)
        names = list(dict.fromkeys(columns))
        read = super().read(snapshot, month, [name for name in names if name in stored])
        others = [name for name in names if name not in stored]
        made = snapshot.remember("unstored features", _Unstored).read(snapshot, month, others)
        return pa.table({name: (read if name in stored else made)[name] for name in names})


FEATURES = _Features("features", _signature, _build, _build_adjacent)
