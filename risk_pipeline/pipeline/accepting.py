"""Taking up an edition of the inputs, once its plan has nothing that stops it."""

import shutil
from contextlib import suppress
from dataclasses import dataclass

from risk_pipeline.dataset.edition import Edition
from risk_pipeline.dataset.feature_months import FEATURES
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot, Views, Workspace
from risk_pipeline.errors import CheckFailed, UserError
from risk_pipeline.live.taking_up import forget_before
from risk_pipeline.pipeline.plan import Plan
from risk_pipeline.progress import log
from risk_pipeline.scoring import versions
from risk_pipeline.store.folder import read_record

MONTHLY = ("features", "scores", "monitoring", "log", "reconciliation")


@dataclass(frozen=True)
class Accepted:
    """The changes that a person has said are meant."""

    shown: bool = False  # those that the last stopped run showed
    names: tuple[str, ...] = ()


def check(workspace: Workspace, plan: Plan, accepted: Accepted, command: str) -> None:
    """Stop, unless every change that needs it is accepted. Nobody can accept a change that they have not seen."""
    record = workspace.store / "sources" / "stopped.json"
    meant = {*accepted.names, *(read_record(record).get("changes", ()) if accepted.shown else ())}
    if left := {name: text for name, text in plan.changes.items() if name not in meant}:
        workspace.store.write_record(record, {"changes": list(plan.changes)})
        raise CheckFailed(
            "inputs_look_whole",
            "The inputs changed in a way that is no ordinary correction, so the last results were left in place:\n"
            + "".join(f"- {text} [{name}]\n" for name, text in left.items())
            + f"Repair them or, if this was meant, run `risk-pipeline {command} {workspace.name} --accept`. "
            "In Dagster's launchpad, set `accept: true`.",
        )
    for name, text in plan.changes.items():
        log.warning("Accepted: %s.", text, extra={"without_rows": f"Accepted the change {name}."})
    record.unlink(missing_ok=True)


def accept(views: Views, old: Edition) -> None:
    workspace, new = views.workspace, views.edition
    for version in versions.versions(workspace):
        if not version.contracts and (view := _view(version, views)):
            workspace.store.write_record(version.folder / "contracts.json", versions.contracts_record(view.manifest))
    if new.model_dump(exclude={"read_at"}) != old.model_dump(exclude={"read_at"}):
        new.write(workspace.store)
    (workspace.store / "sources" / "pending.json").unlink(missing_ok=True)
    remove_unused_copies(workspace, new)
    in_use = [view for version in _in_use(views) if (view := _view(version, views)) and view is not views.of_file]
    for folder in (workspace.store / versions.VIEWS).glob("*"):
        if folder not in [view.tables.root for view in in_use]:
            shutil.rmtree(folder)
    for view in in_use:  # no asset asks for these, so what the plan made of them is put in place here
        for table in (ROWS, FEATURES):
            table.ensure_all(view, [month for month in view.months if (table.name, month) in view.remember])
    if new.kept_from:
        forget_before(views.of_file, new.kept_from)
    for view in [views.of_file, *in_use] if new.kept_from else ():
        for name in ("rows", *MONTHLY):
            for path in (view.tables / name).glob("*.parquet"):
                if path.name[:7] < (view.history_months[0] if name == "rows" else str(new.kept_from)):
                    path.unlink()


def remove_unused_copies(workspace: Workspace, edition: Edition) -> None:
    tables = [table for manifest in edition.manifests for table in manifest.tables.values()]
    in_use = {digest for table in tables for month in table.months for digest in table.digests(month)}
    for path in (workspace.store / "sources").glob("*.arrow"):
        if path.stem not in in_use:
            path.unlink()


def _in_use(views: Views) -> list[versions.Version]:
    return list(versions.in_use(views).values()) if versions.incumbent(views.workspace) else []


def _view(version: versions.Version, views: Views) -> Snapshot | None:
    with suppress(UserError):
        return version.view_in(views)
    return None
