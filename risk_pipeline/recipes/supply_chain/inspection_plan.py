"""Which of a day's declarations to inspect: a few drawn at random, and then the riskiest.

A model that learns only from its own picks never hears of what it overlooks. The random picks tell it, and since
every declaration of the day has the same chance to be one, their hit rate is that of all declarations.
"""

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import key_hashes, to_frame
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.recipes.supply_chain import rankings
from risk_pipeline.recipes.supply_chain.section import InspectionPlan
from risk_pipeline.recipes.supply_chain.workflow_keys import of
from risk_pipeline.scoring import versions
from risk_pipeline.store.folder import signature

FILE = ("recorded", "inspection_plans")  # with what else cannot be made again
RISKIEST, RANDOM = "riskiest", "random"


def picks(ids: pa.Table, days: np.ndarray, settings: InspectionPlan, key: str) -> pd.DataFrame:
    """The plan of each day, for declarations that are in order from the riskiest.

    The index is a pick's position. `stands_for` is how many declarations a random pick represents. The draw
    follows from the ids and the `key`, so it can be repeated, and cannot be foreseen without the key.
    """
    salt = np.uint64(int(signature(key)[:16], 16))

    def chance(hashes: np.ndarray) -> np.ndarray:
        return pd.util.hash_array(hashes ^ salt) / 2.0**64

    rows = pd.DataFrame({"day": days, "lot": chance(key_hashes(ids))})
    size = rows.groupby("day")["day"].transform("size")
    wanted = settings.capacity if settings.capacity >= 1 else np.ceil(np.round(settings.capacity * size, 6))
    capacity = np.minimum(size, np.floor(wanted))
    expected = capacity * settings.random_share
    # Rounding by chance keeps the share right where it comes to under one pick a day.
    drawn = np.floor(expected + chance(pd.util.hash_array(days.astype("datetime64[D]").astype(np.int64))))
    is_random = rows.groupby("day")["lot"].rank(method="first") <= drawn
    is_riskiest = ~is_random & ((~is_random).groupby(rows["day"]).cumsum() <= capacity - drawn)
    plan = {
        "day": rows["day"],
        "pick": np.where(is_random, RANDOM, RISKIEST),
        "stands_for": (size / expected).where(is_random),
    }
    return pd.DataFrame(plan)[is_random | is_riskiest]


def issued(snapshot: Snapshot) -> pa.Table | None:
    """Every pick so far, by day and from the riskiest."""
    return snapshot.store.read_month(*FILE) if snapshot.store.month_file(*FILE).exists() else None


def issue(snapshot: Snapshot) -> pa.Table:
    """Plan the days that have arrived since the last plan, or at first the newest day, and return all picks.

    The newest day's plan follows its declarations and scores. Once a later day has come it stays as it was issued.
    """
    workflow, stamp, before = of(snapshot), snapshot.store.stamp(*FILE), issued(snapshot)
    inputs = signature(rankings.inputs(snapshot), workflow.id)
    if before is not None and stamp.get("inputs") == inputs:
        return before
    ranking = to_frame(
        rankings.read(snapshot, "declarations", [*workflow.id, "model_version", "time", "decision", "rule"])
    )
    last, parts = rankings.last_day(snapshot), []
    newest = np.datetime64(stamp.get("day", last))
    days = ranking["time"].to_numpy().astype("datetime64[D]")
    is_due = (min(newest + 1, last) <= days) & (days <= last)
    if before is not None and set(workflow.id) <= set(before.column_names):
        planned, kept_from = before["day"].to_numpy(), np.datetime64(snapshot.views.edition.kept_from or "0001")
        stays = (planned >= kept_from) & ((planned != last) | (last < newest))
        parts.append(to_frame(before.filter(stays & ~snapshot.staging.erased.mask(before))))
        is_due &= ~np.isin(days, planned[stays].astype(days.dtype))
    # What a rule holds comes first, and what a rule approves last.
    urgency = np.where(ranking["rule"].isna(), 0, np.where(ranking["decision"] == "approve", 1, -1))
    order = np.flatnonzero(is_due)[np.argsort(urgency[is_due], kind="stable")]
    due = ranking.iloc[order][[*workflow.id, "model_version"]].reset_index(drop=True)
    key = stamp.get("key") or versions.scoring(snapshot)[""].record["digest"]
    chosen = picks(pa.table(due[workflow.id]), days[order], workflow.supply_chain.inspection_plan, key)
    plans = pd.concat([*parts, due.join(chosen, how="inner")]).sort_values("day", kind="stable")
    table = pa.Table.from_pandas(plans, preserve_index=False)
    stamp = {"inputs": inputs, "day": str(max(newest, last)), "key": key}
    snapshot.store.write_table(snapshot.store.month_file(*FILE), table, stamp, durable=True)
    return table
