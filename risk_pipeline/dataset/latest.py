"""Taking up each night in a process that outlives it."""

import gc
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.erased import FILE as ERASED
from risk_pipeline.progress import log
from risk_pipeline.workflow.load import load, workflow_file

Opened = TypeVar("Opened")
Result = TypeVar("Result")
SECONDS_TO_RETRY = 5


def state_of(path: str) -> tuple[int, ...] | None:
    """What changes when a file does, or when a folder's list of files does."""
    try:
        status = os.stat(path)  # noqa: PTH116  It is asked for every row, and pathlib takes twice as long.
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


class Latest(Generic[Opened]):
    """What `open` makes of a workflow's store, made again when a run or an edit has changed that.

    A caller keeps what it was given for as long as it needs, so one answer never mixes two nights. While the workflow
    file is faulty, its last good settings serve. While the store cannot be opened, what was last opened does, unless
    people have been erased since.
    """

    def __init__(self, project: Path, name: str, open: Callable[[Workspace], Opened], *watched: str) -> None:
        """`watched` names further files of the store that `open` depends on."""
        self._project, self._name, self._open = project, name, open
        self._file, self._lock = workflow_file(project, name), threading.Lock()
        self._further = ("sources/manifest.json", "models", *watched, ERASED)
        self.problem: Exception | None = None  # why the last change could not be taken up
        self.is_followed = False  # whether a thread calls `refresh`, so that callers need not wait for it
        self._workspace = Workspace.at(project, name, load(self._file))
        self._watch()
        self._state = self._opened_at = self.state()
        self._opened, self._due = open(self._workspace), 0.0

    def _watch(self) -> None:
        self._watched = [str(path) for path in (self._file, *(self._workspace.store / each for each in self._further))]

    def state(self) -> list[object]:
        return list(map(state_of, self._watched))

    def __call__(self) -> Opened:
        if not self.is_followed and self.refresh():
            gc.collect()  # the night before may hold gigabytes
        if self.problem and self._state[-1] != self._opened_at[-1]:
            raise self.problem
        return self._opened

    def refresh(self, settling: float = 0) -> bool:
        """Whether it has opened something new. An edit may be half saved, so it must stand for `settling` seconds."""
        with self._lock:
            state, before = self.state(), self._opened_at
            if state == self._state and not (self._due and time.monotonic() > self._due):
                return False
            if settling and state[0] != self._state[0]:
                time.sleep(settling)
                if self.state()[0] != state[0]:
                    return False
            try:
                self._take(Workspace.at(self._project, self._name, load(self._file)), state)
                problem = None
            except (UserError, OSError) as error:
                problem = error
                if state[1:] != self._opened_at[1:]:
                    with suppress(UserError, OSError):
                        self._take(Workspace.at(self._project, self._name, self._workspace.workflow), state)
                if str(error) != str(self.problem):
                    log.warning("%s goes on as it last stood. %s", self._name, error)
            self._state, self.problem, self._due = state, problem, bool(problem) * (time.monotonic() + SECONDS_TO_RETRY)
            return self._opened_at is not before

    def _take(self, workspace: Workspace, state: list[object]) -> None:
        self._opened, self._opened_at, self._workspace = self._open(workspace), state, workspace
        self._watch()

    def use(self, work: Callable[[Opened], Result]) -> Result:
        """A night may remove a file just as `work` asks for it. The work is then done on that night's results."""
        while True:
            opened = self()
            try:
                return work(opened)
            except FileNotFoundError:
                self.refresh()
                if self() is opened:
                    raise
