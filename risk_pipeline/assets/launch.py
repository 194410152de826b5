"""Running a workflow's assets in this process, with the run kept in the project's Dagster history."""

from pathlib import Path

import dagster as dg
from dagster._core.instance import InstanceRef

from risk_pipeline.assets.jobs import range_tags, workflow_definitions
from risk_pipeline.assets.nodes import ONLY_STALE, dagster_name, run_key
from risk_pipeline.pipeline.run import Run

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# Dagster would send the command's output to a file, and start processes that copy it back to the terminal.
OWN_TERMINAL = {
    "compute_logs": {"module": "dagster.core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}


def materialize(
    run: Run,
    home: Path,
    job: str,
    months: list[str],
    assets: list[str] | None = None,
    only_stale: bool = True,
) -> None:
    """Run a job, or just these assets. Raises what stopped the run."""
    name = dagster_name(run.workspace.name)
    definitions = workflow_definitions(lambda: run.workspace)
    if assets:
        keys = [dg.AssetKey([name, each]) for each in assets]
        runnable = dg.Definitions.merge(definitions, dg.Definitions(jobs=[dg.define_asset_job(f"{name}_{job}", keys)]))
    else:
        runnable = definitions
    tags = range_tags(run.workspace, months) | {ONLY_STALE: str(only_stale).lower()}
    settings = InstanceRef.from_dir(str(home), overrides=OWN_TERMINAL)
    with dg.DagsterInstance.from_ref(settings) as instance:
        result = runnable.resolve_job_def(f"{name}_{job}").execute_in_process(
            QUIET,
            instance,
            raise_on_error=False,
            tags=tags,
            resources={run_key(run.workspace.name): run},
        )
    if run.failure:
        raise run.failure
    if not result.success:
        errors = [getattr(event.event_specific_data, "error", None) for event in result.all_events if event.is_failure]
        if any(error and error.cls_name == dg.DagsterExecutionInterruptedError.__name__ for error in errors):
            raise KeyboardInterrupt  # Dagster caught the signal, to record the run
        raise RuntimeError("\n".join(error.to_string() for error in errors if error))
