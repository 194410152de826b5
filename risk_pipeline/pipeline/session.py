"""One workflow of one project, with what its stages share during a run."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.pipeline.assembly import assemble
from risk_pipeline.pipeline.layout import Layout, lay_out
from risk_pipeline.pipeline.reading.inputs import inputs
from risk_pipeline.pipeline.reading.manifest import MAIN, Manifest
from risk_pipeline.pipeline.reading.staging import Staging, with_types
from risk_pipeline.pipeline.store import WHOLE, Store
from risk_pipeline.progress import log
from risk_pipeline.tables.clock import Clock
from risk_pipeline.workflow.schema import Workflow

Value = TypeVar("Value")


class Session:
    def __init__(self, project: Path, name: str, workflow: Workflow, store: Store | None = None) -> None:
        """A `store` of its own makes a trial of other settings, on the same staged inputs."""
        self.project, self.name, self.workflow = project, name, workflow
        self.home = Store(project / "data" / "store" / name)
        self.store = store or self.home
        self.clock = Clock.of(workflow.time)
        self.months = self.clock.months(workflow.months) if workflow.months else [WHOLE]
        self.inputs = inputs(workflow)
        self.read_only = False  # set by those who take no lock: a stale month is then made in memory
        self.only_looking = False  # set while asking what is stale, when nothing may be made
        self.failure: Exception | None = None  # what stopped the run
        self._remembered: dict[Any, Any] = {}
        self._making: dict[Any, threading.RLock] = {}

    def anew(self) -> Callable[[], "Session"]:
        """What a cluster's worker is sent: a way to open the same store, without all that is remembered here."""
        return partial(Session, self.project, self.name, self.workflow, self.store)

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator["Session"]:
        """Runs of one workflow take turns. The system frees the lock of a killed one."""
        from filelock import FileLock, Timeout

        self.store.root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.store / ".lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if not wait:
                raise UserError(f"Another run of {self.name} is under way.") from None
            log.info("waiting for another run of %s to end", self.name)
            lock.acquire()
        try:
            self.store.clear_scratch()
            self.forget()
            yield self
        finally:
            lock.release()

    def remember(self, key: Any, make: Callable[[], Value]) -> Value:
        with self._making.setdefault(key, threading.RLock()):  # threads that want one thing make it once
            if key not in self._remembered:
                self._remembered[key] = make()
            return self._remembered[key]

    def forget(self) -> None:
        self._remembered.clear()
        for name in ("staging", "manifest", "layout", "sides"):
            vars(self).pop(name, None)

    def use(self, manifest: Manifest) -> None:
        self.forget()
        self.manifest = manifest

    @cached_property
    def staging(self) -> Staging:
        return Staging(self.home, self.project)

    @cached_property
    def manifest(self) -> Manifest:
        manifest = self.staging.accepted()
        read_as = {role: table.reading for role, table in manifest.tables.items()}
        if read_as != {role: table.reading for role, table in self.inputs.items()}:
            state = "names other inputs than were last read" if read_as else "has not been run yet"
            raise UserError(f"{self.name} {state}. Run `risk-pipeline run {self.name}`, or materialize `sources`.")
        return manifest

    @cached_property
    def sides(self) -> dict[str, pa.Table]:
        """The joined tables and the label's reports."""
        tables = self.manifest.tables
        return {role: self.staging.read(tables[role], WHOLE, self.clock.zone) for role in tables if role != MAIN}

    @cached_property
    def layout(self) -> Layout:
        """Found by assembling no rows at all, so it costs nothing and cannot disagree with the real thing."""
        empty = {
            role: with_types(pa.table({}), table.types, role, "UTC") for role, table in self.manifest.tables.items()
        }
        main = empty.pop(MAIN)
        return lay_out(assemble(main, empty, self.workflow, self.inputs), self.workflow)

    def check_names(self) -> Layout:
        """Laying the columns out refuses any that the workflow names and the tables lack."""
        return self.layout

    @property
    def as_of(self) -> np.datetime64:
        """When the labels were taken. A stray date in the future does not make every label mature."""
        if self.workflow.label.as_of:
            return self.clock.instant(self.workflow.label.as_of)
        main, latest = self.manifest.main, max(self.months[-1], str(np.datetime64("today", "M")))
        newest = [copy.newest for month in main.months if month <= latest for copy in main.copies(month)]
        return np.datetime64(max(filter(None, newest), default="NaT"), "us")
