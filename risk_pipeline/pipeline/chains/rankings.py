"""The declarations, chains and firms of the last years, from the riskiest."""

import functools
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.names import LABEL, TIME
from risk_pipeline.pipeline import versions
from risk_pipeline.pipeline.chains.columns import flags_read, is_listed, worded
from risk_pipeline.pipeline.chains.firm_rows import FirmRows
from risk_pipeline.pipeline.reading.manifest import MAIN
from risk_pipeline.pipeline.rows import ROWS
from risk_pipeline.pipeline.scoring.scores import SCORES
from risk_pipeline.pipeline.session import Session
from risk_pipeline.pipeline.store import WHOLE, signature
from risk_pipeline.supply_chain import flags
from risk_pipeline.supply_chain.roll_up import rolled_up
from risk_pipeline.tables.digests import DIGEST, row_digests
from risk_pipeline.tables.joins import joined_columns
from risk_pipeline.tables.keys import key_codes, to_frame
from risk_pipeline.workflow.chains import roles

FOLDER = "rankings"
KINDS = ("declarations", "chains", "firms")


def period(session: Session) -> tuple[np.datetime64, np.datetime64]:
    """The ranked days. They end with that of the newest declaration, and the rankings are as of then."""

    def find() -> tuple[np.datetime64, np.datetime64]:
        for month in reversed(session.months):
            if ROWS.ensure(session, month)["rows"]:
                newest = session.clock.local(ROWS.read(session, month, [TIME])[TIME].to_numpy()[-1:])[0]
                end = session.clock.instant(str(newest.astype("datetime64[D]") + 1))
                return end - np.timedelta64(session.workflow.supply_chain.ranked), end
        raise UserError(f"{session.name} has no declarations to rank. Check `months`.")

    return session.remember("ranked period", find)


def months_from(session: Session, start: np.datetime64) -> list[str]:
    first = session.clock.month_of(start)
    return [month for month in session.months if month >= first and ROWS.ensure(session, month)["rows"]]


def inputs(session: Session) -> str:
    """A signature of all that the rankings are made from. A firm's flag can change with no declaration."""
    scores = [SCORES.ensure(session, month)["inputs"] for month in months_from(session, period(session)[0])]
    sides = [table.digests(WHOLE) for role, table in session.manifest.tables.items() if role != MAIN]
    return signature(scores, sides, session.workflow.settings("supply_chain", "amount"))


def ensure(session: Session, kind: str) -> dict[str, Any]:
    """The ranking's stamp, with `rewritten` if this call made it."""
    stamp = session.store.stamp(FOLDER, kind)
    if stamp.get("inputs") == inputs(session):
        return stamp
    frame = {"declarations": _declarations, "chains": _chains, "firms": _firms}[kind](session)
    frame = frame.assign(model_version=versions.scoring(session)[""].number)
    frame = frame.iloc[np.lexsort((-frame["probability"].to_numpy(), -frame["level"].cat.codes.to_numpy()))]
    table = pa.Table.from_pandas(frame.drop(columns=["_month", "_position"], errors="ignore"), preserve_index=False)
    stamp = {"inputs": inputs(session), "rows": len(table), "high_risk": int(frame["high_risk"].sum())}
    session.store.write_table(session.store.month_file(FOLDER, kind), table, stamp)
    return stamp | {"rewritten": True}


def read(session: Session, kind: str) -> pa.Table:
    ensure(session, kind)
    return session.store.read_month(FOLDER, kind)


def _declarations(session: Session) -> pd.DataFrame:
    """In time order, with each firm's flag as it was on the day and its name as it is now."""

    def gather() -> pd.DataFrame:
        workflow, (start, _) = session.workflow, period(session)
        shown = roles(workflow) | {"commodity": workflow.entities["commodity"][0], "time": TIME, "seized": LABEL}
        shown |= {"value": workflow.amount} if workflow.amount else {}
        parts = []
        for month in months_from(session, start):
            rows = ROWS.read(session, month, [*shown.values(), *flags_read(session)])
            scores = SCORES.read(session, month)
            columns = {name: scores[name] for name in workflow.id} | {n: rows[c] for n, c in shown.items()}
            columns |= dict(zip(scores.column_names, scores.columns, strict=True))
            for role in roles(workflow) if workflow.supply_chain.dishonest else ():
                columns[f"{role}_listed"] = is_listed(session, rows, role)
            columns |= {
                "_month": np.full(len(rows), session.months.index(month)),
                "_position": np.arange(len(rows)),
            }
            parts.append(pa.table(columns).slice(np.searchsorted(rows[TIME].to_numpy(), start)))
        frame = to_frame(pa.concat_tables(parts).drop_columns(["band", "flagged", "trained_on"]))
        frame["time"] = session.clock.local(frame["time"].to_numpy())
        for role in roles(workflow):
            codes, ids = pd.factorize(frame[role])
            if (names := standing(session, role, pd.Series(ids))[0]) is not None:
                frame[f"{role}_name"] = names.array.take(codes, allow_fill=True)
        return frame

    return session.remember("ranked declarations", gather)


