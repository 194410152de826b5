"""Searching a workflow's training rows for client keys."""

import pandas as pd

from risk_pipeline.core.keys import to_frame
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.draft.key_search import as_yaml, propose
from risk_pipeline.training.split import split

DAY = 86400


def proposals(snapshot: Snapshot) -> tuple[pd.DataFrame, str]:
    """The best keys, and the first as lines of a workflow file."""
    workflow, layout, train = snapshot.workflow, snapshot.layout, split(snapshot).train
    barred = {*layout.off_limits, *layout.made_from, *workflow.id_columns, workflow.amount, workflow.weight}
    barred.add(workflow.time.column if workflow.time else None)
    columns = [name for name in layout.schema.names if name not in barred and not name.startswith("_")]
    time, day = None, ""
    if workflow.time and train.time is not None:
        quoted = '"' + workflow.time.column.replace('"', '""') + '"'
        if workflow.time.seconds_since:
            origin = snapshot.clock.instant(workflow.time.seconds_since)
            time, day = train.time - (origin - origin.astype("datetime64[D]")), f"floor({quoted} / {DAY})"
        else:
            time, day = (
                train.read(snapshot, [], [workflow.time.column])[0].to_numpy(),
                f"floor(epoch({quoted}) / {DAY})",
            )
    found = propose(to_frame(train.read(snapshot, [], columns)), train.y, time, columns)
    shown = found.drop(columns=[name for name in found if found[name].map(type).isin([list, tuple]).any()])
    return shown, as_yaml(found, day)
