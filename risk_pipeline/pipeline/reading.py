"""Reading the inputs as they are now, for the workflow file and for each version in use. Nothing is accepted yet."""

import numpy as np

from risk_pipeline.core.code import code_digest
from risk_pipeline.dataset import freshness, retention
from risk_pipeline.dataset.edition import Edition
from risk_pipeline.dataset.scanning import completed
from risk_pipeline.dataset.snapshot import Snapshot, Views, Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.contract import Contract
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.manifest import MAIN, Manifest, StagedTable
from risk_pipeline.scoring import versions
from risk_pipeline.workflow.as_trained import definitions
from risk_pipeline.workflow.values import format_duration

OF_MANIFESTS = ("table", "join", "id", "keep_latest", "time", "label", "categories")  # the settings that shape one


def read_inputs(workspace: Workspace, settle_anew: bool = False) -> Views:
    """Every table is held to its contract, but for one whose settings were edited. That moves no old version, each of
    which is fed under its own contracts."""
    return _Reading(workspace).views(settle_anew)


class _Reading:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.old = workspace, Edition.read(workspace.store)
        kept = workspace.workflow.retention
        self.new = Edition(
            code=code_digest(), read_at=str(np.datetime64("now", "us")), retention=kept and format_duration(kept)
        )
        self.new.project = workspace.way_to_project
        self.new.first_month = min(workspace.months[0], self.old.first_month or workspace.months[0])
        # What was read before need not be read again, unless by other code or under another retention.
        editions = (self.old, Edition.read(workspace.store, "pending"))
        self.earlier = [
            manifest if (each.code, each.retention) == (self.new.code, self.new.retention) else _to_read_again(manifest)
            for each in editions
            for manifest in each.manifests
        ]

    def views(self, settle_anew: bool) -> Views:
        workspace, old = self.workspace, self.old.file
        contracts = {} if settle_anew else _contracts_for(workspace, old)
        staged = self._staged(workspace, contracts)
        self.new.kept_from = retention.first_kept_month(
            staged, self.old.kept_from if self.old.retention == self.new.retention else None
        )
        self.new.file = self._finished(staged, old)
        views = Views(workspace, self.new)
        for version in versions.in_use(views).values() if versions.incumbent(workspace) else ():
            try:
                self._feed(version)
            except UserError as error:  # a night stops for it later, but training may be what mends it
                views.unfed[version.number] = error
        self.new.deliveries = freshness.deliveries(views.of_file, self.old.deliveries, str(self.new.read_at))
        return views

    def _feed(self, version: versions.Version) -> None:
        """Find or make a manifest under which the version can score."""
        failures = []
        for own in version.workspaces(self.workspace):
            try:
                if not (_shaping(own) == _shaping(self.workspace) and version.is_fed_by(own, self.new.file)):
                    before = version.manifest_in(self.old, own)
                    contracts = before.contracts if before else version.contracts
                    self.new.versions[version.number] = self._finished(
                        self._staged(own, contracts), before or Manifest()
                    )
                version.view_in(Views(self.workspace, self.new))
                return
            except UserError as error:
                self.new.versions.pop(version.number, None)
                failures.append(error)
        raise failures[0]

    def _staged(self, workspace: Workspace, contracts: dict[str, Contract]) -> Snapshot:
        manifest = Manifest(tables=workspace.staging.stage_all(workspace.inputs, contracts, self.earlier))
        self.earlier.append(manifest)
        return self._snapshot(workspace, manifest)

    def _finished(self, staged: Snapshot, old: Manifest) -> Manifest:
        if self.new.kept_from:
            main = retention.retained(staged, self.new.kept_from, old.tables.get(MAIN))
            staged = self._snapshot(staged, Manifest(tables=staged.manifest.tables | {MAIN: main}))
        return completed(staged, old)

    def _snapshot(self, workspace: Workspace, manifest: Manifest) -> Snapshot:
        return Views(self.workspace, self.new).under(workspace.workflow, manifest, workspace.store)


def _shaping(workspace: Workspace) -> list[object]:
    return [definitions(workspace.workflow)[key] for key in OF_MANIFESTS] + [workspace.workflow.label.as_of]


def _to_read_again(manifest: Manifest) -> Manifest:
    """Its pieces are not reused, but it still tells how keys were spelled and in what order columns came."""
    copy = manifest.model_copy(deep=True)
    for piece in (piece for table in copy.tables.values() for piece in table.pieces):
        piece.fingerprint = ""
    return copy


def _contracts_for(workspace: Workspace, old: Manifest) -> dict[str, Contract]:
    """The contracts that stay in force. One whose table is now read otherwise holds only the versions that have it."""

    def is_unedited(table: Input, staged: StagedTable) -> bool:
        # Format 1 did not record the settings of a contract, but did those of the reading.
        return staged.contract.basis == table.basis if staged.contract.basis else staged.reading == table.reading

    return {
        role: each
        for role, each in old.contracts.items()
        if role in workspace.inputs and is_unedited(workspace.inputs[role], old.tables[role])
    }