def standing(session: Session, role: str, ids: pd.Series) -> tuple[pd.Series | None, np.ndarray]:
    """These firms' names and flags, as of the rankings."""
    workflow, chain = session.workflow, session.workflow.supply_chain
    now = np.full(len(ids), period(session)[1])
    rows = pa.table({roles(workflow)[role]: pa.array(ids, pa.string()), TIME: now})
    for number, join in enumerate(workflow.join, 1):
        if join.name in (f"{role}_register", f"{role}_listing"):
            for name, _, values in joined_columns(rows, session.sides[f"join_{number}"], join, join.name):
                rows = rows.append_column(f"{join.name}_{name}", values)
    named = chain.facts(role).get("name")
    names = rows[named].cast(pa.string()).to_pandas() if named else None
    return names, is_listed(session, rows, role)


def _with_levels(session: Session, who: pd.DataFrame, rolled: pd.DataFrame, listed: np.ndarray) -> pd.DataFrame:
    band = versions.scoring(session)[""].bundle.band(rolled["score"].to_numpy())
    return pd.concat([who.assign(**flags.levels(band, listed)), rolled], axis="columns")


def _codes(frame: pd.DataFrame) -> np.ndarray:
    return key_codes(pa.Table.from_pandas(frame, preserve_index=False))


def _chains(session: Session) -> pd.DataFrame:
    rows, firms = _declarations(session), list(roles(session.workflow))
    scale = versions.scoring(session)[""].bundle.scale
    rolled = rolled_up(rows, _codes(rows[firms]), session.workflow.supply_chain.roll_up, scale)
    who = rows.loc[rolled.index, [*firms, *(name for role in firms if (name := f"{role}_name") in rows)]]
    listed = {f"{role}_listed": standing(session, role, who[role])[1] for role in firms}
    who = who.assign(**listed) if session.workflow.supply_chain.dishonest else who
    return _with_levels(session, who, rolled, np.any([*listed.values()], axis=0))


def _firms(session: Session) -> pd.DataFrame:
    rows, chain, parts = _declarations(session), session.workflow.supply_chain, []
    scale = versions.scoring(session)[""].bundle.scale
    for role in roles(session.workflow):
        rule = "latest" if chain.firm_list else chain.roll_up
        rolled = rolled_up(rows, _codes(rows[[role]]), rule, scale, chain.steadying).sort_index()
        if chain.firm_list and len(rolled):
            rolled = rolled.assign(**_own_scores(session, role, rows.loc[rolled.index], list(rolled)))
        who = pd.DataFrame({"role": role, "firm": rows.loc[rolled.index, role]})
        if f"{role}_name" in rows:
            who["name"] = rows.loc[rolled.index, f"{role}_name"]
        parts.append(_with_levels(session, who, rolled, standing(session, role, who["firm"])[1]))
    return pd.concat(parts, ignore_index=True)


def _own_scores(session: Session, role: str, latest: pd.DataFrame, columns: list[str]) -> dict[str, Any]:
    """What the model was trained to give: a firm's score from its own row."""
    bundle = versions.scoring(session)[""].bundle
    chosen = FirmRows.of(latest.rename(columns={"_month": "month", "_position": "position"}).assign(role=role))
    features = to_frame(chosen.read(session, None, session.layout.context))
    scores = bundle.score(features, worded(session, session.workflow.reasons))
    return {name: scores[name].array for name in columns if name in scores}


def publications(session: Session) -> dict[str, Any]:
    """Each ranking by the month of the last declaration. A night touches a few rows of most months."""
    keys = {"declarations": session.workflow.id, "chains": [], "firms": ["role", "firm"]}
    found = {}
    for kind in KINDS:
        table = read(session, kind)
        month = table["time" if kind == "declarations" else "last"].to_numpy().astype("datetime64[M]")
        hashes, parts = row_digests(to_frame(table)), {}
        table = table.append_column(DIGEST, [hashes])
        for each in np.unique(month):
            digest = signature(table.column_names, int(hashes[month == each].sum()))
            parts[str(each)] = (digest, functools.partial(_part, table, month == each))
        indexes = ["score", *(roles(session.workflow) if kind == "chains" else ())]
        found[kind] = (parts, keys[kind], indexes)
    return found


def _part(table: pa.Table, rows: np.ndarray) -> pd.DataFrame:
    return to_frame(table.filter(rows))
