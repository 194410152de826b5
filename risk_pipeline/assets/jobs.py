"""A workflow's assets, jobs and schedule as Dagster definitions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dagster as dg
import numpy as np

from risk_pipeline.assets.nodes import ONLY_STALE, asset, dagster_name, run_key
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.pipeline.graph import graph
from risk_pipeline.pipeline.night import stale_months
from risk_pipeline.pipeline.run import Run, running
from risk_pipeline.scoring import versions


def range_tags(workspace: Workspace, months: list[str]) -> dict[str, str]:
    ends = {"dagster/asset_partition_range_start": months[0], "dagster/asset_partition_range_end": months[-1]}
    return ends if workspace.workflow.time else {}


def _partitions(workspace: Workspace) -> dg.PartitionsDefinition | None:
    if not workspace.workflow.months:
        return None
    after_last = np.datetime64(workspace.months[-1]) + 1
    months_ahead = int((after_last - np.datetime64("today", "M")).astype(int))
    is_open = workspace.workflow.months.last is None
    return dg.MonthlyPartitionsDefinition(
        workspace.months[0],
        None if is_open else str(after_last),
        fmt="%Y-%m",
        timezone=workspace.clock.zone,
        # Dagster lists finished months only, and this many more.
        end_offset=1 if is_open else max(months_ahead + 1, 1),
    )


def workflow_definitions(new_workspace: Callable[[], Workspace], upstream: Sequence[Any] = ()) -> dg.Definitions:
    """Each run and tick gets a new workspace, since an open range of months grows while Dagster is up."""
    workspace = new_workspace()
    name, nodes, partitions = dagster_name(workspace.name), graph(workspace.workflow), _partitions(workspace)
    assets = {node.name: asset(workspace.name, node, partitions, () if node.after else upstream) for node in nodes}

    @dg.resource(description="The workflow's store, locked so that runs take turns.")
    def store() -> Iterator[Run]:
        with running(new_workspace()) as run:
            yield run

    def job(suffix: str, description: str, *runs: str) -> Any:
        # In one process the steps share their imports and their training rows.
        chosen = [assets[node.name] for node in nodes if node.runs in runs]
        return dg.define_asset_job(
            f"{name}_{suffix}",
            chosen,
            description=description,
            executor_def=dg.in_process_executor,
            run_tags={ONLY_STALE: "true"},
        )

    whole = job("train_and_score", "Trains once, and scores every month chosen.", "nightly", "training")
    rescore = job("rescore", "Rows, features and scores from the current model. It never trains.", "nightly")

    @dg.schedule(
        name=f"{name}_nightly",
        job=rescore,
        cron_schedule=workspace.workflow.schedule,
        execution_timezone=workspace.clock.zone,
        description="Rescores the months that changed inputs affect, and does nothing when there are none.",
    )
    def nightly() -> dg.RunRequest | dg.SkipReason:
        tonight = new_workspace()
        if not versions.versions(tonight):
            return dg.SkipReason("There is no model yet.")
        try:
            with running(tonight, wait=False) as run:
                months = stale_months(run)
        except UserError:
            months = tonight.months  # this run waits its turn, and then passes over what is up to date
        if not months:
            return dg.SkipReason("No input has changed.")
        return dg.RunRequest(tags=range_tags(tonight, months) | {ONLY_STALE: "true"})

    return dg.Definitions(
        assets=list(assets.values()),
        jobs=[whole, rescore],
        schedules=[nightly] if workspace.workflow.runs_nightly else [],
        resources={run_key(workspace.name): store},
    )


def broken_definitions(workflow: str, error: UserError) -> dg.Definitions:
    """A broken file shows as one asset that says what is wrong, beside the workflows that load."""
    name = dagster_name(workflow)

    @dg.asset(
        key=[name, "broken_workflow_file"],
        group_name=name,
        description=f"Mend this file and reload.\n\n```\n{str(error).replace('`', chr(39))}\n```",
    )
    def broken() -> None:
        raise dg.Failure(str(error), allow_retries=False)

    return dg.Definitions(assets=[broken])
