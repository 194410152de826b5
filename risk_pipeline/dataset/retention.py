"""Retention: old months leave the store, and no remaining score moves."""

from collections import Counter
from datetime import timedelta

import numpy as np

from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.manifest import StagedTable

PAST_RETENTION = "past `retention`"
BEFORE_MONTHS = "before `months`"
AS_HISTORY = ", kept as history"


def first_kept_month(snapshot: Snapshot, so_far: str | None) -> str | None:
    """A month leaves once all of it is older than `retention`, counted from the newest row."""
    retention = snapshot.workflow.retention
    if not retention or np.isnat(snapshot.newest):
        return so_far if retention else None
    return max(snapshot.clock.month_of(snapshot.newest - np.timedelta64(retention)), so_far or "")


def retained(snapshot: Snapshot, kept_from: str, old: StagedTable | None) -> StagedTable:
    """The main table without its months before `kept_from`, but for those that history still reads.

    These stay as they were last read, so the files that held them may be deleted.
    """
    reach, mean = snapshot.layout.reach, snapshot.workflow.client_mean
    if reach is None:
        raise UserError(
            "retention: a feature reads an entity's whole past, so deleting old rows would move scores. "
            "Give it a window, or remove `retention`."
        )
    reach += mean if isinstance(mean, timedelta) else timedelta(0)
    history_from = snapshot.clock.month_of(snapshot.clock.bounds(kept_from)[0] - np.timedelta64(reach))
    frozen = {month for month in (old.months if old else ()) if history_from <= month < kept_from}
    first, pieces = snapshot.views.edition.first_month, []
    for piece in old.pieces if old else ():
        if copies := {month: copy for month, copy in piece.copies.items() if month in frozen}:
            own = {"copies": copies, "rows": sum(copy.rows for copy in copies.values()), "set_aside": {}, "skipped": {}}
            name = piece.name.removesuffix(AS_HISTORY) + AS_HISTORY
            pieces.append(piece.model_copy(update=own | {"name": name, "fingerprint": ""}))
    for piece in snapshot.manifest.main.pieces:
        copies = {month: copy for month, copy in piece.copies.items() if month >= history_from and month not in frozen}
        set_aside = Counter(piece.set_aside)
        for month in piece.copies.keys() - copies.keys():
            set_aside[BEFORE_MONTHS if month < first else PAST_RETENTION] += piece.copies[month].rows
        pieces.append(piece.model_copy(update={"copies": copies, "set_aside": dict(set_aside)}))
    return snapshot.manifest.main.model_copy(update={"pieces": pieces})
