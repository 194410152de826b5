"""The rankings and the directory of names as the officer's page reads them, replaced as a whole each night."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import key_hashes, to_frame
from risk_pipeline.core.types import as_text
from risk_pipeline.dataset.past import reach_start, stored_rows
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.recipes.supply_chain import directory, inspection_plan, rankings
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
    return _indexed(snapshot, tables, None) | {"reasons": pa.table({"en": [], "zh": []})}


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
    ranked = {kind: rankings.read(snapshot, kind) for kind in rankings.KINDS}
    tables = _indexed(snapshot, ranked, inspection_plan.issue(snapshot)) | {"reasons": _reasons(snapshot)}
    folder.mkdir()
    for name, table in tables.items():
        with pa.ipc.new_file(str(folder / f"{name}.arrow"), table.schema) as file:
            file.write_table(table.unify_dictionaries().combine_chunks())


def _months(snapshot: Snapshot) -> list[str]:
    """Those that the ranked declarations, and their history, lie in."""
    return rankings.months_from(snapshot, reach_start(snapshot, rankings.period(snapshot)[0]))


def _indexed(snapshot: Snapshot, ranked: dict[str, pa.Table], plan: pa.Table | None) -> dict[str, pa.Table]:
    known = _directory(snapshot)
    tables = ranked | {"firms": _every_firm(snapshot, ranked["firms"], known)}
    picks = pa.nulls(len(declarations := ranked["declarations"]), pa.string())
    if plan is not None:
        ours, planned = (pa.array(key_hashes(each.select(snapshot.workflow.id))) for each in (declarations, plan))
        picks = plan["pick"].take(pc.index_in(ours, planned))
    tables["declarations"] = declarations.append_column("pick", picks)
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


def _every_firm(snapshot: Snapshot, firms: pa.Table, entries: pa.Table) -> pa.Table:
    """The ranked firms, then those without a ranked declaration, each with the texts that a search looks in."""
    workflow, levels = of(snapshot), firms["level"].combine_chunks().dictionary
    for role in sorted(roles(workflow), key=lambda role: role != "owner"):
        ids = pc.unique(entries.filter(pc.field("source").isin([role, *firm_tables(workflow, role)]))["id"])
        if len(ids := ids.filter(pc.invert(pc.is_in(ids, firms["firm"].cast(pa.string()))))):
            names, listed = rankings.standing(snapshot, role, ids.to_pandas())
            highest = pa.array(np.full(len(ids), len(levels) - 1), mask=~listed)
            idle = {"role": [role] * len(ids), "firm": ids, "listed": listed, "high_risk": listed}
            idle |= {"level": pa.DictionaryArray.from_arrays(highest, levels, ordered=True)}
            idle |= {"declarations": np.zeros(len(ids), int)} | ({} if names is None else {"name": names})
            own = pa.table(idle).cast(pa.schema(map(firms.schema.field, idle)))
            firms = pa.concat_tables([firms, own], promote_options="default")
    texts = entries.filter(pc.field("source").isin([*roles(workflow), "register", "penalties", "listing"]))
    texts = texts.group_by(["id", "text", "name"], use_threads=False).aggregate([])
    by_id = texts.group_by("id", use_threads=False).aggregate([("text", "list"), ("name", "list")])
    position = pc.index_in(firms["firm"].cast(pa.string()), by_id["id"])
    for name, lists in (("_search", by_id["text_list"]), ("_names", by_id["name_list"])):
        firms = firms.append_column(name, pc.binary_join(lists, "\n").take(position).fill_null(""))
    return firms.append_column("_role", pc.index_in(firms["role"].cast(pa.string()), pa.array(roles(workflow))))


def _directory(snapshot: Snapshot) -> pa.Table:
    workflow, register = of(snapshot), of(snapshot).supply_chain.firm_register
    keys = {name: name for name in detail_columns(snapshot) if snapshot.manifest.main.types[name] == "string"}
    keys |= {**roles(workflow), "commodity": workflow.entities["commodity"][0]}
    past = stored_rows(snapshot, _months(snapshot), list(keys.values()))
    parts = [directory.entries(source, as_text(past[key])) for source, key in keys.items()]
    sides = {name: side for role in roles(workflow) for name, side in firm_tables(workflow, role).items()}
    for source, side in sides.items():
        table = snapshot.sides[side]
        names = as_text(table[register.name]) if source == "register" and register and register.name else None
        parts.append(directory.entries(source, as_text(table[snapshot.inputs[side].key[0]]), names))
    return pa.concat_tables(parts).sort_by("text")


def _reasons(snapshot: Snapshot) -> pa.Table:
    """Each reason of the rankings in both languages, found by wording one row that has it in each."""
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
    reasons, found = workflow.reasons.model_copy(update={"rows": "all"}), {}
    for language in ("en", "zh"):
        scored = (bundle.score(frame, reasons, wording_for(snapshot, bundle, language)) for frame in frames)
        texts = [pa.array(each[name]).cast(pa.string()) for each in scored for name in each.filter(like="reason_")]
        found[language] = pa.chunked_array(texts, pa.string())
    return pa.table(found).drop_null().group_by(list(found), use_threads=False).aggregate([])
