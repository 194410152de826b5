"""How many rows of each join met a row of the other table, and how many did not."""

import pandas as pd

from risk_pipeline.dataset.past import stored_rows
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.features.joins import join_table
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.names import TIME

COLUMNS = ["join", "our rows that met", "our rows that did not", "its rows that met", "its rows that did not"]


def join_counts(snapshot: Snapshot) -> pd.DataFrame:
    """A line for each join. One of our rows has met only if what it found was known at its time."""
    lines = []
    for role, join in snapshot.workflow.joins.items():
        side, other = snapshot.inputs[role], snapshot.sides[role]
        rows = stored_rows(snapshot, snapshot.months, [*join.our_columns, *[TIME] * bool(join.as_of)])
        bare = join.model_copy(update={"columns": [], "aggregate": bool(join.aggregate), "over": [None], "subsets": {}})
        found = join_table(rows, other, bare, side, snapshot.inputs[MAIN])
        met, used = int(found.met.sum()), len(found.used)
        lines.append((join.name or side.name, met, len(rows) - met, used, len(other) - used))
    return pd.DataFrame(lines, columns=COLUMNS)
