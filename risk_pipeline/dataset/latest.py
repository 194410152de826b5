"""Taking up each night in a process that outlives it."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.workflow.load import load, workflow_file

Opened = TypeVar("Opened")
Result = TypeVar("Result")


class Latest(Generic[Opened]):
    """What `open` makes of a workflow's store, made again when a run or an edit has changed that.

    A caller keeps what it was given for as long as it needs, so one answer never mixes two nights.
    """

    def __init__(self, project: Path, name: str, open: Callable[[Workspace], Opened], *watched: str) -> None:
        """`watched` names further files of the store that `open` depends on."""
        self._project, self._name, self._open = project, name, open
        self._file, self._lock = workflow_file(project, name), threading.Lock()
        store = Workspace.at(project, name, load(self._file)).store
        self._watched = [self._file, *(store / each for each in ("sources/manifest.json", "models", *watched))]
        self._state: object = None
        self()

    def __call__(self) -> Opened:
        with self._lock:
            state = [path.exists() and path.stat().st_mtime_ns for path in self._watched]
            if state != self._state:
                self._opened = self._open(Workspace.at(self._project, self._name, load(self._file)))
                self._state = state
            return self._opened

    def use(self, work: Callable[[Opened], Result]) -> Result:
        """A night may remove a file just as `work` asks for it. The work is then done on that night's results."""
        while True:
            opened = self()
            try:
                return work(opened)
            except FileNotFoundError:
                if self() is opened:
                    raise
