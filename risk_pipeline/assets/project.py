"""The Dagster definitions of a whole project."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg

from risk_pipeline.assets.automation import Automation
from risk_pipeline.assets.describing import last_outline, outline_of, workspace_today
from risk_pipeline.assets.jobs import job_definitions
from risk_pipeline.assets.outline import Key, Outline, dagster_name
from risk_pipeline.assets.working import worker
from risk_pipeline.errors import UserError
from risk_pipeline.names import suggestion
from risk_pipeline.workflow.load import workflow_files


def project_definitions(
    project: str | Path = ".",
    upstream: Mapping[str, Sequence[Any]] | None = None,
    workflows: Collection[str] | None = None,
) -> dg.Definitions:
    """The assets, jobs, schedules and sensors of the `workflows` in `project`, or of all, to merge with a team's own.

    `upstream` lists, by workflow, the team's assets (or their keys) that write its input tables.
    """
    folder, upstream = Path(project).resolve(), upstream or {}
    files = workflow_files(folder)
    for name in {*upstream, *(workflows or ())} - files.keys():
        raise UserError(f"There is no workflow '{name}' in {folder}. {suggestion(name, files)}")
    parts: dict[str, dg.Definitions] = {}
    for name in workflows or files:
        group, keys = dagster_name(name), [key for each in upstream.get(name, ()) for key in _keys(each)]
        try:
            if group in parts:
                raise UserError(f"Two workflow files are both called {group} in Dagster. Rename one.")
            parts[group] = _definitions(folder, outline_of(workspace_today(folder, name), keys))
            dg.Definitions.validate_loadable(parts[group])
        except (UserError, dg.DagsterInvalidDefinitionError) as error:
            last = _definitions(folder, replace(last_outline(folder, name), upstream=keys))
            parts[group] = dg.Definitions.merge(last, _broken(group, str(error)))
    return dg.Definitions.merge(dg.Definitions(), *parts.values())


def _definitions(project: Path, outline: Outline) -> dg.Definitions:
    """Each run and tick reads the workflow file anew, so an edit takes effect without a reload."""
    automation = Automation(outline, partial(workspace_today, project, outline.workflow))
    jobs = job_definitions(outline, partial(worker, outline, project), automation.observed)
    return dg.Definitions.merge(jobs, automation.definitions())


def _keys(asset: Any) -> list[Key]:
    several = asset.keys if isinstance(asset, dg.AssetsDefinition) else [asset]
    return sorted(tuple(dg.AssetDep.from_coercible(each).asset_key.path) for each in several)


def _broken(group: str, error: str) -> dg.Definitions:
    """An asset that says what is wrong, beside those that the file had when it last loaded."""

    @dg.asset(
        key=[group, "broken_workflow_file"],
        group_name=group,
        description=f"Mend this file and reload.\n\n```\n{error.replace('`', chr(39))}\n```",
    )
    def broken() -> None:
        raise dg.Failure(error, allow_retries=False)

    return dg.Definitions(assets=[broken])
