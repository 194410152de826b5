"""Outlining a workflow for Dagster. The last outline is kept, so that a mistake in the file removes no job."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from risk_pipeline.assets.outline import MONTHLY, VERSION_IN_USE, Asset, Key, Outline, Record, dagster_name
from risk_pipeline.dataset.edition import Edition
from risk_pipeline.dataset.freshness import allowed_silence
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.pipeline.code_versions import code_versions
from risk_pipeline.pipeline.graph import graph
from risk_pipeline.pipeline.node import Node
from risk_pipeline.pipeline.polling import Effort, Listing, effort
from risk_pipeline.pipeline.webhook import notify
from risk_pipeline.scoring import versions
from risk_pipeline.store.folder import Store, signature
from risk_pipeline.workflow.load import load, workflow_file
from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.sections.evaluation import Monitoring
from risk_pipeline.workflow.sections.lifecycle import Retraining

MOST_MONTHS_READ = 99  # Dagster does not follow an edge to more partitions than this
DAILY_FEED = timedelta(days=3)
_JSON = TypeAdapter(Outline)


def workspace_today(project: Path, name: str) -> Workspace:
    return Workspace.at(project, name, load(workflow_file(project, name)))


def outline_of(workspace: Workspace, upstream: list[Key] | None = None) -> Outline:
    """Without `upstream`, it has the assets that the team's definitions last named."""
    workflow, last = workspace.workflow, last_outline(workspace.project, workspace.name)
    kept_from = Edition.read(workspace.store).kept_from or ""
    months = [month for month in workspace.months if month >= kept_from] or workspace.months[-1:]
    nodes, code, inputs = graph(workflow), code_versions(workflow), input_assets(workspace)
    observed = {"sources": list(inputs.values()), "scores": [VERSION_IN_USE], "card": [VERSION_IN_USE]}
    assets = [
        Asset(name, f"The input table {workspace.inputs[role].name}, as it lies outside the store.", runs="observed")
        for role, name in inputs.items()
    ]
    assets.append(Asset(VERSION_IN_USE, "The version that scores, and any challenger.", runs="observed"))
    assets += [
        Asset(
            node.name,
            node.description + _where(workspace, node.name),
            [*node.after, *observed.get(node.name, ())],
            node.runs,
            node.monthly,
            [(check.name, check.description, check.blocking) for check in node.checks],
            code[node.name],
            _months_read(node, workflow, months) if workflow.time else [],
        )
        for node in nodes
    ]
    asks_database = any(effort(table) >= Effort.QUERY for table in workspace.inputs.values())
    outline = Outline(
        workspace.name,
        assets,
        str(workspace.store.root),
        months if workflow.time else [],
        bool(workflow.months and not workflow.months.last),
        workspace.clock.zone,
        _schedules(workflow.schedule, workflow.retraining) if workflow.runs_nightly else {},
        _fresh_seconds(workspace),
        300 if asks_database else 30,
        last.upstream if upstream is None else upstream,
        workflow.monitoring.webhook,
    )
    if outline != last:
        with suppress(OSError):  # a project may be read-only
            path = _kept_at(workspace.project, workspace.name)
            Store(path.parent, writable=True).write(path, _JSON.dump_json(outline))
    return outline


def last_outline(project: Path, name: str) -> Outline:
    """Of a file that has never loaded, there is only the asset with which every run begins."""
    with suppress(OSError, ValueError):
        return replace(_JSON.validate_json(_kept_at(project, name).read_bytes()), workflow=name)
    schedules = _schedules(Workflow.model_fields["schedule"].default, Retraining())
    return Outline(name, [Asset("sources", "Typed copies of the input tables.")], schedules=schedules)


def alert_of_failed_start(project: Path, name: str, error: Exception) -> None:
    """A file that cannot be loaded names no webhook, so the alert goes to the one that it last named."""
    last = last_outline(project, name)
    known: dict[str, Any] = {"monitoring": Monitoring(webhook=last.webhook)}
    workspace = Workspace(project, name, Workflow.model_construct(**known), Store(Path(last.store)))
    notify(workspace, "sources", None, str(error))


def input_assets(workspace: Workspace) -> dict[str, str]:
    """The name of each input table's asset, by the table's role."""
    found: dict[str, str] = {}
    for role, table in workspace.inputs.items():
        name = f"input_{dagster_name(table.name)}"
        found[role] = f"{name}_{dagster_name(role)}" if name in found.values() else name
    return found


def seen_inputs(workspace: Workspace, listings: dict[str, Listing]) -> list[Record]:
    names = input_assets(workspace)
    return [
        Record(names[role], None, signature(listing), metadata=_listed(listing), is_new=False)
        for role, listing in listings.items()
        if role in names
    ]


def seen_versions(workspace: Workspace) -> list[Record]:
    try:
        champion = versions.incumbent(workspace)
    except UserError:  # a pin on a version that is not there, which the run reports
        champion = None
    if not champion:
        return []
    rival = workspace.workflow.challenger_version
    summary = f"version {champion.number} scores" + f", and version {rival} beside it" * bool(rival)
    metadata = {"summary": summary, "model_version": champion.number, "path": str(champion.folder)}
    state = signature(champion.number, champion.record["digest"], rival)
    return [Record(VERSION_IN_USE, None, state, metadata=metadata, is_new=False)]


def _listed(listing: Listing) -> dict[str, object]:
    if not listing:
        return {"summary": "nothing found", "pieces": 0}
    return {"summary": listing[-1][0] + f", and {len(listing) - 1:,} more" * (len(listing) > 1), "pieces": len(listing)}


def _where(workspace: Workspace, asset: str) -> str:
    """A table's page shows its columns before its latest path."""
    folder = workspace.store / asset
    shown = folder.relative_to(workspace.project) if folder.is_relative_to(workspace.project) else folder
    return f" Its Parquet files are in `{shown.as_posix().replace('`', '')}`." if asset in MONTHLY else ""


def _kept_at(project: Path, name: str) -> Path:
    return project / "data" / ".outlines" / f"{name}.json"


def _schedules(nightly: str, retraining: Retraining) -> dict[str, str]:
    return {"rescore": nightly, "retrain": retraining.schedule}


def _months_read(node: Node, workflow: Workflow, months: list[str]) -> list[str]:
    train, test = workflow.split.train, workflow.split.test
    if node.name == "split":
        first, last = f"{train.first:%Y-%m}" if train else "", f"{test.last:%Y-%m}" if test else months[-1]
        months = [month for month in months if first <= month <= last]
    return [] if node.monthly else months[-MOST_MONTHS_READ:]


def _fresh_seconds(workspace: Workspace) -> float | None:
    workflow = workspace.workflow
    if not workflow.runs_nightly or not workflow.months or workflow.months.last or workflow.freshness is False:
        return None
    limit = workflow.freshness
    with suppress(UserError, OSError):  # it has not been run yet
        limit = limit or allowed_silence(workspace.accepted())
    return max((limit or DAILY_FEED).total_seconds(), 60)
