"""The declarations, chains and firms of the last years, from the riskiest."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import key_codes, to_frame
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.features.joins import join_table
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.names import LABEL, TIME
from risk_pipeline.recipes.supply_chain import flags
from risk_pipeline.recipes.supply_chain.parts import ChainCard
from risk_pipeline.recipes.supply_chain.roll_up import rolled_up
from risk_pipeline.recipes.supply_chain.score_columns import flags_read, is_listed
from risk_pipeline.recipes.supply_chain.training_rows import FirmRows
from risk_pipeline.recipes.supply_chain.workflow_keys import firm_tables, of, roles
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.reason_lookup import wording_for
from risk_pipeline.scoring.score_months import SCORES
from risk_pipeline.store.folder import WHOLE, signature
from risk_pipeline.training.sampling import read_features

FOLDER = "rankings"
KINDS = ("declarations", "chains", "firms")


def period(snapshot: Snapshot) -> tuple[np.datetime64, np.datetime64]:
    """The ranked days. They end with the day that the declarations have reached, and the rankings are as of then."""
    if np.isnat(snapshot.newest):
        raise UserError(f"{snapshot.name} has no declarations to rank. Check `months`.")
    end = snapshot.clock.instant(str(last_day(snapshot) + 1))
    return end - np.timedelta64(of(snapshot).supply_chain.ranked), end


def last_day(snapshot: Snapshot) -> np.datetime64:
    """A stray declaration with a later date is ranked, and does not move it."""
    return snapshot.clock.local(np.array([snapshot.newest]))[0].astype("datetime64[D]")


def months_from(snapshot: Snapshot, start: np.datetime64) -> list[str]:
    first = snapshot.clock.month_of(start)
    return [month for month in snapshot.months if month >= first and ROWS.ensure(snapshot, month)["rows"]]


def inputs(snapshot: Snapshot) -> str:
    """A signature of all that the rankings are made from. A firm's flag can change with no declaration."""
    scores = [SCORES.ensure(snapshot, month)["inputs"] for month in months_from(snapshot, period(snapshot)[0])]
    sides = [table.digests(WHOLE) for role, table in snapshot.manifest.tables.items() if role != MAIN]
    return signature(scores, sides, period(snapshot), of(snapshot).settings("supply_chain", "amount"))


def ensure(snapshot: Snapshot, kind: str) -> dict[str, Any]:
    """The ranking's stamp, with `rewritten` if this call made it."""
    stamp = snapshot.store.stamp(FOLDER, kind)
    if stamp.get("inputs") == inputs(snapshot):
        return stamp
    frame = {"declarations": _declarations, "chains": _chains, "firms": _firms}[kind](snapshot)
    frame = frame.assign(model_version=versions.scoring(snapshot)[""].number)
    frame = frame.iloc[np.lexsort((-frame["probability"].to_numpy(), -frame["level"].cat.codes.to_numpy()))]
    table = pa.Table.from_pandas(frame.drop(columns=["_month", "_position"], errors="ignore"), preserve_index=False)
    stamp = {"inputs": inputs(snapshot), "rows": len(table), "high_risk": int(frame["high_risk"].sum())}
    snapshot.store.write_table(snapshot.store.month_file(FOLDER, kind), table, stamp)
    return stamp | {"rewritten": True}


def read(snapshot: Snapshot, kind: str, columns: list[str] | None = None) -> pa.Table:
    ensure(snapshot, kind)
    return snapshot.store.read_month(FOLDER, kind, columns)


def _declarations(snapshot: Snapshot) -> pd.DataFrame:
    """In time order, with each firm's flag as it was on the day and its name as it is now."""

    def gather() -> pd.DataFrame:
        workflow, (start, _) = of(snapshot), period(snapshot)
        shown = roles(workflow) | {"commodity": workflow.entities["commodity"][0], "time": TIME, "seized": LABEL}
        shown |= {"value": workflow.amount} if workflow.amount else {}
        parts = []
        for month in months_from(snapshot, start):
            rows = ROWS.read(snapshot, month, [*shown.values(), *flags_read(snapshot)])
            scores = SCORES.read(snapshot, month)
            columns = {name: scores[name] for name in workflow.id} | {n: rows[c] for n, c in shown.items()}
            columns |= dict(zip(scores.column_names, scores.columns, strict=True))
            for role in roles(workflow) if workflow.supply_chain.dishonest else ():
                columns[f"{role}_listed"] = is_listed(snapshot, rows, role)
            columns |= {
                "_month": np.full(len(rows), snapshot.months.index(month)),
                "_position": np.arange(len(rows)),
            }
            parts.append(pa.table(columns).slice(np.searchsorted(rows[TIME].to_numpy(), start)))
        frame = to_frame(pa.concat_tables(parts).drop_columns(["band", "flagged", "trained_on"]))
        frame["time"] = snapshot.clock.local(frame["time"].to_numpy())
        for kind in ("reason", "code"):  # with one list of texts for all ranks, a roll-up only moves numbers
            if texts := dict(frame.filter(regex=rf"^{kind}_\d+$").items()):
                codes, distinct = pd.factorize(pd.concat(texts))
                for name, own in zip(texts, np.split(codes, len(texts)), strict=True):
                    frame[name] = pd.Categorical.from_codes(own, pd.Index(distinct, "str"), validate=False)
        for role in roles(workflow):
            codes, ids = pd.factorize(frame[role])
            if (names := standing(snapshot, role, pd.Series(ids))[0]) is not None:
                frame[f"{role}_name"] = names.array.take(codes, allow_fill=True)
        return frame

    return snapshot.remember("ranked declarations", gather)


