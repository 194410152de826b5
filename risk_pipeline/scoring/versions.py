"""The store's numbered models, and which of them scores."""

import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from risk_pipeline.core import stored
from risk_pipeline.core.keys import among, key_hashes
from risk_pipeline.dataset.snapshot import Snapshot, Workspace
from risk_pipeline.errors import CheckFailed, UserError
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.store.folder import read_record
from risk_pipeline.workflow.schema import Workflow

MOST_IDENTIFYING = 50
SHOWN = ("report.html", "metrics.json")


@dataclass(frozen=True)
class Version:
    folder: Path

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @cached_property
    def record(self) -> dict[str, Any]:
        return read_record(self.folder / "record.json")

    def load(self, name: str) -> Any:
        path = self.folder / f"{name}.zip"
        try:
            return stored.loads(path.read_bytes())
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        except (OSError, zipfile.BadZipFile, KeyError, TypeError, ValueError, ImportError):
            raise UserError(
                f"{path} is missing or damaged. Restore it from a backup, or pin another version."
            ) from None

    @cached_property
    def bundle(self) -> Bundle:
        return self.load("bundle")

    @cached_property
    def _trained(self) -> np.ndarray:
        return self.load("trained")

    def trained_on(self, snapshot: Snapshot, read: Callable[[list[str]], pa.Table]) -> np.ndarray:
        """Which of some stored rows it learned from. `read` gives their columns."""
        identity = [name for name in self.record["identity"] if name in snapshot.layout.schema.names]
        return among(key_hashes(read(identity or snapshot.workflow.id_columns)), self._trained)

    def misfit(self, snapshot: Snapshot) -> str | None:
        """Why today's features are not those that this version learned from."""
        if key := next(_changed(self.record["definitions"], definitions(snapshot.workflow), ""), None):
            return f"`{key}` has changed in the workflow file"
        layout, bundle = snapshot.layout, self.bundle
        for name in self.record["joined"]:
            if name in layout.schema.names and name not in layout.copy_of:
                return f"'{name}' came from a joined table, and the main table now has a column of that name"
        available = {*layout.origins, *layout.carried, *layout.context} - layout.off_limits
        direct = [name for name in bundle.types.levels if name not in bundle.encodings.origins]
        if lost := [
            *(name for name in direct if name not in layout.origins),
            *(set(bundle.reads) - available),
        ]:
            return f"its column '{lost[0]}' is gone or ignored"
        return None


def identity(snapshot: Snapshot) -> list[str]:
    """The columns that tell a row again. A row's number changes when its file is sorted, and its values do not."""
    layout = snapshot.layout
    own = [name for name in layout.carried if name in snapshot.manifest.main.columns and name != "row"]
    return snapshot.workflow.id or own[:MOST_IDENTIFYING] or ["row"]


def definitions(workflow: Workflow) -> dict[str, Any]:
    """The settings that give features and the label their meaning."""
    keys: dict[str, Any] = dict.fromkeys(("time", "amount", "categories", "derive", "entities", "history"), True)
    keys |= {"label": {"column", "bad", "good", "grades", "known_after", "history_delay"}, "join": True}
    return workflow.model_dump(mode="json", include=keys, exclude={"join": {"__all__": {"table"}}})


def _changed(old: Any, new: Any, key: str) -> Iterator[str]:
    """Additions, such as a further entity, join or derived column, change nothing that was there."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old:
            yield from _changed(old[name], new.get(name), f"{key}.{name}".lstrip("."))
    elif key in ("join", "history.aggregates", "history.links") and len(new) >= len(old):
        for before, after in zip(old, new, strict=False):
            yield from _changed(before, after, key)
    elif old != new:
        yield key


def versions(workspace: Workspace) -> list[Version]:
    folders = (folder for folder in (workspace.store / "models").glob("*") if folder.name.isdigit())
    return sorted(map(Version, folders), key=lambda version: version.number)


def numbered(workspace: Workspace, number: int, key: str) -> Version:
    stored_versions = {version.number: version for version in versions(workspace)}
    if number not in stored_versions:
        raise UserError(
            f"{key}: there is no version {number}. `risk-pipeline models {workspace.name}` lists those stored."
        )
    return stored_versions[number]


def newest_passed(workspace: Workspace) -> Version | None:
    return next((version for version in reversed(versions(workspace)) if version.record["passed"]), None)


def chosen(workspace: Workspace) -> Version:
    """The pinned version, or else the newest that passed its checks."""
    pinned = workspace.workflow.model_version
    if version := numbered(workspace, pinned, "model_version") if pinned else newest_passed(workspace):
        return version
    raise UserError(f"{workspace.name} has no model yet. Train one with `risk-pipeline run {workspace.name}`.")


def scoring(snapshot: Snapshot) -> dict[str, Version]:
    """The version that scores, under the prefix '', and any challenger under its columns' prefix."""

    def checked() -> dict[str, Version]:
        found = {"": chosen(snapshot)}
        if number := snapshot.workflow.challenger_version:
            found["challenger_"] = numbered(snapshot, number, "challenger_version")
        for version in found.values():
            if why := version.misfit(snapshot):
                raise CheckFailed(
                    "model_fits_features",
                    f"Version {version.number} of {snapshot.name} cannot score, because {why}. Undo that change (its "
                    f"settings are in {version.folder / 'record.json'}), or unpin it and train with `run`.",
                )
        return found

    return snapshot.remember("scoring versions", checked)


def show_chosen(workspace: Workspace) -> None:
    """Make the report, metrics and card at the top of the store those of the version that scores."""
    folder, store = chosen(workspace).folder, workspace.store
    names = [*SHOWN, *(f"card/{path.name}" for path in (folder / "card").glob("*"))]
    for name in names:
        data = (folder / name).read_bytes()
        if not (store / name).exists() or (store / name).read_bytes() != data:
            store.write(store / name, data)
    for path in (store / "card").glob("card.*"):
        if f"card/{path.name}" not in names:
            path.unlink()
