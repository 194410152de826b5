"""A choice of stored rows, which are read only when they are needed."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from risk_pipeline.core.keys import row_hashes
from risk_pipeline.dataset.feature_months import FEATURES
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation.periods import Period
from risk_pipeline.features.label_changes import NO_LABEL, verdicts_at
from risk_pipeline.models.shared.fit_rows import thinning
from risk_pipeline.store.folder import signature


@dataclass(frozen=True)
class RowSet:
    """Some stored rows, in their stored order, with their labels."""

    month: np.ndarray  # positions in `snapshot.months`
    position: np.ndarray  # within the month
    y: np.ndarray
    weight: np.ndarray
    time: np.ndarray | None = None
    known_at: np.ndarray | None = None
    earlier: np.ndarray | None = None  # the verdicts before the last
    matures: np.ndarray | None = None  # from when a row that has no report is labelled
    grade: np.ndarray | None = None
    group: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray | slice) -> "RowSet":
        return replace(self, **{name: values[rows] for name, values in vars(self).items() if values is not None})

    def within(self, period: Period) -> "RowSet":
        assert self.time is not None
        return self.take(slice(*np.searchsorted(self.time, period)))

    def as_known_at(self, instant: np.datetime64) -> "RowSet":
        """With the labels that stood at `instant`. A row that was not mature then has the one that it matured with."""
        if self.known_at is None or self.earlier is None or self.matures is None:
            return self
        y = verdicts_at(np.maximum(self.matures, instant), self.y, self.known_at, self.earlier)
        return replace(self, y=y).take(y != NO_LABEL)

    def at_most(self, limit: int, seed: int) -> "RowSet":
        factor = thinning(self.y, limit, seed)
        return replace(self, weight=self.weight * factor).take(factor > 0)

    def read(self, snapshot: Snapshot, features: list[str] | None, context: list[str]) -> pa.Table:
        """These features (or all), and these columns of the rows."""
        parts = []
        for index in np.unique(self.month):
            month, positions = snapshot.months[index], self.position[self.month == index]
            table = FEATURES.read(snapshot, month, features).take(positions) if features != [] else pa.table({})
            further = ROWS.read(snapshot, month, [name for name in context if name not in table.column_names])
            further = further.take(positions) if further.num_columns else further
            parts.append(
                pa.Table.from_arrays(table.columns + further.columns, table.column_names + further.column_names)
            )
        return pa.concat_tables(parts)

    def signature(self, snapshot: Snapshot) -> str:
        months = [FEATURES.signature(snapshot, snapshot.months[index]) for index in np.unique(self.month)]
        rows = pa.table({"month": self.month, "position": self.position, "y": self.y, "weight": self.weight})
        return signature(months, int(row_hashes(rows).sum()))
