"""A run: the one holder of a store's lock, and so its only writer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from filelock import FileLock, Timeout

from risk_pipeline.dataset.inspection import faults
from risk_pipeline.dataset.scanning import scan
from risk_pipeline.dataset.snapshot import Snapshot, Workspace
from risk_pipeline.errors import CheckFailed, HeldBack, UserError
from risk_pipeline.progress import log
from risk_pipeline.training.retraining import on_latest_rows


class Run:
    def __init__(self, workspace: Workspace, retraining: bool = False) -> None:
        """A run that is `retraining` learns from the latest rows, whatever days the file's `split` names."""
        workflow = on_latest_rows(workspace.workflow) if retraining else workspace.workflow
        self.retraining = retraining
        self.workspace = replace(workspace, workflow=workflow, store=replace(workspace.store, writable=True))
        self.failure: Exception | None = None  # what stopped it
        self.held_back: HeldBack | None = None  # why the version that it trained does not score
        self.has_read_inputs = False
        self.decide_again = False  # apply today's policy to rows that already have a decision

    @cached_property
    def snapshot(self) -> Snapshot:
        """The inputs as they were last accepted, by this run or an earlier one."""
        return self.workspace.accepted()

    def read_inputs(self, accept: bool = False) -> Snapshot:
        """Take up the inputs as they are now, unless they look broken. `accept` takes them all the same."""
        old, snapshot = self.workspace.staging.accepted(), scan(self.workspace, trust_kinds=not accept)
        compared = [table for role, table in snapshot.inputs.items() if role in old.tables and not accept]
        found = [fault for table in compared for fault in faults(snapshot, table, old.tables[table.role])]
        if found:
            raise CheckFailed(
                "inputs_look_whole",
                "The inputs changed in a way that looks like a fault, so the last results were left in place:\n"
                + "".join(f"- {fault}\n" for fault in found[:10])
                + f"Repair them or, if this was meant, run `risk-pipeline run {snapshot.name} --accept` "
                "(`rescore --accept` to keep the model).",
            )
        snapshot.staging.accept(snapshot.manifest)
        for table_name in ("rows", "features", "scores", "monitoring"):
            for path in (snapshot.store / table_name).glob("*"):
                if path.stem not in snapshot.months:
                    path.unlink()
                    if table_name == "scores":
                        log.warning(
                            "The scores of %s were removed, as `months` lacks it. The log keeps them.",
                            path.stem,
                        )
        self.snapshot, self.has_read_inputs = snapshot, True
        return snapshot


@contextmanager
def running(workspace: Workspace, wait: bool = True, retraining: bool = False) -> Iterator[Run]:
    """Runs of one workflow take turns. The system frees the lock of a killed one."""
    workspace.store.root.mkdir(parents=True, exist_ok=True)
    lock = FileLock(workspace.store / ".lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise UserError(f"Another run of {workspace.name} is under way.") from None
        log.info("waiting for another run of %s to end", workspace.name)
        lock.acquire()
    try:
        workspace.store.clear_scratch()
        yield Run(workspace, retraining)
    finally:
        lock.release()
