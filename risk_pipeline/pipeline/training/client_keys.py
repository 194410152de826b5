"""Searching a workflow's training rows for client keys."""

import pandas as pd

from risk_pipeline.features.client_keys import as_yaml, propose
from risk_pipeline.pipeline.reading.sources import refresh
from risk_pipeline.pipeline.session import Session
from risk_pipeline.pipeline.training.split import split
from risk_pipeline.tables.keys import to_frame

DAY = 86400


def proposals(session: Session) -> tuple[pd.DataFrame, str]:
    """The best keys, and the first as lines of a workflow file."""
    refresh(session)
    workflow, layout, train = session.workflow, session.layout, split(session).train
    barred = {*layout.off_limits, *layout.made_from, *workflow.id_columns, workflow.amount, workflow.weight}
    barred.add(workflow.time.column if workflow.time else None)
    columns = [name for name in layout.schema.names if name not in barred and not name.startswith("_")]
    time, day = None, ""
    if workflow.time and train.time is not None:
        quoted = '"' + workflow.time.column.replace('"', '""') + '"'
        if workflow.time.seconds_since:
            origin = session.clock.instant(workflow.time.seconds_since)
            time, day = train.time - (origin - origin.astype("datetime64[D]")), f"floor({quoted} / {DAY})"
        else:
            time, day = (
                train.read(session, [], [workflow.time.column])[0].to_numpy(),
                f"floor(epoch({quoted}) / {DAY})",
            )
    found = propose(to_frame(train.read(session, [], columns)), train.y, time, columns)
    shown = found.drop(columns=[name for name in found if found[name].map(type).isin([list, tuple]).any()])
    return shown, as_yaml(found, day)
