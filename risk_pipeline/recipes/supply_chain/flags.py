"""The dishonest-firm flag, which sets the risk level and leaves the probability alone."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.names import TIME
from risk_pipeline.recipes.supply_chain.section import SupplyChain

TOPICS = ("since_listing", "listed_until")
NEVER = np.datetime64("9999-12-31", "us")


def _ends(until: pa.ChunkedArray, clock: Clock) -> np.ndarray:
    if until.null_count < len(until) and not pa.types.is_timestamp(until.type):
        raise UserError("supply_chain.dishonest.until: this column must hold dates. Correct it.")
    ends = clock.instants(until, "supply_chain.dishonest.until").to_numpy(zero_copy_only=False)
    return np.where(np.isnat(ends), NEVER, ends)


def outlasting(listings: pa.Table, firm: str, until: str, clock: Clock) -> pd.DataFrame:
    """The listings that still stand when a later one of their firm has ended. Of one date, the last line holds."""
    spans = {"firm": as_text(listings[firm]), "start": listings[TIME], "end": _ends(listings[until], clock)}
    found = pa.table(spans).to_pandas().dropna().drop_duplicates(["firm", "start"], keep="last")
    found = found.sort_values("start", ascending=False)
    return found[found["end"] > found.groupby("firm")["end"].cummin()]


def within(spans: pd.DataFrame, firms: pa.ChunkedArray, time: np.ndarray) -> np.ndarray:
    """Whether each firm has one of the `outlasting` listings at its time."""
    met = pd.DataFrame({"firm": as_text(firms).to_pandas(), "time": time}).reset_index().merge(spans)
    return np.isin(np.arange(len(time)), met["index"][(met["start"] <= met["time"]) & (met["time"] < met["end"])])


def by_latest_listing(rows: pa.Table, chain: SupplyChain, role: str, clock: Clock) -> np.ndarray:
    """Whether the listing that was joined to each row stands at its time."""
    since, until = map(chain.facts(role).get, TOPICS)
    if not since:
        return np.zeros(len(rows), bool)
    listed = rows[since].is_valid().to_numpy()
    return listed & (rows[TIME].to_numpy() < _ends(rows[until], clock)) if until else listed


def levels(band: pd.Categorical, listed: np.ndarray) -> dict[str, Any]:
    """A listed firm puts a row on the highest level. The upper half of the levels is high risk."""
    count = len(band.categories)
    codes = np.where(listed, count - 1, band.codes)
    level = pd.Categorical.from_codes(codes, dtype=band.dtype)
    return {"listed": listed, "level": level, "high_risk": codes >= count - max(count // 2, 1)}
