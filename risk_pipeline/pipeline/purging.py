"""Removing the people on the project's list from one store. It reads no input, and can be repeated after a kill."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.core.keys import among, key_codes, key_hashes
from risk_pipeline.dataset import labelling
from risk_pipeline.dataset.edition import Edition
from risk_pipeline.dataset.journals import move_to_database
from risk_pipeline.dataset.recorded_labels import RecordedLabels
from risk_pipeline.dataset.recorded_rows import RecordedRows
from risk_pipeline.dataset.scanning import completed
from risk_pipeline.dataset.snapshot import Snapshot, Views, Workspace
from risk_pipeline.inputs.erased import Entry
from risk_pipeline.inputs.manifest import MAIN, Manifest
from risk_pipeline.pipeline import outputs, webhook
from risk_pipeline.pipeline.accepting import remove_unused_copies
from risk_pipeline.scoring import versions

ERASED = "erased on request"
# All else in a store is made again by the next run.
LASTING = (
    "models",
    "log",
    "recorded",
    "sources",
    "alerts",
    "results.sqlite",
    "erased.json",
    "acknowledged.json",
    ".lock",
)
FILTERED = ("rows", "features", "scores", "log", "recorded")


def views_of_store(workspace: Workspace) -> list[Snapshot]:
    """Each accepted manifest under a workflow that reads it, whatever the workflow file has since become."""
    edition = Edition.read(workspace.store)
    readers = [
        workspace,
        *(own for version in reversed(versions.versions(workspace)) for own in version.workspaces(workspace)),
    ]
    views, found = Views(workspace, edition), []
    for manifest in (each for each in edition.manifests if each.tables):
        if own := next((each for each in readers if each.reads_as(manifest)), None):
            found.append(views.under(own.workflow, manifest, workspace.store))
    return found


def staged_parts(view: Snapshot, role: str) -> Iterator[pa.Table]:
    table = view.manifest.tables[role]
    return (view.staging.read(table, month, view.clock.zone) for month in table.months)


def linked_entries(view: Snapshot, entries: list[Entry]) -> list[Entry]:
    """What else tells these people: the keys of their rows in joined tables, and the ids of their own rows."""
    erased, workflow, found = view.staging.erased, view.workflow, list(entries)

    def note(keys: list[pa.Table], names: list[str]) -> None:
        if keys and len(table := pa.concat_tables(keys).rename_columns(names)):
            found.append(erased.entry(table.filter(key_codes(table) >= 0), names == workflow.id))

    by_name = [entry for entry in entries if not entry.ids_of]
    for role, side in view.inputs.items():
        own = [entry for entry in by_name if entry.columns not in (side.our_key, side.key)]
        # A table's own row for a person, such as the one with their e-mail address, gives their key.
        if role != MAIN and own and not any(set(entry.columns) <= set(view.manifest.main.types) for entry in own):
            note(
                [part.filter(erased.mask(part, None, own)).select(side.key) for part in staged_parts(view, role)],
                side.our_key,
            )
    client = next(iter(workflow.entities.values()), [])
    is_joined = any(side.our_key == client for side in view.inputs.values()) and set(client) <= set(
        view.manifest.main.types
    )
    theirs, others = [], []
    for part in staged_parts(view, MAIN):
        mask = erased.mask(part, None, found)
        theirs.append(part.filter(mask))
        others += [part.select(client).filter(~mask)] if client and is_joined else []
    if others:  # a client who has no other rows is the person, and so are the rows that are joined to them
        keys = pa.concat_tables(part.select(client) for part in theirs)
        note(
            [keys.filter(~among(key_hashes(keys), key_hashes(pa.concat_tables(others))))]
            * any(not e.ids_of for e in entries),
            client,
        )
    if workflow.label.performance and (named := view.inputs[labelling.PERFORMANCE].our_key) != workflow.id:
        note([part.select(labelling.account_key(view)) for part in theirs], named)
    if workflow.id:
        note([part.select(workflow.id) for part in theirs], workflow.id)
        for part in RecordedRows(view).tables():  # which may be in no table yet
            if set(workflow.id) <= set(part.column_names):
                note([part.filter(erased.mask(part, None, found)).select(workflow.id)], workflow.id)
    return found[len(entries) :]


def purge(workspace: Workspace) -> None:
    """Every run begins with this, so an erasure reaches each workflow, and one that was killed is finished."""
    erased, store = workspace.staging.erased, workspace.store
    move_to_database(workspace)
    if erased.is_carried_out:
        return
    # The links are listed before any row goes, since they could not be found again afterwards.
    for view in views_of_store(workspace):
        erased.add(linked_entries(view, erased.entries))
    views, edition = views_of_store(workspace), Edition.read(store)
    cleaned = {view.manifest.model_dump_json(): _without_erased(view) for view in views}
    # A manifest that no workflow reads any more cannot be filtered, so it goes.
    edition.file = cleaned.get(edition.file.model_dump_json(), Manifest())
    edition.versions = {
        n: cleaned[key] for n, each in edition.versions.items() if (key := each.model_dump_json()) in cleaned
    }
    if (store / "sources").exists():
        edition.write(store)
    for name in ("pending.json", "stopped.json"):
        (store / "sources" / name).unlink(missing_ok=True)
    remove_unused_copies(workspace, edition)
    for path in (path for name in FILTERED for path in (store / name).glob("*.parquet")):
        _filter(workspace, path)
    for path in store.root.iterdir():
        if not path.name.startswith((*LASTING, *FILTERED)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    webhook.redact(workspace)
    RecordedLabels(workspace).erase(erased.mask)
    RecordedRows(workspace).erase(erased.mask)
    if workspace.workflow.publish or (store / "results.sqlite").exists():
        outputs.publisher(workspace).erase(erased.mask)
    if versions.incumbent(workspace):
        versions.show_chosen(workspace)
    erased.note_carried_out()


def _without_erased(view: Snapshot) -> Manifest:
    staging, tables = view.staging, {}
    for role, table in view.manifest.tables.items():
        pieces = []
        for piece in table.pieces:
            copies, gone = {}, 0
            for month, copy in piece.copies.items():
                rows = pa.ipc.open_file(staging.path(copy.digest)).read_all()
                mask = staging.erased.mask(rows, view.inputs[role])
                gone += int(mask.sum())
                if not mask.all():
                    copies[month] = staging.copy(rows.filter(~mask), view.inputs[role]) if mask.any() else copy
            set_aside = piece.set_aside | ({ERASED: piece.set_aside.get(ERASED, 0) + gone} if gone else {})
            pieces.append(piece.model_copy(update={"copies": copies, "set_aside": set_aside}))
        tables[role] = table.model_copy(update={"pieces": pieces, "erased": staging.erased.signature})
    return completed(view.views.under(view.workflow, Manifest(tables=tables), view.tables), Manifest())


def _filter(workspace: Workspace, path: Path) -> None:
    """The file loses the stamp's signature too, so that the next run makes its month again."""
    try:
        rows = pq.read_table(path, partitioning=None)
    except pa.ArrowInvalid:
        return path.unlink()  # it cannot be searched, and so cannot stay
    if (mask := workspace.staging.erased.mask(rows)).any():
        stamp = workspace.store.stamp(path.parent.name, path.stem)
        stamp |= {"inputs": "erased", "rows": int((~mask).sum())} if path.parent.name not in LASTING else {}
        workspace.store.write_table(path, rows.filter(~mask), stamp, durable=True)
    return None
