"""Running a workflow's assets in this process, with the run kept in the project's Dagster history."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from risk_pipeline.assets.describing import outline_of
from risk_pipeline.assets.outline import Launch
from risk_pipeline.assets.recording import Recorder, recorder
from risk_pipeline.assets.steps import Steps
from risk_pipeline.errors import UserError
from risk_pipeline.pipeline.night import note_unfinished
from risk_pipeline.pipeline.run import Run


def materialize(
    run: Run,
    home: Path,
    job: str,
    months: list[str],
    assets: list[str] | None = None,
    only_stale: bool = True,
    started: Recorder | None = None,
) -> None:
    """Run a job, or just these assets. Raises what stopped the run."""
    with recorder(started) as history, _stopping_on_sigterm():
        outline = outline_of(replace(run.workspace, workflow=run.workflow_as_written))
        job = "retrain" if run.retraining else "rescore" if job == "acknowledge" else job
        chosen = [asset for asset in outline.assets if asset.name in (assets or outline.of_job(job))]
        steps = Steps(run, [asset.name for asset in chosen], months, again=not only_stale)
        options = {
            "accept": run.accepted.shown,
            "accept_changes": [*run.accepted.names],
            "decide_again": run.decide_again,
        }
        history.send(Launch(outline, str(home), job, assets, {name: value for name, value in options.items() if value}))
        failed: set[str] = set()
        try:
            for asset in chosen:  # as in Dagster, what does not follow a failed asset is still made
                if failed.isdisjoint(asset.after):
                    history.send(outcome := steps.take(asset.name))
                if not failed.isdisjoint(asset.after) or outcome.error:
                    failed.add(asset.name)
        finally:
            unrecorded = history.finish("The command was stopped.")
    if unrecorded:
        note_unfinished(run.workspace)  # so that the next night records what this one could not
    if run.failure:
        raise run.failure
    if unrecorded:
        raise UserError(
            f"The results are stored, but Dagster's history in {home} could not be written: {unrecorded}. "
            "Mend that and run again."
        )


@contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    """As on Ctrl-C, so that the run is recorded and its scratch files go."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
