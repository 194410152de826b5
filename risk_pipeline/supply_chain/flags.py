"""The dishonest-firm flag, which sets the risk level and leaves the probability alone."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.names import TIME
from risk_pipeline.tables.clock import Clock
from risk_pipeline.workflow.sections.supply_chain import SupplyChain

TOPICS = ("since_listing", "listed_until")


def is_listed(rows: pa.Table, chain: SupplyChain, role: str, clock: Clock) -> np.ndarray:
    """Whether the role's firm stands on the list at each row's time. The rows have the joined columns."""
    since, until = map(chain.facts(role).get, TOPICS)
    if not since:
        return np.zeros(len(rows), bool)
    listed = rows[since].is_valid().to_numpy()
    if until and rows[until].null_count < len(rows):
        if not pa.types.is_timestamp(rows[until].type):
            raise UserError("supply_chain.dishonest.until: this column must hold dates. Correct it.")
        ends = clock.instants(rows[until], until).to_numpy(zero_copy_only=False)
        listed = listed & ~(ends <= rows[TIME].to_numpy())
    return listed


def levels(band: pd.Categorical, listed: np.ndarray) -> dict[str, Any]:
    """A listed firm puts a row on the highest level. The upper half of the levels is high risk."""
    count = len(band.categories)
    codes = np.where(listed, count - 1, band.codes)
    level = pd.Categorical.from_codes(codes, dtype=band.dtype)
    return {"listed": listed, "level": level, "high_risk": codes >= count - max(count // 2, 1)}