def standing(snapshot: Snapshot, role: str, ids: pd.Series) -> tuple[pd.Series | None, np.ndarray]:
    """These firms' names and flags, as of the rankings."""
    workflow, chain = of(snapshot), of(snapshot).supply_chain
    now = np.full(len(ids), period(snapshot)[1])
    rows = pa.table({roles(workflow)[role]: pa.array(ids, pa.string()), TIME: now})
    for table, side in firm_tables(workflow, role).items():
        if table != "penalties":
            joined = join_table(
                rows, snapshot.sides[side], workflow.joins[side], snapshot.inputs[side], snapshot.inputs[MAIN]
            )
            for added in joined.columns:
                rows = rows.append_column(f"{role}_{table}_{added.name}", added.values)
    named = chain.facts(role).get("name")
    names = rows[named].cast(pa.string()).to_pandas() if named else None
    return names, is_listed(snapshot, rows, role)


def _with_levels(snapshot: Snapshot, who: pd.DataFrame, rolled: pd.DataFrame, listed: np.ndarray) -> pd.DataFrame:
    band = versions.scoring(snapshot)[""].bundle.band(rolled["score"].to_numpy())
    return pd.concat([who.assign(**flags.levels(band, listed)), rolled], axis="columns")


def _rolled_up(snapshot: Snapshot, firms: list[str], rule: str, steadying: float = 0) -> pd.DataFrame:
    rows, bundle = _declarations(snapshot), versions.scoring(snapshot)[""].bundle
    by_column = bundle.model.places if isinstance(bundle.model, ChainCard) else {}
    places = {wording_for(snapshot, bundle).phrase(name).code: place for name, place in by_column.items()}
    group = key_codes(pa.Table.from_pandas(rows[firms], preserve_index=False))
    return rolled_up(rows, group, rule, bundle.scale, places, steadying)


def _chains(snapshot: Snapshot) -> pd.DataFrame:
    rows, firms = _declarations(snapshot), list(roles(of(snapshot)))
    rolled = _rolled_up(snapshot, firms, of(snapshot).supply_chain.roll_up)
    who = rows.loc[rolled.index, [*firms, *(name for role in firms if (name := f"{role}_name") in rows)]]
    listed = {f"{role}_listed": standing(snapshot, role, who[role])[1] for role in firms}
    who = who.assign(**listed) if of(snapshot).supply_chain.dishonest else who
    return _with_levels(snapshot, who, rolled, np.any([*listed.values()], axis=0))


def _firms(snapshot: Snapshot) -> pd.DataFrame:
    rows, chain, parts = _declarations(snapshot), of(snapshot).supply_chain, []
    bundle = versions.scoring(snapshot)[""].bundle
    for role in roles(of(snapshot)):
        rule = "latest" if chain.firm_list else chain.roll_up
        rolled = _rolled_up(snapshot, [role], rule, chain.steadying).sort_index()
        if chain.firm_list and len(rolled):
            scores = bundle.score(own_features(snapshot, role), of(snapshot).reasons, wording_for(snapshot, bundle))
            rolled = rolled.assign(**{name: scores[name].array for name in rolled if name in scores})
        who = pd.DataFrame({"role": role, "firm": rows.loc[rolled.index, role]})
        if f"{role}_name" in rows:
            who["name"] = rows.loc[rolled.index, f"{role}_name"]
        parts.append(_with_levels(snapshot, who, rolled, standing(snapshot, role, who["firm"])[1]))
    return pd.concat(parts, ignore_index=True)


def own_features(snapshot: Snapshot, role: str) -> pd.DataFrame:
    """What a model that learns from a list of firms scores: each firm's latest declaration, without its partners."""
    latest = _declarations(snapshot).dropna(subset=role).drop_duplicates(role, keep="last")
    chosen = FirmRows.of(latest.rename(columns={"_month": "month", "_position": "position"}).assign(role=role))
    return to_frame(read_features(snapshot, chosen, versions.scoring(snapshot)[""].bundle.reads))
