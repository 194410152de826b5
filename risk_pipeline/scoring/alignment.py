"""Matching rows between two views of the same inputs, whose definitions may keep or order rows differently."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import key_hashes
from risk_pipeline.core.types import as_text
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError


def shared_id(ours: Snapshot, theirs: Snapshot) -> list[str]:
    for id in (ours.workflow.id_columns, theirs.workflow.id_columns):
        if all(set(id) <= set(each.layout.schema.names) for each in (ours, theirs)):
            return id
    raise UserError(f"Two versions of {ours.name} have no `id` in common, so their rows cannot be matched.")


def aligned(table: pa.Table, their_ids: pa.Table, our_ids: pa.Table) -> pa.Table:
    """The table's rows, which have `their_ids`, in the order of ours. A row that they lack is empty."""
    if their_ids.equals(our_ids):
        return table
    return table.take(pc.index_in(pa.array(key_hashes(our_ids)), pa.array(key_hashes(their_ids))))


def differs(old: pa.ChunkedArray, new: pa.ChunkedArray) -> np.ndarray:
    """A mask of the rows whose values differ. A missing value equals only another."""
    if old.type != new.type or pa.types.is_dictionary(old.type):
        old, new = as_text(old), as_text(new)
    gone, absent = (pc.is_null(each, nan_is_null=True) for each in (old, new))
    return pc.if_else(pc.or_(gone, absent), pc.xor(gone, absent), pc.not_equal(old, new)).to_numpy()
