"""All the rows that get a score in a period, and not only those that can be learned from.

Declined applicants have no label, yet they count in an approval rate and in what is usual for a column.
"""

import numpy as np
import pyarrow as pa

from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation.metrics import weights
from risk_pipeline.names import EXCLUDED, LABEL, TIME
from risk_pipeline.training.row_set import RowSet

NEVER = np.datetime64("9999-01-01", "us")


def stored_rows(
    snapshot: Snapshot, first: np.datetime64 | None, last: np.datetime64 = NEVER
) -> tuple[RowSet, np.ndarray]:
    """The rows of some weight between these instants, or all of them, and a mask of those that have no usable label."""
    workflow, parts = snapshot.workflow, []
    for index, month in enumerate(snapshot.months):
        if first is not None and not (
            snapshot.clock.bounds(month)[0] <= last and first < snapshot.clock.bounds(month)[1]
        ):
            continue
        rows = ROWS.read(
            snapshot, month, [LABEL, EXCLUDED, *[TIME] * bool(workflow.time), *filter(None, [workflow.weight])]
        )
        parts.append(
            rows.append_column("_month", [np.full(len(rows), index)]).append_column("_at", [np.arange(len(rows))])
        )
    rows = pa.concat_tables(parts)
    label, time = rows[LABEL].to_numpy(), rows[TIME].to_numpy() if workflow.time else None
    weight = weights(rows[workflow.weight].fill_null(0).to_numpy() if workflow.weight else None, len(rows))
    every = RowSet(rows["_month"].to_numpy(), rows["_at"].to_numpy(), (label == 1).astype(np.int8), weight, time)
    kept = weight > 0 if time is None or first is None else (weight > 0) & (first <= time) & (time <= last)
    return every.take(kept), (np.isnan(label) | rows[EXCLUDED].to_numpy())[kept]


def with_unlabelled(snapshot: Snapshot, rows: RowSet, share: float = 1) -> tuple[RowSet, np.ndarray]:
    """These rows with the unlabelled and excluded ones of their period, and a mask of the rows that were given.

    Without time there is no period, and `share` of the others are drawn, as the given rows were drawn from theirs.
    """
    if not snapshot.workflow.learns_from_rows:
        return rows, np.ones(len(rows), bool)
    every, unlabelled = stored_rows(snapshot, *(rows.time[[0, -1]] if rows.time is not None else [None]))
    others = every.take(unlabelled)
    others = others.take(~np.isin(_places(others), _places(rows)))
    if rows.time is None:
        others = others.take(np.random.default_rng(snapshot.workflow.seed).random(len(others)) < share)
    if not len(others):
        return rows, np.ones(len(rows), bool)
    order = np.argsort(np.append(_places(rows), _places(others)), kind="stable")
    fields = [name for name, values in vars(others).items() if values is not None]
    joined = RowSet(**{name: np.append(getattr(rows, name), getattr(others, name))[order] for name in fields})
    return joined, order < len(rows)


def _places(rows: RowSet) -> np.ndarray:
    return rows.month.astype(np.int64) << 32 | rows.position
