"""The store's numbered models, and which of them scores."""

import os
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from risk_pipeline.core import stored
from risk_pipeline.core.keys import among, key_hashes
from risk_pipeline.core.migrations import current_settings
from risk_pipeline.dataset.edition import Edition
from risk_pipeline.dataset.snapshot import Snapshot, Views, Workspace
from risk_pipeline.errors import CheckFailed, HeldBack, UserError
from risk_pipeline.inputs.contract import Contract
from risk_pipeline.inputs.manifest import Manifest
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.store.folder import Store, read_record
from risk_pipeline.workflow.as_trained import as_trained, definitions

MOST_IDENTIFYING = 50
CHALLENGER = "challenger_"
VIEWS = "version_tables"  # rows and features of versions whose definitions are not the file's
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

    def identity(self, view: Snapshot) -> list[str]:
        """The columns by which it knows a row again."""
        return [
            name for name in self.record["identity"] if name in view.layout.schema.names
        ] or view.workflow.id_columns

    def trained_on(self, view: Snapshot, read: Callable[[list[str]], pa.Table]) -> np.ndarray:
        """Which of some rows it learned from. `read` gives their columns."""
        return among(key_hashes(read(self.identity(view))), self._trained)

    @property
    def standing(self) -> dict[str, Any]:
        """What people have said of it since: `accepted` and `note`."""
        return read_record(self.folder / "standing.json")

    @property
    def may_score(self) -> bool:
        return bool(self.record["passed"] or self.standing.get("accepted"))

    def workspaces(self, today: Workspace) -> list[Workspace]:
        """Its own definitions, at each place where its tables may be. See `as_trained`."""
        seen = [
            value for each in self.contracts.values() for rule in each.columns.values() for value in rule.values or ()
        ]
        workflows = as_trained(current_settings(self.record), today.workflow, seen)
        return [Workspace(today.project, today.name, workflow, today.store) for workflow in workflows]

    @cached_property
    def contracts(self) -> dict[str, Contract]:
        """What each column meant when it was trained. One from format 1 gets them at the first run after upgrading."""
        return {
            role: Contract(**each)
            for role, each in read_record(self.folder / "contracts.json").get("tables", {}).items()
        }

    def is_fed_by(self, own: Workspace, manifest: Manifest) -> bool:
        """Whether the tables were read as `own`, one of its `workspaces`, reads them, and under its contracts."""
        return own.reads_as(manifest) and all(
            manifest.contracts[role].grew_from(old) for role, old in self.contracts.items() if role in manifest.tables
        )

    def manifest_in(self, edition: Edition, own: Workspace) -> Manifest | None:
        """What it was last fed, though the tables may have moved since."""

        def is_read_alike(manifest: Manifest) -> bool:
            contracts = manifest.contracts
            return contracts.keys() == own.inputs.keys() and all(
                own.inputs[role].basis == each.basis
                and (role not in self.contracts or each.grew_from(self.contracts[role]))
                for role, each in contracts.items()
            )

        alike = (each for each in edition.manifests if self.is_fed_by(own, each) or is_read_alike(each))
        return edition.versions.get(self.number) or next(alike, None)

    def view(self, snapshot: Snapshot) -> Snapshot:
        """The same inputs under this version's definitions. Where those are the file's, it is the file's snapshot."""
        return self.view_in(snapshot.views).in_mode(snapshot.mode)

    def view_in(self, views: Views) -> Snapshot:
        return views.remember(("view", self.number), lambda: self._view(views))

    def _view(self, views: Views) -> Snapshot:
        today, edition, failures = views.workspace, views.edition, []
        if self.number in views.unfed:
            raise views.unfed[self.number]
        manifests = [edition.versions[self.number]] if self.number in edition.versions else edition.manifests
        for own, manifest in product(self.workspaces(today), manifests):
            if self.is_fed_by(own, manifest):
                is_alike = definitions(own.workflow) == definitions(today.workflow) and own.months == today.months
                tables = Store(today.store / VIEWS / str(self.number))
                try:
                    return self._checked(
                        views.of_file
                        if is_alike and manifest is edition.file
                        else views.under(own.workflow, manifest, tables)
                    )
                except UserError as error:
                    failures.append(error)
        if failures:
            raise failures[0]
        raise UserError(
            f"The inputs have not been read for version {self.number} of {today.name}. "
            f"Run `risk-pipeline rescore {today.name}`."
        )

    def _checked(self, view: Snapshot) -> Snapshot:
        """A version's definitions are its own, but the tables may have changed under them."""
        layout, bundle = view.layout, self.bundle
        available = {*layout.every_origin, *layout.schema.names}
        lost = sorted(set(bundle.reads) - available)
        taken = [name for name in self.record["joined"] if name in layout.schema.names and name not in layout.copy_of]
        if lost or taken:
            why = (
                f"its column '{lost[0]}' is no longer in the tables"
                if lost
                else f"'{taken[0]}' came from a joined table, and the main table now has a column of that name"
            )
            raise CheckFailed(
                "model_fits_features",
                f"Version {self.number} of {view.name} cannot score, because {why}. Repair the tables, or train a "
                f"new version with `risk-pipeline run {view.name}`.",
            )
        return view


