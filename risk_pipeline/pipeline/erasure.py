"""Erasing people from a project: finding them, listing them, and searching for what is left of them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from risk_pipeline.core.keys import key_codes
from risk_pipeline.core.migrations import current_settings
from risk_pipeline.core.types import level_key
from risk_pipeline.dataset.edition import Edition
from risk_pipeline.dataset.recorded_rows import RecordedRows
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.erased import Entry
from risk_pipeline.inputs.input_tables import respelled
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.inputs.pieces import Hints, read_file
from risk_pipeline.names import ADDED, fold, suggestion
from risk_pipeline.pipeline import outputs
from risk_pipeline.pipeline.purging import linked_entries, staged_parts, views_of_store
from risk_pipeline.scoring import versions
from risk_pipeline.store.folder import Store
from risk_pipeline.workflow.load import load, workflow_files
from risk_pipeline.workflow.schema import workflow_class

SHORTEST = 6  # characters; a shorter text would be found in any page by chance


@dataclass
class Found:
    rows: int = 0  # of the main table
    others: int = 0  # rows of joined tables and of the journal, and entries of the log
    texts: set[str] = field(default_factory=set)  # names and the like that only these people's rows hold


def listed_people(workspace: Workspace, path: Path) -> pa.Table:
    """The file's keys, under the names that the input tables have for their columns."""
    if not workspace.workflow.id:
        raise UserError(f"{workspace.name} has no `id`, so its rows cannot be told apart later. Set `id` first.")
    if not (views := views_of_store(workspace)):
        raise UserError(f"{workspace.name} has not been run yet, so its store holds nobody.")
    tables = [[name for name in each.types if name not in ADDED] for each in views[0].manifest.tables.values()]
    joined = views[0].layout.copy_of
    known = list(dict.fromkeys([*(name for table in tables for name in table), *joined]))
    people = read_file(path, Hints({fold(name): "text" for name in known}, tuple(known)))
    people = people.rename_columns([joined.get(name, name) for name in respelled(people.column_names, known)])
    for name in people.column_names:
        if name not in known:
            raise UserError(f"{path}: '{name}' is not a column of {workspace.name}'s tables. {suggestion(name, known)}")
    if not any(set(people.column_names) <= set(table) for table in tables):
        raise UserError(f"{path}: no one table has all of {', '.join(people.column_names)}. Keep the columns of one.")
    return people.filter(key_codes(people) >= 0)


def stores_of_project(first: Workspace) -> list[Workspace]:
    """This workflow, the project's others, and the stores that a renamed or deleted workflow has left behind."""
    found = {first.store.root: first}
    for name, file in workflow_files(first.project).items():
        with suppress(UserError):  # its store is then opened as its last version left it
            workspace = Workspace.at(first.project, name, load(file))
            found.setdefault(workspace.store.root, workspace)
    for folder in sorted(each for root in {path.parent for path in found} for each in root.glob("[!.]*/")):
        orphan = Workspace(first.project, folder.name, first.workflow, Store(folder))
        if folder not in found and _is_store(folder) and Edition.read(orphan.store).project == orphan.way_to_project:
            stored: list[dict[str, Any]] = [
                current_settings(each.record) | {"selection": {}, "models": {}} for each in versions.versions(orphan)
            ]
            workflow = workflow_class(stored[-1]["recipe"]).model_validate(stored[-1]) if stored else first.workflow
            found[folder] = replace(orphan, workflow=workflow)
    return [each for each in found.values() if each.store.root.is_dir()]


def _is_store(folder: Path) -> bool:
    """`store` may name a folder that holds other things too, and an erasure would clear those out."""
    return any(any(folder.glob(own)) for own in ("sources/manifest.json", "sources/*.arrow", "models/*/bundle.zip"))


def find(workspace: Workspace, entry: Entry) -> Found:
    """What the store holds of these people."""
    found, erased = Found(), workspace.staging.erased
    entries = [entry] if not entry.ids_of or set(entry.ids_of) & set(erased.names) else []
    for view in views_of_store(workspace)[:1]:
        entries += linked_entries(view, entries)
        for role, table in view.inputs.items():
            theirs, others = set[str](), []
            for part in staged_parts(view, role):
                mask = erased.mask(part, table, entries)
                found.rows, found.others = (
                    found.rows + int(mask.sum()) * (role == MAIN),
                    found.others + int(mask.sum()) * (role != MAIN),
                )
                for column in (each for each in part.columns if each.type == pa.string()):
                    theirs.update(pc.unique(column.filter(mask)).drop_null().to_pylist())
                    others.append(pc.unique(column.filter(~mask)))
            if theirs:
                texts = pa.array(theirs, pa.string())
                found.texts.update(texts.filter(pc.invert(pc.is_in(texts, pa.concat_arrays(others)))).to_pylist())
    found.others += sum(int(erased.mask(part, None, entries).sum()) for part in RecordedRows(workspace).tables())
    for path in (workspace.store / "log").glob("*.parquet"):
        found.others += int(erased.mask(pq.read_table(path), None, entries).sum())
    return found


def versions_that_hold(workspace: Workspace, texts: set[str]) -> list[int]:
    """A model keeps the levels of its text columns, and its report and card show them."""
    wanted = set(map(level_key, texts))

    def holds(version: versions.Version) -> bool:
        levels = [level for each in version.bundle.types.levels.values() for level in each or ()]
        levels += [
            part
            for each in version.bundle.encodings.shares.values()
            for value in each["value"]
            for part in value.split(" | ")
        ]
        files = (path for path in version.folder.rglob("*") if path.is_file())
        return not wanted.isdisjoint(map(level_key, levels)) or any(_mentions(path, texts) for path in files)

    return [version.number for version in versions.versions(workspace) if wanted and holds(version)]


def leftovers(workspace: Workspace, texts: set[str]) -> Iterator[str]:
    """The files and published tables in which an erased person is still found. Versions are not among them."""
    erased, store = workspace.staging.erased, workspace.store
    for view in views_of_store(workspace):
        for role, table in view.inputs.items():
            if any(erased.mask(part, table).any() for part in staged_parts(view, role)):
                yield f"the store's copy of {table.name}"
    if any(erased.mask(part).any() for part in RecordedRows(workspace).tables()):
        yield "the journal"
    of_versions = ("models", "card", *versions.SHOWN)
    for path in filter(Path.is_file, store.root.rglob("*")):
        if path.relative_to(store.root).parts[0].startswith(of_versions) or path.name.startswith("rows.sqlite"):
            continue
        if (
            erased.mask(pq.read_table(path, partitioning=None)).any()
            if path.suffix == ".parquet"
            else _mentions(path, texts)
        ):
            yield str(path)
    if workspace.workflow.publish:
        yield from (
            f"the table {name}" for name, rows in outputs.publisher(workspace).find(erased.mask).items() if rows
        )


def _mentions(path: Path, texts: set[str]) -> bool:
    """Whether the file has one of the texts as a whole word. Numbers are left out, since figures look alike."""
    words = [
        re.escape(text.lower().encode()) for text in texts if len(text) >= SHORTEST and re.search(r"[^\W\d]", text)
    ]
    if not words or path.suffix == ".arrow":
        return False
    return bool(re.search(rb"(?<![\w+/.-])(%b)(?![\w+/@-])" % b"|".join(words), path.read_bytes().lower()))
