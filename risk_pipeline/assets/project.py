"""The Dagster definitions of a whole project."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg

from risk_pipeline.assets.jobs import broken_definitions, workflow_definitions
from risk_pipeline.assets.nodes import dagster_name
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.names import suggestion
from risk_pipeline.workflow.load import load, workflow_files


def project_definitions(
    project: str | Path = ".", upstream: Mapping[str, Sequence[Any]] | None = None
) -> dg.Definitions:
    """The assets, jobs and schedules of every workflow in `project`, to merge with a team's own.

    `upstream` lists, by workflow, the team's assets (or their keys) that write its input tables.
    """
    folder, upstream = Path(project).resolve(), upstream or {}
    files = workflow_files(folder)
    for name in upstream.keys() - files.keys():
        raise UserError(f"upstream: there is no workflow '{name}' in {folder}. {suggestion(name, files)}")
    parts: dict[str, dg.Definitions] = {}
    for name, path in files.items():
        group = dagster_name(name)
        try:
            if group in parts:
                raise UserError(f"Two workflow files are both called {group} in Dagster. Rename one.")
            parts[group] = workflow_definitions(partial(Workspace.at, folder, name, load(path)), upstream.get(name, ()))
        except (UserError, dg.DagsterInvalidDefinitionError) as error:
            parts[group] = broken_definitions(name, UserError(str(error)))
    return dg.Definitions.merge(dg.Definitions(), *parts.values())
