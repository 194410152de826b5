"""Running a workflow's assets in this process, with the run kept in the project's Dagster history."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from dagster._core.instance import InstanceRef
from sqlalchemy import Engine, event

from risk_pipeline.assets.jobs import range_tags, workflow_definitions
from risk_pipeline.assets.nodes import ACCEPT, ONLY_STALE, dagster_name, session_key
from risk_pipeline.pipeline.session import Session

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# Dagster would send the command's output to a file, and start processes that copy it back to the terminal.
OWN_TERMINAL = {
    "compute_logs": {"module": "dagster.core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}


@contextmanager
def _quick_history() -> Iterator[None]:
    """Dagster opens its SQLite files anew for each event, and so waits for the disk several times an event.

    Holding each file open spares the checkpoint at every close. With its write-ahead log, NORMAL can lose the last
    events to a power cut but cannot damage the file.
    """
    held: dict[str, sqlite3.Connection] = {}

    def on_connect(connection: object, _: object) -> None:
        if isinstance(connection, sqlite3.Connection):
            path = connection.execute("pragma database_list").fetchone()[2]
            if (
                path.endswith(".db")
                and "history" in Path(path).parts
                and connection.execute("pragma journal_mode").fetchone()[0] == "wal"
            ):
                connection.execute("pragma synchronous = normal")
                if path not in held:
                    held[path] = sqlite3.connect(path, check_same_thread=False)
                    held[path].execute("pragma schema_version")

    event.listen(Engine, "connect", on_connect)
    try:
        yield
    finally:
        event.remove(Engine, "connect", on_connect)
        for each in held.values():
            each.close()


def materialize(
    session: Session,
    home: Path,
    job: str,
    months: list[str],
    assets: list[str] | None = None,
    only_stale: bool = True,
    accept: bool = False,
) -> None:
    """Run a job, or just these assets. The caller holds the session's lock. Raises what stopped the run."""
    name = dagster_name(session.name)
    definitions = workflow_definitions(lambda: session)
    if assets:
        keys = [dg.AssetKey([name, each]) for each in assets]
        runnable = dg.Definitions.merge(definitions, dg.Definitions(jobs=[dg.define_asset_job(f"{name}_{job}", keys)]))
    else:
        runnable = definitions
    tags = range_tags(session, months) | {ONLY_STALE: str(only_stale).lower(), ACCEPT: str(accept).lower()}
    settings = InstanceRef.from_dir(str(home), overrides=OWN_TERMINAL)
    with _quick_history(), dg.DagsterInstance.from_ref(settings) as instance:
        result = runnable.resolve_job_def(f"{name}_{job}").execute_in_process(
            QUIET,
            instance,
            raise_on_error=False,
            tags=tags,
            resources={session_key(session.name): session},
        )
    if session.failure:
        raise session.failure
    if not result.success:
        errors = [getattr(event.event_specific_data, "error", None) for event in result.all_events if event.is_failure]
        if any(error and error.cls_name == dg.DagsterExecutionInterruptedError.__name__ for error in errors):
            raise KeyboardInterrupt  # Dagster caught the signal, to record the run
        raise RuntimeError("\n".join(error.to_string() for error in errors if error))
