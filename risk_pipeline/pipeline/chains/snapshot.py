"""All that the officer's page reads, indexed and replaced as a whole each night."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.types import as_text
from risk_pipeline.features.plans import Feature, Plan
from risk_pipeline.pipeline import versions
from risk_pipeline.pipeline.chains import rankings
from risk_pipeline.pipeline.chains.columns import detail_columns
from risk_pipeline.pipeline.chains.indexed import write_indexed
from risk_pipeline.pipeline.features import reach_start
from risk_pipeline.pipeline.rows import ROWS
from risk_pipeline.pipeline.session import Session
from risk_pipeline.pipeline.store import WHOLE, Store, read_record, signature
from risk_pipeline.supply_chain.pasted import folded
from risk_pipeline.workflow.chains import firm_joins, roles

FOLDER = "officer"
FOR_FILTERS = ("_day", "_level", "_listed", "_role", "_search")


def current(store: Store) -> dict[str, Any]:
    """The record that names the snapshot's folder, or nothing."""
    return read_record(store / FOLDER / "current.json")


def side_folder(session: Session, role: str) -> str:
    """A table that is joined for several roles is kept once."""
    table = session.manifest.tables[role]
    return "side_" + signature(table.digests(WHOLE), table.types, session.inputs[role].key)


def history_keys(plan: Plan) -> list[list[str]]:
    linked = [list(f.of.entity.key) for f in plan.features if isinstance(f.of, Feature)]
    return [*plan.keys, *(key for key in linked if key not in plan.keys)]


def ensure(session: Session) -> bool:
    """Whether a new snapshot had to be made."""
    (start, end), home = rankings.period(session), session.store / FOLDER
    months = rankings.months_from(session, reach_start(session, start))
    name = signature(rankings.inputs(session), [ROWS.signature(session, month) for month in months])
    is_new = current(session.store).get("folder") != name or not (home / name).is_dir()
    if is_new:
        shutil.rmtree(home / name, ignore_errors=True)  # left by a run that died before it could name it
        with session.store.replacing(home / name) as folder:
            _write(session, folder, months)
        record = {
            "folder": name,
            "model_version": versions.scoring(session)[""].number,
            "start": str(start),
            "end": str(end),
            "sides": {role: side_folder(session, role) for role in session.sides},
        }
        session.store.write_record(home / "current.json", record)
    for old in home.iterdir():
        if old.is_dir() and old.name != name:
            shutil.rmtree(old, ignore_errors=True)
    return is_new


def _write(session: Session, folder: Path, months: list[str]) -> None:
    workflow, layout = session.workflow, session.layout
    firms = [[role] for role in roles(workflow)]
    keys = {"declarations": [*firms, ["commodity"], workflow.id[:1]], "chains": firms, "firms": [["firm"]]}
    columns = [*layout.history_reads, *layout.context, *detail_columns(session)]
    past = pa.concat_tables(ROWS.read(session, month, columns) for month in months)
    write_indexed(folder / "past", past, [*history_keys(layout.history), workflow.id], with_hashes=True)
    directory = _directory(session, past)
    write_indexed(folder / "directory", pa.Table.from_pandas(directory, preserve_index=False).sort_by("text"), [])
    for kind in rankings.KINDS:
        write_indexed(folder / kind, _for_filtering(session, rankings.read(session, kind), directory), keys[kind])
    for role, table in session.sides.items():
        if not (side := folder / side_folder(session, role)).exists():
            write_indexed(side, table, [session.inputs[role].key])


def _for_filtering(session: Session, table: pa.Table, directory: pd.DataFrame) -> pa.Table:
    """With small columns that a filter can scan in a moment."""
    last = table["last" if "last" in table.column_names else "time"].to_numpy()
    level = table["level"].to_pandas().cat.codes.to_numpy()
    added = {"_day": last.astype("datetime64[D]").astype(np.int32), "_level": level}
    added["_listed"] = table["listed"].to_numpy().astype(np.int8)
    if "firm" in table.column_names:
        added["_role"] = pc.index_in(table["role"].cast(pa.string()), pa.array(roles(session.workflow)))
        spellings = directory[directory["entity"].isin([*roles(session.workflow), "register"])]
        by_id = pa.table(spellings[["id", "text"]].drop_duplicates()).group_by("id").aggregate([("text", "list")])
        texts = pc.binary_join(by_id["text_list"].cast(pa.list_(pa.string())), "\n")
        added["_search"] = texts.take(pc.index_in(table["firm"].cast(pa.string()), by_id["id"])).fill_null("")
    for name, values in added.items():
        table = table.append_column(name, [values] if isinstance(values, np.ndarray) else values)
    return table


def _directory(session: Session, past: pa.Table) -> pd.DataFrame:
    """Each text that an officer may type for a firm, commodity or detail: its id, or a name that it has had."""
    workflow, register = session.workflow, session.workflow.supply_chain.firm_register
    keys = {name: name for name in detail_columns(session) if past[name].type == pa.string()}
    keys |= {**roles(workflow), "commodity": workflow.entities["commodity"][0]}
    parts = []

    def add(entity: str, ids: pa.ChunkedArray, texts: pa.ChunkedArray) -> None:
        pairs = pd.DataFrame({"id": as_text(ids).to_pandas(), "text": as_text(texts).to_pandas()})
        pairs = pairs.dropna().drop_duplicates()
        parts.append(pairs.assign(entity=entity, text=pairs["text"].map(folded).astype("str")))

    for entity, key in keys.items():
        ids = pa.chunked_array([pc.unique(past[key]) if key in past.column_names else []], pa.string())
        add(entity, ids, ids)
    numbers = {join.name: number for number, join in enumerate(workflow.join, 1)}
    for name, join in {str(join.name).partition("_")[2]: join for join in firm_joins(workflow)}.items():
        table, [firm] = session.sides[f"join_{numbers[join.name]}"], join.their_key or join.key
        if name in ("register", "penalties", "listing"):
            add(name, table[firm], table[firm])
        if register and register.name and name == "register":
            add(name, table[firm], table[register.name])
    return pd.concat(parts)
