"""The rankings and the directory of names as the officer's page reads them, replaced as a whole each night."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.types import as_text
from risk_pipeline.dataset.indexed import Indexed
from risk_pipeline.dataset.past import reach_start, stored_rows
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.recipes.supply_chain import rankings
from risk_pipeline.recipes.supply_chain.pasted import folded
from risk_pipeline.recipes.supply_chain.score_columns import detail_columns
from risk_pipeline.recipes.supply_chain.workflow_keys import firm_tables, of, roles
from risk_pipeline.scoring import versions
from risk_pipeline.store.folder import Store, read_record, signature

FOLDER = "officer"
FOR_FILTERS = ("_day", "_level", "_listed", "_role", "_search")


def current(store: Store) -> dict[str, Any]:
    """The record that names the snapshot's folder, or nothing."""
    return read_record(store / FOLDER / "current.json")


def read(store: Store, record: dict[str, Any], name: str) -> Indexed:
    path = store / FOLDER / record["folder"] / name / "table.arrow"
    return Indexed(pa.ipc.open_file(pa.memory_map(str(path))).read_all())


def ensure(snapshot: Snapshot) -> bool:
    """Whether a new snapshot had to be made."""
    (start, end), home = rankings.period(snapshot), snapshot.store / FOLDER
    months = rankings.months_from(snapshot, reach_start(snapshot, start))
    name = signature(rankings.inputs(snapshot), [ROWS.signature(snapshot, month) for month in months])
    is_new = current(snapshot.store).get("folder") != name or not (home / name).is_dir()
    if is_new:
        shutil.rmtree(home / name, ignore_errors=True)  # left by a run that died before it could name it
        with snapshot.store.replacing(home / name) as folder:
            _write(snapshot, folder, months)
        record = {
            "folder": name,
            "model_version": versions.scoring(snapshot)[""].number,
            "start": str(start),
            "end": str(end),
        }
        snapshot.store.write_record(home / "current.json", record)
    for old in home.iterdir():
        if old.is_dir() and old.name != name:
            shutil.rmtree(old, ignore_errors=True)
    return is_new


def _write(snapshot: Snapshot, folder: Path, months: list[str]) -> None:
    workflow = of(snapshot)
    columns = [*roles(workflow).values(), *workflow.entities["commodity"], *detail_columns(snapshot)]
    directory = _directory(snapshot, stored_rows(snapshot, months, columns))
    tables = {kind: _for_filtering(snapshot, rankings.read(snapshot, kind), directory) for kind in rankings.KINDS}
    tables["directory"] = pa.Table.from_pandas(directory, preserve_index=False).sort_by("text")
    for name, table in tables.items():
        (folder / name).mkdir(parents=True)
        with pa.ipc.new_file(str(folder / name / "table.arrow"), table.schema) as file:
            file.write_table(table.unify_dictionaries().combine_chunks())


def _for_filtering(snapshot: Snapshot, table: pa.Table, directory: pd.DataFrame) -> pa.Table:
    """With small columns that a filter can scan in a moment."""
    last = table["last" if "last" in table.column_names else "time"].to_numpy()
    level = table["level"].to_pandas().cat.codes.to_numpy()
    added = {"_day": last.astype("datetime64[D]").astype(np.int32), "_level": level}
    added["_listed"] = table["listed"].to_numpy().astype(np.int8)
    if "firm" in table.column_names:
        added["_role"] = pc.index_in(table["role"].cast(pa.string()), pa.array(roles(of(snapshot))))
        spellings = directory[directory["entity"].isin([*roles(of(snapshot)), "register"])]
        by_id = pa.table(spellings[["id", "text"]].drop_duplicates()).group_by("id").aggregate([("text", "list")])
        texts = pc.binary_join(by_id["text_list"].cast(pa.list_(pa.string())), "\n")
        added["_search"] = texts.take(pc.index_in(table["firm"].cast(pa.string()), by_id["id"])).fill_null("")
    for name, values in added.items():
        table = table.append_column(name, [values] if isinstance(values, np.ndarray) else values)
    return table


def _directory(snapshot: Snapshot, past: pa.Table) -> pd.DataFrame:
    """Each text that an officer may type for a firm, commodity or detail: its id, or a name that it has had."""
    workflow, register = of(snapshot), of(snapshot).supply_chain.firm_register
    keys = {name: name for name in detail_columns(snapshot) if past[name].type == pa.string()}
    keys |= {**roles(workflow), "commodity": workflow.entities["commodity"][0]}
    parts = []

    def add(entity: str, ids: pa.ChunkedArray, texts: pa.ChunkedArray) -> None:
        pairs = pd.DataFrame({"id": as_text(ids).to_pandas(), "text": as_text(texts).to_pandas()})
        pairs = pairs.dropna().drop_duplicates()
        parts.append(pairs.assign(entity=entity, text=pairs["text"].map(folded).astype("str")))

    for entity, key in keys.items():
        ids = pa.chunked_array([pc.unique(past[key]) if key in past.column_names else []], pa.string())
        add(entity, ids, ids)
    sides = {name: side for role in roles(workflow) for name, side in firm_tables(workflow, role).items()}
    for name, side in sides.items():
        table, [firm] = snapshot.sides[side], snapshot.inputs[side].key
        add(name, table[firm], table[firm])
        if register and register.name and name == "register":
            add(name, table[firm], table[register.name])
    return pd.concat(parts)
