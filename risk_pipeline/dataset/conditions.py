"""Which rows a named SQL condition holds for: an exclusion, or being declined."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError

DECLINED = "rejects.when"


def columns_of(snapshot: Snapshot, condition: str, key: str) -> list[str]:
    from risk_pipeline.features import derive  # DuckDB is imported only where there are expressions

    return list(derive.columns_read(condition, key, snapshot.layout.schema.names).values())


def holds(snapshot: Snapshot, condition: str, key: str, rows: pa.Table) -> np.ndarray:
    """A mask of the rows. Where the condition has no value, it does not hold."""
    from risk_pipeline.features import derive

    values = derive.evaluate(condition, key, rows, snapshot.clock.zone)
    if not pa.types.is_integer(values.type):
        raise UserError(f"{key}: it must be true or false for each row, as in `status = 'declined'`.")
    return pc.not_equal(values, 0).fill_null(False).to_numpy(zero_copy_only=False)
