"""The rankings and the directory of names as the officer's page reads them, replaced as a whole each night."""

import shutil
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import to_frame
from risk_pipeline.core.types import as_text
from risk_pipeline.dataset.past import reach_start, stored_rows
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.recipes.supply_chain import directory, inspection_plan, rankings
from risk_pipeline.recipes.supply_chain.directory import Entry
from risk_pipeline.recipes.supply_chain.score_columns import detail_columns
from risk_pipeline.recipes.supply_chain.workflow_keys import firm_tables, of, roles
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.reason_lookup import wording_for
from risk_pipeline.scoring.score_months import SCORES, features_for_scoring
from risk_pipeline.store.folder import Store, read_record, signature

FOLDER = "officer"
FORM = 2  # of the files; those of another form are made again


def current(store: Store) -> dict[str, Any]:
    """The record that names the snapshot's folder, or nothing."""
    return read_record(store / FOLDER / "current.json")


def read(snapshot: Snapshot, record: dict[str, Any]) -> dict[str, pa.Table]:
    if record.get("form") == FORM:
        paths = (snapshot.store / FOLDER / record["folder"]).iterdir()
        return {path.stem: pa.ipc.open_file(pa.memory_map(str(path))).read_all() for path in paths}
    # An earlier release wrote them. Until the next night, the page shows its rankings, without a plan.
    tables = {kind: snapshot.store.read_month(rankings.FOLDER, kind) for kind in rankings.KINDS}
    plan = tables["declarations"].select([*snapshot.workflow.id, "time"])[:0].rename_columns({"time": "day"})
    plan = plan.append_column("pick", pa.array([], pa.string())).append_column("stands_for", pa.array([], pa.float64()))
    return _indexed(snapshot, tables) | {"plan": plan, "chinese": pa.table({"en": [], "zh": []})}


def ensure(snapshot: Snapshot) -> bool:
    """Whether a new snapshot had to be made."""
    (start, end), home = rankings.period(snapshot), snapshot.store / FOLDER
    months = _months(snapshot)
    name = signature(
        FORM,
        snapshot.manifest.labels.recorded,
        rankings.inputs(snapshot),
        [ROWS.signature(snapshot, month) for month in months],
    )
    is_new = current(snapshot.store).get("folder") != name or not (home / name).is_dir()
    if is_new:
        shutil.rmtree(home / name, ignore_errors=True)  # left by a run that died before it could name it
        with snapshot.store.replacing(home / name) as folder:
            _write(snapshot, folder)
        record = {
            "folder": name,
            "form": FORM,
            "recorded": snapshot.manifest.labels.recorded,
            "model_version": versions.scoring(snapshot)[""].number,
            "start": str(start),
            "end": str(end),
        }
        snapshot.store.write_record(home / "current.json", record)
    for old in home.iterdir():
        if old.is_dir() and old.name != name:
            shutil.rmtree(old, ignore_errors=True)
    return is_new


def _write(snapshot: Snapshot, folder: Path) -> None:
    tables = _indexed(snapshot, {kind: rankings.read(snapshot, kind) for kind in rankings.KINDS})
    folder.mkdir()
    for name, table in (tables | {"plan": inspection_plan.issue(snapshot), "chinese": _chinese(snapshot)}).items():
        with pa.ipc.new_file(str(folder / f"{name}.arrow"), table.schema) as file:
            file.write_table(table.unify_dictionaries().combine_chunks())


def _months(snapshot: Snapshot) -> list[str]:
    """Those that the ranked declarations, and their history, lie in."""
    return rankings.months_from(snapshot, reach_start(snapshot, rankings.period(snapshot)[0]))


def _indexed(snapshot: Snapshot, ranked: dict[str, pa.Table]) -> dict[str, pa.Table]:
    known = directory.as_table(_directory(snapshot))
    tables = ranked | {"firms": _every_firm(snapshot, ranked["firms"], known.to_pandas())}
    return {kind: _for_filtering(table) for kind, table in tables.items()} | {"directory": known}


def _for_filtering(table: pa.Table) -> pa.Table:
    """With small columns that a filter can scan in a moment. Their names begin with an underscore."""
    last = table["last" if "last" in table.column_names else "time"].to_numpy()
    added = {
        "_day": np.where(np.isnat(last), -1, last.astype("datetime64[D]").astype(np.int32)),
        "_level": table["level"].to_pandas().cat.codes.to_numpy(),
        "_listed": table["listed"].to_numpy().astype(np.int8),
    }
    for name, values in added.items():
        table = table.append_column(name, [values])
    return table


