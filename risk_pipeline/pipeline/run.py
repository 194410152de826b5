"""A run: the one holder of a store's lock, and so its only writer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from risk_pipeline.dataset.edition import Edition
from risk_pipeline.dataset.snapshot import Snapshot, Views, Workspace
from risk_pipeline.errors import HeldBack, UserError
from risk_pipeline.inputs.contract import Contract
from risk_pipeline.live.taking_up import take_up
from risk_pipeline.pipeline import accepting, webhook
from risk_pipeline.pipeline.plan import Plan, plan
from risk_pipeline.pipeline.purging import purge
from risk_pipeline.pipeline.reading import read_inputs
from risk_pipeline.progress import log
from risk_pipeline.scoring import versions
from risk_pipeline.training.retraining import on_latest_rows

if TYPE_CHECKING:
    from risk_pipeline.pipeline.node import Result


class Run:
    def __init__(self, workspace: Workspace, retraining: bool = False) -> None:
        """A run that is `retraining` learns from the latest rows, whatever days the file's `split` names."""
        workflow = on_latest_rows(workspace.workflow) if retraining else workspace.workflow
        self.retraining, self.workflow_as_written = retraining, workspace.workflow
        self.workspace = replace(workspace, workflow=workflow, store=replace(workspace.store, writable=True))
        self.failure: Exception | None = None  # what stopped it
        self.held_back: HeldBack | None = None  # why the version that it trained does not score
        self.results: dict[str, Result] = {}  # by asset
        self.has_read_inputs = False
        self.accepted = accepting.Accepted()
        self.plan = Plan()
        self.settled: dict[str, Contract] = {}  # the contracts that it settled anew
        self._seen: Views | None = None
        self.decide_again = False  # apply today's policy to rows that already have a decision

    @cached_property
    def snapshot(self) -> Snapshot:
        """The inputs as they were last accepted, by this run or an earlier one."""
        return self.workspace.accepted()

    def look(self, is_night: bool) -> Views:
        """The inputs as they are now, which are read once in a run and not accepted by this."""
        if self._seen is None:
            self._seen = read_inputs(self.workspace, settle_anew=self.accepted.shown and not is_night)
        return self._seen

    def read_inputs(self, is_night: bool = False) -> Snapshot:
        """Plan what the inputs would change, stop if a person must look first, and take them up."""
        old, views = Edition.read(self.workspace.store), self.look(is_night)
        take_up(views)
        self.plan = plan(views, old, is_night)
        accepting.check(self.workspace, self.plan, self.accepted, "rescore" if is_night else "run")
        if is_night:
            versions.champion(views)  # inputs that it cannot score must not replace those that it can
        accepting.accept(views, old)
        self.settled = {
            role: each
            for role, each in views.edition.file.contracts.items()
            if role not in old.file.tables or not each.grew_from(old.file.contracts[role])
        }
        self.snapshot, self.has_read_inputs = views.of_file, True
        return self.snapshot


@contextmanager
def locked(workspace: Workspace, wait: bool = True) -> Iterator[None]:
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
        yield
    finally:
        lock.release()


def _refuse_inputs_in_store(workspace: Workspace) -> None:
    """An erasure clears a store of all that can be made again, and would take them too."""
    store = workspace.store.root.resolve()
    for source in (source for table in workspace.inputs.values() for source in table.sources):
        if source.path and (workspace.project / Path(source.path).expanduser()).resolve().is_relative_to(store):
            raise UserError(
                f"{source.path} lies in the store of {workspace.name}, where files are replaced and deleted. "
                "Move it, or name another folder as `store`."
            )


@contextmanager
def running(workspace: Workspace, wait: bool = True, retraining: bool = False) -> Iterator[Run]:
    """A run first finishes what an earlier one left undone: an erasure, and alerts that were not delivered."""
    _refuse_inputs_in_store(workspace)
    with locked(workspace, wait):
        run = Run(workspace, retraining)
        workspace.store.clear_scratch()
        purge(run.workspace)
        webhook.deliver(workspace)
        try:
            yield run
        finally:
            workspace.store.clear_scratch()