def identity(snapshot: Snapshot) -> list[str]:
    """The columns that tell a row again. A row's number changes when its file is sorted, and its values do not."""
    layout = snapshot.layout
    own = [name for name in layout.carried if name in snapshot.manifest.main.columns and name != "row"]
    return snapshot.workflow.id or own[:MOST_IDENTIFYING] or ["row"]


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


def incumbent(workspace: Workspace) -> Version | None:
    """The pinned version, or else the newest that passed the gate or was accepted."""
    if (pinned := workspace.workflow.model_version) and versions(workspace):
        return numbered(workspace, pinned, "model_version")
    return next((version for version in reversed(versions(workspace)) if version.may_score), None)


def chosen(workspace: Workspace) -> Version:
    if version := incumbent(workspace):
        return version
    if stored_versions := versions(workspace):
        raise HeldBack(f"{workspace.name} has no version that may score. {held_back(workspace, stored_versions[-1])}")
    raise UserError(f"{workspace.name} has no model yet. Train one with `risk-pipeline run {workspace.name}`.")


def held_back(workspace: Workspace, version: Version) -> str:
    """Why the version does not score, and the line that lets it."""
    reasons = " ".join(version.record.get("gate", {}).get("objections", ["It was clearly worse than the one before."]))
    accept = f"risk-pipeline accept {workspace.name} {version.number}"
    return f"Version {version.number} is held back. {reasons} To let it score all the same: {accept}"


def contracts_record(manifest: Manifest) -> dict[str, Any]:
    return {"tables": {role: each.model_dump(mode="json") for role, each in manifest.contracts.items()}}


def amend(workspace: Workspace, version: Version, **standing: Any) -> None:
    workspace.store.write_record(version.folder / "standing.json", version.standing | standing)
    os.utime(version.folder.parent)  # which tells open readers to look again


def in_use(views: Views) -> dict[str, Version]:
    """The version that scores, under the prefix '', and any challenger under its columns' prefix."""

    def find() -> dict[str, Version]:
        found = {"": chosen(views.workspace)}
        if number := views.workspace.workflow.challenger_version:
            found[CHALLENGER] = numbered(views.workspace, number, "challenger_version")
        return found

    return views.remember("versions in use", find)


def scoring(snapshot: Snapshot) -> dict[str, Version]:
    return in_use(snapshot.views)


def champion(views: Views) -> Snapshot:
    """The inputs as the version that scores sees them. Scores, and all that follows them, are made from this."""
    return [version.view_in(views) for version in in_use(views).values()][0]  # noqa: RUF015 (each is checked)


def show_chosen(workspace: Workspace) -> None:
    """Make the report, metrics and card at the top of the store those of the version that scores.

    While none may score, they are those of the latest, whose report says why.
    """
    folder, store = (incumbent(workspace) or versions(workspace)[-1]).folder, workspace.store
    names = [*SHOWN, *(f"card/{path.name}" for path in (folder / "card").glob("*"))]
    for name in names:
        data = (folder / name).read_bytes()
        if not (store / name).exists() or (store / name).read_bytes() != data:
            store.write(store / name, data)
    for path in (*(store / "card").glob("card.*"), *(store / "card").glob("no_*.txt")):
        if f"card/{path.name}" not in names:
            path.unlink()