def _every_firm(snapshot: Snapshot, ranking: pa.Table, entries: pd.DataFrame) -> pa.Table:
    """The ranked firms, then those without a ranked declaration, each with the texts that a search looks in."""
    workflow, ranked = of(snapshot), ranking.to_pandas()
    parts, seen = [ranked], ranked["firm"]
    for role in sorted(roles(workflow), key=lambda role: role != "owner"):
        ids = entries.loc[entries["source"].isin([role, *firm_tables(workflow, role)]), "id"].drop_duplicates()
        if len(ids := ids[~ids.isin(seen)].reset_index(drop=True)):
            names, listed = rankings.standing(snapshot, role, ids)
            level = pd.Categorical.from_codes(
                np.where(listed, len(ranked["level"].cat.categories) - 1, -1), dtype=ranked["level"].dtype
            )
            idle = {"role": role, "firm": ids, "listed": listed, "level": level, "high_risk": listed, "declarations": 0}
            parts.append(pd.DataFrame(idle | ({} if names is None else {"name": names})))
            seen = pd.concat([seen, ids])
    firms = pd.concat(parts, ignore_index=True).reindex(columns=ranked.columns)
    table = pa.Table.from_pandas(firms, ranking.schema, preserve_index=False)
    texts = pa.table(entries[entries["source"].isin([*roles(workflow), "register", "penalties", "listing"])])
    by_id = texts.group_by("id", use_threads=False).aggregate([("text", "distinct"), ("name", "distinct")])
    position = pc.index_in(table["firm"], by_id["id"].cast(table["firm"].type))
    for name, lists in (("_search", by_id["text_distinct"]), ("_names", by_id["name_distinct"])):
        table = table.append_column(
            name, pc.binary_join(lists.cast(pa.list_(pa.string())), "\n").take(position).fill_null("")
        )
    return table.append_column("_role", pc.index_in(table["role"].cast(pa.string()), pa.array(roles(workflow))))


def _directory(snapshot: Snapshot) -> set[Entry]:
    workflow, register = of(snapshot), of(snapshot).supply_chain.firm_register
    keys = {name: name for name in detail_columns(snapshot) if snapshot.manifest.main.types[name] == "string"}
    keys |= {**roles(workflow), "commodity": workflow.entities["commodity"][0]}
    past, found = stored_rows(snapshot, _months(snapshot), list(keys.values())), set[Entry]()
    for source, key in keys.items():
        found |= directory.entries(source, as_text(pc.unique(past[key])).drop_null().to_pylist())
    sides = {name: side for role in roles(workflow) for name, side in firm_tables(workflow, role).items()}
    for source, side in sides.items():
        table = snapshot.sides[side]
        ids = as_text(table[snapshot.inputs[side].key[0]]).to_pylist()
        names = as_text(table[register.name]).to_pylist() if source == "register" and register and register.name else []
        found |= directory.entries(source, set(filter(None, ids)), filter(all, zip(ids, names, strict=False)))
    return found


def _chinese(snapshot: Snapshot) -> pa.Table:
    """Each reason of the rankings in Chinese, found by wording one row that has it in both languages."""
    workflow, bundle = of(snapshot), versions.scoring(snapshot)[""].bundle
    months = rankings.months_from(snapshot, rankings.period(snapshot)[0])
    seen, parts = pa.array([], pa.string()), []
    for month in months:
        scores = SCORES.read(snapshot, month)
        texts = [scores[name].cast(pa.string()) for name in scores.column_names if name.startswith("reason_")]
        stacked = pa.chunked_array([chunk for column in texts for chunk in column.chunks], pa.string())
        new = pc.unique(stacked.filter(pc.invert(pc.is_in(stacked, seen)))).drop_null()
        if len(new):
            rows = np.unique(pc.index_in(new, stacked).to_numpy() % len(scores))
            parts.append(features_for_scoring(snapshot, month).take(rows))
            seen = pa.concat_arrays([seen, new])
    frames = [to_frame(pa.concat_tables(parts))] if parts else []
    frames += [rankings.own_features(snapshot, role) for role in roles(workflow) if workflow.supply_chain.firm_list]
    reasons, found = workflow.reasons.model_copy(update={"rows": "all"}), {"en": list[str](), "zh": list[str]()}
    for frame, (language, texts) in product(frames, found.items()):
        scored = bundle.score(frame, reasons, wording_for(snapshot, bundle, language))
        texts += scored.filter(regex=r"^reason_\d+$").to_numpy(object).ravel().tolist()
    return pa.table(pd.DataFrame(found, dtype="str").dropna().drop_duplicates("en", ignore_index=True))
